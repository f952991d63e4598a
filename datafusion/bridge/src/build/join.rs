//! Joins.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::buffer::BufferExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use vaterite_algebra::{ColumnId, ColumnSet, Join, JoinKind, NodeId, Restriction};

use super::Builder;
use super::exchange::Work;
use super::request::Request;
use super::runtime_filter::{Benefit, DynamicFilter, Lookup, RuntimeFilters};
use super::subplan::{PhysicalValue, Subplan};
use crate::export::join::{Algorithm, JoinSpec};
use crate::guards::false_constants::without_false_constants;
use crate::guards::float_keys::holds_floats;
use crate::guards::join_filter_wait::starting_together;
use crate::guards::runtime_filter_keys::can_filter_join;
use crate::guards::{self, nested_loop_spill, null_aware_join};
use crate::operators::array_table::ArrayTable;
use crate::operators::drop_repeats::DropRepeats;
use crate::operators::index_join::{self, IndexJoinExec};
use crate::operators::relay::Relay;
use crate::operators::spilling_join::SpillingJoin;
use crate::{Operator, Result};

const BUILD: usize = 0;
const PROBE: usize = 1;

/// How a merge join needs each key to be sorted.
const MERGE_ORDER: SortOptions = SortOptions { descending: false, nulls_first: false };

/// For the build side and the probe side: whether a row there affects only the result rows that hold it.
fn can_be_filtered(kind: JoinType) -> [bool; 2] {
    match kind {
        JoinType::Inner => [true, true],
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => [true, false],
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => [false, true],
        JoinType::Full => [false, false],
    }
}

/// The inputs of a join, and its keys over them.
struct Sides {
    inputs: [Subplan; 2],
    keys: [Vec<PhysicalValue>; 2],
}

