//! DataFusion takes a row out of a sliding frame by subtracting it. With floats that does not undo adding it: a huge
//! value has absorbed its neighbours, and an infinity or a NaN stays for good. `bit_xor` forgets that it has no value.
//! Functions that cannot subtract at all, such as `bool_and`, are refused.
//!
//! Ours never subtract. A frame is a queue made of two stacks: for each older row it has the aggregate from there to
//! the last older row, and one aggregate of all newer rows. When the older rows run out, the newer ones take their
//! place. So each row is added twice, whatever the size of the frame.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type, Schema};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err};
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Expr, ExprSchemable, WindowFrame};
use datafusion::physical_expr::PhysicalExpr;

use super::aggregate::Accumulators;

/// Up to here, adding all rows anew is as quick as merging two states, and rounds less.
const MOST_ROWS_ADDED_ANEW: usize = 16;

static AFFECTED: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(|| {
    let inexact =
        ["sum", "avg", "var", "var_pop", "stddev", "stddev_pop", "covar_samp", "covar_pop", "corr", "bit_xor"];
    let refused = ["bit_and", "bit_or", "bool_and", "bool_or", "approx_distinct"];
    let names = [&inexact[..], &refused].concat();
    let mut functions = all_default_aggregate_functions();
    functions.retain(|function| names.contains(&function.name()) || function.name().starts_with("regr_"));
    functions
});

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sliding;

pub(super) fn functions() -> Vec<AggregateUDF> {
    AFFECTED.iter().map(|built_in| Sliding.replacing(built_in)).collect()
}

pub(super) fn guard(function: &mut Arc<AggregateUDF>, args: &[Expr], frame: &WindowFrame, schema: &DFSchema) {
    let is_float = |argument: &Expr| argument.get_type(schema).is_ok_and(|data_type| data_type.is_floating());
    let is_exact = matches!(function.name(), "sum" | "avg") && !args.iter().any(is_float);
    if !frame.is_ever_expanding() && !is_exact && AFFECTED.contains(function) {
        *function = Arc::new(Sliding.replacing(function));
    }
}

impl Accumulators for Sliding {
    const PREFIX: &'static str = "sliding";

    fn sliding(&self, built_in: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let is_of_doubles = !call.is_distinct && *call.return_type() == DataType::Float64;
        Ok(match built_in.name() {
            "sum" if is_of_doubles => Box::new(SumQueue::new(|sum, _| sum)),
            "avg" if is_of_doubles => Box::new(SumQueue::new(|sum, count| sum / count as f64)),
            _ => queue_of(built_in, &call)?,
        })
    }
}

/// A sliding frame for a `function` that cannot take a row out.
pub(super) fn queue_of(function: &AggregateUDF, call: &AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
    Ok(Box::new(StateQueue::new(Factory::new(function, call))?))
}

/// The values of a frame that are not NULL.
#[derive(Debug)]
struct SumQueue {
    result: fn(f64, usize) -> f64,
    /// The oldest row's sum is last.
    older_sums: Vec<f64>,
    newer: Vec<f64>,
    newer_sum: f64,
}

impl SumQueue {
    fn new(result: fn(f64, usize) -> f64) -> Self {
        Self { result, older_sums: Vec::new(), newer: Vec::new(), newer_sum: 0.0 }
    }
}

impl Accumulator for SumQueue {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        for value in args[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.newer_sum += value;
        }
        Ok(())
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        for _ in 0..args[0].len() - args[0].null_count() {
            if self.older_sums.is_empty() {
                let mut sum = 0.0;
                for value in self.newer.drain(..).rev() {
                    sum += value;
                    self.older_sums.push(sum);
                }
                self.newer_sum = 0.0;
            }
            self.older_sums.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let count = self.older_sums.len() + self.newer.len();
        let sum = self.older_sums.last().unwrap_or(&0.0) + self.newer_sum;
        Ok(ScalarValue::Float64((count > 0).then(|| (self.result)(sum, count))))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.older_sums.capacity() + self.newer.capacity()) * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        has_one_phase()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        has_one_phase()
    }
}

/// Makes empty accumulators of a built-in function.
#[derive(Debug)]
struct Factory {
    function: AggregateUDF,
    result: FieldRef,
    schema: Schema,
    is_distinct: bool,
    args: Vec<Arc<dyn PhysicalExpr>>,
    arg_fields: Vec<FieldRef>,
}

impl Factory {
    fn new(function: &AggregateUDF, call: &AccumulatorArgs) -> Self {
        Self {
            function: function.clone(),
            result: call.return_field.clone(),
            schema: call.schema.clone(),
            is_distinct: call.is_distinct,
            args: call.exprs.to_vec(),
            arg_fields: call.expr_fields.to_vec(),
        }
    }

    fn empty(&self) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.result.name(),
            is_distinct: self.is_distinct,
            exprs: &self.args,
            expr_fields: &self.arg_fields,
        })
    }
}

/// The rows of a frame, for any function whose partial states can be merged.
#[derive(Debug)]
struct StateQueue {
    factory: Factory,
    /// The arguments of each row, the oldest first.
    rows: VecDeque<Vec<ArrayRef>>,
    /// The oldest row's state is last.
    older_states: Vec<Vec<ScalarValue>>,
    /// It has the rows past the older ones, if there are older ones.
    newer: Box<dyn Accumulator>,
}

impl StateQueue {
    fn new(factory: Factory) -> Result<Self> {
        Ok(Self { newer: factory.empty()?, factory, rows: VecDeque::new(), older_states: Vec::new() })
    }

    fn make_all_rows_older(&mut self) -> Result<()> {
        let mut suffix = self.factory.empty()?;
        for row in self.rows.iter().rev() {
            suffix.update_batch(row)?;
            self.older_states.push(suffix.state()?);
        }
        self.newer = self.factory.empty()?;
        Ok(())
    }
}

impl Accumulator for StateQueue {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.rows.extend((0..args[0].len()).map(|row| args.iter().map(|values| values.slice(row, 1)).collect()));
        if self.older_states.is_empty() { Ok(()) } else { self.newer.update_batch(args) }
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        let count = args[0].len();
        self.rows.drain(..count.min(self.rows.len()));
        self.older_states.truncate(self.older_states.len().saturating_sub(count));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut whole = self.factory.empty()?;
        // With `DISTINCT`, each state would hold all its values.
        if self.rows.len() <= MOST_ROWS_ADDED_ANEW || self.factory.is_distinct {
            self.rows.iter().try_for_each(|row| whole.update_batch(row))?;
            return whole.evaluate();
        }
        if self.older_states.is_empty() {
            self.make_all_rows_older()?;
        }
        for state in self.older_states.last().into_iter().chain([&self.newer.state()?]) {
            whole.merge_batch(&state.iter().map(ScalarValue::to_array).collect::<Result<Vec<_>>>()?)?;
        }
        whole.evaluate()
    }

    fn size(&self) -> usize {
        let states: usize = self.older_states.iter().map(ScalarValue::size_of_vec).sum();
        size_of::<Self>() + self.rows.capacity() * size_of::<Vec<ArrayRef>>() + states + self.newer.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        has_one_phase()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        has_one_phase()
    }
}

fn has_one_phase<T>() -> Result<T> {
    internal_err!("a sliding frame has no partial state")
}
