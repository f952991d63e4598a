//! What work costs on the engine's device.

use vaterite_algebra::{Shipping, Side};
use vaterite_metadata::{Answer, Call, Provider};
use vaterite_planner::cost::{
    CostEstimator, Costs, Driver, HashTable, LocalStrategy, OwnCost, Setting, ShipStrategy, Size, Topology, Unmatched,
};

use crate::operators::{LookUp, PairAll};

/// One core, and slow flash for an index that does not fit its memory. Costs are in rows touched.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    /// The rows that an index may hold in memory.
    pub index_rows: u32,
}

const INSERTION: f64 = 2.0;
const FLASH_PENALTY: f64 = 100.0;

fn work(rows: f64) -> Costs {
    Costs::new([Some(0.0), Some(0.0), Some(rows)], [0.0, 0.0, rows])
}

/// Join ordering prices logical joins with these steps too.
impl CostEstimator for Device {
    fn driver(&self, driver: Driver, _: Setting) -> Costs {
        work(match driver {
            Driver::HashJoin { build, probe, .. } => {
                let penalty = if build.rows() > f64::from(self.index_rows) { FLASH_PENALTY } else { 1.0 };
                (build.rows() * INSERTION + probe.rows()) * penalty
            }
            Driver::StreamedLoops { outer, inner } => outer.rows() * inner.rows(),
            Driver::Scan { output } | Driver::Output { output } => output.rows(),
            Driver::Map { input, .. } | Driver::Aggregate { input, .. } => input.rows(),
            _ => 0.0,
        })
    }

    fn ship(&self, _: ShipStrategy, _: Size) -> Costs {
        Costs::ZERO
    }

    fn local(&self, _: LocalStrategy, input: Size) -> Costs {
        work(input.rows())
    }

    fn weights(&self) -> Option<[f64; 3]> {
        Some([1.0; 3])
    }

    fn topology(&self) -> Topology {
        Topology::OneProcess
    }
}

/// Says which steps the engine's joins take. Its other operators cost what their parents do.
pub fn provider() -> Provider {
    Provider::new("device")
        .on::<OwnCost, PairAll>(|_, call| {
            join(call, Side::Right, |inner, outer| Driver::StreamedLoops { outer, inner })
        })
        .on::<OwnCost, LookUp>(|look_up, call| {
            join(call, look_up.indexed, |build, probe| Driver::HashJoin {
                build,
                probe,
                unmatched: Unmatched::Neither,
                shipping: Shipping::Broadcast,
                table: HashTable::Rebuilt,
            })
        })
}

fn join(call: &Call<'_, OwnCost>, held: Side, algorithm: fn(Size, Size) -> Driver) -> Answer<OwnCost> {
    let pricing = call.args();
    let size = |node| pricing.size(call.query(), node);
    let matching = algorithm(size(call.input(held.index()))?, size(call.input(held.other().index()))?);
    let output = Driver::Output { output: size(pricing.result_of(call.node()))? };
    Ok(Some([matching, output].into_iter().map(|step| pricing.estimator().driver(step, pricing.setting())).sum()))
}
