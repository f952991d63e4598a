//! The steps that each built-in operator takes.

use vaterite_algebra::{
    Aggregate, AnyNode, Cut, Distribution, Exchange, Filter, Grouping, HashAggregate, HashJoin, Hint, IndexJoin, Job,
    Join, JoinKind, Limit, Lookup, MergeJoin, NestedLoopJoin, NodeId, Operator, Phases, Presorted, Project, Quantifier,
    Ref, Scan, SetKind, SetOperation, Shipping, Side, Sink, Sort, Values, Window,
};
use vaterite_metadata::{Call, DistinctRowCount, Provider, Result, Source};

use super::joins::{JoinShape, Keys, SIDES, key_columns, residual_cost};
use super::kinds::IsDynamic;
use super::{Costs, Driver, HashTable, LocalStrategy, OwnCost, Pricing, Setting, ShipStrategy, Size};

/// The node that is being priced.
struct Priced<'a, 'q> {
    call: &'a Call<'q, OwnCost>,
    pricing: Pricing,
    setting: Setting,
}

fn priced<C: Operator>(provider: Provider, price: fn(&C, &Priced<'_, '_>) -> Result<Costs>) -> Provider {
    provider.on::<OwnCost, C>(move |operator, call| {
        let pricing = call.args();
        let is_dynamic = call.get(IsDynamic, pricing.result_of(call.node()))?;
        let setting = pricing.setting().with_weight(if is_dynamic { pricing.loop_weight() } else { 1.0 });
        price(operator, &Priced { call, pricing, setting }).map(Some)
    })
}

pub(super) fn register(mut provider: Provider) -> Provider {
    provider = priced(provider, |_: &AnyNode, node| Ok(node.map()? + node.emit()?));
    provider = priced(provider, |_: &Scan, node| {
        // Two tables that hold the same rows may take different work to read, so the size is not the group's.
        Ok(node.run(Driver::Scan { output: node.pricing.size(node.call.query(), node.call.node())? }))
    });
    provider = priced(provider, |_: &Filter, node| Ok(node.map()? + node.emit()?));
    provider = priced(provider, |_: &Project, node| node.map());
    provider = priced(provider, |_: &Window, node| Ok(node.map()? + node.emit()?));
    provider = priced(provider, |_: &Values, node| Ok(node.run(Driver::Free)));
    provider = priced(provider, |_: &Limit, node| Ok(node.run(Driver::Free)));
    provider = priced(provider, |_: &Hint, node| Ok(node.run(Driver::Free)));
    provider = priced(provider, |_: &Presorted, node| Ok(node.run(Driver::Free)));
    provider = priced(provider, |_: &Sink, node| node.emit());
    provider = priced(provider, |_: &Job, node| Ok(node.run(Driver::Free)));
    provider = priced(provider, |_: &Cut, node| node.emit());
    provider = priced(provider, reference);
    provider = priced(provider, sort);
    provider = priced(provider, exchange);
    provider = priced(provider, set_operation);
    provider = priced(provider, aggregate);
    provider = priced(provider, |own: &HashAggregate, node| hash_aggregate(&own.aggregate, own.phases, node));
    provider = priced(provider, join);
    provider = priced(provider, hash_join);
    provider = priced(provider, index_join);
    provider = priced(provider, |own: &MergeJoin, node| {
        Ok(node.join(&own.join)?.merge() + residual(&own.join, node)? + node.emit()?)
    });
    priced(provider, |own: &NestedLoopJoin, node| Ok(node.join(&own.join)?.loops(own.build) + node.emit()?))
}

impl Priced<'_, '_> {
    fn input(&self, position: usize) -> Result<Size> {
        self.pricing.size(self.call.query(), self.call.input(position))
    }

    fn output(&self) -> Result<Size> {
        self.pricing.size(self.call.query(), self.pricing.result_of(self.call.node()))
    }

    fn sides(&self) -> [NodeId; 2] {
        [self.call.input(0), self.call.input(1)]
    }

    fn run(&self, driver: Driver) -> Costs {
        self.pricing.estimator().driver(driver, self.setting)
    }

