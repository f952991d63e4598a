//! `sum` and `avg` wrap around.
//!
//! Ours add in 128 bits, or in 256 for decimals of that width, and check the result against its type. So a sum of
//! integers that is too large only on the way is no error.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, UInt64Array};
use datafusion::arrow::compute::{cast, try_binary};
use datafusion::arrow::datatypes::{
    ArrowNativeType, ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal32Type, Decimal64Type, Decimal128Type,
    Decimal256Type, DecimalType, Field, FieldRef, Int64Type, UInt64Type, i256,
};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{DFSchema, DataFusionError, Result, ScalarValue, exec_datafusion_err};
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo, Expr, ExprSchemable, GroupsAccumulator};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;
use hashbrown::HashMap;
use vaterite_algebra::with_stack;

use super::aggregate::Accumulators;

/// Values of so many digits need over 10^19 rows to pass 128 bits.
const SAFE_DIGITS: u8 = 19;

/// DataFusion's `avg` adds in a type with 13 more digits, if there is one.
const SAFE_DIGITS_OF_AVERAGE: u8 = 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Checked {
    Sum,
    Average,
}

pub(super) fn functions() -> Vec<AggregateUDF> {
    vec![Checked::Sum.replacing(&sum_udaf()), Checked::Average.replacing(&avg_udaf())]
}

pub(super) fn guard(function: &mut Arc<AggregateUDF>, args: &[Expr], schema: &DFSchema) -> Result<()> {
    let (checked, argument) = match args {
        [only] if *function == sum_udaf() => (Checked::Sum, only),
        [only] if *function == avg_udaf() => (Checked::Average, only),
        _ => return Ok(()),
    };
    let may_wrap = match (checked, argument.get_type(schema)?) {
        (Checked::Sum, DataType::Int64 | DataType::UInt64) => !is_short(argument, schema),
        (Checked::Sum, DataType::Decimal128(digits, _)) => digits > SAFE_DIGITS,
        (Checked::Sum, DataType::Decimal32(..) | DataType::Decimal64(..) | DataType::Decimal256(..)) => true,
        (Checked::Average, DataType::Decimal256(digits, _)) => digits > SAFE_DIGITS_OF_AVERAGE,
        (_, other) => matches!(other, DataType::Duration(_)),
    };
    if may_wrap {
        *function = Arc::new(checked.replacing(function));
    }
    Ok(())
}

/// Whether an integer has at most 16 bits, so that it takes over 10^14 rows to pass 64.
fn is_short(value: &Expr, schema: &DFSchema) -> bool {
    match value {
        Expr::Literal(number, _) => number.cast_to(&DataType::Int16).is_ok(),
        Expr::Cast(cast) => {
            cast.expr.get_type(schema).is_ok_and(|from| from.is_integer() && from.primitive_width() <= Some(2))
        }
        Expr::Case(case) => {
            let mut results = case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
            results.all(|result| with_stack(|| is_short(result, schema)))
        }
        _ => false,
    }
}

impl Accumulators for Checked {
    const PREFIX: &'static str = "checked";

    fn plain(&self, _: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let output = Output::new(*self, &call);
        Ok(match call.return_type() {
            DataType::Decimal256(..) => Box::new(Total::<Decimal256Type>::new(output, &call)),
            _ => Box::new(Total::<Decimal128Type>::new(output, &call)),
        })
    }

    fn sliding(&self, built_in: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.plain(built_in, call)
    }

    fn grouped(&self, _: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        let output = Output::new(*self, &call);
        Ok(match call.return_type() {
            DataType::Decimal256(..) => Box::new(GroupTotals::new::<Decimal256Type>(output)),
            _ => Box::new(GroupTotals::new::<Decimal128Type>(output)),
        })
    }

    fn state_fields(&self, _: &AggregateUDF, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let wide = match call.return_type() {
            DataType::Decimal256(..) => Decimal256Type::DATA_TYPE,
            _ => Decimal128Type::DATA_TYPE,
        };
        let field = |name, data_type| Arc::new(Field::new(format_state_name(call.name, name), data_type, true));
        Ok(match self {
            _ if call.is_distinct => vec![field("values", DataType::new_list(wide, true))],
            Self::Sum => vec![field("sum", wide)],
            Self::Average => vec![field("sum", wide), field("count", DataType::UInt64)],
        })
    }
}

/// A type to add in. Its values count the smallest unit of the argument, whatever scale their arrays state.
trait Wide: DecimalType<Native: Hash + Eq> + Debug + Send + Sync + Sized {
    fn widened(values: &ArrayRef) -> Result<PrimitiveArray<Self>>;

    /// It is `None` if a value does not fit.
    fn narrowed(values: PrimitiveArray<Self>, target: &DataType) -> Option<ArrayRef>;

    fn add(a: Self::Native, b: Self::Native) -> Option<Self::Native>;
}

