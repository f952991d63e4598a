//! Typed expressions over one column of each type, with values at the edges.

use fastrand::Rng;
use vaterite_algebra::{
    Arithmetic, CaseSensitivity, ColumnId, Comparison, DataType, ExprId, ExprKind, OnFailure, Plan, Test, TimeUnit,
    Value,
};

use super::evaluate::{Row, cast};
use crate::simplify::Truth;

const DEPTH: u32 = 4;

const NUMBERS: &[DataType] = &[
    DataType::Int8,
    DataType::UInt8,
    DataType::Int32,
    DataType::Int64,
    DataType::Float32,
    DataType::Float64,
    DataType::Decimal { precision: 4, scale: 1 },
    DataType::Decimal { precision: 22, scale: 2 },
];
const TIMES: &[DataType] =
    &[DataType::Date, DataType::Timestamp(TimeUnit::Second, None), DataType::Timestamp(TimeUnit::Nanosecond, None)];
const OTHERS: &[DataType] = &[DataType::Boolean, DataType::TEXT];

const INTEGERS: &[i128] = &[0, 0, 1, 1, -1, 2, 5, -5, 127, -128, 255, 256, (1 << 24) + 1, (1 << 53) + 1];
const FLOATS: &[f64] = &[-0.0, 0.25, 0.1, 1.5, -1.5, 5.4, 127.5, 1e300, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
const TEXTS: &[&str] = &["", "5", "-1", "300", "a", "ab", "a%", "_b", "a\\b", "%"];
const SECONDS: &[i64] = &[0, 1, -1, 86_400, 86_401, -86_400, 253_402_214_400];

const COMPARISONS: &[Comparison] = {
    use Comparison::{Distinct, Eq, Gt, GtEq, Lt, LtEq, NotDistinct, NotEq};
    &[Eq, Eq, NotEq, Lt, LtEq, Gt, GtEq, Distinct, NotDistinct]
};
const TESTS: &[Test] = &[Test::Null, Test::NotNull, Test::True, Test::NotTrue, Test::False, Test::NotFalse];
const OPERATIONS: &[Arithmetic] =
    &[Arithmetic::Add, Arithmetic::Subtract, Arithmetic::Multiply, Arithmetic::Divide, Arithmetic::Modulo];

pub(super) struct Generator<'a> {
    plan: &'a Plan,
    random: Rng,
    columns: Vec<(DataType, ColumnId)>,
    /// Some come again, so that disjuncts have common factors.
    conditions: Vec<ExprId>,
}

impl<'a> Generator<'a> {
    pub(super) fn new(plan: &'a Plan, seed: u64) -> Self {
        let column = |data_type: DataType| (data_type.clone(), plan.new_column(data_type.to_string(), data_type));
        let columns = [NUMBERS, TIMES, OTHERS].concat().into_iter().map(column).collect();
        Self { plan, random: Rng::with_seed(seed), columns, conditions: Vec::new() }
    }

    pub(super) fn row(&mut self) -> Row {
        self.columns.clone().iter().map(|(data_type, column)| (*column, self.value(data_type))).collect()
    }

