//! The cost model of Flink's batch optimizer.

use std::sync::Arc;

use vaterite_metadata::{Backend, Formula};

use super::price_list::{Argument, PriceList, Step, Work};
use super::{CostEstimator, Costs, Driver, LocalStrategy, Setting, ShipStrategy, Size, Topology};

/// Flink's formulas, for a cluster: network counts before disk, and disk before CPU.
///
/// A size that rests on no statistics is unknown. Unlike in Flink, an empty input is known to cost nothing, a dam's CPU
/// is added to what came before, nested loops know their memory, and a broadcast is charged once for each receiver.
#[derive(Clone, Copy, Debug)]
pub struct Distributed {
    backend: Backend,
}

impl Default for Distributed {
    fn default() -> Self {
        Self { backend: Backend::Portable }
    }
}

impl Distributed {
    #[inline(always)]
    fn price(&self, work: Work) -> Costs {
        static PRICES: PriceList<6> = PriceList::new(formulas);
        let [network, disk, cpu, heuristic @ ..] = PRICES.price(work, [], self.backend);
        Costs::new([network, disk, cpu].map(|figure| (!figure.is_nan()).then_some(figure)), heuristic)
    }
}

impl CostEstimator for Distributed {
    fn ship(&self, strategy: ShipStrategy, input: Size) -> Costs {
        Work::shipping(strategy, input).map_or(Costs::ZERO, |work| self.price(work))
    }

    fn local(&self, strategy: LocalStrategy, input: Size) -> Costs {
        self.price(Work::preparing(strategy, input))
    }

    fn driver(&self, driver: Driver, setting: Setting) -> Costs {
        Work::running(driver, setting).map_or(Costs::ZERO, |work| self.price(work))
    }

    fn weights(&self) -> Option<[f64; 3]> {
        None
    }

    fn topology(&self) -> Topology {
        Topology::Cluster
    }

    fn on_backend(&self, backend: Backend) -> Option<Arc<dyn CostEstimator>> {
        Some(Arc::new(Self { backend }))
    }
}

/// What a heuristic figure takes an input to weigh.
const HEURISTIC_BYTES: f64 = 1e9;
const HASHING_PER_BYTE: f64 = 4.0;
const SORTING_PER_BYTE: f64 = 9.0;
/// The share of the rows that is shipped beforehand, to find the bounds of ranges.
const RANGE_SAMPLE: f64 = 0.1;
/// Without sizes, a broadcast must look worse than repartitioning both inputs.
const BROADCAST_PENALTY: f64 = 10.0;
const STREAMED_LOOPS_PENALTY: f64 = 1e5;
const BLOCKED_LOOPS_PENALTY: f64 = 1e3;

/// The measured figures of network, disk and CPU, and then the heuristic ones.
type Figures = [Formula; 6];

fn formulas(step: Step) -> Figures {
    use Argument::{Bytes, Count, IsCachedTable, IsGuess, Memory, OtherBytes, Rows, Weight};
    let in_each_round = |figures: Figures| figures.map(|figure| figure * Weight.get());
    match step {
        Step::Repartition | Step::HandOver => shipping(1.0, 1.0, 0.0),
        Step::RangePartition => shipping(1.0 + RANGE_SAMPLE, 1.0 + RANGE_SAMPLE, 2.0 * RANGE_SAMPLE),
        Step::Broadcast => shipping(Count.get(), BROADCAST_PENALTY * Count.get(), 0.0),
        Step::Sort => storing(SORTING_PER_BYTE),
        Step::Dam => storing(1.0),
        Step::Map | Step::Output | Step::MergeJoin => std::array::from_fn(|_| 0.0.into()),
        // Every plan reads the same tables, so one of unknown size need not spoil the comparison.
        Step::Scan => in_each_round(within_a_worker([Bytes.get(), 0.0.into()], [1.0, 0.0]))
            .map(|figure| Formula::choose(IsGuess.get(), 0.0, figure)),
        Step::Aggregate => in_each_round(storing(SORTING_PER_BYTE)),
        Step::HashJoin => {
            let builds = || Formula::choose(IsCachedTable.get(), 1.0, Weight.get());
            let moved = || 2.0 * builds() * Bytes.get() + Weight.get() * OtherBytes.get();
            let passes = || builds() + Weight.get();
            within_a_worker([moved(), HASHING_PER_BYTE * moved()], [passes(), HASHING_PER_BYTE * passes()])
        }
        Step::StreamedLoops => {
            let read = || Rows.get() * OtherBytes.get();
            let from_disk = Formula::choose(Memory.get().less(OtherBytes.get()), read(), 0.0);
            in_each_round(within_a_worker([from_disk, read()], [STREAMED_LOOPS_PENALTY; 2]))
        }
        Step::BlockedLoops => {
            let read = || (Bytes.get() / Memory.get()).floor().max(1.0) * OtherBytes.get();
            in_each_round(within_a_worker([read(), read()], [BLOCKED_LOOPS_PENALTY; 2]))
        }
    }
}

/// Sending so many `copies` of the bytes, with the heuristic figures of `network` and `disk`.
fn shipping(copies: impl Into<Formula>, network: impl Into<Formula>, disk: f64) -> Figures {
    let sent = measured(Argument::Bytes.get() * copies);
    [sent, 0.0.into(), 0.0.into(), heuristic(network), heuristic(disk), 0.0.into()]
}

/// Writing the bytes and reading them back.
fn storing(cpu_per_byte: f64) -> Figures {
    within_a_worker([2.0, cpu_per_byte].map(|factor| factor * Argument::Bytes.get()), [2.0, cpu_per_byte])
}

/// Figures without network, from the measured and the heuristic ones of disk and CPU.
fn within_a_worker(of_sizes: [Formula; 2], without_sizes: [impl Into<Formula>; 2]) -> Figures {
    let [disk, cpu] = of_sizes.map(measured);
    let [heuristic_disk, heuristic_cpu] = without_sizes.map(heuristic);
    [0.0.into(), disk, cpu, 0.0.into(), heuristic_disk, heuristic_cpu]
}

fn measured(figure: Formula) -> Formula {
    Formula::choose(Argument::IsGuess.get(), f64::NAN, figure)
}

fn heuristic(inputs: impl Into<Formula>) -> Formula {
    inputs.into() * HEURISTIC_BYTES
}
