//! A filter and a projection over columns, compiled into one loop.

mod emit;
mod scalar;

pub use self::scalar::{Scalar, ScalarOp, ScalarType};
use crate::Error;
use crate::code::Memory;

/// The values of one column, in Arrow's layout.
#[derive(Clone, Copy, Debug)]
pub struct InputColumn<'a> {
    /// The values.
    pub values: &'a [u8],
    /// The position among them of the first row.
    pub first: usize,
    /// A bit for each row that is set unless it is NULL, and the position of the first row's.
    pub validity: Option<(&'a [u8], usize)>,
}

/// A buffer for one column of the result, filled with zeros.
#[derive(Debug)]
pub struct OutputColumn<'a> {
    /// For the values.
    pub values: &'a mut [u8],
    /// For a bit for each row that is set unless it is NULL.
    pub validity: &'a mut [u8],
}

/// A column as generated code sees it. The bit for a row is number `(first_valid + row) & valid_mask` of `validity`.
#[repr(C)]
struct RawColumn {
    values: *const u8,
    first: usize,
    validity: *const u8,
    first_valid: usize,
    valid_mask: usize,
}

/// It takes the inputs and then the outputs, the number of rows and a buffer for the selection. It gives the number of
/// rows kept, or `FAULT`.
type Entry = unsafe extern "C" fn(*const RawColumn, usize, *mut u32) -> i64;

const FAULT: i64 = -1;

/// A compiled loop. Dropping it frees its machine code.
pub struct Kernel {
    entry: Entry,
    inputs: Vec<ScalarType>,
    outputs: Vec<ScalarType>,
    _memory: Memory,
}

impl Kernel {
    /// Compiles a loop that computes `outputs` for each row on which `filter` is true.
    pub fn compile(inputs: &[ScalarType], filter: Option<&Scalar>, outputs: &[Scalar]) -> Result<Self, Error> {
        let (mut memory, function, mut context) = Memory::declare(emit::signature)?;
        let outputs = emit::emit(&mut context.func, memory.target_config(), inputs, filter, outputs)?;
        let address = memory.define(function, &mut context)?;
        // SAFETY: the function was compiled with `emit::signature`, which is `Entry` in the host's C convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(address) };
        Ok(Self { entry, inputs: inputs.to_vec(), outputs, _memory: memory })
    }

    /// The type of each output.
    pub fn output_types(&self) -> &[ScalarType] {
        &self.outputs
    }

    /// Runs it on as many rows as `selection` is long, and writes there the position of each row that is kept.
    ///
    /// It gives their number, or `None` if an operation [faulted](ScalarOp). The outputs then mean nothing.
    pub fn run(
        &self,
        inputs: &[InputColumn<'_>],
        outputs: &mut [OutputColumn<'_>],
        selection: &mut [u32],
    ) -> Result<Option<usize>, Error> {
        let rows = selection.len();
        let holds = |bytes: &[u8], first: usize, data_type: ScalarType| {
            first.checked_add(rows).is_some_and(|end| data_type.bytes_for(end) <= bytes.len())
        };
        let inputs_fit = inputs.len() == self.inputs.len()
            && inputs.iter().zip(&self.inputs).all(|(input, &data_type)| {
                holds(input.values, input.first, data_type)
                    && input.validity.is_none_or(|(bits, first)| holds(bits, first, ScalarType::Boolean))
            });
        let outputs_fit = outputs.len() == self.outputs.len()
            && outputs.iter().zip(&self.outputs).all(|(output, &data_type)| {
                holds(output.values, 0, data_type) && holds(output.validity, 0, ScalarType::Boolean)
            });
        if !inputs_fit || !outputs_fit || u32::try_from(rows).is_err() {
            return Err(Error::Malformed("the columns do not fit the kernel"));
        }

        let read = inputs.iter().map(|input| {
            let ((validity, first_valid), valid_mask) =
                input.validity.map_or(((&[1][..], 0), 0), |it| (it, usize::MAX));
            RawColumn {
                values: input.values.as_ptr(),
                first: input.first,
                validity: validity.as_ptr(),
                first_valid,
                valid_mask,
            }
        });
        let written = outputs.iter_mut().map(|output| RawColumn {
            values: output.values.as_mut_ptr().cast_const(),
            first: 0,
            validity: output.validity.as_mut_ptr().cast_const(),
            first_valid: 0,
            valid_mask: usize::MAX,
        });
        let columns: smallvec::SmallVec<[RawColumn; 12]> = read.chain(written).collect();
        // SAFETY: the code reads the first `rows` rows of each input, and writes at most as many to each output and
        // to the selection. All were checked to hold that many, of the types that it was compiled for. It assumes
        // no alignment of values, calls nothing and cannot trap.
        let kept = unsafe { (self.entry)(columns.as_ptr(), rows, selection.as_mut_ptr()) };
        Ok((kept != FAULT).then_some(kept as usize))
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kernel").field("inputs", &self.inputs).field("outputs", &self.outputs).finish_non_exhaustive()
    }
}
