//! Generated code against DataFusion's kernels, on random expressions and values.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{self as logical, Expr, Operator, binary_expr, ident, lit, when};
use datafusion::physical_expr::create_physical_expr;
use fastrand::Rng;
use vaterite_stream::{Calc, Changes, Evaluation};

const CASES: u64 = 1500;
static TYPES: [DataType; 11] = [Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64];

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Mostly small values, and those at which operations go wrong.
fn value(rng: &mut Rng, data_type: &DataType) -> ScalarValue {
    let special = match rng.u8(..16) {
        0 | 1 => return ScalarValue::try_new_null(data_type).unwrap(),
        2 => ScalarValue::min(data_type),
        3 => ScalarValue::max(data_type),
        4 | 5 if data_type.is_floating() => Some(pick(rng, &[f64::NAN, -f64::NAN, -0.0, f64::INFINITY, 0.1]).into()),
        _ => None,
    };
    let small = if data_type.is_unsigned_integer() { rng.i64(0..20) } else { rng.i64(-9..10) };
    special.unwrap_or(if *data_type == Boolean { rng.bool().into() } else { small.into() }).cast_to(data_type).unwrap()
}

fn expr(rng: &mut Rng, data_type: &DataType, depth: u8) -> Expr {
    use Operator::*;
    let Some(depth) = depth.checked_sub(1).filter(|_| rng.u8(..6) > 0) else {
        return if rng.u8(..4) == 0 {
            lit(value(rng, data_type))
        } else {
            ident(format!("{data_type}{}", rng.u8(..2)))
        };
    };
    let (other, choice) = (pick(rng, &TYPES), rng.u8(..10));
    let mut binary =
        |of: &DataType, ops: &[Operator]| binary_expr(expr(rng, of, depth), pick(rng, ops), expr(rng, of, depth));
    match (data_type, choice) {
        (Boolean, 0..4) => binary(&other, &[Eq, NotEq, Lt, LtEq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom]),
        (Boolean, 4..6) => binary(&Boolean, &[And, Or]),
        (Boolean, 6) => !expr(rng, &Boolean, depth),
        (Boolean, 7) => expr(rng, &other, depth).is_null(),
        (_, 0..6) => binary(data_type, &[Plus, Minus, Multiply, Plus, Minus, Multiply, Divide, Modulo]),
        (_, 6) if !data_type.is_unsigned_integer() => -expr(rng, data_type, depth),
        (_, 7) => logical::cast(expr(rng, &other, depth), data_type.clone()),
        _ => when(expr(rng, &Boolean, depth), expr(rng, data_type, depth))
            .otherwise(expr(rng, data_type, depth))
            .unwrap(),
    }
}

fn batch(rng: &mut Rng) -> RecordBatch {
    // A slice starts in the middle of a byte of its masks.
    let (offset, rows) = (rng.usize(..9), pick(rng, &[1, 1, 2, 7, 64, 130]));
    let mut column = |data_type| ScalarValue::iter_to_array((0..offset + rows).map(|_| value(rng, data_type))).unwrap();
    let columns = TYPES.iter().flat_map(|it| [0, 1].map(|copy| (format!("{it}{copy}"), column(it), true)));
    RecordBatch::try_from_iter_with_nullable(columns.collect::<Vec<_>>()).unwrap().slice(offset, rows)
}

/// As text, in which -0 differs from 0, and one NaN is like another.
fn outcome(calc: &Calc, rows: &RecordBatch, evaluation: Evaluation) -> Result<Vec<(DataType, ArrayRef)>, String> {
    let changes = calc.apply(Changes::inserts(rows), evaluation).map_err(|error| error.to_string())?;
    assert!(changes.columns.iter().all(|column| column.len() == changes.len()));
    Ok(changes.columns.iter().map(|column| (column.data_type().clone(), cast(column, &Utf8).unwrap())).collect())
}

#[test]
fn generated_code_equals_the_kernels() {
    let (mut generated, mut failed) = (0, 0);
    let cases = std::env::var("CALC_CASES").map_or(CASES, |count| count.parse().unwrap());
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let (rows, predicate) = (batch(rng), rng.bool().then(|| expr(rng, &Boolean, 3)));
        let outputs: Vec<Expr> =
            (0..2).map(|_| (pick(rng, &TYPES), rng.fork())).map(|(of, mut rng)| expr(&mut rng, &of, 3)).collect();
        let (schema, properties) = (DFSchema::try_from(rows.schema()).unwrap(), ExecutionProps::new());
        let physical = |expr: &Expr| {
            let guarded = vaterite_bridge::guarded_expr(expr.clone(), &schema).unwrap();
            create_physical_expr(&guarded, &schema, &properties, &PhysicalPlanningContext::default()).unwrap()
        };
        let calc = Calc::new(
            Arc::clone(schema.inner()),
            predicate.as_ref().map(physical),
            outputs.iter().map(physical).collect(),
        );

        let expected = outcome(&calc, &rows, Evaluation::Kernels);
        assert_eq!(outcome(&calc, &rows, Evaluation::Generated), expected, "seed {seed}: {predicate:?}; {outputs:?}");
        generated += u64::from(calc.has_generated_code() && expected.is_ok());
        failed += u64::from(expected.is_err_and(|message| message.contains("zero")));
    }
    assert!(generated > cases / 2 && failed > cases / 50, "{generated} ran generated code, {failed} divided by zero");
}
