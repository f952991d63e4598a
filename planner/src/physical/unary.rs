//! What operators with one algorithm need of their input, and which traits they pass on.

use vaterite_algebra::{ColumnId, Distribution, Limit, Presorted, Project, Sort, SortKey, Window};
use vaterite_metadata::{Collation, RowDistribution};

use super::comes_from_a_sort;
use crate::{Alternative, Request, Result, Traits};

/// The required distribution and order. A broadcast is left to an enforcer, so that no work is done on its copies.
fn inheritable(request: &Request<'_>) -> Traits {
    let required = request.required();
    let distribution = Some(required.distribution()).filter(|&it| *it != Distribution::Broadcast);
    Traits::batch()
        .with_distribution(distribution.cloned().unwrap_or(Distribution::Any))
        .with_collation(required.collation().to_vec())
}

pub(super) fn keeping_traits(request: &mut Request<'_>) -> Result<()> {
    let (node, traits) = (request.node(), inheritable(request));
    request.offer(&traits, |_| Ok(Alternative::new(node).inheriting(0, traits.clone())))
}

/// A block is optimized before its readers, so what it delivers is a fact.
pub(super) fn cut(request: &mut Request<'_>) -> Result<()> {
    let (node, query) = (request.node(), request.query());
    let delivered = match *request.required() == Traits::batch() {
        true => Traits::batch(),
        false => request.spread(query.get(RowDistribution, node)?).with_collation(query.get(Collation, node)?.to_vec()),
    };
    request.offer(&delivered, |_| Ok(Alternative::new(node)))
}

pub(super) fn project(project: &Project, request: &mut Request<'_>) -> Result<()> {
    let (plan, node, traits) = (request.plan(), request.node(), inheritable(request));
    let input = plan.node(request.inputs()[0]).column_set();
    let source = |column: ColumnId| match project.definition(column) {
        Some(definition) => plan.expr(definition).as_column().filter(|&source| input.contains(source)),
        None => Some(column),
    };
    let sort_key = |key: &SortKey| Some(SortKey::new(source(key.column)?, key.direction, key.nulls));
    let below = traits.distribution().renamed(source).zip(traits.collation().iter().map(sort_key).collect());
    match below {
        Some((distribution, collation)) => request.offer(&traits, |_| {
            let below = Traits::batch().with_distribution(distribution).with_collation(collation);
            Ok(Alternative::new(node).inheriting(0, below))
        }),
        None => Ok(()),
    }
}

pub(super) fn sort(sort: &Sort, request: &mut Request<'_>) -> Result<()> {
    let (node, inputs) = (request.node(), request.inputs());
    let (gathered, sorted) =
        (request.gathered(inputs[0]), request.spread(Distribution::Single).with_collation(sort.keys.clone()));
    request.offer(&sorted, |_| Ok(Alternative::new(node).needing(0, gathered)))?;
    if sort.keys.is_empty() {
        return Ok(());
    }
    request.offer(&sorted, |plan| {
        Ok(Alternative::new(plan.add(Presorted::new(sort.clone()), inputs)?).inheriting(0, sorted.clone()))
    })
}

/// The order of the input decides which rows are kept, so none is enforced below.
pub(super) fn limit(_: &Limit, request: &mut Request<'_>) -> Result<()> {
    let (node, input) = (request.node(), request.inputs()[0]);
    let (single, order) = (request.spread(Distribution::Single), request.required().collation());
    if !order.is_empty() && comes_from_a_sort(request.plan(), input) {
        let sorted = single.with_collation(order.to_vec());
        return request.offer(&sorted, |_| Ok(Alternative::new(node).inheriting(0, sorted.clone())));
    }
    let gathered = request.gathered(input);
    request.offer(&single, |_| Ok(Alternative::new(node).needing(0, gathered)))
}

pub(super) fn window(window: &Window, request: &mut Request<'_>) -> Result<()> {
    let (node, keys) = (request.node(), &window.partition_by);
    let mut order: Vec<SortKey> = keys.iter().map(|&column| SortKey::ascending(column)).collect();
    order.extend(window.order_by.iter().filter(|key| !keys.contains(&key.column)));
    let is_gathered = keys.is_empty() || !request.strategies().repartition_windows;
    let together = if is_gathered { Distribution::Single } else { Distribution::Clustered(keys.clone()) };

    let wanted = request.required().distribution();
    let is_passed_on = *wanted != Distribution::Single && wanted.satisfies(&together);
    let delivered = request.spread(if is_passed_on { wanted.clone() } else { together }).with_collation(order);
    let is_unordered = keys.is_empty() && window.order_by.is_empty();
    let needed = if is_unordered { request.gathered(request.inputs()[0]) } else { delivered.clone() };
    request.offer(&delivered, |_| Ok(Alternative::new(node).needing(0, needed)))
}