    fn ship(&self, strategy: ShipStrategy, input: Size) -> Costs {
        let strategy = if self.pricing.is_parallel() { strategy } else { ShipStrategy::Forward };
        self.pricing.estimator().ship(strategy, input) * self.setting.weight
    }

    /// Evaluating the node's expressions on its first input.
    fn map(&self) -> Result<Costs> {
        let plan = self.call.plan();
        let mut terms = 0u32;
        plan.node(self.call.node()).for_each_expr(|expr| terms = terms.saturating_add(plan.expr(expr).size()));
        if terms == 0 || self.call.inputs().len() == 0 {
            return Ok(self.run(Driver::Free));
        }
        Ok(self.run(Driver::Map { input: self.input(0)?, terms }))
    }

    fn emit(&self) -> Result<Costs> {
        Ok(self.run(Driver::Output { output: self.output()? }))
    }

    fn join(&self, join: &Join) -> Result<JoinShape<'_>> {
        let mut unchanging = None;
        for side in SIDES.into_iter().filter(|_| self.setting.weight > 1.0) {
            unchanging = unchanging.or((!self.call.get(IsDynamic, self.call.input(side.index()))?).then_some(side));
        }
        let inputs = [self.input(0)?, self.input(1)?];
        Ok(JoinShape { pricing: &self.pricing, kind: join.kind, inputs, unchanging, setting: self.setting })
    }
}

/// The block is stored once, since its readers do not keep pace with each other.
fn reference(_: &Ref, node: &Priced<'_, '_>) -> Result<Costs> {
    let stored = node.pricing.estimator().local(LocalStrategy::Dam, node.input(0)?);
    Ok(stored / f64::from(node.pricing.readers_of(node.call.input(0))) + node.emit()?)
}

fn sort(_: &Sort, node: &Priced<'_, '_>) -> Result<Costs> {
    Ok(node.pricing.estimator().local(LocalStrategy::Sort, node.input(0)?) * node.setting.weight)
}

fn exchange(exchange: &Exchange, node: &Priced<'_, '_>) -> Result<Costs> {
    let strategy = match exchange.distribution {
        Distribution::Any => ShipStrategy::Forward,
        Distribution::Single => ShipStrategy::Gather,
        Distribution::Range(_) => ShipStrategy::Range,
        Distribution::RoundRobin => ShipStrategy::ForcedRebalance,
        Distribution::Broadcast => ShipStrategy::Broadcast(node.setting.parallelism),
        _ => ShipStrategy::Hash,
    };
    Ok(node.ship(strategy, node.input(0)?))
}

/// All but `UNION ALL` bring equal rows together.
fn set_operation(operation: &SetOperation, node: &Priced<'_, '_>) -> Result<Costs> {
    if (operation.kind, operation.quantifier) == (SetKind::Union, Quantifier::All) {
        return Ok(node.run(Driver::Free));
    }
    let grouped = |input| node.ship(ShipStrategy::Hash, input) + node.run(Driver::Aggregate { input, groups: input });
    (0..node.call.inputs().len()).map(|position| node.input(position).map(grouped)).sum()
}

fn gathering(grouping: &Grouping) -> ShipStrategy {
    if *grouping == Grouping::Global { ShipStrategy::Gather } else { ShipStrategy::Hash }
}

fn aggregate(aggregate: &Aggregate, node: &Priced<'_, '_>) -> Result<Costs> {
    let one = node.ship(gathering(&aggregate.grouping), node.input(0)?) + hash_aggregate(aggregate, Phases::One, node)?;
    Ok(node.pricing.cheapest([one, hash_aggregate(aggregate, Phases::Two, node)?]))
}

fn hash_aggregate(aggregate: &Aggregate, phases: Phases, node: &Priced<'_, '_>) -> Result<Costs> {
    let sets = if let Grouping::Sets(sets) = &aggregate.grouping { sets.sets.len() as f64 } else { 1.0 };
    let input = node.input(0)?.times(sets);
    let groups = node.output()?;
    let partitions = f64::from(node.setting.parallelism.get());
    if phases == Phases::One {
        let blocked_threads = if may_fill_one_partition(&aggregate.grouping, node)? { partitions } else { 1.0 };
        return Ok((node.map()? + node.run(Driver::Aggregate { input, groups })) * blocked_threads);
    }
    // A group shows up in each partition that one of its rows falls into.
    let rows_per_group = input.rows() / groups.rows().max(1.0);
    let partial = groups.times(partitions * (1.0 - (1.0 - 1.0 / partitions).powf(rows_per_group)));
    Ok(node.map()?
        + node.run(Driver::Aggregate { input, groups: partial })
        + node.ship(gathering(&aggregate.grouping), partial)
        + node.run(Driver::Aggregate { input: partial, groups }))
}

