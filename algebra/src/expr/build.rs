//! Making expressions. Operands are not coerced: that is the binder's job.

use std::mem::discriminant;

use smallvec::SmallVec;

use super::{Comparison, Expr, ExprKind, Function, Risk, SubqueryKind, Test, Volatility};
use crate::{ColumnId, ColumnSet, DataType, ExprId, Plan, Value};

impl Plan {
    /// The expression of this kind, arguments and type. `And` and `Or` are flattened.
    ///
    /// A volatile call keeps the `occurrence` that `kind` states; [`Plan::call`] makes a new one.
    pub fn make_expr(&self, kind: ExprKind, args: &[ExprId], data_type: DataType) -> ExprId {
        match kind {
            ExprKind::Column(column) => self.reference(column),
            ExprKind::And => self.and(args.iter().copied()),
            ExprKind::Or => self.or(args.iter().copied()),
            _ => self.intern_expr(kind, args, data_type),
        }
    }

    fn intern_expr(&self, kind: ExprKind, args: &[ExprId], data_type: DataType) -> ExprId {
        let hash = self.hash(&(&kind, args));
        let is_same = |known: &Expr| known.kind == kind && known.args() == args && known.data_type == data_type;
        let index = self.exprs.intern(hash, is_same, || self.derive(kind.clone(), args, data_type.clone()));
        ExprId(index)
    }

    pub(crate) fn derive(&self, kind: ExprKind, args: &[ExprId], data_type: DataType) -> Expr {
        let operands = || args.iter().map(|&arg| self.expr(arg));
        let mut columns: ColumnSet = operands().flat_map(Expr::columns).collect();
        let mut volatile = operands().any(Expr::is_volatile);
        let mut has_subquery = operands().any(Expr::has_subquery);
        match &kind {
            ExprKind::Column(column) => columns = ColumnSet::from(*column),
            ExprKind::Call { function, .. } => volatile |= function.volatility() == Volatility::Volatile,
            ExprKind::Subquery { node, .. } => {
                let node = self.node(*node);
                columns.extend(node.outer_columns());
                volatile |= node.is_volatile();
                has_subquery = true;
            }
            _ => {}
        }
        let size = operands().map(Expr::size).fold(1, u32::saturating_add);
        let risk = Risk::of(self, &kind, &operands().collect::<SmallVec<[_; 4]>>(), &data_type);
        Expr { kind, args: SmallVec::from_slice(args), data_type, columns, size, volatile, has_subquery, risk }
    }

    /// The expression that reads `column`.
    #[inline]
    pub fn reference(&self, column: ColumnId) -> ExprId {
        self.column(column).reference
    }

    /// A constant of its natural type: `Int64` for an integer, `Float64` for a float.
    pub fn literal(&self, value: impl Into<Value>) -> ExprId {
        let value = value.into();
        let data_type = value.natural_type();
        self.typed_literal(value, data_type)
    }

    /// A constant of the given type.
    pub fn typed_literal(&self, value: Value, data_type: DataType) -> ExprId {
        self.intern_expr(ExprKind::Literal(value), &[], data_type)
    }

    /// `left op right`.
    pub fn compare(&self, op: Comparison, left: ExprId, right: ExprId) -> ExprId {
        self.intern_expr(ExprKind::Compare(op), &[left, right], DataType::Boolean)
    }

    /// `left = right`, for two columns.
    pub fn columns_equal(&self, left: ColumnId, right: ColumnId) -> ExprId {
        self.compare(Comparison::Eq, self.reference(left), self.reference(right))
    }

    /// `operand IS test`.
    pub fn is(&self, test: Test, operand: ExprId) -> ExprId {
        self.intern_expr(ExprKind::Is(test), &[operand], DataType::Boolean)
    }

    /// `NOT operand`, folded into the operand where that takes no more terms.
    pub fn not(&self, operand: ExprId) -> ExprId {
        match self.expr(operand).parts() {
            (ExprKind::Not, &[inner]) => inner,
            (ExprKind::Literal(Value::Boolean(value)), _) => self.literal(!value),
            (ExprKind::Compare(op), &[left, right]) => self.compare(op.negated(), left, right),
            (ExprKind::Is(test), &[inner]) => self.is(test.negated(), inner),
            _ => self.intern_expr(ExprKind::Not, &[operand], DataType::Boolean),
        }
    }

    /// The conjunction of `operands`, without repeats: true if there are none.
    pub fn and(&self, operands: impl IntoIterator<Item = ExprId>) -> ExprId {
        self.connect(ExprKind::And, true, operands)
    }

    /// The disjunction of `operands`, without repeats: false if there are none.
    pub fn or(&self, operands: impl IntoIterator<Item = ExprId>) -> ExprId {
        self.connect(ExprKind::Or, false, operands)
    }

    fn connect(&self, kind: ExprKind, neutral: bool, operands: impl IntoIterator<Item = ExprId>) -> ExprId {
        let mut flat = SmallVec::<[ExprId; 8]>::new();
        for operand in operands {
            match self.expr(operand).parts() {
                (inner, args) if discriminant(inner) == discriminant(&kind) => flat.extend_from_slice(args),
                (ExprKind::Literal(Value::Boolean(value)), _) if *value == neutral => {}
                (ExprKind::Literal(Value::Boolean(_)), _) => return operand,
                _ => flat.push(operand),
            }
        }
        drop_repeats(&mut flat);
        match *flat {
            [] => self.literal(neutral),
            [only] => only,
            _ => self.intern_expr(kind, &flat, DataType::Boolean),
        }
    }

    /// `CASE WHEN condition THEN value END`, which evaluates `value` on no other row.
    pub fn only_if(&self, condition: ExprId, value: ExprId) -> ExprId {
        let data_type = self.expr(value).data_type();
        let otherwise = self.typed_literal(Value::Null, data_type.clone());
        self.intern_expr(ExprKind::Case, &[condition, value, otherwise], data_type.clone())
    }

    /// A call of `function`. Each call of a volatile function is a different expression.
    pub fn call(&self, function: &Function, args: &[ExprId], data_type: DataType) -> ExprId {
        let occurrence = if function.volatility() == Volatility::Volatile { self.next_occurrence() } else { 0 };
        self.intern_expr(ExprKind::Call { function: function.clone(), occurrence }, args, data_type)
    }

    /// `EXISTS (node)`.
    pub fn exists(&self, node: crate::NodeId) -> ExprId {
        self.intern_expr(ExprKind::Subquery { kind: SubqueryKind::Exists, node }, &[], DataType::Boolean)
    }
}

/// Keeps the first of each, in order.
fn drop_repeats(operands: &mut SmallVec<[ExprId; 8]>) {
    if operands.spilled() {
        let mut seen = hashbrown::HashSet::with_capacity(operands.len());
        operands.retain(|operand| seen.insert(*operand));
    } else {
        let (all, mut kept) = (operands.as_mut_slice(), 0);
        for position in 0..all.len() {
            if !all[..kept].contains(&all[position]) {
                all[kept] = all[position];
                kept += 1;
            }
        }
        operands.truncate(kept);
    }
}
