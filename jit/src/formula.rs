//! Scalar formulas, and what they mean. `codegen` must agree with this file to the bit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use smallvec::SmallVec;

use crate::{Error, MAX_FIELDS, MAX_LINKS, MemoTableId};

/// Arithmetic over a node's fields and other answers, in postfix order so that no depth needs recursion.
///
/// NaN stands for unknown, and spreads through every operator but `Or` and the branch that is not chosen.
#[derive(Clone, Debug)]
pub struct Formula {
    terms: Box<[Term]>,
    reads_rest: bool,
    answered: Option<Arc<AtomicBool>>,
}

/// One item of a [`Formula`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Term {
    /// Pushes a number.
    Constant(f64),
    /// Pushes something about the node.
    Operand(Operand),
    /// Replaces the top number.
    Unary(Unary),
    /// Replaces the top two numbers.
    Binary(Binary),
    /// Replaces a condition and two numbers with the first number, or the second if the condition is 0.
    Choose,
    /// Takes the top number. Unless it is 1, the result is unknown at once.
    Require,
    /// Pushes the number at this position from the bottom once more.
    Local(u32),
    /// Leaves just the top number.
    DropLocals,
}

/// Something about the node that a formula reads.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operand {
    /// The numeric field at this position.
    Field(u32),
    /// The number of inputs.
    InputCount,
    /// The node's own answer in another memo table.
    Own(MemoTableId),
    /// The answer of the input at this position.
    Input(MemoTableId, u32),
    /// The number of [links](crate::NodeData::links).
    LinkCount,
    /// The answer to the link at this position.
    Linked(MemoTableId, u32, Ranking),
    /// The answers of all inputs, combined from left to right, starting from the number given.
    Fold(MemoTableId, Binary, f64),
    /// What the steps after this one answer.
    Rest,
}

/// When the rank of an operand counts for that of the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ranking {
    /// Whatever its value.
    Always,
    /// Unless it is 0 or unknown, when the formula does without it.
    IfPositive,
}

/// A function of one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unary {
    /// The negative.
    Negate,
    /// The natural logarithm.
    Ln,
    /// The logarithm to the base 2.
    Log2,
    /// The next whole number upwards.
    Ceil,
    /// The next whole number downwards.
    Floor,
}

/// A function of two numbers. A comparison gives 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binary {
    /// `a + b`
    Add,
    /// `a - b`
    Subtract,
    /// `a * b`
    Multiply,
    /// `a / b`
    Divide,
    /// The smaller.
    Min,
    /// The larger.
    Max,
    /// `a` to the power of `b`.
    Pow,
    /// `a < b`
    Less,
    /// `a <= b`
    LessOrEqual,
    /// `a == b`
    Equal,
    /// `a`, or `b` if that is unknown.
    Or,
}

pub(crate) extern "C" fn ln(x: f64) -> f64 {
    x.ln()
}

pub(crate) extern "C" fn log2(x: f64) -> f64 {
    x.log2()
}

pub(crate) extern "C" fn ceil(x: f64) -> f64 {
    x.ceil()
}

pub(crate) extern "C" fn floor(x: f64) -> f64 {
    x.floor()
}

/// As [`Term::Choose`].
#[inline]
pub(crate) fn choose(condition: f64, then: f64, otherwise: f64) -> f64 {
    match condition {
        0.0 => otherwise,
        _ if condition.is_nan() => condition,
        _ => then,
    }
}

pub(crate) extern "C" fn pow(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { a.powf(b) }
}

impl Unary {
    #[inline]
    pub(crate) fn apply(self, x: f64) -> f64 {
        match self {
            Self::Negate => -x,
            Self::Ln => ln(x),
            Self::Log2 => log2(x),
            Self::Ceil => ceil(x),
            Self::Floor => floor(x),
        }
    }
}

impl Binary {
    /// The result for these operands.
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Pow => pow(a, b),
            Self::Or if a.is_nan() => b,
            Self::Or => a,
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            // Like Cranelift, and unlike `f64::min`, these put -0 below 0.
            Self::Min => std::cmp::min_by(a, b, f64::total_cmp),
            Self::Max => std::cmp::max_by(a, b, f64::total_cmp),
            Self::Less => f64::from(a < b),
            Self::LessOrEqual => f64::from(a <= b),
            Self::Equal => f64::from(a == b),
        }
    }
}

impl Formula {
    /// The most numbers that a formula may hold at once. It bounds a frame of generated code.
    pub const MAX_DEPTH: usize = 64;