impl Wide for Decimal128Type {
    fn widened(values: &ArrayRef) -> Result<PrimitiveArray<Self>> {
        Ok(match values.data_type() {
            DataType::Decimal128(..) => values.as_primitive().clone(),
            DataType::Decimal64(..) => values.as_primitive::<Decimal64Type>().unary(i128::from),
            DataType::Decimal32(..) => values.as_primitive::<Decimal32Type>().unary(i128::from),
            DataType::UInt64 => values.as_primitive::<UInt64Type>().unary(i128::from),
            _ => cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().unary(i128::from),
        })
    }

    fn narrowed(values: PrimitiveArray<Self>, target: &DataType) -> Option<ArrayRef> {
        fn fitted<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
            values: &PrimitiveArray<Decimal128Type>,
        ) -> Option<PrimitiveArray<T>> {
            values.try_unary(T::Native::try_from).ok()
        }
        match *target {
            DataType::Decimal128(digits, scale) => as_decimal(values, digits, scale),
            DataType::Decimal64(digits, scale) => as_decimal(fitted::<Decimal64Type>(&values)?, digits, scale),
            DataType::Decimal32(digits, scale) => as_decimal(fitted::<Decimal32Type>(&values)?, digits, scale),
            DataType::UInt64 => Some(Arc::new(fitted::<UInt64Type>(&values)?)),
            _ => cast(&fitted::<Int64Type>(&values)?, target).ok(),
        }
    }

    fn add(a: i128, b: i128) -> Option<i128> {
        a.checked_add(b)
    }
}

impl Wide for Decimal256Type {
    fn widened(values: &ArrayRef) -> Result<PrimitiveArray<Self>> {
        Ok(values.as_primitive().clone())
    }

    fn narrowed(values: PrimitiveArray<Self>, target: &DataType) -> Option<ArrayRef> {
        let DataType::Decimal256(digits, scale) = *target else { return None };
        as_decimal(values, digits, scale)
    }

    fn add(a: i256, b: i256) -> Option<i256> {
        a.checked_add(b)
    }
}

fn as_decimal<T: DecimalType>(values: PrimitiveArray<T>, digits: u8, scale: i8) -> Option<ArrayRef> {
    if !values.iter().flatten().all(|value| T::is_valid_decimal_precision(value, digits)) {
        return None;
    }
    Some(Arc::new(values.with_precision_and_scale(digits, scale).ok()?))
}

/// How totals become results.
#[derive(Debug)]
struct Output {
    function: Checked,
    data_type: DataType,
    /// The decimal places that the result has beyond the argument's.
    added_places: u32,
}

impl Output {
    fn new(function: Checked, call: &AccumulatorArgs) -> Self {
        let added_places = match (call.expr_fields.first().map(|it| it.data_type()), call.return_type()) {
            (Some(DataType::Decimal256(_, from)), DataType::Decimal256(_, to)) => to.abs_diff(*from).into(),
            _ => 0,
        };
        Self { function, data_type: call.return_type().clone(), added_places }
    }

    /// There are `counts` for an average.
    fn of<T: Wide>(&self, sums: &ArrayRef, counts: Option<&ArrayRef>) -> Result<ArrayRef> {
        let mut values = sums.as_primitive::<T>().clone();
        if let Some(counts) = counts {
            let factor = T::Native::usize_as(10).pow_wrapping(self.added_places);
            let divide = |sum: T::Native, count: u64| {
                // The remainder is scaled apart, as the scaled sum may be too large where the average is not.
                let count = T::Native::usize_as(count.as_usize());
                let fraction = sum.mod_checked(count)?.mul_checked(factor)?.div_checked(count)?;
                sum.div_checked(count)?.mul_checked(factor)?.add_checked(fraction)
            };
            values = try_binary(&values, counts.as_primitive::<UInt64Type>(), divide).map_err(|_| self.overflow())?;
        }
        T::narrowed(values, &self.data_type).ok_or_else(|| self.overflow())
    }

    fn overflow(&self) -> DataFusionError {
        let name = if self.function == Checked::Sum { "sum" } else { "avg" };
        exec_datafusion_err!("arithmetic overflow: the result of `{name}` does not fit in {}", self.data_type)
    }
}

/// The total of one group or frame.
#[derive(Debug)]
struct Total<T: Wide> {
    output: Output,
    sum: T::Native,
    /// How often the sum has wrapped upwards, less how often downwards. A frame takes rows in before it lets others go.
    carry: i64,
    count: u64,
    /// For `DISTINCT`, the copies of each value.
    copies: Option<HashMap<T::Native, usize>>,
}

impl<T: Wide> Total<T> {
    fn new(output: Output, call: &AccumulatorArgs) -> Self {
        Self { output, sum: T::Native::ZERO, carry: 0, count: 0, copies: call.is_distinct.then(HashMap::new) }
    }

    fn add(&mut self, value: T::Native) {
        self.sum = T::add(self.sum, value).unwrap_or_else(|| {
            self.carry += if value.is_lt(T::Native::ZERO) { -1 } else { 1 };
            self.sum.add_wrapping(value)
        });
    }

    fn add_all(&mut self, values: &PrimitiveArray<T>) {
        match values.nulls() {
            None => values.values().iter().for_each(|&value| self.add(value)),
            Some(nulls) => nulls.valid_indices().for_each(|row| self.add(values.value(row))),
        }
    }