impl Builder<'_> {
    pub(super) async fn join(&mut self, id: NodeId, join: &Join, request: Request) -> Result<Subplan> {
        let plan = self.plan;
        let spec = self.exporter.join(plan.node(id), join)?;
        let read = request.columns.union(plan.expr(join.condition).columns());
        let [mut for_build, mut for_probe] = [BUILD, PROBE].map(|side| Request {
            filters: self.filters_for_side(&spec, side, &request.filters),
            ..Request::of(read.intersection(plan.node(spec.inputs[side]).column_set()))
        });
        for_build.filters = for_build.filters.saving_work();
        if spec.algorithm != Algorithm::CollectedHash {
            for_probe.filters = for_probe.filters.saving_work();
        }
        let runtime_filter = self.add_join_filter(id, &spec, &mut for_probe)?;

        let own_table = self.array_table_for(&spec, &for_build.columns)?;
        let outer_table = self.array_table;
        self.array_table = own_table.or(outer_table);
        let build = self.node(spec.inputs[BUILD], for_build).await?;
        let probe = self.node(spec.inputs[PROBE], for_probe).await?;
        self.array_table = outer_table;

        let mut sides = self.distributed(id, &spec, [build, probe])?;
        let left = usize::from(spec.inputs[BUILD] != plan.node(id).inputs()[0]);
        let right = &mut sides.inputs[1 - left].operator;
        if self.estimates.may_visit_needless_pairs(id) && takes_equal_rows_alike(&spec, 1 - left, &right.schema()) {
            *right = DropRepeats.over(right.clone());
        }
        let mut columns = match join.kind {
            _ if join.kind.outputs_right() => [&sides.inputs[BUILD].columns[..], &sides.inputs[PROBE].columns].concat(),
            _ => sides.inputs[left].columns.clone(),
        };
        if let JoinKind::Mark(mark) = join.kind {
            columns.push(mark);
        }
        let kept = narrowed(&spec, &mut columns, &request.columns);
        let is_filter_read = runtime_filter.is_some() && sides.inputs[PROBE].cuts.iter().any(|cut| cut.owner == id);
        let mut operator = self.join_operator(&spec, &sides, kept, runtime_filter.filter(|_| is_filter_read))?;
        if spec.algorithm == Algorithm::SpillingHash {
            operator = SpillingJoin.over(operator);
        }
        let inputs = sides.inputs.each_ref().map(|input| input.operator.schema());
        operator = without_false_constants(operator, spec.join_type, inputs)?;
        if is_filter_read {
            operator = starting_together(operator);
        }
        if self.is_loop_that_may_spill(&spec) {
            operator = nested_loop_spill::granting_last_batch(operator);
        }
        if let Some(table) = own_table.filter(|_| own_table != outer_table) {
            operator = table.over(operator);
        }
        Ok(Subplan::above(operator, &columns, sides.inputs))
    }

    fn is_loop_that_may_spill(&self, spec: &JoinSpec) -> bool {
        spec.algorithm == Algorithm::NestedLoop && !is_cross(spec) && guards::may_spill(self.state)
    }

    /// Those of `filters` that the input at `side` can apply, on a column of its own or on a key that is equal to one.
    fn filters_for_side(&self, spec: &JoinSpec, side: usize, filters: &RuntimeFilters) -> RuntimeFilters {
        let is_within = |side: usize, column| {
            can_be_filtered(spec.join_type)[side] && self.plan.node(spec.inputs[side]).column_set().contains(column)
        };
        let must_match = matches!(spec.join_type, JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi);
        filters.below(|column| match is_within(side, column) {
            true => Some(column),
            false if must_match && is_within(1 - side, column) => {
                spec.keys.iter().find(|pair| pair[1 - side].column == Some(column))?[side].column
            }
            false => None,
        })
    }

    /// The filter by which a hash join keeps rows without a match from its probe side.
    fn add_join_filter(&mut self, id: NodeId, spec: &JoinSpec, probe: &mut Request) -> Result<Option<DynamicFilter>> {
        let lookup = match spec.algorithm {
            Algorithm::CollectedHash => Lookup::Direct,
            Algorithm::PartitionedHash => Lookup::Routed,
            _ => return Ok(None),
        };
        let drops_unmatched = spec.join_type.on_lr_is_preserved().1;
        let mut filtered = |column: ColumnId| {
            let field = self.exporter.field(column).ok()?;
            can_filter_join(field.data_type(), spec.null_equality).then_some(column)
        };
        match spec.keys.iter().map(|pair| filtered(pair[PROBE].column?)).collect() {
            Some(keys) if drops_unmatched && self.settings().enable_join_dynamic_filter_pushdown => {
                let share = self.estimates.matched_share(id).unwrap_or(1.0);
                self.add_runtime_filter(id, keys, Benefit { share, lookup }, probe)
            }
            _ => Ok(None),
        }
    }

    /// The bound for a join that can use an array.
    fn array_table_for(&mut self, spec: &JoinSpec, build_columns: &ColumnSet) -> Result<Option<ArrayTable>> {
        let lookups = match spec.algorithm {
            Algorithm::CollectedHash => self.estimates.rows(spec.inputs[PROBE]),
            Algorithm::PartitionedHash | Algorithm::NullAwareHash => None,
            _ => return Ok(None),
        };
        let [[key, _]] = &spec.keys[..] else { return Ok(None) };
        let schema = self.exporter.schema(build_columns.as_slice())?;
        let is_integer = self.lower(&key.expr, &schema)?.data_type(schema.as_arrow())?.is_integer();
        Ok(is_integer.then(|| ArrayTable::new(lookups, self.state.config_options())))
    }

    /// `inputs`, partitioned and sorted as the algorithm needs them.
    fn distributed(&mut self, id: NodeId, spec: &JoinSpec, inputs: [Subplan; 2]) -> Result<Sides> {
        let mut keys = [Vec::new(), Vec::new()];
        for side in [BUILD, PROBE] {
            let schema = self.exporter.schema(&inputs[side].columns)?;
            keys[side] =
                spec.keys.iter().map(|pair| self.lower_key(&pair[side].expr, &schema)).collect::<Result<_>>()?;
        }
        let [build, probe] = inputs;
        let may_spill = self.is_loop_that_may_spill(spec);
        let [mut build, mut probe] = match spec.algorithm {
            Algorithm::PartitionedHash => {
                [self.hashed(build, keys[BUILD].clone())?, self.hashed(probe, keys[PROBE].clone())?]
            }
            Algorithm::SpillingHash => [self.aligned(build, &keys[BUILD])?, self.aligned(probe, &keys[PROBE])?],
            Algorithm::Merge => [self.for_merging(build, &keys[BUILD])?, self.for_merging(probe, &keys[PROBE])?],
            Algorithm::NullAwareHash => {
                [build.gathered()?, Subplan { operator: null_aware_join::in_one_partition(probe.operator), ..probe }]
            }
            _ if may_spill && nested_loop_spill::needs_one_partition(spec.join_type) => {
                [build.gathered()?, probe.gathered()?]
            }
            algorithm => {
                let lookups = probe.estimate * if algorithm == Algorithm::NestedLoop { build.estimate } else { 1.0 };
                let estimate = lookups.max(self.estimates.rows(id).unwrap_or(0.0));
                [build.gathered()?, self.spread(Subplan { estimate, is_ordered: false, ..probe }, Work::Heavy)?]
            }
        };
        if may_spill {
            build.operator = nested_loop_spill::replayable(build.operator);
        }
        let buffer_bytes = self.state.config_options().execution.hash_join_buffering_capacity;
        if buffer_bytes > 0 && !matches!(spec.algorithm, Algorithm::Merge | Algorithm::NestedLoop | Algorithm::Index) {
            probe.operator = Arc::new(BufferExec::new(probe.operator, buffer_bytes));
        }
        Ok(Sides { inputs: [build, probe], keys })
    }

    /// In the partitions that the other input has, if that is aligned by its own keys.
    fn aligned(&self, rows: Subplan, keys: &[PhysicalValue]) -> Result<Subplan> {
        if self.target_partitions() > 1 { self.hashed(rows, keys.to_vec()) } else { rows.gathered() }
    }

    fn for_merging(&self, rows: Subplan, keys: &[PhysicalValue]) -> Result<Subplan> {
        let rows = self.aligned(rows, keys)?;
        match LexOrdering::new(keys.iter().map(|key| PhysicalSortExpr::new(key.clone(), MERGE_ORDER))) {
            Some(order) => rows.sorted_within_partitions(order),
            None => Ok(rows),
        }
    }

    fn lookups(&mut self, spec: &JoinSpec, sides: &Sides) -> Result<Vec<index_join::Lookup>> {
        let build = self.exporter.schema(&sides.inputs[BUILD].columns)?;
        let probe = self.exporter.schema(&sides.inputs[PROBE].columns)?;
        spec.lookups.iter().map(|lookup| self.lookup(lookup, [&build, &probe])).collect()
    }

    fn lookup(&mut self, lookup: &vaterite_algebra::Lookup, schemas: [&DFSchema; 2]) -> Result<index_join::Lookup> {
        let safe = lookup.without_failures(self.plan).map(|safe| self.lookup(&safe, schemas)).transpose()?;
        let mut lowered = |it: &Restriction| -> Result<_> {
            let (sorted, probing) = self.exporter.comparable(it.sorted, it.probing)?;
            Ok(index_join::Restriction {
                sorted: self.lower_key(&sorted, schemas[BUILD])?,
                comparison: it.comparison,
                probing: self.lower_key(&probing, schemas[PROBE])?,
            })
        };
        Ok(index_join::Lookup {
            ordered: lookup.equalities.iter().chain(&lookup.bounds).map(&mut lowered).collect::<Result<_>>()?,
            far: lookup.far_bound.as_ref().map(&mut lowered).transpose()?,
            safe: safe.map(Box::new),
        })
    }

    fn join_operator(
        &mut self,
        spec: &JoinSpec,
        sides: &Sides,
        kept: Option<Vec<usize>>,
        runtime_filter: Option<DynamicFilter>,
    ) -> Result<Operator> {
        let [build, probe] = sides.inputs.each_ref().map(|input| input.operator.clone());
        let filter =
            spec.filter.as_ref().map(|it| self.join_filter(it, &build.schema(), &probe.schema())).transpose()?;
        let on: Vec<_> = sides.keys[BUILD].iter().cloned().zip(sides.keys[PROBE].iter().cloned()).collect();
        let JoinSpec { join_type, null_equality, .. } = *spec;
        Ok(match spec.algorithm {
            Algorithm::Merge => {
                let order = vec![MERGE_ORDER; on.len()];
                Arc::new(SortMergeJoinExec::try_new(build, probe, on, filter, join_type, order, null_equality)?)
            }
            Algorithm::Index if let Some(filter) = filter => {
                Arc::new(IndexJoinExec::new([build, probe], join_type, self.lookups(spec, sides)?, filter, kept)?)
            }
            _ if is_cross(spec) => Arc::new(CrossJoinExec::new(build, probe)),
            Algorithm::NestedLoop => Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, &join_type, kept)?),
            hash => {
                let is_partitioned = matches!(hash, Algorithm::PartitionedHash | Algorithm::SpillingHash);
                let mode = if is_partitioned { PartitionMode::Partitioned } else { PartitionMode::CollectLeft };
                let null_aware = hash == Algorithm::NullAwareHash;
                let join =
                    HashJoinExec::try_new(build, probe, on, filter, &join_type, kept, mode, null_equality, null_aware)?;
                Arc::new(runtime_filter.into_iter().try_fold(join, HashJoinExec::with_dynamic_filter_expr)?)
            }
        })
    }

    /// A join evaluates its filter on a batch of just the columns that the filter reads.
    fn join_filter(&self, filter: &Expr, build: &Schema, probe: &Schema) -> Result<JoinFilter> {
        let read: hashbrown::HashSet<&str> = filter.column_refs().into_iter().map(|column| column.name()).collect();
        let mut fields = Vec::with_capacity(read.len());
        let [build, probe] = [build, probe].map(|side| {
            let used = side.fields().iter().enumerate().filter(|(_, field)| read.contains(field.name().as_str()));
            used.inspect(|(_, field)| fields.push(Arc::clone(field))).map(|(position, _)| position).collect()
        });
        let schema = DFSchema::try_from(Arc::new(Schema::new(fields)))?;
        let positions = JoinFilter::build_column_indices(build, probe);
        Ok(JoinFilter::new(self.lower(filter, &schema)?, positions, schema.inner().clone()))
    }
}