    /// Checks that `terms` leave exactly one number.
    pub fn new(terms: Vec<Term>) -> Result<Self, Error> {
        let mut depth = 0usize;
        for term in &terms {
            let taken = match term {
                Term::Operand(Operand::Field(field)) if *field as usize >= MAX_FIELDS => {
                    return Err(Error::Malformed("a field is past the last that a node can have"));
                }
                Term::Operand(Operand::Linked(_, link, _)) if *link as usize >= MAX_LINKS => {
                    return Err(Error::Malformed("a link is past the last that a node can have"));
                }
                Term::Local(position) if *position as usize >= depth => {
                    return Err(Error::Malformed("a local is read before it is set"));
                }
                Term::Constant(_) | Term::Operand(_) | Term::Local(_) => 0,
                Term::DropLocals => depth.max(1),
                Term::Unary(_) | Term::Require => 1,
                Term::Binary(_) => 2,
                Term::Choose => 3,
            };
            depth = depth.checked_sub(taken).ok_or(Error::Malformed("an operator lacks an operand"))?;
            depth += usize::from(!matches!(term, Term::Require));
            if depth > Self::MAX_DEPTH {
                return Err(Error::Malformed("a formula is nested more than 64 levels deep"));
            }
        }
        if depth != 1 {
            return Err(Error::Malformed("a formula must leave one number"));
        }
        let reads_rest = terms.iter().any(|term| matches!(term, Term::Operand(Operand::Rest)));
        Ok(Self { terms: terms.into(), reads_rest, answered: None })
    }

    /// Sets `answered` whenever its result is accepted.
    #[must_use]
    pub fn setting(self, answered: Option<Arc<AtomicBool>>) -> Self {
        Self { answered, ..self }
    }

    /// Does that for an interpreter.
    #[inline]
    pub fn note_answer(&self) {
        // Threads share the flag, so it is written only once.
        if let Some(answered) = self.flag().filter(|answered| !answered.load(Ordering::Relaxed)) {
            answered.store(true, Ordering::Relaxed);
        }
    }

    pub(crate) fn flag(&self) -> Option<&AtomicBool> {
        self.answered.as_deref()
    }

    /// Whether it reads [`Operand::Rest`].
    #[inline]
    pub fn reads_rest(&self) -> bool {
        self.reads_rest
    }

    /// The same formula over other memo tables.
    #[must_use]
    pub fn map_tables(&self, mut map: impl FnMut(MemoTableId) -> MemoTableId) -> Self {
        let mut terms = self.terms.clone();
        for term in &mut terms {
            if let Term::Operand(
                Operand::Own(table) | Operand::Input(table, _) | Operand::Linked(table, ..) | Operand::Fold(table, ..),
            ) = term
            {
                *table = map(*table);
            }
        }
        Self { terms, reads_rest: self.reads_rest, answered: self.answered.clone() }
    }

    /// Interprets it, reading each operand from left to right. Stops at the first that fails.
    #[inline]
    pub fn evaluate(&self, mut read: impl FnMut(Operand) -> Option<f64>) -> Option<f64> {
        let mut stack = SmallVec::<[f64; 16]>::new();
        for &term in &self.terms {
            let result = match term {
                Term::Constant(value) => value,
                Term::Operand(operand) => read(operand)?,
                Term::Local(position) => *stack.get(position as usize)?,
                Term::DropLocals => stack.drain(..).next_back()?,
                Term::Unary(op) => op.apply(stack.pop()?),
                Term::Binary(op) => {
                    let (b, a) = (stack.pop()?, stack.pop()?);
                    op.apply(a, b)
                }
                Term::Require => match stack.pop()? {
                    1.0 => continue,
                    _ => return Some(f64::NAN),
                },
                Term::Choose => {
                    let (otherwise, then, condition) = (stack.pop()?, stack.pop()?, stack.pop()?);
                    choose(condition, then, otherwise)
                }
            };
            stack.push(result);
        }
        stack.pop()
    }

    /// A formula's result as an answer: at most `ceiling`, or `None` unless it is finite and not negative.
    #[inline]
    pub fn accept(result: f64, ceiling: f64) -> Option<f64> {
        (0.0..f64::INFINITY).contains(&result).then(|| Binary::Min.apply(result.abs(), ceiling))
    }

    pub(crate) fn terms(&self) -> &[Term] {
        &self.terms
    }
}
