//! Scans, with the filters and limits that reach them.

use std::sync::Arc;

use datafusion::catalog::ScanArgs;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::listing::ListingTable;
use datafusion::physical_expr::{ScalarFunctionExpr, conjunction_opt, split_conjunction};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPhase;
use vaterite_algebra::{ColumnId, ExprId, NodeId, Scan};

use super::exchange::Work;
use super::request::Request;
use super::runtime_filter::RuntimeFilters;
use super::subplan::{PhysicalValue, Subplan};
use super::{Builder, enforce, pushdown};
use crate::Result;
use crate::export::{ScanSpec, conjunction};
use crate::guards::file_functions::reads_file_column;
use crate::guards::footers::with_guarded_scans;
use crate::guards::parquet_bounds::implied_for_pruning;
use crate::profile::Cut;

/// Fewer rows than that cost little, whatever is done with them.
const FEWEST_BATCHES_TO_FILTER: f64 = 2.5;

/// A scan node, and the filter node directly above it if the two are built together.
#[derive(Clone, Copy)]
struct Nodes<'a> {
    scan: NodeId,
    operator: &'a Scan,
    filter: Option<NodeId>,
}

impl Nodes<'_> {
    /// The record of a predicate of `owner` by which the scan may skip rows.
    fn pruned_for(self, owner: NodeId) -> Cut {
        let all_rows = self.operator.table.statistics.rows.map(|rows| rows as u64);
        Cut { owner, applied_at: self.scan, harmless_counts: all_rows.map(|rows| rows..=rows) }
    }

    /// The first of the scan's columns that reads the same as `column`. Only that one is in the provider's batches.
    fn representative(self, column: ColumnId) -> Option<ColumnId> {
        self.operator.column_at(self.operator.position(column)?)
    }
}

