//! Joins.

use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::{self as logical, utils::split_conjunction};
use vaterite_algebra::{
    Aggregate, ColumnId, Comparison, DataType, ExprId, Grouping, Join, JoinKind, NodeId, Quantifier, SetKind,
    SetOperation, Test,
};

use super::{Importer, Relation, Scope};
use crate::{Error, Result};

impl Importer<'_> {
    pub(super) fn join(&mut self, join: &logical::Join, siblings: &Scope) -> Result<(NodeId, Vec<ColumnId>)> {
        let left = self.relation_beside(&join.left, siblings)?;
        // The binder marks a lateral subquery only if it reads its siblings itself, and not just in a subquery of its own.
        self.outer.insert(0, siblings.with(&left));
        let right = self.relation_beside(&join.right, &siblings.with(&left));
        self.outer.remove(0);
        let right = right?;
        if let Some(kind) = self.set_operation_with_copies(join, &left) {
            return self.set_operation(kind, join, [left, right]);
        }
        let condition = self.condition(join, &left, &right)?;
        let kind = match join.join_type {
            JoinType::Inner => JoinKind::Inner,
            JoinType::Left => JoinKind::Left,
            JoinType::Right => JoinKind::Right,
            JoinType::Full => JoinKind::Full,
            JoinType::LeftSemi | JoinType::RightSemi => JoinKind::Semi,
            JoinType::LeftAnti | JoinType::RightAnti => JoinKind::Anti,
            JoinType::LeftMark | JoinType::RightMark => JoinKind::Mark(self.plan.new_column("mark", DataType::Boolean)),
        };
        let (first, second) = match join.join_type {
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => (right, left),
            _ => (left, right),
        };
        if !self.plan.node(first.node).outer_columns().is_disjoint(self.plan.node(second.node).column_set()) {
            return Err(Error::unsupported(format!("a lateral {} join", join.join_type)));
        }
        let mut columns = first.columns();
        match kind {
            JoinKind::Mark(mark) => columns.push(mark),
            _ if kind.outputs_right() => columns.extend(second.columns()),
            _ => {}
        }
        Ok((self.plan.add(Join::new(kind, condition), &[first.node, second.node])?, columns))
    }

    /// DataFusion's binder writes `INTERSECT ALL` and `EXCEPT ALL` as a semi or anti join in which NULL matches NULL,
    /// as it does nothing else. That lets one row match any number of copies, which is only right without copies.
    fn set_operation_with_copies(&self, join: &logical::Join, left: &Relation) -> Option<SetKind> {
        let distinct = self
            .plan
            .node(left.node)
            .operator::<Aggregate>()
            .filter(|it| it.calls.is_empty() && matches!(it.grouping, Grouping::Keys(_)));
        let compares_rows = join.null_equality == NullEquality::NullEqualsNull
            && join.filter.is_none()
            && join.on.len() == left.columns().len();
        match join.join_type {
            _ if !compares_rows
                || distinct
                    .is_some_and(|it| it.grouping.input_columns().iter().all(|key| left.columns().contains(key))) =>
            {
                None
            }
            JoinType::LeftSemi => Some(SetKind::Intersect),
            JoinType::LeftAnti => Some(SetKind::Except),
            _ => None,
        }
    }

    fn set_operation(
        &mut self,
        kind: SetKind,
        join: &logical::Join,
        sides: [Relation; 2],
    ) -> Result<(NodeId, Vec<ColumnId>)> {
        let mut inputs = Vec::new();
        let mut lists = Vec::new();
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
        for (side, keys) in sides.iter().zip([left_keys, right_keys]) {
            let mut prelude = self.prelude(side.node);
            lists.push(self.key_columns(&keys, &side.scope(), &mut prelude)?);
            inputs.push(prelude.finish()?);
        }
        let columns: Vec<_> = lists[0].iter().map(|&column| self.plan.new_column_like(column)).collect();
        let node = self.plan.add(SetOperation::new(kind, Quantifier::All, columns.clone(), lists), &inputs)?;
        // The sides were compared in a common type, and the result has the left one's.
        let as_left = |(&column, own): (&ColumnId, ColumnId)| {
            self.converted(self.plan.reference(column), self.plan.column(own).data_type())
        };
        self.project(node, &columns.iter().zip(sides[0].columns()).map(as_left).collect::<Vec<_>>(), &join.schema)
    }

    fn condition(&mut self, join: &logical::Join, left: &Relation, right: &Relation) -> Result<ExprId> {
        let equality = match join.null_equality {
            NullEquality::NullEqualsNothing => Comparison::Eq,
            NullEquality::NullEqualsNull => Comparison::NotDistinct,
        };
        let left_scope = left.scope();
        let right_scope = right.scope();
        let mut conjuncts = Vec::new();
        for (a, b) in &join.on {
            conjuncts.push(self.plan.compare(equality, self.expr(a, &left_scope)?, self.expr(b, &right_scope)?));
        }
        conjuncts.extend(self.exprs(join.filter.iter().flat_map(split_conjunction), &right_scope.with(left))?);
        // DataFusion puts the comparison of a NOT IN ahead of the subquery's correlated predicates.
        if let (true, Some(not_in)) = (join.null_aware, conjuncts.first_mut()) {
            *not_in = self.plan.is(Test::NotFalse, *not_in);
        }
        Ok(self.plan.and(conjuncts))
    }
}
