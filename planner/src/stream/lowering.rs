//! Rewrites nodes that have no stream operator into nodes that have one.

use vaterite_algebra::{
    Aggregate, ColumnId, ColumnSet, DataType, EquiKey, Exchange, ExprId, Filter, Grouping, Hint, Join, Limit, NodeId,
    OnFailure, Plan, Project, Quantifier, SetKind, SetOperation, Side, Sink, Sort, Value, Window, with_stack,
};
use vaterite_metadata::JoinTimeBounds;

use super::is_stream;
use crate::rewrite::{extended, joined, narrowed};
use crate::{Match, Operand, Result, Rule};

type Offer = Result<Option<NodeId>>;

pub(super) fn rules() -> [Rule; 5] {
    [
        Rule::of("StreamSetOperationLower", |found, operation: &SetOperation| {
            Ok(Some(operation.to_joins(found.plan(), found.inputs(0), |join| join)?))
        }),
        Rule::of("StreamGroupingSetsLower", grouping_sets),
        Rule::of("StreamJoinKeysProject", join_keys),
        Rule::of("StreamExchangeRemove", |found, _: &Exchange| Ok(Some(found.input(0, 0)))),
        Rule::new("StreamSortRemove", Operand::any(), unseen_sorts),
    ]
    .map(|rule| rule.matches(|found| is_stream(found, found.node(0))))
}

/// A union of one aggregate for each set.
fn grouping_sets(found: &Match<'_>, aggregate: &Aggregate) -> Offer {
    let plan = found.plan();
    let Grouping::Sets(sets) = &aggregate.grouping else { return Ok(None) };
    let used: Vec<usize> = (0..sets.keys.len()).filter(|key| sets.sets.iter().any(|set| set.contains(key))).collect();
    let constant = |value, like: ColumnId| plan.typed_literal(value, plan.column(like).data_type().clone());
    let columns = plan.node(found.node(0)).columns();

    let mut branches = Vec::new();
    for (position, set) in sets.sets.iter().enumerate() {
        let keys: ColumnSet = set.iter().map(|&key| sets.keys[key].1).collect();
        let grouped =
            plan.add(Aggregate::new(Grouping::by(keys.iter().collect()), aggregate.calls.clone()), found.inputs(0))?;
        // Equal sets are told apart above the bits of the keys.
        let earlier = sets.sets[..position]
            .iter()
            .filter(|other| used.iter().all(|key| other.contains(key) == set.contains(key)));
        let set_id = used.iter().fold(earlier.count() as i128, |bits, key| bits << 1 | i128::from(!set.contains(key)));
        let key_values = sets.keys.iter().enumerate().map(|(key, &(output, input))| match set.contains(&key) {
            true => plan.reference(input),
            false => constant(Value::Null, output),
        });
        let values = key_values
            .chain([constant(Value::Integer(set_id), sets.set_id)])
            .chain(aggregate.calls.iter().map(|&(column, _)| plan.reference(column)));
        branches.push((grouped, values.collect::<Vec<_>>()));
    }
    let named = |(input, values): &(NodeId, Vec<ExprId>), names: &[ColumnId]| {
        plan.add(Project::new(names.to_vec(), names.iter().copied().zip(values.iter().copied()).collect()), &[*input])
    };
    let fresh = || columns.iter().map(|&column| plan.new_column_like(column)).collect::<Vec<_>>();
    let lists: Vec<_> = branches.iter().map(|_| fresh()).collect();
    let inputs =
        branches.iter().zip(&lists).map(|(branch, list)| named(branch, list)).collect::<Result<Vec<_>, _>>()?;
    Ok(match (&inputs[..], &lists[..]) {
        ([], _) => None,
        (&[only], [list]) => Some(named(&(only, list.iter().map(|&it| plan.reference(it)).collect()), columns)?),
        _ => Some(plan.add(SetOperation::new(SetKind::Union, Quantifier::All, columns.to_vec(), lists), &inputs)?),
    })
}

/// The conjuncts of a join that equate a column of each side, both of one type. Rows are hashed by those.
pub(super) fn column_keys(plan: &Plan, join: &Join, inputs: &[NodeId]) -> [Vec<ColumnId>; 2] {
    let pairs = join.column_keys(plan, plan.node(inputs[0]).column_set(), plan.node(inputs[1]).column_set());
    let (left, right) = pairs.map(|(columns, _)| (columns[0], columns[1])).unzip();
    [left, right]
}

/// An exchange hashes columns, so computed keys become columns below it.
fn join_keys(found: &Match<'_>, join: &Join) -> Offer {
    let plan = found.plan();
    let [left, right] = [0, 1].map(|side| plan.node(found.input(0, side)).column_set());
    let has_bounds = found.query().get(JoinTimeBounds, found.node(0))?.is_some();
    let mut computed = [Vec::new(), Vec::new()];
    let mut conjuncts = Vec::new();
    let overflow = if found.strategies.catch_errors { OnFailure::Null } else { OnFailure::Error };
    for conjunct in plan.conjuncts(join.with_guarded_keys(plan, [left, right], overflow).condition) {
        let key = EquiKey::of(plan, conjunct, left, right).filter(|key| {
            let data_type = plan.expr(key.left).data_type();
            data_type == plan.expr(key.right).data_type()
                && !(has_bounds && matches!(data_type, DataType::Timestamp(..)))
        });
        let mut as_column = |key: &EquiKey, side: Side| {
            let operand = key.operand(side);
            plan.reference(plan.expr(operand).as_column().unwrap_or_else(|| {
                let column = plan.new_column(plan.show(operand), plan.expr(operand).data_type().clone());
                computed[side.index()].push((column, operand));
                column
            }))
        };
        conjuncts.push(key.map_or(conjunct, |key| {
            plan.compare(key.comparison, as_column(&key, Side::Left), as_column(&key, Side::Right))
        }));
    }
    if computed.iter().all(Vec::is_empty) {
        return Ok(None);
    }
    let [left, right] = computed;
    let inputs = [extended(plan, found.input(0, 0), left)?, extended(plan, found.input(0, 1), right)?];

    narrowed(plan, joined(plan, join.kind, inputs, conjuncts)?, plan.node(found.node(0)).column_set()).map(Some)
}

fn passes_order_on(plan: &Plan, id: NodeId) -> bool {
    let node = plan.node(id);
    node.exact_operator::<Project>().is_some()
        || node.operator::<Filter>().is_some()
        || node.operator::<Hint>().is_some()
}

/// Drops the sorts whose order the operator above does not show.
fn unseen_sorts(found: &Match<'_>) -> Offer {
    fn unsorted(plan: &Plan, id: NodeId) -> Result<NodeId> {
        Ok(match *plan.node(id).inputs() {
            [input] if plan.node(id).operator::<Sort>().is_some() => input,
            [input] if passes_order_on(plan, id) => plan.with_inputs(id, &[with_stack(|| unsorted(plan, input))?])?,
            _ => id,
        })
    }
    let plan = found.plan();
    let node = found.plan().node(found.node(0));
    let shows_order = passes_order_on(plan, found.node(0))
        || node.operator::<Limit>().is_some()
        || node.operator::<Sink>().is_some()
        || node.operator::<Window>().is_some_and(|window| window.order_by.is_empty())
        || node.operator::<Aggregate>().is_some_and(crate::rules::sort::shows_order);
    if shows_order {
        return Ok(None);
    }
    let inputs = node.inputs().iter().map(|&input| unsorted(plan, input)).collect::<Result<Vec<_>>>()?;
    Ok(Some(plan.with_inputs(found.node(0), &inputs)?))
}
