//! Cost models that are formulas: some for each [`Step`], over its [`Argument`]s.

use std::sync::OnceLock;

use vaterite_algebra::Shipping;
use vaterite_metadata::{Backend, Calculation, Formula};

use super::{Driver, HashTable, LocalStrategy, Setting, ShipStrategy, Size, Unmatched};

/// What has a price of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Repartition,
    RangePartition,
    Broadcast,
    /// Shipping that needs no look at the rows.
    HandOver,
    Sort,
    Dam,
    Scan,
    Map,
    Output,
    Aggregate,
    MergeJoin,
    HashJoin,
    StreamedLoops,
    /// It stays the last, as it tells their number.
    BlockedLoops,
}

const STEPS: usize = Step::BlockedLoops as usize + 1;

/// A number that a price depends on. One that says whether something holds is 1 or 0.
///
/// A step has up to two sizes, in the order of the fields of its [`Driver`].
#[derive(Clone, Copy, Debug)]
pub(super) enum Argument {
    Rows,
    Bytes,
    OtherRows,
    OtherBytes,
    /// Whether a size rests on no statistics.
    IsGuess,
    /// The terms of a map, or the receivers of a broadcast.
    Count,
    Threads,
    Memory,
    Weight,
    IsWholeTable,
    IsIndexedTable,
    IsCachedTable,
    /// It stays the last, as it tells their number.
    HasUnmatchedBuildRows,
}

const STEP_ARGUMENTS: usize = Argument::HasUnmatchedBuildRows as usize + 1;
/// Those are followed by the rates of the model.
const ARGUMENTS: usize = STEP_ARGUMENTS + MOST_RATES;
const MOST_RATES: usize = 12;

impl Argument {
    pub(super) fn get(self) -> Formula {
        Formula::argument(self as u32)
    }
}

/// The rate at `position` among those that [`PriceList::price`] is given.
pub(super) fn rate(position: usize) -> Formula {
    Formula::argument((STEP_ARGUMENTS + position) as u32)
}

/// A step with its arguments.
pub(super) struct Work {
    step: Step,
    arguments: [f64; ARGUMENTS],
}

impl Work {
    /// It is `None` for what is free in every model.
    #[inline(always)]
    pub(super) fn shipping(strategy: ShipStrategy, input: Size) -> Option<Self> {
        Some(match strategy {
            ShipStrategy::Forward => return None,
            ShipStrategy::Hash | ShipStrategy::Custom => Self::on(Step::Repartition, input),
            ShipStrategy::Range => Self::on(Step::RangePartition, input),
            ShipStrategy::Broadcast(receivers) => {
                Self::on(Step::Broadcast, input).with(Argument::Count, receivers.get())
            }
            ShipStrategy::Random | ShipStrategy::ForcedRebalance | ShipStrategy::Gather => {
                Self::on(Step::HandOver, input)
            }
        })
    }

    #[inline(always)]
    pub(super) fn preparing(strategy: LocalStrategy, input: Size) -> Self {
        Self::on(if strategy == LocalStrategy::Dam { Step::Dam } else { Step::Sort }, input)
    }

    /// It is `None` for what is free in every model.
    #[inline(always)]
    pub(super) fn running(driver: Driver, setting: Setting) -> Option<Self> {
        let work = match driver {
            Driver::Free => return None,
            Driver::Scan { output } => Self::on(Step::Scan, output),
            Driver::Map { input, terms } => Self::on(Step::Map, input).with(Argument::Count, terms),
            Driver::Output { output } => Self::on(Step::Output, output),
            // Whatever is known of the rows, the number of their groups is seldom more than a guess.
            Driver::Aggregate { input, groups } => {
                Self::on(Step::Aggregate, input).and(groups).with(Argument::IsGuess, input.known().is_none())
            }
            Driver::MergeJoin { inputs: [left, right] } => Self::on(Step::MergeJoin, left).and(right),
            Driver::HashJoin { build, probe, unmatched, shipping, table } => Self::on(Step::HashJoin, build)
                .and(probe)
                .with(Argument::IsWholeTable, shipping == Shipping::Broadcast)
                .with(Argument::IsIndexedTable, table == HashTable::Indexed)
                .with(Argument::IsCachedTable, table == HashTable::Cached)
                .with(Argument::HasUnmatchedBuildRows, matches!(unmatched, Unmatched::Build | Unmatched::Both)),
            Driver::StreamedLoops { outer, inner } => Self::on(Step::StreamedLoops, outer).and(inner),
            Driver::BlockedLoops { outer, inner } => Self::on(Step::BlockedLoops, outer).and(inner),
        };
        let work = work.with(Argument::Threads, setting.parallelism.get());
        Some(work.with(Argument::Memory, setting.memory).with(Argument::Weight, setting.weight))
    }

    #[inline(always)]
    fn on(step: Step, size: Size) -> Self {
        let work = Self { step, arguments: [0.0; ARGUMENTS] };
        work.with(Argument::Rows, size.rows())
            .with(Argument::Bytes, size.bytes())
            .with(Argument::IsGuess, size.known().is_none())
    }

    #[inline(always)]
    fn and(self, other: Size) -> Self {
        let is_guess = self.arguments[Argument::IsGuess as usize] != 0.0 || other.known().is_none();
        self.with(Argument::OtherRows, other.rows())
            .with(Argument::OtherBytes, other.bytes())
            .with(Argument::IsGuess, is_guess)
    }

    #[inline(always)]
    fn with(mut self, argument: Argument, value: impl Into<f64>) -> Self {
        self.arguments[argument as usize] = value.into();
        self
    }
}

/// The `FIGURES` of each step, for all runs of a process. A step is compiled once it is hot.
pub(super) struct PriceList<const FIGURES: usize> {
    formulas: fn(Step) -> [Formula; FIGURES],
    steps: [OnceLock<Calculation<ARGUMENTS, FIGURES>>; STEPS],
}

impl<const FIGURES: usize> PriceList<FIGURES> {
    pub(super) const fn new(formulas: fn(Step) -> [Formula; FIGURES]) -> Self {
        Self { formulas, steps: [const { OnceLock::new() }; STEPS] }
    }

    #[inline(always)]
    pub(super) fn price<const RATES: usize>(
        &self,
        mut work: Work,
        rates: [f64; RATES],
        backend: Backend,
    ) -> [f64; FIGURES] {
        const { assert!(RATES <= MOST_RATES) };
        work.arguments[STEP_ARGUMENTS..][..RATES].copy_from_slice(&rates);
        let build = || Calculation::new((self.formulas)(work.step)).expect("a price reads only its arguments");
        self.steps[work.step as usize].get_or_init(build).evaluate(&work.arguments, backend)
    }
}
