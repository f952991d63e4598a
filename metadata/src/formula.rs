//! Handlers written as arithmetic, which are compiled into the dispatcher.

use std::ops::{Add, Div, Mul, Neg, Sub};

use vaterite_algebra::{ClassId, nearest_name};
use vaterite_jit::{self as jit, Binary, MemoTableId, Operand, Ranking, Term, Unary};

use crate::erased::ErasedKind;
use crate::{ErrorKind, Estimate, Kind, Result, Source};

/// Arithmetic over a node's fields, its inputs' estimates and the rest of the chain.
///
/// A result that is unknown, infinite or negative declines. The result's source is the last [`Source`] among
/// the estimates that it reads and the formula's own, which is [`Source::Hint`] unless stated.
///
/// ```
/// use vaterite_algebra::Filter;
/// use vaterite_metadata::{Formula, Provider, RowCount};
///
/// let fifth = (Formula::input(RowCount) * 0.2).max(1.0);
/// let provider = Provider::new("fifth").formula::<RowCount, Filter>(fifth)?;
/// # Ok::<(), vaterite_metadata::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Formula {
    items: Vec<Item>,
    source: Source,
}

#[derive(Clone, Debug)]
enum Item {
    Plain(Term),
    Field(String),
    Argument(u32),
    Estimate(ErasedKind, Place),
}

/// The node whose estimate a formula reads.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Own,
    Input(u32),
    /// The question that the node links to at this position.
    Linked(u32, Ranking),
    /// Of all inputs.
    Sum,
    Max,
}

/// A formula checked against its class. Its memo tables are positions in `kinds`, until a chain assigns real ones.
#[derive(Clone)]
pub(crate) struct BoundFormula {
    pub(crate) formula: jit::Formula,
    pub(crate) kinds: Vec<ErasedKind>,
    pub(crate) source: Source,
}

impl Formula {
    fn of(item: Item) -> Self {
        Self { items: vec![item], source: Source::Hint }
    }

    pub(crate) fn estimate(kind: ErasedKind, place: Place) -> Self {
        Self::of(Item::Estimate(kind, place))
    }

    /// This formula where `condition` is 1. Elsewhere it declines, and reads nothing.
    pub(crate) fn only_if(self, condition: Self) -> Self {
        condition.then(Term::Require).append(self)
    }

    /// A bound of the input at `position`, where no bound is infinity.
    pub(crate) fn input_bound<K: Kind<Args = ()>>(_kind: K, position: u32) -> Self {
        Self::estimate(ErasedKind::of::<K>(), Place::Input(position))
    }

    /// The answer of `K` to the node's [link](crate::kinds::links) at `position`.
    pub(crate) fn linked<K: Kind<Value = Estimate>>(_kind: K, position: u32, ranking: Ranking) -> Self {
        Self::estimate(ErasedKind::of::<K>(), Place::Linked(position, ranking))
    }

    pub(crate) fn link_count() -> Self {
        Self::of(Item::Plain(Term::Operand(Operand::LinkCount)))
    }

