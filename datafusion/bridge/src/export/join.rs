//! A join as DataFusion takes it. It always loads the left input, so the build side goes there.

use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::Expr;
use vaterite_algebra::{
    ColumnId, Comparison, EquiKey, HashJoin, IndexJoin, Join, JoinKind, Lookup, MergeJoin, NestedLoopJoin, Node,
    NodeId, OnFailure, Shipping, Side, Test,
};

use super::{Exporter, Target};
use crate::functions::has_async_call;
use crate::guards::may_spill;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    /// One hash table, which all partitions of the probe side share.
    CollectedHash,
    /// Both inputs are partitioned by their keys, with a hash table for each partition.
    PartitionedHash,
    /// Likewise, in parts if a table does not fit.
    SpillingHash,
    /// `NOT IN`, which has to know of a NULL anywhere on the probe side, and so is always collected.
    NullAwareHash,
    NestedLoop,
    Index,
    Merge,
}

/// One side of a join's equality.
pub(crate) struct Key {
    pub(crate) expr: Expr,
    /// The column that it is, unless it is computed or cast.
    pub(crate) column: Option<ColumnId>,
}

/// Each pair is of the build side and then the probe side.
pub(crate) struct JoinSpec {
    pub(crate) algorithm: Algorithm,
    pub(crate) join_type: JoinType,
    pub(crate) inputs: [NodeId; 2],
    pub(crate) keys: Vec<[Key; 2]>,
    pub(crate) lookups: Vec<Lookup>,
    /// The rest of the condition.
    pub(crate) filter: Option<Expr>,
    pub(crate) null_equality: NullEquality,
}

impl Exporter<'_> {
    pub(crate) fn join(&mut self, node: &Node, join: &Join) -> Result<JoinSpec> {
        let plan = self.plan;
        let [left, right] = [Side::Left, Side::Right].map(|side| plan.node(node.inputs()[side.index()]));
        if !right.outer_columns().is_disjoint(left.column_set()) {
            return Err(Error::unsupported("running a lateral join"));
        }
        if has_async_call(plan, join.condition) {
            return Err(Error::unsupported("an async function in the condition of a join"));
        }
        let index = node.operator::<IndexJoin>();
        let lookups = index.map(|it| it.lookups(plan, [left.column_set(), right.column_set()])).unwrap_or_default();
        let nested = node.operator::<NestedLoopJoin>().map(|nested| nested.build).or(index.map(|index| index.build));
        let build = node.operator::<HashJoin>().map(|hash| hash.build).or(nested).unwrap_or(Side::Left);

        let not_in = join.null_aware_key(plan, left.column_set(), right.column_set());
        let not_in = not_in.filter(|_| nested.is_none() && build == Side::Left);
        let mut equalities = Vec::new();
        let mut residual = Vec::new();
        let sides = [left.column_set(), right.column_set()];
        let overflow = if self.target == Target::Local { OnFailure::Null } else { OnFailure::Error };
        let condition = match nested {
            Some(_) => join.condition,
            None => join.with_guarded_keys(plan, sides, overflow).condition,
        };
        for conjunct in plan.conjuncts(condition) {
            match not_in.or_else(|| EquiKey::of(plan, conjunct, left.column_set(), right.column_set())) {
                Some(key) if nested.is_none() => equalities.push(key),
                _ => residual.push(conjunct),
            }
        }
        let mut null_equality = NullEquality::NullEqualsNothing;
        if equalities.iter().any(|key| key.comparison == Comparison::NotDistinct) {
            // The setting covers all keys, so those compared by `=` have their NULLs rejected afterwards.
            null_equality = NullEquality::NullEqualsNull;
            let strict = equalities.iter().filter(|key| key.comparison == Comparison::Eq);
            residual.extend(strict.map(|key| plan.is(Test::NotNull, key.left)));
        }
        let is_repartitioned = node.operator::<HashJoin>().is_some_and(|hash| hash.shipping == Shipping::Repartition);
        let algorithm = match not_in {
            Some(_) => Algorithm::NullAwareHash,
            None if !lookups.is_empty() => Algorithm::Index,
            None if equalities.is_empty() => Algorithm::NestedLoop,
            None if node.operator::<MergeJoin>().is_some() => Algorithm::Merge,
            None if is_repartitioned && self.target == Target::Local && may_spill(self.state) => {
                Algorithm::SpillingHash
            }
            None if is_repartitioned && self.state.config().target_partitions() > 1 => Algorithm::PartitionedHash,
            None => Algorithm::CollectedHash,
        };

        let mut keys = Vec::with_capacity(equalities.len());
        for equality in equalities {
            let operands = [equality.operand(build), equality.operand(build.other())];
            let (own, other) = self.comparable(operands[0], operands[1])?;
            let key = |expr: Expr, operand| {
                let column = plan.expr(operand).as_column().filter(|_| matches!(expr, Expr::Column(_)));
                Key { expr, column }
            };
            keys.push([key(own, operands[0]), key(other, operands[1])]);
        }
        Ok(JoinSpec {
            algorithm,
            join_type: join_type(join.kind, build)?,
            inputs: [build, build.other()].map(|side| node.inputs()[side.index()]),
            keys,
            lookups,
            filter: (!residual.is_empty()).then(|| self.predicate(plan.and(residual))).transpose()?,
            null_equality,
        })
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
