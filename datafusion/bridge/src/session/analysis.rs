//! What our SQL entry point does around DataFusion's analyzer, as rules of that analyzer.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{InvariantLevel, LogicalPlan};
use datafusion::optimizer::{AnalyzerRule, ApplyOrder};

use crate::nullability::with_sound_nullability;
use crate::repair::{self, Sealed};
use crate::statement::{is_query, query_within};

#[derive(Debug)]
pub(super) struct BeforeCoercion;

impl AnalyzerRule for BeforeCoercion {
    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        repair::before_coercion(unwrapped(plan, Ok)?, config)
    }

    fn name(&self) -> &str {
        "vaterite_before_coercion"
    }
}

#[derive(Debug)]
pub(super) struct AfterCoercion;

impl AnalyzerRule for AfterCoercion {
    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let mut plan = repair::after_coercion(plan, config)?;
        match &mut plan {
            LogicalPlan::Analyze(analyze) if is_query(&analyze.input) => {
                analyze.input = Arc::new(with_sound_nullability(LogicalPlan::clone(&analyze.input))?);
            }
            query if is_query(query) => plan = with_sound_nullability(plan)?,
            _ => {}
        }
        // The analyzer's final check refuses some valid correlated subqueries.
        if plan.check_invariants(InvariantLevel::Executable).is_err() {
            let query = query_within(&mut plan);
            *query = Sealed::around(query.clone());
        }
        Ok(plan)
    }

    fn name(&self) -> &str {
        "vaterite_after_coercion"
    }
}

/// `statement` without what hides its query, which goes through `rewrite`.
fn unwrapped(statement: LogicalPlan, rewrite: impl Fn(LogicalPlan) -> Result<LogicalPlan>) -> Result<LogicalPlan> {
    let unwrap = |node: LogicalPlan| match Sealed::contents(&node) {
        Some(hidden) => rewrite(hidden.clone()).map(Transformed::yes),
        None => Ok(Transformed::no(node)),
    };
    statement.transform_up(unwrap).data()
}

/// `statement` without what hides its query, after the session's rules that it was hidden from.
pub(super) fn revealed(statement: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    unwrapped(statement, |mut query| {
        for rule in state.analyzer().rules.iter().skip_while(|rule| rule.name() != AfterCoercion.name()).skip(1) {
            query = rule.analyze(query, state.config_options())?;
        }
        optimized(query, state)
    })
}

/// What DataFusion's optimizer does, without its checks, which are those that the query was hidden from.
fn optimized(mut query: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let settings = &state.config_options().optimizer;
    for _ in 0..settings.max_passes {
        let before = query.clone();
        for rule in &state.optimizer().rules {
            let rewrite = |node| rule.rewrite(node, state);
            let rewritten = match rule.apply_order() {
                Some(ApplyOrder::TopDown) => query.clone().transform_down_with_subqueries(rewrite),
                Some(ApplyOrder::BottomUp) => query.clone().transform_up_with_subqueries(rewrite),
                None => rewrite(query.clone()),
            };
            match rewritten {
                Err(_) if settings.skip_failed_rules => {}
                rewritten => query = rewritten?.data,
            }
        }
        if query == before {
            break;
        }
    }
    Ok(query)
}
