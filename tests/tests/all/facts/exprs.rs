//! Random expressions. None of them can fail.

use vaterite_algebra::{
    Arithmetic, ColumnId, Comparison, DataType, ExprId, ExprKind, Function, NullBehavior, OnFailure, Test, TextLayout,
    Value,
};

use super::plans::Generator;

impl Generator<'_> {
    pub(super) fn type_of(&self, expr: ExprId) -> DataType {
        self.plan.expr(expr).data_type().clone()
    }

    pub(super) fn reference(&mut self, columns: &[ColumnId]) -> ExprId {
        self.plan.reference(self.pick(columns))
    }

    pub(super) fn value(&mut self, data_type: &DataType) -> Value {
        let number = self.rng.i64(..).rem_euclid(4);
        match data_type {
            _ if self.one_in(12) => Value::Null,
            DataType::Boolean => Value::Boolean(number < 2),
            DataType::Float64 => Value::Float(number as f64 / 2.0),
            DataType::Text(_) => Value::Text(number.to_string().into()),
            _ => number.into(),
        }
    }

    fn literal_like(&mut self, expr: ExprId) -> ExprId {
        let data_type = self.type_of(expr);
        self.plan.typed_literal(self.value(&data_type), data_type)
    }

    /// Every value here converts to a number and to text.
    pub(super) fn cast(&self, expr: ExprId, target: &DataType) -> ExprId {
        let on_failure = match self.type_of(expr) {
            source if source == *target => return expr,
            DataType::Int32 if *target != DataType::Int8 => OnFailure::Error,
            _ => OnFailure::Null,
        };
        self.plan.make_expr(ExprKind::Cast(on_failure), &[expr], target.clone())
    }

    pub(super) fn integer(&mut self, columns: &[ColumnId]) -> ExprId {
        let column = self.reference(columns);
        if self.type_of(column) == DataType::Int32 { column } else { self.cast(column, &DataType::Int64) }
    }

    /// A column of each list, converted to one type.
    pub(super) fn pair(&mut self, left: &[ColumnId], right: &[ColumnId]) -> [ExprId; 2] {
        let pair = [self.reference(left), self.reference(right)];
        let is_alike = self.type_of(pair[0]) == self.type_of(pair[1]);
        pair.map(|expr| if is_alike { expr } else { self.cast(expr, &DataType::Int64) })
    }

    pub(super) fn scalar(&mut self, columns: &[ColumnId]) -> ExprId {
        use Arithmetic::{Add, Divide, Modulo, Multiply, Subtract};
        let (plan, column, integer) = (self.plan, self.reference(columns), self.integer(columns));
        let number_type = self.type_of(integer);
        let arithmetic = |op, a, b| plan.make_expr(ExprKind::Arithmetic(op), &[a, b], number_type.clone());
        let constant = |value: i64| plan.typed_literal(value.into(), number_type.clone());
        match self.rng.u8(..12) {
            0 => column,
            1 => self.literal_like(column),
            2 | 3 => {
                let op = self.pick(&[Add, Subtract, Multiply, Divide, Modulo]);
                arithmetic(op, integer, constant(self.pick(&[-2, 1, 2, if op == Multiply { 0 } else { 3 }])))
            }
            4 => {
                let other = self.integer(columns);
                arithmetic(self.pick(&[Add, Subtract, Multiply]), self.cast(other, &number_type), integer)
            }
            5 => plan.make_expr(ExprKind::Negate, &[integer], number_type),
            6 | 7 => {
                let text = DataType::Text(TextLayout::Plain);
                let target = self.pick(&[DataType::Int64, DataType::Boolean, DataType::Float64, text]);
                self.cast(integer, &target)
            }
            // Some values do not fit, and become NULL.
            8 => self.cast(self.cast(arithmetic(Multiply, integer, constant(60)), &DataType::Int8), &DataType::Int64),
            9 => {
                let coalesce = Function::new("coalesce").with_nulls(NullBehavior::WhenAllNull);
                plan.call(&coalesce, &[column, self.literal_like(column)], self.type_of(column))
            }
            10 => {
                let branches = [self.test(columns), column, self.literal_like(column)];
                plan.make_expr(ExprKind::Case, &branches, self.type_of(column))
            }
            _ => self.test(columns),
        }
    }

    pub(super) fn comparison(&mut self) -> Comparison {
        use Comparison::{Distinct, Eq, Gt, GtEq, Lt, LtEq, NotDistinct, NotEq};
        self.pick(&[Eq, Eq, NotDistinct, NotEq, Distinct, Lt, LtEq, Gt, GtEq])
    }

    fn test(&mut self, columns: &[ColumnId]) -> ExprId {
        let operand = if self.one_in(6) { self.scalar(columns) } else { self.reference(columns) };
        match self.rng.u8(..8) {
            0 => self.plan.is(self.pick(&[Test::Null, Test::NotNull]), operand),
            1 => {
                let list = [operand, self.literal_like(operand), self.literal_like(operand)];
                self.plan.make_expr(ExprKind::InList, &list, DataType::Boolean)
            }
            2 => {
                let [a, b] = self.pair(columns, columns);
                self.plan.compare(self.comparison(), a, b)
            }
            3 => self.plan.compare(self.comparison(), self.literal_like(operand), operand),
            _ => self.plan.compare(self.comparison(), operand, self.literal_like(operand)),
        }
    }

    pub(super) fn predicate(&mut self, columns: &[ColumnId]) -> ExprId {
        let plan = self.plan;
        match self.rng.u8(..14) {
            0 => plan.and([self.test(columns), self.predicate(columns)]),
            1 => plan.or([self.test(columns), self.predicate(columns)]),
            2 => {
                let one = [self.pick(columns)];
                plan.or([self.test(&one), self.predicate(&one)])
            }
            3 => plan.not(self.predicate(columns)),
            4 => plan.is(self.pick(&[Test::True, Test::NotTrue, Test::False, Test::NotFalse]), self.predicate(columns)),
            _ => self.test(columns),
        }
    }
}
