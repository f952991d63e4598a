//! Rewrites every node of a plan once.

use hashbrown::HashMap;
use vaterite_algebra::{ExprKind, NodeId, Plan, with_stack};

use crate::Result;

/// Applies `rewrite` to each node, after its inputs and its subqueries.
pub(crate) fn bottom_up(
    plan: &Plan,
    root: NodeId,
    rewrite: &mut dyn FnMut(NodeId) -> Result<NodeId>,
) -> Result<NodeId> {
    Rewriter { plan, rewrite, done: HashMap::new() }.visit(root)
}

struct Rewriter<'a> {
    plan: &'a Plan,
    rewrite: &'a mut dyn FnMut(NodeId) -> Result<NodeId>,
    done: HashMap<NodeId, NodeId>,
}

impl Rewriter<'_> {
    fn visit(&mut self, id: NodeId) -> Result<NodeId> {
        if let Some(&done) = self.done.get(&id) {
            return Ok(done);
        }
        let plan = self.plan;
        let inputs = plan.try_node(id)?.inputs().iter().map(|&input| with_stack(|| self.visit(input)));
        let mut node = plan.with_inputs(id, &inputs.collect::<Result<Vec<_>>>()?)?;

        let subqueries = plan.subqueries(node);
        if !subqueries.is_empty() {
            subqueries.iter().try_for_each(|&subquery| with_stack(|| self.visit(subquery)).map(drop))?;
            node = plan.map_expressions(node, &mut |expr| self.with_new_subqueries(expr))?;
        }
        let node = (self.rewrite)(node)?;
        self.done.insert(id, node);
        Ok(node)
    }

    fn with_new_subqueries(&self, expr: vaterite_algebra::ExprId) -> vaterite_algebra::ExprId {
        self.plan.replace(expr, &mut |part| {
            let old = self.plan.expr(part);
            let ExprKind::Subquery { kind, node } = *old.kind() else { return (!old.has_subquery()).then_some(part) };
            let args: Vec<_> = old.args().iter().map(|&arg| with_stack(|| self.with_new_subqueries(arg))).collect();
            Some(self.plan.make_expr(
                ExprKind::Subquery { kind, node: self.done[&node] },
                &args,
                old.data_type().clone(),
            ))
        })
    }
}
