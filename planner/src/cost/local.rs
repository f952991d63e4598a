//! A cost model for DataFusion's operators in one process.

use vaterite_algebra::Shipping;

use super::{CostEstimator, Costs, Driver, HashTable, LocalStrategy, Setting, ShipStrategy, Size, Topology, Unmatched};

/// Prices a plan in nanoseconds of all threads together, always from estimates.
///
/// Network counts the bytes that are repartitioned, disk those that are read, and CPU the nanoseconds of all else.
#[derive(Clone, Copy, Debug, Default)]
pub struct Local {
    rates: Rates,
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

    fn misses(&self, table_rows: f64) -> f64 {
        if table_rows <= Self::CACHED_ROWS { 0.0 } else { self.cache_miss * (table_rows / Self::CACHED_ROWS).log2() }
    }
}

impl Local {
    /// A model with the rates of another machine.
    pub fn new(rates: Rates) -> Self {
        Self { rates }
    }
}

/// DataFusion's default batch size.
const BATCH_ROWS: f64 = 8192.0;
const KEYS_TO_FILL_A_PARTITION: f64 = 4.0;
/// A look-up there is one load, and not one each of a tag, a bucket, a chain and a key.
const MISSES_OF_AN_ARRAY: f64 = 0.25;

/// The most slots of a join's array table, which take 32 MiB. A larger table is hashed, whatever its key.
pub const MAX_ARRAY_SLOTS: usize = 8 << 20;

fn costs(network: f64, disk: f64, cpu: f64) -> Costs {
    Costs::new([Some(network), Some(disk), Some(cpu)], [0.0; 3])
}

fn cpu(nanoseconds: f64) -> Costs {
    costs(0.0, 0.0, nanoseconds)
}

impl CostEstimator for Local {
    fn ship(&self, strategy: ShipStrategy, input: Size) -> Costs {
        match strategy {
            ShipStrategy::Hash | ShipStrategy::Custom | ShipStrategy::Range => {
                costs(input.bytes(), 0.0, input.rows() * self.rates.repartition_row)
            }
            ShipStrategy::Forward => Costs::ZERO,
            // Whole batches are handed over, for about what one row's partition costs to find.
            _ => cpu((input.rows() / BATCH_ROWS).ceil() * self.rates.repartition_row),
        }
    }

    fn local(&self, strategy: LocalStrategy, input: Size) -> Costs {
        // Rows that wait hold memory and may spill, so they are priced as if they were read from a file again.
        if strategy == LocalStrategy::Dam {
            return costs(0.0, input.bytes(), 0.0);
        }
        cpu(input.rows() * input.rows().max(2.0).log2() * self.rates.sort_row + input.bytes() * self.rates.copy_byte)
    }

    fn driver(&self, driver: Driver, setting: Setting) -> Costs {
        let rates = &self.rates;
        let threads = f64::from(setting.parallelism.get());
        let nanoseconds = match driver {
            Driver::Free => 0.0,
            Driver::Scan { output } => return costs(0.0, output.bytes() * setting.weight, 0.0),
            Driver::Map { input, terms } => input.rows() * f64::from(terms) * rates.term,
            // Each row also has its position noted, which takes as long as a column of its own.
            Driver::Output { output } => (output.bytes() + 8.0 * output.rows()) * rates.copy_byte,
            Driver::Aggregate { input, groups } => {
                input.rows() * (rates.group_row + rates.misses(groups.rows() / threads))
                    + groups.rows() * rates.new_group
                    + (input.bytes() + groups.bytes()) * rates.copy_byte
            }
            Driver::MergeJoin { inputs } => (inputs[0].rows() + inputs[1].rows()) * rates.merge_row,
            Driver::HashJoin { build, probe, unmatched, shipping, table } => {
                // One thread builds a whole table, while the others wait.
                let (blocked_threads, tables) =
                    if shipping == Shipping::Broadcast { (threads, 1.0) } else { (1.0, threads) };
                let misses = rates.misses(build.rows() / tables);
                let last_pass = if matches!(unmatched, Unmatched::Build | Unmatched::Both) { rates.term } else { 0.0 };
                let building = build.rows() * (rates.build_row + misses + last_pass) + build.bytes() * rates.copy_byte;
                // Few keys fall unevenly into partitions, and the fullest one sets the pace.
                let imbalance = (1.0 + KEYS_TO_FILL_A_PARTITION * tables / build.rows().max(1.0)).min(tables);
                let is_array = table == HashTable::Indexed && build.rows() <= MAX_ARRAY_SLOTS as f64;
                let misses = if is_array { misses * MISSES_OF_AN_ARRAY } else { misses };
                building * blocked_threads + probe.rows() * (rates.probe_row + misses) * imbalance
            }
            Driver::StreamedLoops { outer, inner } | Driver::BlockedLoops { outer, inner } => {
                let batches = (outer.rows() / BATCH_ROWS).ceil();
                inner.rows() * (outer.rows() * rates.loop_pair + batches * rates.loop_batch)
                    + inner.bytes() * rates.copy_byte
            }
        };
        cpu(nanoseconds * setting.weight)
    }

    fn weights(&self) -> Option<[f64; 3]> {
        Some([self.rates.repartition_byte, self.rates.scan_byte, 1.0])
    }

    fn topology(&self) -> Topology {
        Topology::OneProcess
    }
}
