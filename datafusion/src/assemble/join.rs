//! Joins.

use std::sync::Arc;

use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};

use super::array_table::ArrayTable;
use super::flow::{Flow, Work};
use super::runtime_filter::{Lookup, RuntimeFilters};
use super::{Assembler, position_of};
use crate::export::{Algorithm, JoinNode, JoinParts, MERGE_ORDER};
use crate::relay::Relay;

const BUILD: usize = 0;
const PROBE: usize = 1;

/// For the build side and the probe side: whether a row there affects only the result rows that hold it.
fn can_thin(kind: JoinType) -> [bool; 2] {
    match kind {
        JoinType::Inner => [true, true],
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => [true, false],
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => [false, true],
        JoinType::Full => [false, false],
    }
}

/// Those of `filters` that the input at `side` can apply, on a column of its own or on a key that is equal to one.
fn for_side(join: &JoinNode, side: usize, filters: &RuntimeFilters) -> RuntimeFilters {
    let (schemas, can_thin) = (join.inputs.each_ref().map(|input| input.schema()), can_thin(join.join_type));
    let within = |side: usize, output: usize| {
        schemas[side].index_of_column_by_name(None, join.schema.field(output).name()).filter(|_| can_thin[side])
    };
    let equal_to = |other: usize| {
        let mut keys = join.on.iter().map(|(build, probe)| [build, probe]);
        let must_match = matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi);
        let key = keys.find(|key| must_match && position_of(key[1 - side], schemas[1 - side]) == Some(other))?;
        position_of(key[side], schemas[side])
    };
    filters.below(|output| within(side, output).or_else(|| equal_to(within(1 - side, output)?)))
}

impl Assembler<'_> {
    pub(super) fn join(
        &mut self,
        node: &LogicalPlan,
        join: &JoinNode,
        kept: Option<Vec<usize>>,
        filters: RuntimeFilters,
    ) -> Result<Flow> {
        let on = join.keys(|expr, input| self.lower(expr, input))?;
        let (build_keys, probe_keys): (Vec<_>, Vec<_>) = on.iter().cloned().unzip();
        let mut for_probe = for_side(join, PROBE, &filters);
        let drops_unmatched = join.join_type.on_lr_is_preserved().1;
        let is_hashed = matches!(join.algorithm, Algorithm::CollectedHash | Algorithm::PartitionedHash);
        let share = self.estimates.matched_share(node).unwrap_or(1.0);
        let is_collected = join.algorithm == Algorithm::CollectedHash;
        if !is_collected {
            for_probe = for_probe.saving_work();
        }
        let lookup = if is_collected { Lookup::Direct } else { Lookup::Routed };
        let runtime_filter = (drops_unmatched && is_hashed)
            .then(|| for_probe.add(&probe_keys, join.inputs[PROBE].schema(), share, lookup))
            .flatten();
        let (own_table, outer_table) = (self.array_table(join, &build_keys)?, self.array_table);
        self.array_table = own_table.or(outer_table);
        let build = self.flow(&join.inputs[BUILD], for_side(join, BUILD, &filters).saving_work())?;
        let probe = self.flow(&join.inputs[PROBE], for_probe)?;
        self.array_table = outer_table;

        let is_parallel = self.target_partitions() > 1;
        let [build, probe] = match join.algorithm {
            Algorithm::PartitionedHash => [self.hashed(build, build_keys)?, self.hashed(probe, probe_keys)?],
            Algorithm::Merge => {
                let merged = |flow: Flow, keys: Vec<_>| {
                    let order = keys.iter().map(|key| PhysicalSortExpr::new(Arc::clone(key), MERGE_ORDER));
                    let order = LexOrdering::new(order);
                    let flow = if is_parallel { self.hashed(flow, keys)? } else { flow.gathered()? };
                    order.into_iter().try_fold(flow, Flow::sorted_within_partitions)
                };
                [merged(build, build_keys)?, merged(probe, probe_keys)?]
            }
            algorithm => {
                let pairs = if algorithm == Algorithm::NestedLoop { build.rows * probe.rows } else { probe.rows };
                let rows = pairs.max(self.estimates.rows(node).unwrap_or(0.0));
                [build.gathered()?, self.spread(Flow { rows, is_ordered: false, ..probe }, Work::Heavy)?]
            }
        };
        let parts = JoinParts { inputs: [build.plan.clone(), probe.plan.clone()], on, kept, runtime_filter };
        let mut operator = join.operator(parts, |expr, input| self.lower(expr, input))?;
        if let Some(table) = own_table.filter(|_| own_table != outer_table) {
            operator = table.over(operator);
        }
        Ok(Flow::above(operator, [&build, &probe]))
    }

    /// The bound for a join that can use an array.
    fn array_table(&self, join: &JoinNode, build_keys: &[Arc<dyn PhysicalExpr>]) -> Result<Option<ArrayTable>> {
        let lookups = match join.algorithm {
            Algorithm::CollectedHash => self.estimates.rows(&join.inputs[PROBE]),
            Algorithm::PartitionedHash | Algorithm::NullAwareHash => None,
            _ => return Ok(None),
        };
        let schema = join.inputs[BUILD].schema().as_arrow();
        let has_integer_key = matches!(build_keys, [key] if key.data_type(schema)?.is_integer());
        Ok(has_integer_key.then(|| ArrayTable::new(lookups, self.config())))
    }
}