    /// The sum, and for an average the count, as arrays of one row.
    fn totals(&self) -> Result<(ArrayRef, Option<ArrayRef>)> {
        if self.carry != 0 {
            return Err(self.output.overflow());
        }
        let sum: PrimitiveArray<T> = [(self.count > 0).then_some(self.sum)].into_iter().collect();
        let count = || Arc::new(UInt64Array::from_value(self.count, 1)) as ArrayRef;
        Ok((Arc::new(sum), (self.output.function == Checked::Average).then(count)))
    }
}

impl<T: Wide> Accumulator for Total<T> {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        let mut values = T::widened(&args[0])?;
        if let Some(copies) = &mut self.copies {
            let is_first = |value: &T::Native| *copies.entry(*value).and_modify(|count| *count += 1).or_insert(1) == 1;
            values = PrimitiveArray::from_iter_values(values.iter().flatten().filter(is_first));
        }
        self.count += (values.len() - values.null_count()) as u64;
        self.add_all(&values);
        Ok(())
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        for value in T::widened(&args[0])?.iter().flatten() {
            if let Some(copies) = &mut self.copies {
                if let Some(count @ 2..) = copies.get_mut(&value) {
                    *count -= 1;
                    continue;
                }
                copies.remove(&value);
            }
            self.count -= 1;
            self.add(value.neg_wrapping());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        if let Some(copies) = &self.copies {
            let values = PrimitiveArray::<T>::from_iter_values(copies.keys().copied());
            return Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar()]);
        }
        let (sum, count) = self.totals()?;
        std::iter::once(sum).chain(count).map(|array| ScalarValue::try_from_array(&array, 0)).collect()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states {
            [lists] if self.copies.is_some() => {
                lists.as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]))
            }
            [sums, counts] => {
                self.count += counts.as_primitive::<UInt64Type>().iter().flatten().sum::<u64>();
                self.add_all(sums.as_primitive());
                Ok(())
            }
            sums => self.update_batch(sums),
        }
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let (sum, count) = self.totals()?;
        ScalarValue::try_from_array(&self.output.of::<T>(&sum, count.as_ref())?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.copies.as_ref().map_or(0, HashMap::allocation_size)
    }
}

/// The totals of all groups, in DataFusion's own vectorized loop.
struct GroupTotals {
    output: Output,
    widened: fn(&ArrayRef) -> Result<ArrayRef>,
    results: fn(&Output, &ArrayRef, Option<&ArrayRef>) -> Result<ArrayRef>,
    sums: Box<dyn GroupsAccumulator>,
    /// It is there for an average.
    counts: Option<Box<dyn GroupsAccumulator>>,
    has_overflowed: Arc<AtomicBool>,
}

impl GroupTotals {
    fn new<T: Wide>(output: Output) -> Self {
        let has_overflowed = Arc::new(AtomicBool::new(false));
        let flag = has_overflowed.clone();
        let add = move |sum: &mut T::Native, value| match T::add(*sum, value) {
            Some(total) => *sum = total,
            None => flag.store(true, Ordering::Relaxed),
        };
        let counts = || -> Box<dyn GroupsAccumulator> {
            Box::new(PrimitiveGroupsAccumulator::<UInt64Type, _>::new(&DataType::UInt64, |sum, rows| *sum += rows))
        };
        Self {
            widened: |values| Ok(Arc::new(T::widened(values)?)),
            results: Output::of::<T>,
            sums: Box::new(PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, add)),
            counts: (output.function == Checked::Average).then(counts),
            has_overflowed,
            output,
        }
    }

    fn check(&self) -> Result<()> {
        if self.has_overflowed.load(Ordering::Relaxed) { Err(self.output.overflow()) } else { Ok(()) }
    }
}

/// 1 for each of `values` that is not NULL.
fn ones(values: &ArrayRef) -> ArrayRef {
    Arc::new(UInt64Array::new(vec![1; values.len()].into(), values.nulls().cloned()))
}

impl GroupsAccumulator for GroupTotals {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.update_batch(&[(self.widened)(&args[0])?], groups, filter, group_count)?;
        if let Some(counts) = &mut self.counts {
            counts.update_batch(&[ones(&args[0])], groups, filter, group_count)?;
        }
        self.check()
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.sums.merge_batch(&states[..1], groups, group_count)?;
        if let Some(counts) = &mut self.counts {
            counts.merge_batch(&states[1..], groups, group_count)?;
        }
        self.check()
    }

    fn convert_to_state(&self, args: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let mut state = self.sums.convert_to_state(&[(self.widened)(&args[0])?], filter)?;
        if let Some(counts) = &self.counts {
            state.extend(counts.convert_to_state(&[ones(&args[0])], filter)?);
        }
        Ok(state)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        std::iter::once(&mut self.sums).chain(&mut self.counts).map(|part| part.evaluate(emit_to)).collect()
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let state = self.state(emit_to)?;
        (self.results)(&self.output, &state[0], state.get(1))
    }

    fn size(&self) -> usize {
        self.sums.size() + self.counts.as_ref().map_or(0, |counts| counts.size())
    }
}
