//! A cost model for DataFusion's operators in one process.

use std::sync::Arc;

use vaterite_metadata::{Backend, Formula};

use super::price_list::{Argument, PriceList, Step, Work, rate};
use super::{CostEstimator, Costs, Driver, LocalStrategy, Setting, ShipStrategy, Size, Topology};

/// Prices a plan in nanoseconds of all threads together, always from estimates.
///
/// Network counts the bytes that are repartitioned, disk those that are read, and CPU the nanoseconds of all else.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    rates: Rates,
    backend: Backend,
}

/// The nanoseconds that DataFusion's operators take. The benchmark `calibrate` measures each of them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rates {
    /// To decode a byte of a Parquet file.
    pub scan_byte: f64,
    /// To evaluate a term of an expression on a row.
    pub term: f64,
    /// To copy a byte into the result of a filter or a join.
    pub copy_byte: f64,
    /// To find a row's partition.
    pub repartition_row: f64,
    /// To move a byte there.
    pub repartition_byte: f64,
    /// To put a row into a join's hash table that fits the cache.
    pub build_row: f64,
    /// To look a row up there.
    pub probe_row: f64,
    /// To find a row's group in a table that fits the cache.
    pub group_row: f64,
    /// To add a group, and to emit it.
    pub new_group: f64,
    /// Added to each use of a hash table for each doubling of its rows past [`Rates::CACHED_ROWS`].
    pub cache_miss: f64,
    /// To sort a row, for each doubling of the rows.
    pub sort_row: f64,
    /// To step past a row in a merge join.
    pub merge_row: f64,
    /// To compare two rows in nested loops.
    pub loop_pair: f64,
    /// To compare a loaded row with a batch, whatever its size.
    pub loop_batch: f64,
}

impl Default for Rates {
    fn default() -> Self {
        Self {
            scan_byte: 0.5,
            term: 0.34,
            copy_byte: 0.07,
            repartition_row: 1.9,
            repartition_byte: 0.12,
            build_row: 10.0,
            probe_row: 5.7,
            group_row: 4.0,
            new_group: 13.0,
            cache_miss: 7.0,
            sort_row: 4.0,
            merge_row: 13.0,
            loop_pair: 0.75,
            loop_batch: 10.0,
        }
    }
}

impl Rates {
    /// The rows of the largest hash table that is taken to fit the cache.
    pub const CACHED_ROWS: f64 = 32_768.0;

    /// In the order of [`Rate`].
    fn for_prices(&self) -> [f64; 12] {
        [
            self.term,
            self.copy_byte,
            self.repartition_row,
            self.build_row,
            self.probe_row,
            self.group_row,
            self.new_group,
            self.cache_miss,
            self.sort_row,
            self.merge_row,
            self.loop_pair,
            self.loop_batch,
        ]
    }
}

/// The rates that prices read. The other two are the weights of network and disk.
#[derive(Clone, Copy)]
enum Rate {
    Term,
    CopyByte,
    RepartitionRow,
    BuildRow,
    ProbeRow,
    GroupRow,
    NewGroup,
    CacheMiss,
    SortRow,
    MergeRow,
    LoopPair,
    LoopBatch,
}

impl Rate {
    fn get(self) -> Formula {
        rate(self as usize)
    }
}

impl Default for Local {
    fn default() -> Self {
        Self::new(Rates::default())
    }
}

impl Local {
    /// A model with the rates of another machine.
    pub fn new(rates: Rates) -> Self {
        Self { rates, backend: Backend::Portable }
    }

    #[inline(always)]
    fn price(&self, work: Work) -> Costs {
        static PRICES: PriceList<3> = PriceList::new(formulas);
        Costs::new(PRICES.price(work, self.rates.for_prices(), self.backend).map(Some), [0.0; 3])
    }
}

impl CostEstimator for Local {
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
        Some([self.rates.repartition_byte, self.rates.scan_byte, 1.0])
    }

    fn topology(&self) -> Topology {
        Topology::OneProcess
    }

    fn on_backend(&self, backend: Backend) -> Option<Arc<dyn CostEstimator>> {
        Some(Arc::new(Self { backend, ..*self }))
    }
}

