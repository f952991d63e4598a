//! Seeded plans and formulas, and a way to ask every built-in kind about a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use vaterite_algebra::{
    AggregateCall, Builder, ColumnStatistics, Comparison, DataType, Distribution, ExprId, Function, JoinKind, KeyKind,
    NodeId, Nullability, Plan, Quantifier, SetKind, SortKey, Table, Test, Value,
};
use vaterite_metadata::{
    ColumnWidth, DistinctRowCount, Estimate, Formula, IsConstant, MaxRows, MinRows, NotNull, NullFraction, OutputBytes,
    PopulationSize, Query, Result, RowCount, RowWidth, Selectivity, Source, UniqueKeys,
};

use crate::fixtures::nodes;

pub fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

pub fn shuffled<T>(rng: &mut Rng, mut items: Vec<T>) -> Vec<T> {
    rng.shuffle(&mut items);
    items
}

fn table(rng: &mut Rng) -> Arc<Table> {
    let mut table = Table::new("t");
    let rows = pick(rng, &[None, Some(0.0), Some(1.0), Some(730.0), Some(1e12)]);
    for name in ["a", "b", "c"] {
        table = table.with_column(name, DataType::Int64, pick(rng, &[Nullability::NotNull, Nullability::Nullable]));
        let mut statistics = ColumnStatistics::default();
        if rng.bool() {
            statistics.distinct = Some(rng.f64() * 500.0);
            statistics.null_fraction = Some(rng.f64());
            (statistics.min, statistics.max) = (Some(0.into()), Some(rng.i64(0..20).into()));
        }
        Arc::make_mut(&mut table.statistics).columns.push(statistics);
    }
    Arc::make_mut(&mut table.statistics).rows = rows;
    table.fixed_rows = (rng.u8(..4) == 0).then(|| rng.u64(..50));
    let kind = pick(rng, &[KeyKind::Primary, KeyKind::Unique]);
    Arc::new(if rng.bool() { table.with_key(kind, &["a"]).unwrap() } else { table })
}

fn predicate(rng: &mut Rng, plan: &Plan, input: Builder<'_>) -> ExprId {
    let column = plan.reference(pick(rng, input.columns()));
    match rng.u8(..7) {
        0 => plan.and([predicate(rng, plan, input), predicate(rng, plan, input)]),
        1 => plan.or([predicate(rng, plan, input), predicate(rng, plan, input)]),
        2 => plan.is(pick(rng, &[Test::Null, Test::NotNull]), column),
        _ => {
            let comparison = pick(rng, &[Comparison::Eq, Comparison::NotEq, Comparison::Lt, Comparison::GtEq]);
            plan.compare(comparison, column, plan.literal(rng.i64(0..12)))
        }
    }
}

fn tree<'p>(rng: &mut Rng, plan: &'p Plan, depth: u32, has_groups: bool) -> Builder<'p> {
    if depth == 0 {
        let values = (0..rng.i64(0..4)).map(|row| vec![Value::from(row)]).collect();
        return if rng.u8(..5) == 0 { plan.values(&[("v", DataType::Int64)], values) } else { plan.scan(&table(rng)) }
            .unwrap();
    }
    let input = tree(rng, plan, depth - 1, has_groups);
    let column = pick(rng, input.columns());
    let built = match rng.u8(..11) {
        0 | 1 => input.filter(predicate(rng, plan, input)),
        2 => input.project(&[("x", plan.reference(column)), ("y", plan.literal(3))]),
        3 => input.sort(&[SortKey::ascending(column)]),
        4 => input.limit(rng.u64(..3), rng.bool().then(|| rng.u64(..900))),
        5 => input.exchange(Distribution::Hash(vec![column])),
        6 => {
            let count = ("n", DataType::Int64, AggregateCall::new(Function::new("count"), vec![]));
            input.aggregate(&[column][..rng.usize(..2)], vec![count])
        }
        7 => {
            let other = tree(rng, plan, depth / 2, has_groups);
            let kind = pick(rng, &[SetKind::Union, SetKind::Intersect, SetKind::Except]);
            let quantifier = pick(rng, &[Quantifier::All, Quantifier::Distinct]);
            let other = other.keep(&other.columns()[..1]).unwrap();
            input.keep(&[column]).unwrap().set_operation(kind, quantifier, &[other])
        }
        _ => {
            use JoinKind::{Anti, Full, Inner, Left, Right, Semi};
            let other = tree(rng, plan, depth - 1, has_groups);
            let condition = plan.columns_equal(column, pick(rng, other.columns()));
            input.join(pick(rng, &[Inner, Inner, Left, Right, Full, Semi, Anti]), other, condition)
        }
    };
    let node = built.unwrap().node();
    if !has_groups || rng.bool() {
        return plan.build_on(node);
    }
    // Besides the node, the group holds copies of itself, one of them through a second group.
    let group = plan.build_on(plan.add_group(node).unwrap());
    let sorted = group.sort(&[SortKey::ascending(group.columns()[0])]).unwrap().node();
    let members = vec![node, group.keep(group.columns()).unwrap().node(), plan.add_group(sorted).unwrap()];
    plan.set_members(group.node(), shuffled(rng, members)).unwrap();
    group
}