/// Whether one partition may do it all, while the others wait: there are no keys, or a few whose values are guessed.
fn may_fill_one_partition(grouping: &Grouping, node: &Priced<'_, '_>) -> Result<bool> {
    const MOST_KEYS: usize = 2;
    Ok(match grouping {
        Grouping::Keys(keys) if keys.len() <= MOST_KEYS && !node.pricing.is_cluster() => {
            node.call.ask(DistinctRowCount, node.call.input(0), keys[..].into())?.source() == Source::Default
        }
        other => *other == Grouping::Global,
    })
}

fn join(join: &Join, node: &Priced<'_, '_>) -> Result<Costs> {
    let algorithm = node.join(join)?.cheapest(Keys::of(node.call.plan(), join, node.sides()));
    Ok(algorithm + residual(join, node)? + node.emit()?)
}

fn hash_join(own: &HashJoin, node: &Priced<'_, '_>) -> Result<Costs> {
    let shape = node.join(&own.join)?;
    let ships_itself =
        own.shipping == Shipping::Repartition && key_columns(node.call.plan(), &own.join, node.sides()).is_none();
    let exchanges = if ships_itself { shape.exchanges(own.build, own.shipping) } else { Costs::ZERO };
    let hashing = shape.hash(own.build, own.shipping, table_of(own, node));
    Ok(exchanges + hashing + residual(&own.join, node)? + node.emit()?)
}

/// Each part of a partitioned table would span all keys, so only a whole one is taken for an array.
fn table_of(own: &HashJoin, node: &Priced<'_, '_>) -> HashTable {
    let plan = node.call.plan();
    let [left, right] = node.sides().map(|input| plan.node(input).column_set());
    let mut keys = own.join.equi_keys(plan, left, right);
    let is_integer = keys.next().is_some_and(|key| plan.expr(key.left).data_type().integer_range().is_some());
    let is_whole = own.shipping == Shipping::Broadcast && !node.pricing.is_cluster();
    if is_whole && is_integer && keys.next().is_none() { HashTable::Indexed } else { HashTable::Rebuilt }
}

fn residual(join: &Join, node: &Priced<'_, '_>) -> Result<Costs> {
    residual_cost(node.call.query(), &node.pricing, node.setting, join, node.sides())
}

/// Each look-up sorts one input and searches it for each row of the other. The whole condition is tested on what it finds.
fn index_join(own: &IndexJoin, node: &Priced<'_, '_>) -> Result<Costs> {
    /// Listing a pair and gathering its values, in terms of an expression.
    const TERMS_OF_A_PAIR: u32 = 16;
    let plan = node.call.plan();
    let sides = node.sides();
    let lookups = own.lookups(plan, sides.map(|side| plan.node(side).column_set()));
    let condition =
        |lookup: &Lookup| plan.and(lookup.restrictions().map(|it| plan.compare(it.comparison, it.sorted, it.probing)));
    let of_values = lookups.iter().filter(|lookup| !lookup.is_for_nulls(plan));
    let found = plan.add(Join::new(JoinKind::Inner, plan.or(of_values.map(condition))), &sides)?;
    let pairs = node.pricing.size(node.call.query(), found)?;

    let sort = |side: Side| node.input(side.index()).map(|it| node.pricing.estimator().local(LocalStrategy::Sort, it));
    // One thread sorts, while the others wait.
    let searching = sort(own.build)? * f64::from(node.setting.parallelism.get()) + sort(own.build.other())?;
    let terms = plan.expr(own.join.condition).size().saturating_add(TERMS_OF_A_PAIR);
    Ok(searching * (lookups.len() as f64 * node.setting.weight)
        + node.run(Driver::Map { input: pairs, terms })
        + node.emit()?)
}
