//! Limits.

use std::sync::Arc;

use datafusion::physical_plan::execution_plan::{CardinalityEffect, replace_children_if_necessary};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use vaterite_algebra::{Limit, NodeId, Sort, with_stack};

use super::Builder;
use super::request::{Request, RowLimit};
use super::subplan::Subplan;
use crate::guards::join_limit::takes_a_limit;
use crate::profile::note_limit;
use crate::{Operator, Result};

impl Builder<'_> {
    pub(super) async fn limit(&mut self, id: NodeId, limit: &Limit, request: Request) -> Result<Subplan> {
        if limit.fetch == Some(0) {
            return self.no_rows(request.columns.as_slice());
        }
        // DataFusion counts rows in signed numbers, and no input is longer than those reach.
        let in_range = |rows: u64| isize::try_from(rows).ok().map(isize::unsigned_abs);
        let skip = in_range(limit.offset).unwrap_or(isize::MAX.unsigned_abs());
        let fetch = limit.fetch.and_then(in_range);
        let needed = limit.fetch.and_then(|fetch| in_range(fetch.checked_add(limit.offset)?));

        let input = self.plan.node(id).inputs()[0];
        let is_top_n = self.plan.node(input).operator::<Sort>().is_some();
        let pushed =
            needed.filter(|_| is_top_n || self.pushes_down()).map(|rows| RowLimit { owner: id, rows, by: None });
        let mut rows = self.node(input, Request { limit: pushed, ..Request::of(request.columns) }).await?;
        if let Some(count) = needed.filter(|_| !is_top_n && self.pushes_down()) {
            rows.operator = stopping_after(rows.operator, count)?;
        }
        let rows = Subplan { is_ordered: true, ..rows.gathered()? };

        let is_sort = rows.operator.is::<SortExec>() || rows.operator.is::<SortPreservingMergeExec>();
        if skip == 0 && is_sort && rows.operator.fetch() == fetch {
            return Ok(rows);
        }
        let operator = GlobalLimitExec::new(rows.operator.clone(), skip, fetch);
        Ok(rows.through(operator))
    }
}

/// `plan`, with the limit handed to the filters and joins that yield its rows. Those would read on to fill a batch.
pub(super) fn stopping_after(plan: Operator, count: usize) -> Result<Operator> {
    let keeps_every_row =
        plan.supports_limit_pushdown() && matches!(plan.cardinality_effect(), CardinalityEffect::Equal);
    let is_join = plan.downcast_ref::<HashJoinExec>().map_or(Ok(false), takes_a_limit)?;
    let limited = if plan.is::<FilterExec>() || is_join {
        plan.with_fetch(Some(count)).filter(|_| plan.fetch().is_none()).unwrap_or_else(|| plan.clone())
    } else if keeps_every_row || plan.is::<UnionExec>() {
        let children = plan.children().into_iter().map(|child| with_stack(|| stopping_after(child.clone(), count)));
        replace_children_if_necessary(plan.clone(), children.collect::<Result<_>>()?)?
    } else {
        return Ok(plan);
    };
    if !Arc::ptr_eq(&limited, &plan) {
        note_limit(&limited, count);
    }
    Ok(limited)
}
