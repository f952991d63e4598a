//! Removes the columns that nothing above needs, from the root down.

use hashbrown::HashMap;
use vaterite_algebra::{
    Aggregate, ColumnId, ColumnSet, Cut, Exchange, Filter, Grouping, Hint, HoldError, Join, Limit, Node, NodeId,
    Opaque, Operator, PassThrough, Plan, Project, Quantifier, RaiseError, Scan, SetKind, SetOperation, Sort, Values,
    Window, with_stack,
};

use crate::rewrite::{map_subqueries, narrowed};
use crate::{Context, Result};

pub(crate) fn prune_columns(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    Pruner { plan: context.plan(), done: HashMap::new() }.whole(root)
}

struct Pruner<'a> {
    plan: &'a Plan,
    done: HashMap<(NodeId, ColumnSet), NodeId>,
}

impl Pruner<'_> {
    fn whole(&mut self, node: NodeId) -> Result<NodeId> {
        self.exactly(node, self.plan.node(node).column_set())
    }

    /// The node with those of its columns that are in `wanted`, and no others.
    fn exactly(&mut self, node: NodeId, wanted: &ColumnSet) -> Result<NodeId> {
        narrowed(self.plan, self.at_least(node, wanted)?, wanted)
    }

    /// The node with those of its columns that are in `wanted`, and any that it cannot do without.
    fn at_least(&mut self, node: NodeId, wanted: &ColumnSet) -> Result<NodeId> {
        let key = (node, self.plan.node(node).column_set().intersection(wanted));
        if let Some(&done) = self.done.get(&key) {
            return Ok(done);
        }
        let pruned = with_stack(|| self.operator(node, &key.1))?;
        let pruned = map_subqueries(self.plan, pruned, &mut |subquery| with_stack(|| self.whole(subquery)))?;
        self.done.insert(key, pruned);
        Ok(pruned)
    }

    /// Adds `operator` over the node's one input, cut down to `needed` and what the operator's expressions read.
    fn rebuild(
        &mut self,
        node: &Node,
        operator: impl Operator,
        needed: impl IntoIterator<Item = ColumnId>,
    ) -> Result<NodeId> {
        let mut needed: Vec<ColumnId> = needed.into_iter().collect();
        operator.expressions(&mut |expr| needed.extend(self.plan.expr(expr).columns()));
        let input = self.exactly(node.inputs()[0], &needed[..].into())?;
        Ok(self.plan.add(operator, &[input])?)
    }

    fn operator(&mut self, id: NodeId, wanted: &ColumnSet) -> Result<NodeId> {
        let (plan, node) = (self.plan, self.plan.node(id));
        let kept =
            |columns: &[ColumnId]| (0..columns.len()).filter(|&at| wanted.contains(columns[at])).collect::<Vec<_>>();
        if let Some(scan) = node.exact_operator::<Scan>() {
            let columns = scan.columns.iter().copied().filter(|&(column, _)| wanted.contains(column));
            Ok(plan.add(Scan::new(scan.table.clone(), columns.collect()), &[])?)
        } else if let Some(values) = node.exact_operator::<Values>() {
            let kept = kept(&values.columns);
            Ok(plan.add(
                Values::new(pick(&values.columns, &kept), values.rows.iter().map(|row| pick(row, &kept)).collect()),
                &[],
            )?)
        } else if node.exact_operator::<Cut>().is_some() {
            crate::sharing::narrowed_cut(plan, id, wanted)
        } else if let Some(project) = node.exact_operator::<Project>() {
            self.project(node, project, wanted)
        } else if let Some(aggregate) = node.exact_operator::<Aggregate>() {
            let calls: Vec<_> =
                aggregate.calls.iter().filter(|(column, _)| wanted.contains(*column)).cloned().collect();
            if calls.is_empty() && aggregate.grouping == Grouping::Global {
                return Ok(plan.add(Values::new(Vec::new(), vec![Vec::new()]), &[])?);
            }
            let ordered_by = calls.iter().flat_map(|(_, call)| &call.order_by).map(|key| key.column);
            let needed: Vec<_> = aggregate.grouping.input_columns().into_iter().chain(ordered_by).collect();
            self.rebuild(node, Aggregate::new(aggregate.grouping.clone(), calls), needed)
        } else if let Some(window) = node.exact_operator::<Window>() {
            let calls: Vec<_> = window.calls.iter().filter(|(column, _)| wanted.contains(*column)).cloned().collect();
            if calls.is_empty() {
                return self.at_least(node.inputs()[0], wanted);
            }
            let ordered_by =
                window.order_by.iter().chain(calls.iter().flat_map(|(_, windowed)| &windowed.call.order_by));
            let needed: Vec<_> = wanted
                .iter()
                .chain(window.partition_by.iter().copied())
                .chain(ordered_by.map(|key| key.column))
                .collect();
            self.rebuild(node, Window::new(window.partition_by.clone(), window.order_by.clone(), calls), needed)
        } else if let Some(opaque) = node.exact_operator::<Opaque>().filter(|it| it.carried > 0 && !it.is_loop()) {
            let opaque = carrying_only(opaque, wanted);
            let inputs = self.listed(node, &opaque.input_columns)?;
            Ok(plan.add(opaque, &inputs)?)
        } else if let Some(operation) = node.exact_operator::<SetOperation>() {
            // Any other operation compares whole rows.
            let is_plain = (operation.kind, operation.quantifier) == (SetKind::Union, Quantifier::All);
            let kept = if is_plain { kept(&operation.columns) } else { (0..operation.columns.len()).collect() };
            let lists: Vec<_> = operation.input_columns.iter().map(|list| pick(list, &kept)).collect();
            let inputs = self.listed(node, &lists)?;
            Ok(plan.add(
                SetOperation::new(operation.kind, operation.quantifier, pick(&operation.columns, &kept), lists),
                &inputs,
            )?)
        } else {
            let inputs = self.inputs(node, wanted)?;
            Ok(plan.with_inputs(id, &inputs)?)
        }
    }

    fn project(&mut self, node: &Node, project: &Project, wanted: &ColumnSet) -> Result<NodeId> {
        let computed: Vec<_> =
            project.computed().iter().copied().filter(|&(column, _)| wanted.contains(column)).collect();
        let passed = wanted.iter().filter(|&column| project.definition(column).is_none());
        let needed = passed.chain(computed.iter().flat_map(|&(_, expr)| self.plan.expr(expr).columns())).collect();
        let input = self.at_least(node.inputs()[0], &needed)?;
        if computed.is_empty() {
            return narrowed(self.plan, input, wanted);
        }
        let columns = project.columns().iter().copied().filter(|&column| wanted.contains(column)).collect();
        Ok(self.plan.add(Project::new(columns, computed), &[input])?)
    }

    fn listed(&mut self, node: &Node, lists: &[Vec<ColumnId>]) -> Result<Vec<NodeId>> {
        node.inputs().iter().zip(lists).map(|(&input, list)| self.exactly(input, &list[..].into())).collect()
    }

    /// The inputs of a node whose operator stays as it is. One that we do not know gets all their columns.
    fn inputs(&mut self, node: &Node, wanted: &ColumnSet) -> Result<Vec<NodeId>> {
        let mut needed = wanted.clone();
        node.for_each_expr(|expr| needed.extend(self.plan.expr(expr).columns()));
        if let Some(opaque) = node.exact_operator::<Opaque>() {
            return self.listed(node, &opaque.input_columns);
        } else if node.exact_operator::<Filter>().is_some()
            || node.exact_operator::<Limit>().is_some()
            || node.exact_operator::<Hint>().is_some()
            || node.exact_operator::<HoldError>().is_some()
        {
            // No projection goes in between: a filter or a limit directly over a scan is offered to its source.
            return Ok(vec![self.at_least(node.inputs()[0], &needed)?]);
        } else if let Some(sort) = node.exact_operator::<Sort>() {
            needed.extend(sort.keys.iter().map(|key| key.column));
        } else if let Some(raise) = node.exact_operator::<RaiseError>() {
            needed.insert(raise.flag);
        } else if let Some(own) = node.operator::<PassThrough>() {
            needed.extend(&own.reads);
        } else if let Some(exchange) = node.exact_operator::<Exchange>() {
            needed.extend(exchange.distribution.columns().iter().copied());
        } else if node.exact_operator::<Join>().is_some() {
            needed.extend(self.plan.node(node.inputs()[1]).outer_columns());
        } else {
            return node.inputs().iter().map(|&input| self.whole(input)).collect();
        }
        node.inputs().iter().map(|&input| self.exactly(input, &needed)).collect()
    }
}

fn carrying_only(opaque: &Opaque, wanted: &ColumnSet) -> Opaque {
    let mut own = opaque.clone();
    let carried = std::mem::take(&mut own.carried);
    let take_carried = |columns: &mut Vec<ColumnId>| columns.split_off(columns.len().saturating_sub(carried));
    let outputs = take_carried(&mut own.columns);
    let kept: Vec<usize> = (0..outputs.len()).filter(|&at| wanted.contains(outputs[at])).collect();
    let sources: Vec<_> = own.input_columns.iter_mut().map(|list| pick(&take_carried(list), &kept)).collect();
    own.carrying(&pick(&outputs, &kept), &sources.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

fn pick<T: Copy>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| items[position]).collect()
}
