//! The cost model of Flink's batch optimizer.

use super::{CostEstimator, Costs, Driver, HashTable, LocalStrategy, Setting, ShipStrategy, Size, Topology};

/// Flink's formulas, for a cluster: network counts before disk, and disk before CPU.
///
/// A size that rests on no statistics is unknown. Unlike in Flink, an empty input is known to cost nothing, a dam's CPU
/// is added to what came before, nested loops know their memory, and a broadcast is charged once for each receiver.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Distributed;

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

fn bytes(size: Size) -> Option<f64> {
    size.known().map(Size::bytes)
}

fn costs(measured: [Option<f64>; 3], heuristic: [f64; 3]) -> Costs {
    Costs::new(measured, heuristic.map(|figure| figure * HEURISTIC_BYTES))
}

/// Costs that need no network, from the disk and CPU figures.
fn within_a_worker(measured: Option<[f64; 2]>, [disk, cpu]: [f64; 2]) -> Costs {
    costs([Some(0.0), measured.map(|both| both[0]), measured.map(|both| both[1])], [0.0, disk, cpu])
}

impl CostEstimator for Distributed {
    fn ship(&self, strategy: ShipStrategy, input: Size) -> Costs {
        let (copies, network, disk) = match strategy {
            ShipStrategy::Forward => return Costs::ZERO,
            ShipStrategy::Range => (1.0 + RANGE_SAMPLE, 1.0 + RANGE_SAMPLE, 2.0 * RANGE_SAMPLE),
            ShipStrategy::Broadcast(receivers) => {
                (f64::from(receivers.get()), BROADCAST_PENALTY * f64::from(receivers.get()), 0.0)
            }
            _ => (1.0, 1.0, 0.0),
        };
        costs([bytes(input).map(|bytes| bytes * copies), Some(0.0), Some(0.0)], [network, disk, 0.0])
    }

    fn local(&self, strategy: LocalStrategy, input: Size) -> Costs {
        let cpu = if strategy == LocalStrategy::Dam { 1.0 } else { SORTING_PER_BYTE };
        within_a_worker(bytes(input).map(|bytes| [2.0 * bytes, cpu * bytes]), [2.0, cpu])
    }

    fn driver(&self, driver: Driver, setting: Setting) -> Costs {
        let Setting { weight, memory, .. } = setting;
        match driver {
            Driver::Free | Driver::Map { .. } | Driver::Output { .. } | Driver::MergeJoin { .. } => Costs::ZERO,
            // Every plan reads the same tables, so one of unknown size need not spoil the comparison.
            Driver::Scan { output } => {
                bytes(output).map_or(Costs::ZERO, |bytes| within_a_worker(Some([bytes, 0.0]), [1.0, 0.0]) * weight)
            }
            Driver::Aggregate { input, .. } => self.local(LocalStrategy::CombiningSort, input) * weight,
            Driver::HashJoin { build, probe, table, .. } => {
                let builds = if table == HashTable::Cached { 1.0 } else { weight };
                let moved = bytes(build).zip(bytes(probe)).map(|(build, probe)| 2.0 * builds * build + weight * probe);
                let passes = builds + weight;
                within_a_worker(
                    moved.map(|moved| [moved, HASHING_PER_BYTE * moved]),
                    [passes, HASHING_PER_BYTE * passes],
                )
            }
            Driver::StreamedLoops { outer, inner } => {
                let measured = outer.known().zip(bytes(inner)).map(|(outer, inner)| {
                    let read = outer.rows() * inner;
                    [if inner > memory { read } else { 0.0 }, read]
                });
                within_a_worker(measured, [STREAMED_LOOPS_PENALTY; 2]) * weight
            }
            Driver::BlockedLoops { outer, inner } => {
                let read =
                    bytes(outer).zip(bytes(inner)).map(|(outer, inner)| (outer / memory).floor().max(1.0) * inner);
                within_a_worker(read.map(|read| [read; 2]), [BLOCKED_LOOPS_PENALTY; 2]) * weight
            }
        }
    }

    fn weights(&self) -> Option<[f64; 3]> {
        None
    }

    fn topology(&self) -> Topology {
        Topology::Cluster
    }
}
