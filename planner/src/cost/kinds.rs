//! Costs as metadata.

use vaterite_algebra::{Aggregate, AnyNode, Cut, Filter, Group, Limit, NodeId, Opaque, Scan, TableKind};
use vaterite_metadata::{
    Answer, Call, Estimate, Kind, Nature, OutputBytes, Provider, Providers, Query, Result, RowCount, Source,
};

use super::{Costs, Pricing, Size, operators};

/// What a node's operator costs, without its inputs. In a cycle it is prohibitive.
///
/// A logical operator costs as much as its cheapest algorithm, with the exchanges that this needs.
///
/// ```
/// use vaterite_algebra::HashJoin;
/// use vaterite_metadata::{Estimate, Provider, Providers};
/// use vaterite_planner::cost::OwnCost;
///
/// let slow_hashing = Provider::new("mine").on::<OwnCost, HashJoin>(|_, call| Ok(Some(call.rest()? * 50.0)));
/// let providers = Providers::built_in().with_first(slow_hashing);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct OwnCost;

/// What a node costs with all below it. A group costs as much as its cheapest member. In a cycle it is prohibitive.
///
/// The readers of a block each bear an equal part of it, as do those of any shared input on a cluster.
#[derive(Clone, Copy, Debug)]
pub struct CumulativeCost;

/// The least that a plan with this node on top can cost, whichever members of its groups it uses. In a cycle it is zero.
///
/// A search skips the node if it has a plan that costs no more.
#[derive(Clone, Copy, Debug)]
pub struct LowerBoundCost;

macro_rules! cost_kind {
    ($kind:ty, $name:literal, $unknown:expr) => {
        impl Kind for $kind {
            const NAME: &'static str = $name;
            const NATURE: Nature = Nature::Estimate;
            type Args = Pricing;
            type Value = Costs;

            fn unknown() -> Costs {
                $unknown
            }
        }
    };
}

cost_kind!(OwnCost, "own_cost", Costs::PROHIBITIVE);
cost_kind!(CumulativeCost, "cumulative_cost", Costs::PROHIBITIVE);
cost_kind!(LowerBoundCost, "lower_bound_cost", Costs::ZERO);

/// Whether a node's row count goes back to a table of unknown size.
#[derive(Clone, Copy, Debug)]
struct LacksStatistics;

/// Whether a node depends on the variable of a loop that encloses it.
#[derive(Clone, Copy, Debug)]
pub(super) struct IsDynamic;

macro_rules! flag_kind {
    ($kind:ty, $name:literal) => {
        impl Kind for $kind {
            const NAME: &'static str = $name;
            const NATURE: Nature = Nature::Estimate;
            type Args = ();
            type Value = bool;

            fn unknown() -> bool {
                false
            }
        }
    };
}

flag_kind!(LacksStatistics, "lacks_statistics");
flag_kind!(IsDynamic, "is_dynamic");

/// How many times its estimated rows a node has if every guessed filter below it keeps all rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GuessRisk;

impl Kind for GuessRisk {
    const NAME: &'static str = "guess_risk";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

const PROVIDER: &str = "costs";

/// `providers`, followed by the built-in handlers of the cost kinds.
///
/// A [`Planner`](crate::Planner) does this itself, but then in a query of its own, whose answers the caller's lacks.
pub fn with_costs(providers: &Providers) -> Providers {
    providers.completed_by(PROVIDER, || {
        operators::register(Provider::new(PROVIDER))
            .on::<CumulativeCost, AnyNode>(cumulative)
            .on::<CumulativeCost, Group>(cheapest_member)
            .on::<CumulativeCost, Cut>(|_, call| call.ask(OwnCost, call.node(), call.args()).map(Some))
            .on::<LowerBoundCost, AnyNode>(lower_bound)
            .constant::<LowerBoundCost, Group>(Costs::ZERO)
            .on::<LacksStatistics, AnyNode>(|_, call| {
                let is_guessed = call.get(RowCount, call.node())?.source() == Source::Default;
                Ok(Some(is_guessed && (call.inputs().len() == 0 || of_any_input(call)?)))
            })
            .on::<GuessRisk, AnyNode>(|_, call| largest_risk(call).map(Some))
            .on::<GuessRisk, Filter>(filter_risk)
            .constant::<GuessRisk, Aggregate>(Estimate::exact(1.0))
            .constant::<GuessRisk, Limit>(Estimate::exact(1.0))
            .on::<IsDynamic, Scan>(|scan, _| Ok(Some(scan.table.kind == TableKind::LoopVariable)))
            .on::<IsDynamic, Opaque>(|opaque, call| opaque.is_loop().then(|| call.forward(call.input(0))).transpose())
            .on::<IsDynamic, AnyNode>(|_, call| of_any_input(call).map(Some))
            .unwatched()
    })
}

/// Guesses seldom all fail at once.
fn largest_risk(call: &Call<'_, GuessRisk>) -> Result<Estimate> {
    call.inputs().try_fold(Estimate::exact(1.0), |largest, input| Ok(largest.max(call.forward(input)?)))
}

fn filter_risk(_: &Filter, call: &Call<'_, GuessRisk>) -> Answer<GuessRisk> {
    let kept = call.get(RowCount, call.node())?;
    let before = call.get(RowCount, call.input(0))?;
    let is_guessed = kept.source() == Source::Default && before.source() != Source::Default;
    Ok(is_guessed.then(|| before.zip(kept, |before, kept| before / kept.max(1.0))))
}

fn of_any_input<K: Kind<Value = bool>>(call: &Call<'_, K>) -> Result<bool> {
    call.inputs().try_fold(false, |found, input| Ok(found || call.forward(input)?))
}

fn cumulative(_: &AnyNode, call: &Call<'_, CumulativeCost>) -> Answer<CumulativeCost> {
    let pricing = call.args();
    let mut total = call.ask(OwnCost, call.node(), pricing.clone())?;
    for input in call.inputs().chain(call.plan().subqueries(call.node())) {
        total = total + call.ask(CumulativeCost, input, pricing.within(None))? / f64::from(pricing.readers_of(input));
    }
    Ok(Some(total))
}

fn cheapest_member(_: &Group, call: &Call<'_, CumulativeCost>) -> Answer<CumulativeCost> {
    let pricing = call.args().within(Some(call.node()));
    let members = call.members()?.into_iter().map(|member| call.ask(CumulativeCost, member, pricing.clone()));
    Ok(Some(pricing.cheapest(members.collect::<Result<Vec<_>>>()?)))
}

fn lower_bound(_: &AnyNode, call: &Call<'_, LowerBoundCost>) -> Answer<LowerBoundCost> {
    let pricing = call.args();
    let mut total = call.ask(OwnCost, call.node(), pricing.clone())?;
    for input in call.inputs() {
        total = total + call.ask(LowerBoundCost, input, pricing.within(None))? / f64::from(pricing.readers_of(input));
    }
    Ok(Some(total))
}

impl Pricing {
    /// The size of the result of `node`, as the estimator takes it.
    pub fn size(&self, query: &Query<'_>, node: NodeId) -> Result<Size> {
        let (rows, bytes) = (query.get(RowCount, node)?.value(), query.get(OutputBytes, node)?.value());
        let is_known = rows.and(bytes).is_some() && !query.get(LacksStatistics, node)?;
        let rows = rows.unwrap_or(vaterite_metadata::estimation::defaults::TABLE_ROWS);
        let bytes = bytes.unwrap_or(rows * 8.0 * query.plan().node(node).columns().len() as f64);
        Ok(if is_known { Size::new(rows, bytes) } else { Size::guess(rows, bytes) })
    }
}
