//! Runs the part of a calc that is compiled, and DataFusion's kernels for the rest.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, RecordBatch, UInt32Array};
use datafusion::arrow::array::{downcast_integer, downcast_primitive_array};
use datafusion::arrow::buffer::{BooleanBuffer, MutableBuffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::{take, take_arrays};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::physical_expr::expressions::Column;
use smallvec::SmallVec;
use vaterite_jit::{InputColumn, Kernel, OutputColumn, ScalarType};

use super::translate::Translator;
use super::{Calc, Evaluated, evaluate};
use crate::changes::batch_of;

#[derive(Debug)]
pub(super) struct Generated {
    kernel: Kernel,
    /// The positions of the columns that it reads.
    inputs: Vec<usize>,
    has_filter: bool,
    /// For each output of the calc, its type if the kernel computes it.
    outputs: Vec<Option<DataType>>,
}

/// The positions of the rows that the loop keeps, and its columns for them.
type Computed = (Vec<u32>, SmallVec<[ArrayRef; 4]>);

impl Generated {
    pub(super) fn compile(calc: &Calc) -> Option<Self> {
        let mut translator = Translator { schema: &calc.input, inputs: Vec::new() };
        let filter = calc.predicate.as_ref().and_then(|predicate| translator.translate(predicate));
        let mut scalars = Vec::new();
        let mut outputs = Vec::new();
        for output in &calc.outputs {
            // Without a filter in the loop, a column needs no copy.
            let has_work = filter.is_some() || output.downcast_ref::<Column>().is_none();
            let scalar = has_work.then(|| translator.translate(output)).flatten();
            outputs.push(output.data_type(&calc.input).ok().filter(|_| scalar.is_some()));
            scalars.extend(scalar);
        }
        if filter.is_none() && scalars.is_empty() {
            return None;
        }
        let (inputs, types): (Vec<_>, Vec<_>) = translator.inputs.into_iter().unzip();
        let kernel = Kernel::compile(&types, filter.as_ref(), &scalars);
        let kernel =
            kernel.inspect_err(|cause| tracing::debug!(%cause, "a calc is left to DataFusion's kernels")).ok()?;
        Some(Self { kernel, inputs, has_filter: filter.is_some(), outputs })
    }

    pub(super) fn has_filter(&self) -> bool {
        self.has_filter
    }

    /// It is `None` if the code faults.
    pub(super) fn evaluate(&self, calc: &Calc, batch: &RecordBatch) -> Result<Option<Evaluated>> {
        let filtered =
            (!self.has_filter && calc.predicate.is_some()).then(|| calc.filter_by_kernels(batch)).transpose()?;
        let batch = filtered.as_ref().map_or(batch, |(_, rows)| rows);
        let Some((selection, computed)) = self.run(batch)? else { return Ok(None) };
        let mut computed = computed.into_iter();
        let rows = selection.len();
        let positions = (self.has_filter && self.outputs.contains(&None)).then(|| UInt32Array::from(selection.clone()));
        let mut selected = None;
        let mut columns = Vec::with_capacity(self.outputs.len());
        for (output, is_computed) in calc.outputs.iter().zip(&self.outputs).filter(|_| rows > 0) {
            columns.push(match (&positions, output.downcast_ref::<Column>()) {
                _ if is_computed.is_some() => {
                    computed.next().ok_or_else(|| internal_datafusion_err!("a column is missing"))?
                }
                (None, _) => evaluate(output, batch)?,
                (Some(positions), Some(column)) => take(batch.column(column.index()), positions, None)?,
                (Some(positions), None) => {
                    let take_all = || batch_of(&calc.input, take_arrays(batch.columns(), positions, None)?, rows);
                    let rows = selected.take().map_or_else(take_all, Ok)?;
                    evaluate(output, selected.insert(rows))?
                }
            });
        }
        Ok(Some((if self.has_filter { Some(selection) } else { filtered.and_then(|(kept, _)| kept) }, columns)))
    }

    fn run(&self, batch: &RecordBatch) -> Result<Option<Computed>> {
        let mut selection = vec![0; batch.num_rows()];
        let inputs =
            self.inputs.iter().map(|&position| input(batch.column(position))).collect::<Result<SmallVec<[_; 8]>>>()?;
        let buffer_for = |data_type: ScalarType| MutableBuffer::from_len_zeroed(data_type.bytes_for(batch.num_rows()));
        let mut buffers: SmallVec<[_; 4]> =
            self.kernel.output_types().iter().map(|&it| (buffer_for(it), buffer_for(ScalarType::Boolean))).collect();
        let mut outputs: SmallVec<[_; 4]> =
            buffers.iter_mut().map(|(values, validity)| OutputColumn { values, validity }).collect();
        let kept = self
            .kernel
            .run(&inputs, &mut outputs, &mut selection)
            .map_err(|cause| internal_datafusion_err!("{cause}"))?;
        drop(outputs);
        let Some(kept) = kept else { return Ok(None) };
        selection.truncate(kept);
        let columns =
            buffers.into_iter().zip(self.outputs.iter().flatten()).map(|(buffers, it)| output(buffers, it, kept));
        Ok(Some((selection, columns.collect::<Result<_>>()?)))
    }
}

fn input(array: &dyn Array) -> Result<InputColumn<'_>> {
    let validity = array.nulls().map(|nulls| (nulls.validity(), nulls.offset()));
    let (values, first) = downcast_primitive_array! {
        array => (array.values().inner().as_slice(), 0),
        DataType::Boolean => (array.as_boolean().values().values(), array.as_boolean().values().offset()),
        other => return internal_err!("generated code cannot read {other}"),
    };
    Ok(InputColumn { values, first, validity })
}

fn output((values, validity): (MutableBuffer, MutableBuffer), data_type: &DataType, rows: usize) -> Result<ArrayRef> {
    let nulls =
        Some(NullBuffer::new(BooleanBuffer::new(validity.into(), 0, rows))).filter(|nulls| nulls.null_count() > 0);
    macro_rules! primitive {
        ($arrow_type:ty) => {
            Arc::new(PrimitiveArray::<$arrow_type>::new(ScalarBuffer::new(values.into(), 0, rows), nulls))
        };
    }
    Ok(downcast_integer! {
        data_type => (primitive),
        DataType::Float32 => primitive!(Float32Type),
        DataType::Float64 => primitive!(Float64Type),
        DataType::Boolean => Arc::new(BooleanArray::new(BooleanBuffer::new(values.into(), 0, rows), nulls)),
        other => return internal_err!("generated code cannot write {other}"),
    })
}
