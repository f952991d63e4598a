//! Joins. DataFusion always loads the left input, so the build side goes there.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType as ArrowType, Field};
use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan};
use vaterite_algebra::{
    Comparison, EquiKey, HashJoin, Join, JoinKind, MergeJoin, NestedLoopJoin, Node, Shipping, Side, Test,
};

use super::expr::conjunction;
use super::join_node::{Algorithm, JoinNode};
use super::{Exporter, filtered, projected, schema_of};
use crate::{Error, Result};

/// What DataFusion calls the column that a mark join adds.
const MARK: &str = "mark";

impl Exporter<'_> {
    pub(super) fn join(&mut self, node: &Node, join: &Join) -> Result<Arc<LogicalPlan>> {
        let plan = self.plan;
        let [left, right] = [Side::Left, Side::Right].map(|side| plan.node(node.inputs()[side.index()]));
        if !right.outer_columns().is_disjoint(left.column_set()) {
            return Err(Error::unsupported("running a lateral join"));
        }
        let nested = node.operator::<NestedLoopJoin>().map(|nested| nested.build);
        let build = node.operator::<HashJoin>().map(|hash| hash.build).or(nested).unwrap_or(Side::Left);
        let build_node = node.inputs()[build.index()];

        let (mut keys, mut residual) = (Vec::new(), Vec::new());
        let not_in = join.null_aware_key(plan, left.column_set(), right.column_set());
        let not_in = not_in.filter(|_| nested.is_none() && build == Side::Left);
        for conjunct in plan.conjuncts(join.condition) {
            match not_in.or_else(|| EquiKey::of(plan, conjunct, left.column_set(), right.column_set())) {
                Some(key) if nested.is_none() => keys.push(key),
                _ => residual.push(conjunct),
            }
        }
        let mut null_equality = NullEquality::NullEqualsNothing;
        if keys.iter().any(|key| key.comparison == Comparison::NotDistinct) {
            // The setting covers all keys, so those compared by `=` have their NULLs turned away afterwards.
            null_equality = NullEquality::NullEqualsNull;
            let strict = keys.iter().filter(|key| key.comparison == Comparison::Eq);
            residual.extend(strict.map(|key| plan.is(Test::NotNull, key.left)));
        }
        let is_repartitioned = node.operator::<HashJoin>().is_some_and(|hash| hash.shipping == Shipping::Repartition)
            && self.state.config().target_partitions() > 1
            && self.state.config().repartition_joins();
        let algorithm = match not_in {
            Some(_) => Algorithm::NullAwareHash,
            None if keys.is_empty() => Algorithm::NestedLoop,
            None if node.operator::<MergeJoin>().is_some() => Algorithm::Merge,
            None if is_repartitioned => Algorithm::PartitionedHash,
            None => Algorithm::CollectedHash,
        };

        let on = keys.iter().map(|key| self.comparable(key.operand(build), key.operand(build.other())));
        let on = on.collect::<Result<_>>()?;
        let mut filter = conjunction(self.predicates(&residual)?);
        // DataFusion moves projections below a merge join without renumbering the columns of its filter.
        let filter_above = filter.take_if(|_| algorithm == Algorithm::Merge && join.kind == JoinKind::Inner);
        let inputs = [self.node(build_node)?, self.node(node.inputs()[build.other().index()])?];
        let inputs = if algorithm == Algorithm::Merge { inputs.map(|input| self.to_be_sorted(input)) } else { inputs };
        let mut fields = match join.kind.outputs_right() {
            true => inputs.iter().flat_map(|input| input.schema().fields()).cloned().collect(),
            false => inputs[build.index()].schema().fields().to_vec(),
        };
        if let JoinKind::Mark(_) = join.kind {
            fields.push(Arc::new(Field::new(MARK, ArrowType::Boolean, false)));
        }
        let join_type = join_type(join.kind, build)?;
        let exported = JoinNode { algorithm, join_type, on, filter, null_equality, inputs, schema: schema_of(fields)? };
        let exported = Arc::new(LogicalPlan::Extension(Extension { node: Arc::new(exported) }));
        if !matches!(join.kind, JoinKind::Mark(_)) {
            return Ok(filter_above.into_iter().fold(exported, filtered));
        }
        let mut outputs = self.columns(left.columns())?;
        outputs.push(Expr::Column(Column::new_unqualified(MARK)));
        projected(exported, outputs, self.schema(node.columns())?)
    }
}

fn join_type(kind: JoinKind, build: Side) -> Result<JoinType> {
    let as_written = match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti => JoinType::LeftAnti,
        JoinKind::Mark(_) => JoinType::LeftMark,
        other => return Err(Error::unsupported(format!("a join of kind {other:?}"))),
    };
    Ok(if build == Side::Left { as_written } else { as_written.swap() })
}
