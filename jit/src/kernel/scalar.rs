//! The expressions that a kernel evaluates. Any value may be NULL.

/// The type of a value. Integers and floats have the machine's byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScalarType {
    /// One bit for each row, the lowest bit of a byte first.
    Boolean,
    /// An integer of 1, 2, 4 or 8 bytes.
    Signed(u8),
    /// An integer of 1, 2, 4 or 8 bytes.
    Unsigned(u8),
    /// A float of 4 or 8 bytes.
    Float(u8),
}

impl ScalarType {
    /// The bytes that hold `rows` values.
    pub fn bytes_for(self, rows: usize) -> usize {
        match self {
            Self::Boolean => rows.div_ceil(8),
            Self::Signed(bytes) | Self::Unsigned(bytes) | Self::Float(bytes) => rows.saturating_mul(bytes.into()),
        }
    }
}

/// An expression over one row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Scalar {
    /// The value of the input column at this position.
    Input(usize),
    /// A constant, as its bits, or NULL.
    Constant(ScalarType, Option<u64>),
    /// Two operands of one type.
    Binary(ScalarOp, Box<[Scalar; 2]>),
    /// Of a boolean.
    Not(Box<Scalar>),
    /// Of a signed integer, which faults if it is the least, or of a float.
    Negate(Box<Scalar>),
    /// Never NULL itself.
    IsNull(Box<Scalar>),
    /// To a wider integer or float, or from an integer to a float.
    Widen(ScalarType, Box<Scalar>),
    /// The second if the first is true, and else the third. Only the chosen one can fault.
    If(Box<[Scalar; 3]>),
}

/// What a [`Scalar::Binary`] does. Unless it says otherwise, a NULL operand makes the result NULL.
///
/// The two zeros are equal, and all NaNs are one value above every number. An operation *faults* where engines differ: at
/// an integer division by zero, at an integer past its type's range, and when floats give NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScalarOp {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
    /// `%`, of integers.
    Remainder,
    /// `=`
    Equal,
    /// `<`
    Less,
    /// `IS NOT DISTINCT FROM`, which is never NULL.
    Same,
    /// False if either is.
    And,
    /// True if either is.
    Or,
}
