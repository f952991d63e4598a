use super::exactly;
use crate::{ColumnId, ColumnSet, Comparison, ExprId, ExprKind, Node, Operator, Plan};

/// Pairs the rows of two inputs. The right input may read columns of the left: a lateral join.
///
/// `a NOT IN (SELECT b ...)` is an anti join on `(a = b) IS NOT FALSE`, so no rule needs a special case for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Join {
    /// Which rows and columns come out.
    pub kind: JoinKind,
    /// Two rows match if this is true. For a cross join it is the literal `true`.
    pub condition: ExprId,
}

/// Which rows and columns a join returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JoinKind {
    /// The matching pairs.
    Inner,
    /// Those, and each left row without a match, padded with NULLs.
    Left,
    /// Those, and each right row without a match, padded with NULLs.
    Right,
    /// Those, and the rows of both sides without a match.
    Full,
    /// Each left row with a match.
    Semi,
    /// Each left row without a match.
    Anti,
    /// Each left row, and in this new column, which is never NULL, whether it has a match.
    Mark(ColumnId),
}

/// One of a join's two inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Side {
    /// The first input.
    Left,
    /// The second input.
    Right,
}

impl Side {
    /// The position among the join's inputs.
    #[inline]
    pub const fn index(self) -> usize {
        self as usize
    }

    /// The opposite side.
    #[must_use]
    pub const fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

impl JoinKind {
    /// Whether the right input's columns are part of the result.
    #[inline]
    pub const fn outputs_right(self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Right | Self::Full)
    }

    /// Whether every row of `side` is in the result, matched or not.
    #[inline]
    pub const fn preserves(self, side: Side) -> bool {
        matches!((self, side), (Self::Full, _) | (Self::Left | Self::Mark(_), Side::Left) | (Self::Right, Side::Right))
    }

    /// Whether the columns of `side` may be padded with NULLs.
    #[inline]
    pub const fn pads(self, side: Side) -> bool {
        matches!((self, side), (Self::Full, _) | (Self::Left, Side::Right) | (Self::Right, Side::Left))
    }
}

/// A conjunct of a join's condition that equates an expression of each side, so that it can be hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EquiKey {
    /// The operand over the left input.
    pub left: ExprId,
    /// The operand over the right input.
    pub right: ExprId,
    /// [`Comparison::Eq`], or [`Comparison::NotDistinct`] if NULL matches NULL.
    pub comparison: Comparison,
}

impl EquiKey {
    /// `conjunct` as a key between inputs with these columns, if it is one.
    #[inline(always)]
    pub fn of(plan: &Plan, conjunct: ExprId, left: &ColumnSet, right: &ColumnSet) -> Option<Self> {
        let expr = plan.expr(conjunct);
        let (&ExprKind::Compare(comparison @ (Comparison::Eq | Comparison::NotDistinct)), &[a, b]) = expr.parts()
        else {
            return None;
        };
        let reads = |operand, side| {
            let columns = plan.expr(operand).columns();
            !columns.is_empty() && columns.is_subset(side)
        };
        if expr.is_volatile() {
            None
        } else if reads(a, left) && reads(b, right) {
            Some(Self { left: a, right: b, comparison })
        } else {
            (reads(b, left) && reads(a, right)).then_some(Self { left: b, right: a, comparison })
        }
    }

    /// The operand over `side`.
    #[inline]
    pub const fn operand(&self, side: Side) -> ExprId {
        match side {
            Side::Left => self.left,
            Side::Right => self.right,
        }
    }
}

impl Join {
    /// A join of this kind on `condition`.
    pub fn new(kind: JoinKind, condition: ExprId) -> Self {
        Self { kind, condition }
    }

    /// The conjuncts of the condition that are keys between inputs with these columns.
    #[inline]
    pub fn equi_keys<'a>(
        &self,
        plan: &'a Plan,
        left: &'a ColumnSet,
        right: &'a ColumnSet,
    ) -> impl Iterator<Item = EquiKey> + Clone + use<'a> {
        plan.conjuncts(self.condition).filter_map(|conjunct| EquiKey::of(plan, conjunct, left, right))
    }

    /// Those of the keys that compare two columns of one type, the left one first, each with its conjunct.
    pub fn column_keys<'a>(
        &self,
        plan: &'a Plan,
        left: &'a ColumnSet,
        right: &'a ColumnSet,
    ) -> impl Iterator<Item = ([ColumnId; 2], ExprId)> + use<'a> {
        plan.conjuncts(self.condition).filter_map(|conjunct| {
            let key = EquiKey::of(plan, conjunct, left, right)?;
            let (left, right) = (plan.expr(key.left), plan.expr(key.right));
            (left.data_type() == right.data_type()).then_some(([left.as_column()?, right.as_column()?], conjunct))
        })
    }

    /// The key of a plain `NOT IN`: an anti join whose whole condition is `(a = b) IS NOT FALSE`.
    pub fn null_aware_key(&self, plan: &Plan, left: &ColumnSet, right: &ColumnSet) -> Option<EquiKey> {
        match (self.kind, plan.expr(self.condition).parts()) {
            (JoinKind::Anti, (ExprKind::Is(crate::Test::NotFalse), &[equality])) => {
                EquiKey::of(plan, equality, left, right).filter(|key| key.comparison == Comparison::Eq)
            }
            _ => None,
        }
    }
}

impl Operator for Join {
    const NAME: &'static str = "Join";
    /// `constant` is 1 if the condition is a literal, as that of a cross join is. The others are 1 for those kinds.
    const FIELDS: &'static [&'static str] = &["constant", "inner", "outputs_right"];
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        let [left, right] = exactly(inputs)?;
        if !left.column_set().is_disjoint(right.column_set()) {
            return Err("its inputs share a column; each use of a table needs its own scan".into());
        }
        let appended = match &self.kind {
            JoinKind::Mark(mark) => std::slice::from_ref(mark),
            JoinKind::Semi | JoinKind::Anti => &[],
            _ => right.columns(),
        };
        Ok([left.columns(), appended].concat())
    }

    fn expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        visit(self.condition);
    }

    fn map_expressions(&self, map: &mut dyn FnMut(ExprId) -> ExprId) -> Option<Self> {
        Some(Self::new(self.kind, map(self.condition)))
    }

    fn field(&self, name: &str, plan: &Plan) -> Option<f64> {
        Some(f64::from(match name {
            "constant" => plan.expr(self.condition).as_literal().is_some(),
            "inner" => self.kind == JoinKind::Inner,
            "outputs_right" => self.kind.outputs_right(),
            _ => return None,
        }))
    }

    fn describe(&self, plan: &Plan) -> String {
        let kind = match self.kind {
            JoinKind::Mark(_) => "mark".to_owned(),
            kind => format!("{kind:?}").to_lowercase(),
        };
        format!("{kind} on {}", plan.show(self.condition))
    }
}
