//! Comparing dates and timestamps that lie outside 1677 to 2262, such as the usual open end 9999-12-31.
//!
//! Coercion casts both sides to nanoseconds, which overflows. Here a comparison is made in the coarser type where
//! that is exact, which also leaves a column bare for pruning, and else in decimals.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::arrow::record_batch::{RecordBatch, RecordBatchOptions};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Operator, Projection, Subquery, Volatility, cast, lit,
};
use datafusion::physical_expr::create_physical_expr;
use vaterite_algebra::with_stack;

use super::{alternatives, compared, rewrite_exprs};

/// Holds any date in nanoseconds.
const NANOSECONDS: DataType = DataType::Decimal128(38, 0);

pub(super) fn compare(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let matters = |part: &Expr| match part {
        Expr::Cast(cast) => is_in_nanoseconds(cast.field.data_type()),
        Expr::ScalarSubquery(subquery)
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => {
            subquery.subquery.schema().fields().iter().all(|field| is_in_nanoseconds(field.data_type()))
        }
        _ => false,
    };
    rewrite_exprs(node, matters, |expr, schema| {
        expr.transform_up(|mut part| {
            let has_changed = match &mut part {
                Expr::InSubquery(InSubquery { expr, subquery, .. })
                | Expr::SetComparison(SetComparison { expr, subquery, .. }) => with_subquery(expr, subquery, schema),
                Expr::ScalarSubquery(subquery) => with_cast_outside(subquery).map(|outside| part = outside),
                comparison => without_overflow(comparison, schema),
            };
            Ok(Transformed::new_transformed(part, has_changed.is_some()))
        })
    })
}

/// Coercion casts within a scalar subquery, where its comparison does not see that.
fn with_cast_outside(subquery: &Subquery) -> Option<Expr> {
    let LogicalPlan::Projection(projection) = &*subquery.subquery else { return None };
    let [Expr::Cast(widening)] = &projection.expr[..] else { return None };
    Instant::widened(&projection.expr[0], projection.input.schema())?;
    let narrow = Projection::try_new(vec![Expr::clone(&widening.expr)], projection.input.clone()).ok()?;
    let inside = Expr::ScalarSubquery(subquery.with_plan(Arc::new(LogicalPlan::Projection(narrow))));
    Some(cast(inside, widening.field.data_type().clone()))
}

fn is_in_nanoseconds(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(TimeUnit::Nanosecond, _))
}

/// An operand without its cast to nanoseconds.
struct Instant {
    value: Expr,
    data_type: DataType,
}

#[derive(Clone, Copy)]
enum Rounding {
    Down,
    Up,
}

impl Instant {
    /// `None` unless `operand` is a timestamp in nanoseconds.
    fn of(operand: &Expr, schema: &DFSchema) -> Option<Self> {
        let data_type = operand.get_type(schema).ok().filter(is_in_nanoseconds)?;
        Some(Self::widened(operand, schema).unwrap_or_else(|| Self { value: operand.clone(), data_type }))
    }

    /// What `operand` casts to nanoseconds from a coarser type, in the time zone of that cast.
    fn widened(operand: &Expr, schema: &DFSchema) -> Option<Self> {
        let Expr::Cast(widening) = operand else { return None };
        let target @ DataType::Timestamp(TimeUnit::Nanosecond, zone) = widening.field.data_type() else { return None };
        let source = Self::widened(&widening.expr, schema).or_else(|| {
            Some(Self { value: (*widening.expr).clone(), data_type: widening.expr.get_type(schema).ok()? })
        })?;
        let is_far_text = |text: &ScalarValue| text.try_as_str().is_some() && text.cast_to(target).is_err();
        let data_type = match source.data_type {
            DataType::Date32 | DataType::Date64 if zone.is_none() => return Some(source),
            DataType::Date32 | DataType::Date64 => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
            DataType::Timestamp(unit, _) if unit != TimeUnit::Nanosecond => DataType::Timestamp(unit, zone.clone()),
            _ if source.value.as_literal().is_some_and(is_far_text) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => return None,
        };
        Some(Self { value: source.as_type(&data_type), data_type })
    }

    fn as_type(&self, data_type: &DataType) -> Expr {
        if self.data_type == *data_type { self.value.clone() } else { cast(self.value.clone(), data_type.clone()) }
    }

    /// The nanoseconds in a unit of its type.
    fn tick(&self) -> i64 {
        match self.data_type {
            DataType::Date32 => 86_400_000_000_000,
            DataType::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
            DataType::Date64 | DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
            DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
            _ => 1,
        }
    }

    fn ticks(&self) -> Expr {
        cast(self.value.clone(), DataType::Int64)
    }

    /// Whether it is the same for all rows, and calls nothing more volatile than `most`.
    fn is_constant(&self, most: Volatility) -> bool {
        let varies = |part: &Expr| match part {
            Expr::ScalarFunction(call) => Ok(call.func.signature().volatility > most),
            Expr::Literal(..) | Expr::Alias(_) | Expr::Cast(_) | Expr::TryCast(_) | Expr::BinaryExpr(_) => Ok(false),
            _ => Ok(true),
        };
        self.value.exists(varies).is_ok_and(|varies| !varies)
    }

