//! Rebuilding a node around other expressions.

use std::any::Any;

use crate::{
    Aggregate, AggregateCall, ExprId, Filter, HashJoin, Join, NestedLoopJoin, NodeId, Plan, Project, Result, Values,
    Window,
};

impl Plan {
    /// The node with each of its expressions replaced by what `map` gives, which must mean the same.
    ///
    /// A node of a class from another crate is returned as it is.
    pub fn map_expressions(&self, id: NodeId, map: &mut dyn FnMut(ExprId) -> ExprId) -> Result<NodeId> {
        let node = self.try_node(id)?;
        let (operator, inputs) = (&*node.operator as &dyn Any, node.inputs());
        let mut map_join = |join: &Join| Join::new(join.kind, map(join.condition));
        if let Some(join) = operator.downcast_ref::<Join>() {
            self.add(map_join(join), inputs)
        } else if let Some(hash) = operator.downcast_ref::<HashJoin>() {
            self.add(HashJoin { join: map_join(&hash.join), ..hash.clone() }, inputs)
        } else if let Some(nested) = operator.downcast_ref::<NestedLoopJoin>() {
            self.add(NestedLoopJoin { join: map_join(&nested.join), ..nested.clone() }, inputs)
        } else if let Some(filter) = operator.downcast_ref::<Filter>() {
            self.add(Filter::new(map(filter.predicate)), inputs)
        } else if let Some(project) = operator.downcast_ref::<Project>() {
            let computed = project.computed().iter().map(|&(column, expr)| (column, map(expr))).collect();
            self.add(Project::new(project.columns().to_vec(), computed), inputs)
        } else if let Some(mut values) = operator.downcast_ref::<Values>().cloned() {
            values.rows.iter_mut().flatten().for_each(|cell| *cell = map(*cell));
            self.add(values, inputs)
        } else if let Some(mut aggregate) = operator.downcast_ref::<Aggregate>().cloned() {
            aggregate.calls.iter_mut().for_each(|(_, call)| map_call(call, map));
            self.add(aggregate, inputs)
        } else if let Some(mut window) = operator.downcast_ref::<Window>().cloned() {
            window.calls.iter_mut().for_each(|(_, windowed)| map_call(&mut windowed.call, map));
            self.add(window, inputs)
        } else {
            Ok(id)
        }
    }
}

fn map_call(call: &mut AggregateCall, map: &mut dyn FnMut(ExprId) -> ExprId) {
    call.args.iter_mut().chain(&mut call.filter).for_each(|expr| *expr = map(*expr));
}
