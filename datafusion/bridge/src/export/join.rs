//! A join as DataFusion takes it. It always loads the left input, so the build side goes there.

use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::Expr;
use vaterite_algebra::{
    ColumnId, ColumnSet, Comparison, EquiKey, ExprId, ExprKind, HashJoin, IndexJoin, Join, JoinKind, Lookup, MergeJoin,
    NestedLoopJoin, Node, NodeId, Plan, Shipping, Side, Test,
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
        let condition = if nested.is_some() { join.condition } else { self.with_guarded_keys(join.condition, sides) };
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

    /// A key is evaluated on every row of its side, so one that may fail needs the conjuncts before it built in.
    fn with_guarded_keys(&self, condition: ExprId, [left, right]: [&ColumnSet; 2]) -> ExprId {
        let plan = self.plan;
        let mut conjuncts = Vec::new();
        for conjunct in plan.conjuncts(condition) {
            let is_guarded = !conjuncts.is_empty() && plan.expr(conjunct).may_fail();
            let Some(key) = EquiKey::of(plan, conjunct, left, right).filter(|_| is_guarded) else {
                conjuncts.push(conjunct);
                continue;
            };
            let guard = plan.and(conjuncts.iter().copied());
            let has_key = conjuncts.iter().any(|&earlier| EquiKey::of(plan, earlier, left, right).is_some());
            let guarded = |operand: ExprId, side| match plan.expr(operand) {
                value if !value.may_fail() => Some(operand),
                _ if key.comparison != Comparison::Eq => None,
                _ if plan.expr(guard).columns().is_subset(side) && !plan.expr(guard).is_volatile() => {
                    Some(plan.only_if(guard, operand))
                }
                // `TRY` also hides the errors of rows that do have a partner, so it is the last resort.
                value if self.target == Target::Local && (!has_key || fails_only_past_its_type(plan, operand)) => {
                    Some(plan.make_expr(ExprKind::Try, &[operand], value.data_type().clone()))
                }
                _ => None,
            };
            conjuncts.push(match guarded(key.left, left).zip(guarded(key.right, right)) {
                Some((left, right)) => plan.compare(key.comparison, left, right),
                // No longer a key, it is evaluated on the pairs.
                None => plan.is(Test::True, conjunct),
            });
        }
        plan.and(conjuncts)
    }
}

/// Then the true value equals none of its type.
fn fails_only_past_its_type(plan: &Plan, key: ExprId) -> bool {
    let key = plan.expr(key);
    use vaterite_algebra::Arithmetic::{Add, Multiply, Subtract};
    matches!(key.kind(), ExprKind::Arithmetic(Add | Subtract | Multiply))
        && !key.args().iter().any(|&operand| plan.expr(operand).may_fail())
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
