//! Aggregates for all bindings at once. One without keys has a row even for a binding without input.

use hashbrown::HashSet;
use vaterite_algebra::{
    Aggregate, AggregateCall, Arithmetic, Comparison, DataType, ExprId, ExprKind, Function, Grouping, GroupingSets,
    JoinKind, NodeId, OnFailure, Value,
};

use super::{Bound, Domain, or_else};
use crate::rewrite::{extended, filtered, joined, narrowed};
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
        // The padding also makes a group in the sets that have keys, which must go again.
        let real_rows = plan.new_column("real_rows", DataType::Int64);
        aggregate.calls.push((real_rows, AggregateCall::new(Function::new("count"), vec![plan.reference(is_real)])));
        let groups = self.grouped(aggregate, Bound { node: padded, ..bindings })?;
        let has_rows = plan.compare(Comparison::Gt, plan.reference(real_rows), plan.literal(0));
        Ok(Bound { node: filtered(plan, groups.node, [plan.or([has_rows, self.is_empty_set(&sets)?])])?, ..groups })
    }

    /// Whether a row belongs to a set without keys: the low bits of its id, one for each key, are then all set.
    fn is_empty_set(&self, sets: &GroupingSets) -> Result<ExprId> {
        let (plan, used) = (self.plan, sets.sets.iter().flatten().collect::<HashSet<_>>().len());
        let patterns = (u32::try_from(used).ok().and_then(|bits| 1_u64.checked_shl(bits)))
            .ok_or_else(|| Error::Correlated(format!("grouping sets over {used} keys")))?;
        let unsigned = |value: u64| plan.typed_literal(Value::Integer(value.into()), DataType::UInt64);
        let id = plan.make_expr(ExprKind::Cast(OnFailure::Error), &[plan.reference(sets.set_id)], DataType::UInt64);
        let bits =
            plan.make_expr(ExprKind::Arithmetic(Arithmetic::Modulo), &[id, unsigned(patterns)], DataType::UInt64);
        Ok(plan.compare(Comparison::Eq, bits, unsigned(patterns - 1)))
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
