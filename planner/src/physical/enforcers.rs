//! Gives a group the distribution or the order that it lacks.

use vaterite_algebra::{Distribution, Exchange, PartitionSort, Sort};

use crate::{Alternative, Request, Result, Traits};

pub(super) fn exchange(request: &mut Request<'_>) -> Result<()> {
    let distribution = match request.required().distribution() {
        Distribution::Any => return Ok(()),
        Distribution::Clustered(columns) => Distribution::Hash(columns.clone()),
        exact => exact.clone(),
    };
    let (group, delivered) = (request.node(), Traits::batch().with_distribution(distribution.clone()));
    request.offer(&delivered, |plan| Ok(Alternative::new(plan.add(Exchange::new(distribution), &[group])?)))
}

pub(super) fn sort(request: &mut Request<'_>) -> Result<()> {
    let (group, required) = (request.node(), request.required());
    if required.collation().is_empty() {
        return Ok(());
    }
    let unsorted = Traits::batch().with_distribution(required.distribution().clone());
    request.offer(&unsorted.clone().with_collation(required.collation().to_vec()), |plan| {
        let sort = PartitionSort::new(Sort::new(required.collation().to_vec()));
        Ok(Alternative::new(plan.add(sort, &[group])?).needing(0, unsorted))
    })
}
