//! Joins.

use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::{self as logical, utils::split_conjunction};
use vaterite_algebra::{ColumnId, Comparison, DataType, ExprId, Join, JoinKind, NodeId, Test};

use super::{Importer, Relation, Scope};
use crate::{Error, Result};

impl Importer<'_> {
    pub(super) fn join(&mut self, join: &logical::Join, siblings: &Scope) -> Result<(NodeId, Vec<ColumnId>)> {
        let left = self.relation_beside(&join.left, siblings)?;
        let right = self.relation_beside(&join.right, &siblings.with(&left))?;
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

    fn condition(&mut self, join: &logical::Join, left: &Relation, right: &Relation) -> Result<ExprId> {
        let equality = match join.null_equality {
            NullEquality::NullEqualsNothing => Comparison::Eq,
            NullEquality::NullEqualsNull => Comparison::NotDistinct,
        };
        let (left_scope, right_scope) = (left.scope(), right.scope());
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
