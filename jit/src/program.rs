//! The compiler's input: for one memo table, the steps by which each class answers.

use std::sync::Arc;

use crate::{Callback, Formula, MemoTableId, Runtime, SlotIndex, Word};

/// How one class answers one kind of question.
pub struct Program<R: Runtime> {
    steps: Vec<Step<R>>,
    bounds: Bounds,
    inlined: Vec<Inlined<R>>,
}

/// A memo table, and its program for the same class.
pub type Inlined<R> = (MemoTable, Arc<Program<R>>);

/// One attempt at an answer.
#[non_exhaustive]
pub enum Step<R: Runtime> {
    /// Answers with this.
    Constant(Word),
    /// Answers as the first input does, for the same argument.
    SameAsInput,
    /// Answers as the first input does if the numeric field at this position is 0, and otherwise declines.
    SameAsInputUnless(u32),
    /// Answers with the formula's result, of this rank or higher, unless [`Formula::accept`] rejects it.
    Formula(Formula, u32),
    /// Answers as the callback does, unless it declines.
    Call(Callback<R>),
    /// Changes one number within the answer of the later steps, unless [`Formula::accept`] rejects the new one.
    Amend(Amendment<R>),
}

/// A formula for one number within a value that only Rust can take apart.
///
/// The callbacks find the later steps' answer in [`Machine::amendment`](crate::Machine::amendment).
pub struct Amendment<R: Runtime> {
    /// Gives the number, which is the formula's [`Rest`](crate::Operand::Rest).
    pub read: Callback<R>,
    /// Computes the new number.
    pub formula: Formula,
    /// Gives the answer with the new number.
    pub write: Callback<R>,
}

/// The memo tables whose answers for the same node bound the answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Bounds {
    /// There are no bounds.
    #[default]
    None,
    /// A lower bound.
    AtLeast(MemoTableId),
    /// An upper bound. Where it is 0, the answer is exact.
    AtMost(MemoTableId),
    /// A lower and an upper bound. Where they meet, the answer is exact.
    Between(MemoTableId, MemoTableId),
}

/// How a memo table finds the memo slot of a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keying {
    /// The slot is the node's number.
    ByNode,
    /// The first argument that a node is asked with gets the node's own slot, which has an even number.
    /// For any other, [`Runtime::slot`] gives an odd one.
    ByNodeAndArgument,
}

impl Keying {
    /// The slot that belongs to `node`.
    #[inline]
    pub const fn own_slot(self, node: u32) -> SlotIndex {
        SlotIndex(match self {
            Self::ByNode => node,
            Self::ByNodeAndArgument => node.wrapping_mul(2),
        })
    }
}

/// The properties of a memo table, which hold for every class.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MemoTable {
    /// Its id.
    pub id: MemoTableId,
    /// How it finds slots.
    pub keying: Keying,
    /// The answer when every step declines.
    pub unknown: Word,
    /// The most that a formula can answer.
    pub ceiling: f64,
}

impl MemoTable {
    /// Describes a memo table.
    pub fn new(id: MemoTableId, keying: Keying, unknown: Word, ceiling: f64) -> Self {
        Self { id, keying, unknown, ceiling }
    }
}

impl<R: Runtime> Program<R> {
    /// Tries `steps` in order, and then clamps the answer within `bounds`.
    pub fn new(mut steps: Vec<Step<R>>, bounds: Bounds) -> Self {
        if let Some(last) = steps.iter().position(Step::always_answers) {
            steps.truncate(last + 1);
        }
        Self { steps, bounds, inlined: Vec::new() }
    }

    /// Makes the programs of its bounds part of its code, so that one function computes all three. No answer changes.
    #[must_use]
    pub fn with_inlined(mut self, mut inlined: Vec<Inlined<R>>) -> Self {
        inlined.retain(|(table, program)| table.keying == Keying::ByNode && program.bounds == Bounds::None);
        self.inlined = inlined;
        self
    }

    pub(crate) fn inlined(&self) -> &[Inlined<R>] {
        &self.inlined
    }

    /// Whether inlining it saves more than a call: it starts with a step that is code, and is no part of a run.
    pub fn is_worth_inlining(&self) -> bool {
        !matches!(self.steps[..], [] | [Step::Call(_) | Step::SameAsInput, ..])
    }

    /// The steps that can be reached.
    #[inline]
    pub fn steps(&self) -> &[Step<R>] {
        &self.steps
    }

    /// Whether it always answers as the first input does.
    pub fn only_repeats_input(&self) -> bool {
        matches!((&self.steps[..], self.bounds), ([Step::SameAsInput], Bounds::None))
    }

    /// The bounds on the answer.
    #[inline]
    pub fn bounds(&self) -> Bounds {
        self.bounds
    }
}

impl<R: Runtime> Step<R> {
    /// Whether it never declines.
    pub fn always_answers(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::SameAsInput)
    }
}

impl<R: Runtime> Clone for Step<R> {
    fn clone(&self) -> Self {
        match self {
            Self::Constant(word) => Self::Constant(*word),
            Self::SameAsInput => Self::SameAsInput,
            Self::SameAsInputUnless(field) => Self::SameAsInputUnless(*field),
            Self::Formula(formula, tag) => Self::Formula(formula.clone(), *tag),
            Self::Call(callback) => Self::Call(callback.clone()),
            Self::Amend(Amendment { read, formula, write }) => {
                Self::Amend(Amendment { read: read.clone(), formula: formula.clone(), write: write.clone() })
            }
        }
    }
}

impl Bounds {
    /// Whether `table` is one of them.
    pub fn reads(self, table: MemoTableId) -> bool {
        match self {
            Self::None => false,
            Self::AtLeast(only) | Self::AtMost(only) => only == table,
            Self::Between(lower, upper) => lower == table || upper == table,
        }
    }

    /// Clamps `answer` within the bounds that `ask` gives, as generated code does.
    #[inline]
    pub fn apply(self, answer: Word, mut ask: impl FnMut(MemoTableId) -> Word) -> Word {
        let mut bound = |table| Some(ask(table)).filter(|word| !word.is_failed()).map(|word| word.value);
        let raised = |value: f64, lower: f64| if value < lower { lower } else { value };
        let lowered = |value: f64, upper: f64| if upper < value { upper } else { value };
        let holding = |value| Word::new(value, answer.tag);
        let held = match self {
            _ if answer.is_failed() => None,
            Self::None => Some(answer),
            Self::AtLeast(lower) => bound(lower).map(|lower| holding(raised(answer.value, lower))),
            Self::AtMost(upper) => bound(upper)
                .map(|upper| if upper == 0.0 { Word::new(0.0, 0) } else { holding(lowered(answer.value, upper)) }),
            Self::Between(lower, upper) => bound(lower).and_then(|lower| {
                let upper = bound(upper)?;
                Some(if lower == upper {
                    Word::new(lower, 0)
                } else {
                    holding(lowered(raised(answer.value, lower), upper))
                })
            }),
        };
        held.unwrap_or(Word::FAILED)
    }
}