/// Whether rows of `side` that fall into one group have the same partners. 0 and -0 have, if they are only keys.
fn takes_equal_rows_alike(spec: &JoinSpec, side: usize, rows: &Schema) -> bool {
    let has_only_keys = spec.filter.is_none() && spec.keys.iter().all(|pair| pair[side].column.is_some());
    let mut types = rows.fields().iter().map(|field| field.data_type());
    types.all(|it| !it.is_nested() && (has_only_keys || !holds_floats(it)))
}

fn is_cross(spec: &JoinSpec) -> bool {
    spec.algorithm == Algorithm::NestedLoop && spec.filter.is_none() && spec.join_type == JoinType::Inner
}

/// Cuts `columns` down to `wanted` if the join's operator can do that itself, and gives their positions before.
fn narrowed(spec: &JoinSpec, columns: &mut Vec<ColumnId>, wanted: &ColumnSet) -> Option<Vec<usize>> {
    let is_mark = matches!(spec.join_type, JoinType::LeftMark | JoinType::RightMark);
    if spec.algorithm == Algorithm::Merge || is_cross(spec) || is_mark || columns == wanted.as_slice() {
        return None;
    }
    let mut kept: Vec<usize> = (0..columns.len()).filter(|&position| wanted.contains(columns[position])).collect();
    kept.sort_unstable_by_key(|&position| columns[position]);
    *columns = kept.iter().map(|&position| columns[position]).collect();
    Some(kept)
}