    /// This, or `other` if this is unknown.
    pub(crate) fn or(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Or, other)
    }

    pub(crate) fn term_count(&self) -> usize {
        self.items.len()
    }

    /// A numeric field that the class declares. It is unknown if the node has no value for it.
    pub fn field(name: &str) -> Self {
        Self::of(Item::Field(name.to_owned()))
    }

    /// The argument of a [`Calculation`](crate::Calculation) at `position`. A handler has none.
    pub fn argument(position: u32) -> Self {
        Self::of(Item::Argument(position))
    }

    /// The number of inputs.
    pub fn input_count() -> Self {
        Self::of(Item::Plain(Term::Operand(Operand::InputCount)))
    }

    /// What the rest of the chain answers.
    pub fn rest() -> Self {
        Self::of(Item::Plain(Term::Operand(Operand::Rest)))
    }

    /// The node's own estimate of another kind.
    pub fn own<K: Kind<Args = (), Value = Estimate>>(_kind: K) -> Self {
        Self::estimate(ErasedKind::of::<K>(), Place::Own)
    }

    /// The estimate of the first input.
    pub fn input<K: Kind<Args = (), Value = Estimate>>(kind: K) -> Self {
        Self::input_at(kind, 0)
    }

    /// The estimate of the input at `position`, counted from 0. It is unknown if there is no such input.
    pub fn input_at<K: Kind<Args = (), Value = Estimate>>(_kind: K, position: u32) -> Self {
        Self::estimate(ErasedKind::of::<K>(), Place::Input(position))
    }

    /// The sum of the estimates of all inputs.
    pub fn sum_of_inputs<K: Kind<Args = (), Value = Estimate>>(_kind: K) -> Self {
        Self::estimate(ErasedKind::of::<K>(), Place::Sum)
    }

    /// The largest estimate among the inputs, or 0 without any.
    pub fn max_of_inputs<K: Kind<Args = (), Value = Estimate>>(_kind: K) -> Self {
        Self::estimate(ErasedKind::of::<K>(), Place::Max)
    }

    /// `then` unless `condition` is 0, and else `otherwise`. Both are evaluated.
    pub fn choose(condition: Self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        condition.append(then.into()).append(otherwise.into()).then(Term::Choose)
    }

    /// The smaller of the two.
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Min, other)
    }

    /// The larger of the two.
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Max, other)
    }

    /// This, to the power of `exponent`.
    pub fn pow(self, exponent: impl Into<Self>) -> Self {
        self.binary(Binary::Pow, exponent)
    }

    /// The natural logarithm.
    pub fn ln(self) -> Self {
        self.then(Term::Unary(Unary::Ln))
    }

    /// The logarithm to the base 2.
    pub fn log2(self) -> Self {
        self.then(Term::Unary(Unary::Log2))
    }

    /// This, rounded up to a whole number.
    pub fn ceil(self) -> Self {
        self.then(Term::Unary(Unary::Ceil))
    }

    /// This, rounded down to a whole number.
    pub fn floor(self) -> Self {
        self.then(Term::Unary(Unary::Floor))
    }

    /// 1 if this is less than `other`, else 0.
    pub fn less(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Less, other)
    }

    /// 1 if this is at most `other`, else 0.
    pub fn less_or_equal(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::LessOrEqual, other)
    }

    /// 1 if this equals `other`, else 0.
    pub fn equals(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Equal, other)
    }

    /// States the source of the whole formula's constants and fields.
    pub fn with_source(self, source: Source) -> Self {
        Self { source, ..self }
    }

    fn append(mut self, other: Self) -> Self {
        self.items.extend(other.items);
        self.source = self.source.max(other.source);
        self
    }

    fn then(mut self, term: Term) -> Self {
        self.items.push(Item::Plain(term));
        self
    }

    fn binary(self, op: Binary, other: impl Into<Self>) -> Self {
        self.append(other.into()).then(Term::Binary(op))
    }

    pub(crate) fn bind(self, class: ClassId) -> Result<BoundFormula> {
        let fields = class.fields();
        let mut kinds = Vec::new();
        let mut table = |kind| {
            kinds.push(kind);
            MemoTableId(kinds.len() as u32 - 1)
        };
        let mut terms = Vec::with_capacity(self.items.len());
        for item in self.items {
            terms.push(match item {
                Item::Plain(term) => term,
                Item::Argument(_) => return Err(malformed("a handler reads an argument of a calculation")),
                Item::Estimate(kind, place) => Term::Operand(match place {
                    Place::Own => Operand::Own(table(kind)),
                    Place::Input(position) => Operand::Input(table(kind), position),
                    Place::Linked(position, ranking) => Operand::Linked(table(kind), position, ranking),
                    Place::Sum => Operand::Fold(table(kind), Binary::Add, 0.0),
                    Place::Max => Operand::Fold(table(kind), Binary::Max, 0.0),
                }),
                Item::Field(name) => match fields.iter().position(|field| **field == name) {
                    Some(position) => Term::Operand(Operand::Field(position as u32)),
                    None => {
                        let nearest = nearest_name(&name, fields.iter().map(|field| &**field)).map(str::to_owned);
                        return Err(ErrorKind::UnknownField { class, name, nearest }.into());
                    }
                },
            });
        }
        let formula = jit::Formula::new(terms).map_err(crate::Error::limit)?;
        Ok(BoundFormula { formula, kinds, source: self.source })
    }

    /// The same for a calculation, which has no node.
    pub(crate) fn over_arguments(self) -> Result<jit::Formula> {
        let term = |item| match item {
            Item::Plain(term) => Ok(term),
            Item::Argument(position) => Ok(Term::Operand(Operand::Field(position))),
            Item::Field(_) | Item::Estimate(..) => Err(malformed("a calculation reads a node")),
        };
        let terms = self.items.into_iter().map(term).collect::<Result<_>>()?;
        jit::Formula::new(terms).map_err(crate::Error::limit)
    }
}

fn malformed(cause: &'static str) -> crate::Error {
    crate::Error::limit(jit::Error::Malformed(cause))
}

/// Builds a formula that reads some values several times, and computes each once.
#[derive(Default)]
pub(crate) struct Locals {
    items: Vec<Item>,
    count: u32,
}

impl Locals {
    /// Computes `value`, and gives a way to read it.
    pub(crate) fn bind(&mut self, value: Formula) -> impl Fn() -> Formula + Copy + use<> {
        self.items.extend(value.items);
        let position = self.count;
        self.count += 1;
        move || Formula::of(Item::Plain(Term::Local(position)))
    }

    /// Unless `condition` is 1, the formula declines, and reads nothing more.
    pub(crate) fn require(&mut self, condition: Formula) {
        self.items.extend(condition.then(Term::Require).items);
    }

    pub(crate) fn result(self, value: Formula) -> Formula {
        Formula { items: self.items, source: value.source }.append(value).then(Term::DropLocals)
    }
}

impl From<f64> for Formula {
    fn from(value: f64) -> Self {
        Self::of(Item::Plain(Term::Constant(value)))
    }
}

impl Neg for Formula {
    type Output = Self;

    fn neg(self) -> Self {
        self.then(Term::Unary(Unary::Negate))
    }
}

macro_rules! binary_operator {
    ($trait:ident, $method:ident, $op:ident) => {
        impl<T: Into<Formula>> $trait<T> for Formula {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }

        impl $trait<Formula> for f64 {
            type Output = Formula;

            fn $method(self, other: Formula) -> Formula {
                Formula::from(self).binary(Binary::$op, other)
            }
        }
    };
}

binary_operator!(Add, add, Add);
binary_operator!(Sub, sub, Subtract);
binary_operator!(Mul, mul, Multiply);
binary_operator!(Div, div, Divide);
