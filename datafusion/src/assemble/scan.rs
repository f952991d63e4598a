//! Scans, with the filters that reach them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::filter_pushdown::PushedDown;

use super::Assembler;
use super::flow::{Flow, Work};
use super::runtime_filter::RuntimeFilters;

type Predicates = Vec<Arc<dyn PhysicalExpr>>;

/// Fewer rows than that cost little, whatever is done with them.
const FEWEST_BATCHES_TO_THIN: f64 = 2.5;

impl Assembler<'_> {
    /// The rows of `scan` that pass `filter`, which is a node directly above it.
    pub(super) fn scan(
        &self,
        scan: &LogicalPlan,
        filter: Option<&LogicalPlan>,
        kept: Option<Vec<usize>>,
        filters: RuntimeFilters,
    ) -> Result<Flow> {
        let (plan, rows) = (self.survey.scan(scan)?, self.estimates.rows(scan).unwrap_or(f64::INFINITY));
        let predicate = filter.and_then(|it| if let LogicalPlan::Filter(it) = it { Some(&it.predicate) } else { None });
        let lowered = predicate.map(|predicate| self.lower(predicate, scan.schema())).transpose()?;
        let mut required: Predicates = lowered.iter().flat_map(split_conjunction).cloned().collect();
        let (mut thinning, mut pruning) = (Predicates::new(), Predicates::new());
        let passing = filter.and_then(|it| self.estimates.rows(it)).unwrap_or(rows);
        let batch_size = self.state.config().batch_size() as f64;
        for filter in filters.iter() {
            let thins = filter.is_worth_testing() && passing > FEWEST_BATCHES_TO_THIN * batch_size;
            if thins { &mut thinning } else { &mut pruning }.push(filter.over(&plan.schema())?);
        }
        let is_thinned = !thinning.is_empty();

        let mut flow = Flow { rows, is_thinned, ..Flow::leaf(plan.clone()) };
        if let Some(exec) = plan.downcast_ref::<DataSourceExec>() {
            let mut source = exec.data_source().clone();
            if rows > batch_size {
                let (least_bytes, order) = (self.config().optimizer.repartition_file_min_size, plan.output_ordering());
                source = source.repartitioned(self.target_partitions(), least_bytes, order.cloned())?.unwrap_or(source);
            }
            source = offer(source, [&mut required, &mut thinning, &mut pruning], self.config())?;
            // Each reader of a source needs an operator of its own.
            flow = flow.through(DataSourceExec::new(source));
        }
        match conjunction_opt(required.into_iter().chain(thinning)) {
            Some(all) => self.filter(self.spread(flow, Work::of(predicate))?, all, kept),
            None => Ok(flow),
        }
    }
}

/// Offers `lists` of predicates to `source`, and leaves in them those that it does not apply to each row.
///
/// A file source skips by them the row groups and pages whose statistics rule them out.
fn offer(
    source: Arc<dyn DataSource>,
    lists: [&mut Predicates; 3],
    config: &datafusion::config::ConfigOptions,
) -> Result<Arc<dyn DataSource>> {
    let offered: Predicates =
        lists.iter().flat_map(|list| list.iter()).filter(|it| !is_volatile(it)).cloned().collect();
    if offered.is_empty() {
        return Ok(source);
    }
    let outcome = source.try_pushdown_filters(offered, config)?;
    let mut answers = outcome.filters.into_iter();
    for list in lists {
        list.retain(|predicate| is_volatile(predicate) || !matches!(answers.next(), Some(PushedDown::Yes)));
    }
    Ok(outcome.updated_node.unwrap_or(source))
}
