//! A filter and a projection, by generated code or by DataFusion's kernels.

mod generated;
mod translate;

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, TimestampNanosecondArray};
use datafusion::arrow::compute::{filter_record_batch, prep_null_mask_filter};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_plan::PhysicalExpr;
use vaterite_algebra::ChangeKinds;

use self::generated::Generated;
use crate::changes::{Changes, Round, batch_of, kinds_at};
use crate::exec::{Operator, StreamExec, only};

/// Up to here one loop beats a call of a vectorized kernel for each term. `docs/benchmarks.md` has the figures.
const MOST_ROWS_FOR_A_LOOP: usize = 64;
/// A loop that filters also saves copying the rows that are kept.
const MOST_ROWS_FOR_A_FILTERING_LOOP: usize = 8192;

/// How a [`Calc`] evaluates its expressions. The result is the same, errors included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evaluation {
    /// By whichever is faster for the size of the batch.
    BySize,
    /// By one generated loop, as far as they are over integers, floats and booleans.
    Generated,
    /// By DataFusion's kernels.
    Kernels,
}

/// A filter, and a projection of the rows that it keeps.
#[derive(Debug)]
pub struct Calc {
    input: SchemaRef,
    predicate: Option<Arc<dyn PhysicalExpr>>,
    outputs: Vec<Arc<dyn PhysicalExpr>>,
    /// Compiled for the first batch that asks for it.
    generated: OnceLock<Option<Generated>>,
}

/// The positions of the rows that a filter keeps, if there is one, and what is output of them.
type Evaluated = (Option<Vec<u32>>, Vec<ArrayRef>);

impl Calc {
    /// The expressions read the columns of `input`.
    pub fn new(
        input: SchemaRef,
        predicate: Option<Arc<dyn PhysicalExpr>>,
        outputs: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Self {
        Self { input, predicate, outputs, generated: OnceLock::new() }
    }

    /// Whether any of its work can be done by generated code.
    pub fn has_generated_code(&self) -> bool {
        self.generated().is_some()
    }

    fn generated(&self) -> Option<&Generated> {
        self.generated.get_or_init(|| Generated::compile(self)).as_ref()
    }

    /// What it makes of `changes`. A row of an update whose other row it drops becomes an insert or a delete.
    pub fn apply(&self, changes: Changes, evaluation: Evaluation) -> Result<Changes> {
        if changes.is_empty() {
            return Ok(changes);
        }
        let generates = match evaluation {
            Evaluation::BySize => {
                let filters = || self.predicate.is_some() && self.generated().is_some_and(Generated::has_filter);
                changes.len() <= MOST_ROWS_FOR_A_LOOP || (changes.len() <= MOST_ROWS_FOR_A_FILTERING_LOOP && filters())
            }
            chosen => chosen == Evaluation::Generated,
        };
        let batch = batch_of(&self.input, changes.columns, changes.kinds.len())?;
        // Where generated code faults, DataFusion decides whether that is an error, and which.
        let generated = generates.then(|| self.generated()).flatten().map(|generated| generated.evaluate(self, &batch));
        let (kept, columns) = generated.transpose()?.flatten().map_or_else(|| self.by_kernels(&batch), Ok)?;
        Ok(Changes { kinds: kept.map(|kept| kinds_at(&changes.kinds, &kept)).unwrap_or(changes.kinds), columns })
    }

    fn by_kernels(&self, batch: &RecordBatch) -> Result<Evaluated> {
        let (kept, rows) = self.filter_by_kernels(batch)?;
        let outputs = self.outputs.iter().filter(|_| rows.num_rows() > 0);
        Ok((kept, outputs.map(|output| evaluate(output, &rows)).collect::<Result<_>>()?))
    }

    fn filter_by_kernels(&self, batch: &RecordBatch) -> Result<(Option<Vec<u32>>, RecordBatch)> {
        let Some(predicate) = &self.predicate else { return Ok((None, batch.clone())) };
        let mask = truth(predicate, batch)?;
        Ok((Some(mask.values().set_indices_u32().collect()), filter_record_batch(batch, &mask)?))
    }
}

pub(crate) fn evaluate(expr: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Result<ArrayRef> {
    expr.evaluate(batch)?.into_array(batch.num_rows())
}

/// Where `predicate` is true, without NULLs.
pub(crate) fn truth(predicate: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Result<BooleanArray> {
    let values = evaluate(predicate, batch)?;
    let values = datafusion::common::cast::as_boolean_array(&values)?;
    Ok(if values.null_count() > 0 { prep_null_mask_filter(values) } else { values.clone() })
}

impl StreamExec {
    /// Applies `calc` to `input`. If `calc` reads one column more than that has, it is the processing time.
    pub fn calc(
        input: Arc<Self>,
        calc: Calc,
        evaluation: Evaluation,
        schema: SchemaRef,
        kinds: ChangeKinds,
    ) -> Result<Arc<Self>> {
        let calc = Arc::new(calc);
        Self::of_operator("StreamCalc", vec![input], schema, kinds, move || Ok((calc.clone(), evaluation)))
    }
}

impl Operator for (Arc<Calc>, Evaluation) {
    fn step(&mut self, inputs: Vec<Round>) -> Result<Round> {
        let (mut changes, round) = only(inputs);
        if !changes.is_empty() && changes.columns.len() < self.0.input.fields().len() {
            let now = TimestampNanosecondArray::from_value(round.clock.nanoseconds(), changes.len());
            changes.columns.push(Arc::new(now));
        }
        Ok(Round { changes: self.0.apply(changes, self.1)?, ..round })
    }
}