    pub(super) fn root(&mut self) -> (ExprId, Truth) {
        self.conditions.clear();
        let (data_type, truth) = match self.random.u8(..4) {
            0 => (self.any_type(), Truth::ThreeValued),
            1 => (DataType::Boolean, Truth::ThreeValued),
            _ => (DataType::Boolean, Truth::OnlyTrue),
        };
        let depth = self.random.u32(1..=DEPTH);
        (self.expr(&data_type, depth), truth)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn any_type(&mut self) -> DataType {
        self.pick(&[NUMBERS, TIMES, OTHERS].concat())
    }

    fn value(&mut self, data_type: &DataType) -> Value {
        let near = match (data_type, self.random.u8(..10)) {
            (_, 0) => return Value::Null,
            (DataType::Boolean, _) => return Value::Boolean(self.random.bool()),
            (DataType::Text(_), _) => return self.pick(TEXTS).into(),
            (DataType::Timestamp(unit, _), 1) => return Value::Timestamp(self.pick(&[1, -1, i64::MAX]), *unit),
            (DataType::Date | DataType::Timestamp(..), _) => Value::Timestamp(self.pick(SECONDS), TimeUnit::Second),
            (_, 1) if let Some((min, max)) = data_type.integer_range() => Value::Integer(self.pick(&[min, max])),
            (_, 1..=4) => Value::Float(self.pick(FLOATS)),
            _ => Value::Integer(self.pick(INTEGERS)),
        };
        cast(near, data_type).unwrap_or_else(|_| self.value(data_type))
    }

    fn literal(&mut self, data_type: &DataType) -> ExprId {
        self.plan.typed_literal(self.value(data_type), data_type.clone())
    }

    fn column(&self, data_type: &DataType) -> ExprId {
        self.plan.reference(self.columns.iter().find(|(own, _)| own == data_type).expect("each type has one").1)
    }

    fn exprs(&mut self, data_type: &DataType, depth: u32, count: usize) -> Vec<ExprId> {
        (0..count).map(|_| self.expr(data_type, depth)).collect()
    }

    fn expr(&mut self, data_type: &DataType, depth: u32) -> ExprId {
        let Some(below) = depth.checked_sub(1) else {
            return if self.random.u8(..3) == 0 { self.literal(data_type) } else { self.column(data_type) };
        };
        let is_arithmetic = data_type.is_float() || data_type.integer_range().is_some();
        let count = self.random.usize(1..=3);
        let (kind, args) = match self.random.u8(..10) {
            0 => return self.expr(data_type, 0),
            1 => {
                let branch = |_| [self.expr(&DataType::Boolean, below), self.expr(data_type, below)];
                let mut args: Vec<_> = (0..count).flat_map(branch).collect();
                args.push(self.expr(data_type, 0));
                (ExprKind::Case, args)
            }
            2 => (ExprKind::Coalesce, self.exprs(data_type, below, count)),
            _ if *data_type == DataType::Boolean => return self.condition(below),
            3..=5 if is_arithmetic => (ExprKind::Arithmetic(self.pick(OPERATIONS)), self.exprs(data_type, below, 2)),
            6 if is_arithmetic => (ExprKind::Negate, self.exprs(data_type, below, 1)),
            choice => {
                let source = match data_type {
                    DataType::Date | DataType::Timestamp(..) => self.pick(TIMES),
                    _ if choice == 7 => DataType::TEXT,
                    _ => self.pick(NUMBERS),
                };
                let on_failure = self.pick(&[OnFailure::Error, OnFailure::Error, OnFailure::Null]);
                (ExprKind::Cast(on_failure), self.exprs(&source, below, 1))
            }
        };
        self.plan.make_expr(kind, &args, data_type.clone())
    }

    fn condition(&mut self, depth: u32) -> ExprId {
        let compared = self.any_type();
        let count = self.random.usize(1..=5);
        let (kind, args) = match self.random.u8(..14) {
            0 | 1 if !self.conditions.is_empty() => return self.pick(&self.conditions.clone()),
            0..=2 => (ExprKind::And, self.exprs(&DataType::Boolean, depth, 2 + count / 4)),
            3 | 4 => (ExprKind::Or, self.exprs(&DataType::Boolean, depth, 2 + count / 4)),
            5 => (ExprKind::Not, self.exprs(&DataType::Boolean, depth, 1)),
            6 => (ExprKind::Is(self.pick(TESTS)), self.exprs(&DataType::Boolean, depth, 1)),
            7 => {
                let mut args = self.exprs(&compared, depth, 1);
                args.extend((0..count).map(|_| self.literal(&compared)));
                (ExprKind::InList, args)
            }
            8 => {
                let (kind, op) = self.pick(&[(ExprKind::Or, Comparison::Eq), (ExprKind::And, Comparison::NotEq)]);
                let test = |_| self.plan.compare(op, self.column(&compared), self.literal(&compared));
                (kind, (0..=count).map(test).collect())
            }
            9 => {
                let like = ExprKind::Like { escape: None, case: CaseSensitivity::Sensitive };
                (like, vec![self.expr(&DataType::TEXT, depth), self.literal(&DataType::TEXT)])
            }
            10 => (ExprKind::Compare(self.pick(COMPARISONS)), self.exprs(&compared, depth, 2)),
            _ => {
                let mut args = vec![self.expr(&compared, depth.min(1)), self.literal(&compared)];
                self.random.shuffle(&mut args);
                (ExprKind::Compare(self.pick(COMPARISONS)), args)
            }
        };
        let condition = self.plan.make_expr(kind, &args, DataType::Boolean);
        self.conditions.push(condition);
        condition
    }
}