/// A plan of most built-in classes. With `has_groups`, it has cycles.
pub fn plan(seed: u64, has_groups: bool) -> Plan {
    let plan = Plan::new();
    tree(&mut Rng::with_seed(seed), &plan, 5, has_groups);
    plan
}

/// Arithmetic over `weight`, row counts and widths, with the numbers on which back ends could differ.
pub fn formula(rng: &mut Rng, depth: u32) -> Formula {
    arithmetic(rng, depth, &|rng| {
        let leaf = match rng.u8(..12) {
            0 => Formula::field("weight"),
            1 => Formula::input_count(),
            2 | 3 => Formula::rest(),
            4 => Formula::input_at(RowCount, rng.u32(..4)),
            5 => Formula::input(RowWidth),
            6 => Formula::sum_of_inputs(RowCount),
            7 => Formula::max_of_inputs(RowWidth),
            8 => Formula::own(RowWidth),
            _ => number(rng).into(),
        };
        leaf.with_source(pick(rng, &[Source::Exact, Source::Hint, Source::Statistics]))
    })
}

pub fn arithmetic(rng: &mut Rng, depth: u32, leaf: &dyn Fn(&mut Rng) -> Formula) -> Formula {
    if depth == 0 || rng.u8(..5) == 0 {
        return leaf(rng);
    }
    let choice = rng.u8(..16);
    let mut operand = || arithmetic(rng, depth - 1, leaf);
    match choice {
        0 => operand() + operand(),
        1 => operand() - operand(),
        2 => operand() * operand(),
        3 => operand() / operand(),
        4 => operand().min(operand()),
        5 => operand().max(operand()),
        6 => operand().pow(operand()),
        7 => operand().less(operand()),
        8 => operand().less_or_equal(operand()),
        9 => operand().equals(operand()),
        10 => operand().ln(),
        11 => -operand(),
        12 => operand().log2(),
        13 => operand().ceil(),
        14 => operand().floor(),
        _ => Formula::choose(operand(), operand(), operand()),
    }
}

pub fn number(rng: &mut Rng) -> f64 {
    let odd = [0.0, -0.0, 1.0, -1.0, 5e-324, 1e100, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    if rng.u8(..3) == 0 { pick(rng, &odd) } else { rng.f64() * 40.0 }
}

/// An estimate as text that is equal only for equal bits and sources.
pub fn exactly(estimate: Result<Estimate>) -> String {
    let estimate = estimate.unwrap();
    format!("{:?} from {}", estimate.value(), estimate.source())
}

/// The answers of every built-in kind for every node, asked in the order that `order` seeds.
pub fn all_answers(query: &Query<'_>, order: u64) -> BTreeMap<(NodeId, u8), String> {
    let plan = query.plan();
    let questions = nodes(plan).into_iter().flat_map(|node| (0..13).map(move |kind| (node, kind))).collect();
    let answer = |node, kind| {
        let columns = plan.node(node).columns();
        let column = columns[node.index() % columns.len()];
        match kind {
            0 => exactly(query.get(RowCount, node)),
            1 => exactly(query.get(RowWidth, node)),
            2 => exactly(query.get(OutputBytes, node)),
            3 => {
                let predicate = predicate(&mut Rng::with_seed(node.get().into()), plan, plan.build_on(node));
                exactly(query.ask(Selectivity, node, predicate))
            }
            4 => exactly(query.ask(DistinctRowCount, node, column.into())),
            5 => exactly(query.ask(PopulationSize, node, columns.into())),
            6 => exactly(query.ask(NullFraction, node, column)),
            7 => exactly(query.ask(ColumnWidth, node, column)),
            8 => format!("{:?}", query.get(MinRows, node).unwrap()),
            9 => format!("{:?}", query.get(MaxRows, node).unwrap()),
            10 => format!("{:?}", query.get(UniqueKeys, node).unwrap()),
            11 => format!("{:?}", query.get(NotNull, node).unwrap()),
            _ => format!("{:?}", query.ask(IsConstant, node, column).unwrap()),
        }
    };
    let questions = shuffled(&mut Rng::with_seed(order), questions);
    questions.into_iter().map(|(node, kind)| ((node, kind), answer(node, kind))).collect()
}