impl Builder<'_> {
    /// The rows of a scan that pass `filter`, which is the node directly above it with its predicate.
    pub(super) async fn scan(
        &mut self,
        id: NodeId,
        scan: &Scan,
        filter: Option<(NodeId, ExprId)>,
        request: Request,
    ) -> Result<Subplan> {
        let nodes = Nodes { scan: id, operator: scan, filter: filter.map(|(node, _)| node) };
        let spec = self.exporter.scan(scan, &request.columns, filter.map(|(_, predicate)| predicate))?;
        let schema = DFSchema::try_from(Arc::new(spec.provider.schema().project(&spec.projection)?))?;
        let mut rows = self.read(nodes, &spec, &request).await?;

        let remaining = conjunction(spec.remaining);
        let lowered = remaining.as_ref().map(|all| self.lower(all, &schema)).transpose()?;
        let mut predicates = self.offer_conjuncts(nodes, lowered, &mut rows)?;
        let is_stored = |&column: &ColumnId| !rows.column(column).is_ok_and(|value| reads_file_column(&value));
        let filters = request.filters.below(|column| nodes.representative(column).filter(is_stored));
        let row_filters = self.offer_runtime_filters(nodes, &filters, &mut rows)?;
        self.offer_fields(scan, &mut rows)?;
        if nodes.filter.is_some() {
            rows = self.finished(id, rows)?;
        }
        for (owner, predicate) in row_filters {
            rows.row_filters.push(owner);
            rows.cuts.push(Cut { owner, applied_at: id, harmless_counts: None });
            predicates.push(predicate);
        }
        if let Some(all) = conjunction_opt(predicates) {
            let kept = request.columns.iter().filter_map(|column| nodes.representative(column)).collect();
            rows = self.filtered(self.spread(rows, Work::of(&remaining))?, all, &kept)?;
        }

        let mut values = Vec::with_capacity(request.columns.len());
        for column in &request.columns {
            let stored = nodes.representative(column).unwrap_or(column);
            values.push(rows.column_as(stored, self.exporter.field(column)?.data_type())?);
        }
        if values.is_empty() && rows.columns.is_empty() {
            return Ok(rows);
        }
        self.projection(rows, request.columns.as_slice(), values)
    }

    /// The provider's operators, in as many partitions as they can be split into.
    async fn read(&mut self, nodes: Nodes<'_>, spec: &ScanSpec, request: &Request) -> Result<Subplan> {
        // The provider may stop early only if it does all the filtering.
        let limit = request.first_rows().filter(|_| spec.remaining.is_empty());
        let arguments = ScanArgs::default()
            .with_projection(Some(&spec.projection))
            .with_filters(Some(&spec.pushed))
            .with_limit(limit.map(|limit| limit.rows));
        let operator = spec.provider.scan_with_args(self.state, arguments).await?.into_inner();
        let mut operator = with_guarded_scans(operator, self.state).await?;

        let table_rows = self.estimates.rows(nodes.scan).unwrap_or(f64::INFINITY);
        let estimate = limit.map_or(table_rows, |limit| table_rows.min(limit.rows as f64));
        let config = self.state.config_options();
        if estimate > self.state.config().batch_size() as f64 && config.optimizer.repartition_file_scans {
            operator = enforce::split_leaves(operator, config)?;
        }
        let operator = enforce::cooperative(enforce::requirements(operator, config)?, config)?;

        let columns = spec.projection.iter().filter_map(|&position| nodes.operator.column_at(position));
        let mut rows = Subplan { estimate, ..Subplan::leaf(operator, &columns.collect::<Vec<_>>()) };
        rows.cuts.extend(limit.map(|limit| limit.applied_at(nodes.scan)));
        // DataFusion's own table of files takes every filter, and uses only those on the columns of folders.
        let may_skip = spec.has_exact_filter || !(spec.pushed.is_empty() || spec.provider.is::<ListingTable>());
        rows.cuts.extend(nodes.filter.filter(|_| may_skip).map(|filter| nodes.pruned_for(filter)));
        Ok(rows)
    }

    /// Offers the conjuncts of the filter to the scan's operators, and gives those that they do not apply.
    fn offer_conjuncts(
        &self,
        nodes: Nodes<'_>,
        predicate: Option<PhysicalValue>,
        rows: &mut Subplan,
    ) -> Result<Vec<PhysicalValue>> {
        let must_stay = |conjunct: &PhysicalValue| has_async_call(conjunct) || reads_file_column(conjunct);
        let (withheld, conjuncts): (Vec<_>, Vec<_>) =
            predicate.iter().flat_map(split_conjunction).cloned().partition(must_stay);
        let implied = conjuncts.iter().filter_map(implied_for_pruning);
        let offered: Vec<_> = conjuncts.iter().cloned().chain(implied).collect();
        let outcome =
            pushdown::offer(rows.operator.clone(), &offered, FilterPushdownPhase::Pre, self.state.config_options())?;
        rows.operator = outcome.scan;
        rows.cuts.extend(nodes.filter.filter(|_| outcome.is_used).map(|filter| nodes.pruned_for(filter)));
        let unapplied = conjuncts.into_iter().zip(outcome.is_applied).filter(|(_, is_applied)| !is_applied);
        Ok(unapplied.map(|(conjunct, _)| conjunct).chain(withheld).collect())
    }

    /// Offers them too, and gives those that are worth a test of each row above the scan, with their owners.
    fn offer_runtime_filters(
        &self,
        nodes: Nodes<'_>,
        filters: &RuntimeFilters,
        rows: &mut Subplan,
    ) -> Result<Vec<(NodeId, PhysicalValue)>> {
        let predicates = filters.iter().map(|filter| filter.over(rows)).collect::<Result<Vec<_>>>()?;
        let outcome = pushdown::offer(
            rows.operator.clone(),
            &predicates,
            FilterPushdownPhase::Post,
            self.state.config_options(),
        )?;
        rows.operator = outcome.scan;

        let passing = nodes.filter.and_then(|filter| self.estimates.rows(filter)).unwrap_or(rows.estimate);
        let has_many_rows = passing > FEWEST_BATCHES_TO_FILTER * self.state.config().batch_size() as f64;
        let mut row_filters = Vec::new();
        for ((filter, predicate), is_applied) in filters.iter().zip(predicates).zip(outcome.is_applied) {
            rows.cuts.extend(outcome.is_used.then(|| nodes.pruned_for(filter.owner)));
            match is_applied {
                _ if !(has_many_rows && filter.is_worth_testing()) => {}
                true => rows.row_filters.push(filter.owner),
                false => row_filters.push((filter.owner, predicate)),
            }
        }
        Ok(row_filters)
    }
}

fn has_async_call(value: &PhysicalValue) -> bool {
    let is_async = |call: &ScalarFunctionExpr| call.fun().as_async().is_some();
    value.exists(|part| Ok(part.downcast_ref().is_some_and(is_async))).unwrap_or(true)
}