    /// Its nanoseconds since 1970, if they are known before the query runs.
    fn evaluated(&self) -> Option<i128> {
        self.is_constant(Volatility::Immutable).then_some(())?;
        let ticks =
            create_physical_expr(&self.ticks(), &DFSchema::empty(), &ExecutionProps::new(), &Default::default());
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options).ok()?;
        let ticks = ticks.ok()?.evaluate(&row).ok()?.into_array(1).ok()?;
        let ticks = i64::try_from(ScalarValue::try_from_array(&ticks, 0).ok()?).ok()?;
        Some(i128::from(ticks) * i128::from(self.tick()))
    }

    /// A constant that depends on the present is taken to be near it.
    fn may_overflow(&self) -> bool {
        let is_far = |nanoseconds| i64::try_from(nanoseconds).is_err();
        self.tick() > 1 && (!self.is_constant(Volatility::Stable) || self.evaluated().is_some_and(is_far))
    }

    /// The nearest value of the type of `subject`.
    fn rounded(&self, subject: &Self, rounding: Rounding) -> Expr {
        if self.tick() >= subject.tick() {
            return self.as_type(&subject.data_type);
        }
        let ratio = || lit(subject.tick() / self.tick());
        // Division rounds towards zero.
        let quotient = self.ticks() / ratio();
        let remainder = self.ticks() % ratio();
        let ticks = match rounding {
            Rounding::Down => quotient - cast(remainder.lt(lit(0i64)), DataType::Int64),
            Rounding::Up => quotient + cast(remainder.gt(lit(0i64)), DataType::Int64),
        };
        cast(ticks, subject.data_type.clone())
    }

    /// Its value in the type of `subject`, if it is known to be one.
    fn exactly(&self, subject: &Self) -> Option<Expr> {
        let is_exact = self.tick() >= subject.tick() || self.evaluated()? % i128::from(subject.tick()) == 0;
        is_exact.then(|| self.rounded(subject, Rounding::Down))
    }
}

/// Whether `operand`, or a value that it chooses among, may not fit into nanoseconds.
fn may_overflow(operand: &mut Expr, schema: &DFSchema) -> bool {
    match Instant::widened(operand, schema) {
        Some(instant) => instant.may_overflow(),
        None => alternatives(operand).into_iter().any(|it| with_stack(|| may_overflow(it, schema))),
    }
}

fn to_nanoseconds(operand: &mut Expr, schema: &DFSchema) {
    if let Some(instant) = Instant::widened(operand, schema) {
        let tick = lit(ScalarValue::Decimal128(Some(instant.tick().into()), 14, 0));
        *operand = cast(cast(instant.ticks(), DataType::Decimal128(19, 0)) * tick, NANOSECONDS);
    } else if may_overflow(operand, schema) {
        alternatives(operand).into_iter().for_each(|it| with_stack(|| to_nanoseconds(it, schema)));
    } else {
        *operand = cast(cast(std::mem::take(operand), DataType::Int64), NANOSECONDS);
    }
}

fn without_overflow(comparison: &mut Expr, schema: &DFSchema) -> Option<()> {
    // How each operand may be rounded to the type of the other without changing the answer.
    let roundings: &[Rounding] = match comparison {
        Expr::BinaryExpr(binary) if matches!(binary.op, Operator::Gt | Operator::LtEq) => {
            &[Rounding::Up, Rounding::Down]
        }
        Expr::BinaryExpr(binary) if matches!(binary.op, Operator::Lt | Operator::GtEq) => {
            &[Rounding::Down, Rounding::Up]
        }
        _ => &[],
    };
    let is_between = matches!(comparison, Expr::Between(_));
    let mut operands = compared(comparison)?;
    operands.iter_mut().any(|operand| may_overflow(operand, schema)).then_some(())?;
    let instants = operands.iter().map(|operand| Instant::of(operand, schema)).collect::<Option<Vec<_>>>()?;

    let finest = instants.iter().min_by_key(|instant| instant.tick())?;
    let subject = instants.iter().position(|instant| !instant.is_constant(Volatility::Stable));
    let in_type_of_subject = |(position, instant): (usize, &Instant)| {
        let own = &instants[subject?];
        match (roundings.get(position), position) {
            _ if subject == Some(position) => (own.tick() > 1).then(|| own.value.clone()),
            _ if !instant.is_constant(Volatility::Stable) => None,
            (Some(&rounding), _) => Some(instant.rounded(own, rounding)),
            (None, 1) if is_between && subject == Some(0) => Some(instant.rounded(own, Rounding::Up)),
            (None, 2) if is_between && subject == Some(0) => Some(instant.rounded(own, Rounding::Down)),
            (None, _) => instant.exactly(own),
        }
    };
    let in_finest_type = || instants.iter().map(|instant| instant.as_type(&finest.data_type)).collect();
    let coarse: Option<Vec<Expr>> = instants.iter().enumerate().map(in_type_of_subject).collect();
    match coarse.or_else(|| (finest.tick() > 1).then(in_finest_type)) {
        Some(coarse) => operands.into_iter().zip(coarse).for_each(|(operand, value)| *operand = value),
        None => operands.into_iter().for_each(|operand| to_nanoseconds(operand, schema)),
    }
    Some(())
}

fn with_subquery(operand: &mut Expr, subquery: &mut Subquery, schema: &DFSchema) -> Option<()> {
    operand.get_type(schema).ok().filter(is_in_nanoseconds)?;
    let (mut item, input) = match &*subquery.subquery {
        LogicalPlan::Projection(projection) => (projection.expr.first()?.clone(), projection.input.clone()),
        other => (other.schema().iter().next()?.into(), subquery.subquery.clone()),
    };
    (may_overflow(operand, schema) || may_overflow(&mut item, input.schema())).then_some(())?;
    to_nanoseconds(&mut item, input.schema());
    subquery.subquery = Arc::new(LogicalPlan::Projection(Projection::try_new(vec![item], input).ok()?));
    to_nanoseconds(operand, schema);
    Some(())
}
