//! Aggregates for all bindings at once. One without keys has a row even for a binding without input.

use vaterite_algebra::{Aggregate, AggregateCall, DataType, Grouping, JoinKind, NodeId, Value};

use super::{Bound, Domain, or_else};
use crate::rewrite::{extended, joined, narrowed};
use crate::{Error, Result};

impl Domain<'_> {
    pub(super) fn aggregate(&self, aggregate: &Aggregate, input: NodeId) -> Result<Bound> {
        let plan = self.plan;
        let has_a_row_without_input = match &aggregate.grouping {
            Grouping::Sets(sets) => sets.sets.iter().any(Vec::is_empty),
            grouping => *grouping == Grouping::Global,
        };
        if !has_a_row_without_input {
            return self.grouped(aggregate.clone(), self.push(input)?);
        }
        let bindings = self.bindings()?;
        if let Some(node) = self.with_global_aggregate(&bindings, aggregate, input)? {
            return Ok(Bound { node, ..bindings });
        }

        // For any function: pad each binding that has no rows with one, which the calls then skip.
        let (input, is_real) = (self.push(input)?, plan.new_column("is_real", DataType::Boolean));
        let input = Bound { node: extended(plan, input.node, vec![(is_real, plan.literal(true))])?, ..input };
        let padded = joined(
            plan,
            JoinKind::Left,
            [bindings.node, input.node],
            self.same_binding((bindings.node, &bindings.copies), &input)?,
        )?;
        let mut aggregate = aggregate.clone();
        aggregate.calls.iter_mut().for_each(|(_, call)| {
            call.filter = Some(plan.and(call.filter.into_iter().chain([plan.reference(is_real)])))
        });
        let Grouping::Sets(sets) = aggregate.grouping.clone() else {
            return self.grouped(aggregate, Bound { node: padded, ..bindings });
        };
        if sets.sets.iter().any(|set| !set.is_empty()) {
            // The padding would also make a group in the other sets, and the sets' ids are the engine's own.
            return Err(Error::Correlated(
                "a reference to the enclosing query below ROLLUP, CUBE or an empty grouping set".into(),
            ));
        }
        self.grouped(aggregate, Bound { node: padded, ..bindings })
    }

    /// Groups by the copies too.
    fn grouped(&self, mut aggregate: Aggregate, input: Bound) -> Result<Bound> {
        aggregate.calls.iter_mut().try_for_each(|(_, call)| self.bind_call(call, &input.copies))?;
        let mut copies = input.copies.clone();
        if let Grouping::Sets(sets) = &mut aggregate.grouping {
            // In front, so that the bits of the other keys in a set's id stay where they are.
            copies = self.new_copies();
            sets.keys.splice(..0, copies.iter().copied().zip(input.copies));
            for set in &mut sets.sets {
                *set = (0..copies.len()).chain(set.iter().map(|key| key + copies.len())).collect();
            }
        } else {
            aggregate.grouping = Grouping::Keys([aggregate.grouping.input_columns(), input.copies].concat());
        }
        Ok(Bound { node: self.plan.add(aggregate, &[input.node])?, copies })
    }

    /// A binding without rows has no group, but still needs its result: NULL, or 0 for a count.
    pub(super) fn with_global_aggregate(
        &self,
        bindings: &Bound,
        aggregate: &Aggregate,
        input: NodeId,
    ) -> Result<Option<NodeId>> {
        let plan = self.plan;
        let is_known = |call: &AggregateCall| {
            matches!(call.function.name(), "count" | "sum" | "avg" | "min" | "max" | "first_value")
        };
        if aggregate.grouping != Grouping::Global || !aggregate.calls.iter().all(|(_, call)| is_known(call)) {
            return Ok(None);
        }
        let (mut per_binding, mut counts) = (aggregate.clone(), Vec::new());
        for (column, _) in per_binding.calls.iter_mut().filter(|(_, call)| call.function.name() == "count") {
            let (result, counted) = (*column, plan.new_column_like(*column));
            let zero = plan.typed_literal(Value::Integer(0), plan.column(result).data_type().clone());
            counts.push((result, or_else(plan, plan.reference(counted), zero)));
            *column = counted;
        }
        let groups = self.grouped(per_binding, self.push(input)?)?;
        let all = joined(
            plan,
            JoinKind::Left,
            [bindings.node, groups.node],
            self.same_binding((bindings.node, &bindings.copies), &groups)?,
        )?;
        let columns = plan
            .node(bindings.node)
            .column_set()
            .iter()
            .chain(aggregate.calls.iter().map(|&(column, _)| column))
            .collect();
        narrowed(plan, extended(plan, all, counts)?, &columns).map(Some)
    }
}