/// DataFusion's default batch size.
const BATCH_ROWS: f64 = 8192.0;
const KEYS_TO_FILL_A_PARTITION: f64 = 4.0;
/// A look-up there is one load, and not one each of a tag, a bucket, a chain and a key.
const MISSES_OF_AN_ARRAY: f64 = 0.25;

/// The most slots of a join's array table, which take 32 MiB. A larger table is hashed, whatever its key.
pub const MAX_ARRAY_SLOTS: usize = 8 << 20;

/// Network, disk and CPU.
fn formulas(step: Step) -> [Formula; 3] {
    use Argument::{Bytes, Count, OtherBytes, OtherRows, Rows, Threads, Weight};
    let cpu = |nanoseconds| [0.0.into(), 0.0.into(), nanoseconds];
    let disk = |bytes| [0.0.into(), bytes, 0.0.into()];
    let batches = || (Rows.get() / BATCH_ROWS).ceil();
    let nanoseconds_of_a_round = match step {
        Step::Repartition | Step::RangePartition => {
            return [Bytes.get(), 0.0.into(), Rows.get() * Rate::RepartitionRow.get()];
        }
        // Whole batches are handed over, for about what one row's partition costs to find.
        Step::Broadcast | Step::HandOver => return cpu(batches() * Rate::RepartitionRow.get()),
        Step::Sort => return cpu(Rows.get() * Rows.get().max(2.0).log2() * Rate::SortRow.get() + copying(Bytes.get())),
        // Rows that wait hold memory and may spill, so they are priced as if they were read from a file again.
        Step::Dam => return disk(Bytes.get()),
        Step::Scan => return disk(Bytes.get() * Weight.get()),
        Step::Map => Rows.get() * Count.get() * Rate::Term.get(),
        // Each row also has its position noted, which takes as long as a column of its own.
        Step::Output => copying(Bytes.get() + 8.0 * Rows.get()),
        Step::Aggregate => {
            Rows.get() * (Rate::GroupRow.get() + misses(OtherRows.get() / Threads.get()))
                + OtherRows.get() * Rate::NewGroup.get()
                + copying(Bytes.get() + OtherBytes.get())
        }
        Step::MergeJoin => (Rows.get() + OtherRows.get()) * Rate::MergeRow.get(),
        Step::HashJoin => hash_join(),
        Step::StreamedLoops | Step::BlockedLoops => {
            OtherRows.get() * (Rows.get() * Rate::LoopPair.get() + batches() * Rate::LoopBatch.get())
                + copying(OtherBytes.get())
        }
    };
    cpu(nanoseconds_of_a_round * Weight.get())
}

fn hash_join() -> Formula {
    use Argument::{Bytes, HasUnmatchedBuildRows, IsIndexedTable, IsWholeTable, OtherRows, Rows, Threads};
    // One thread builds a whole table, while the others wait.
    let blocked_threads = Formula::choose(IsWholeTable.get(), Threads.get(), 1.0);
    let tables = || Formula::choose(IsWholeTable.get(), 1.0, Threads.get());
    let misses = || misses(Rows.get() / tables());
    let last_pass = HasUnmatchedBuildRows.get() * Rate::Term.get();
    let building = Rows.get() * (Rate::BuildRow.get() + misses() + last_pass) + copying(Bytes.get());
    // Few keys fall unevenly into partitions, and the fullest one sets the pace.
    let imbalance = (1.0 + KEYS_TO_FILL_A_PARTITION * tables() / Rows.get().max(1.0)).min(tables());
    let is_array = IsIndexedTable.get() * Rows.get().less_or_equal(MAX_ARRAY_SLOTS as f64);
    let probe_misses = Formula::choose(is_array, misses() * MISSES_OF_AN_ARRAY, misses());
    building * blocked_threads + OtherRows.get() * (Rate::ProbeRow.get() + probe_misses) * imbalance
}

fn copying(bytes: Formula) -> Formula {
    bytes * Rate::CopyByte.get()
}

fn misses(table_rows: Formula) -> Formula {
    Rate::CacheMiss.get() * (table_rows / Rates::CACHED_ROWS).max(1.0).log2()
}
