//! Taking expressions apart, and making new ones from old.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::ExprKind;
use crate::{ColumnId, ExprId, NodeId, Plan, Value, with_stack};

impl Plan {
    /// The operands of an `And`; nothing for `true`; else the predicate itself.
    #[inline]
    pub fn conjuncts(&self, predicate: ExprId) -> impl Iterator<Item = ExprId> + Clone + '_ {
        let (operands, single) = match self.expr(predicate).parts() {
            (ExprKind::And, operands) => (operands, None),
            (ExprKind::Literal(Value::Boolean(true)), _) => (&[][..], None),
            _ => (&[][..], Some(predicate)),
        };
        operands.iter().copied().chain(single)
    }

    /// `expr` with other arguments.
    pub fn with_args(&self, expr: ExprId, args: &[ExprId]) -> ExprId {
        let old = self.expr(expr);
        if old.args() == args { expr } else { self.make_expr(old.kind.clone(), args, old.data_type.clone()) }
    }

    /// Rewrites `expr` from the top: where `replace` answers, its answer stands and is not entered.
    ///
    /// Each distinct sub-expression is visited once. The plans of subqueries are not entered.
    pub fn replace(&self, expr: ExprId, replace: &mut dyn FnMut(ExprId) -> Option<ExprId>) -> ExprId {
        self.replace_once_each(expr, replace, &mut HashMap::new())
    }

    fn replace_once_each(
        &self,
        expr: ExprId,
        replace: &mut dyn FnMut(ExprId) -> Option<ExprId>,
        done: &mut HashMap<ExprId, ExprId>,
    ) -> ExprId {
        let args = self.expr(expr).args();
        if args.is_empty() {
            return replace(expr).unwrap_or(expr);
        }
        if let Some(&result) = done.get(&expr) {
            return result;
        }
        let result = replace(expr).unwrap_or_else(|| {
            let new_args: SmallVec<[ExprId; 4]> =
                with_stack(|| args.iter().map(|&arg| self.replace_once_each(arg, replace, done)).collect());
            self.with_args(expr, &new_args)
        });
        done.insert(expr, result);
        result
    }

    /// `expr` with columns replaced by what `definition` gives for them.
    ///
    /// Returns `None` if a subquery reads a column that would have to be replaced. So it does if the result would grow
    /// past 100,000 terms, as it can by doubling at each of a few projections.
    pub fn substitute(&self, expr: ExprId, definition: impl Fn(ColumnId) -> Option<ExprId>) -> Option<ExprId> {
        let is_replaced = |column| definition(column).is_some();
        if !self.expr(expr).columns().iter().any(is_replaced) {
            return Some(expr);
        }
        let mut blocked = false;
        let result = self.replace(expr, &mut |part| match self.expr(part).kind() {
            ExprKind::Column(column) => definition(*column),
            ExprKind::Subquery { node, .. } => {
                blocked |= self.node(*node).outer_columns().iter().any(is_replaced);
                None
            }
            _ => None,
        });
        const MOST_TERMS: u32 = 100_000;
        (!blocked && self.expr(result).size() <= MOST_TERMS.max(self.expr(expr).size())).then_some(result)
    }

    /// The roots of the subqueries that a node's own expressions hold, from left to right.
    pub fn subqueries(&self, node: NodeId) -> Vec<NodeId> {
        let mut roots = Vec::new();
        self.node(node).for_each_expr(|expr| self.collect_subqueries(expr, &mut roots));
        roots
    }

    /// Appends the roots of the subqueries in `expr` that `roots` lacks, from left to right.
    pub fn collect_subqueries(&self, expr: ExprId, roots: &mut Vec<NodeId>) {
        if !self.expr(expr).has_subquery() {
            return;
        }
        self.replace(expr, &mut |part| {
            if let ExprKind::Subquery { node, .. } = self.expr(part).kind()
                && !roots.contains(node)
            {
                roots.push(*node);
            }
            (!self.expr(part).has_subquery()).then_some(part)
        });
    }

    /// The column that `expr` is, looking through casts that lose nothing.
    #[inline]
    pub fn widened_column(&self, expr: ExprId) -> Option<ColumnId> {
        let mut expr = self.expr(expr);
        loop {
            match expr.parts() {
                (ExprKind::Column(column), _) => return Some(*column),
                (ExprKind::Cast(_), &[operand]) if self.expr(operand).data_type().widens_to(expr.data_type()) => {
                    expr = self.expr(operand);
                }
                _ => return None,
            }
        }
    }
}
