//! What a node cannot check when it is built, as it may yet be put inside a subquery.

use hashbrown::HashSet;

use crate::{Aggregate, DataType, Error, ExprId, ExprKind, Filter, Join, Node, NodeId, Plan, Result, Window};

impl Plan {
    /// Checks that the plan below `root` is a whole query: each column that it reads comes from an input or an
    /// enclosing query within it, and each condition is a boolean.
    pub fn check(&self, root: NodeId) -> Result<()> {
        if let Some(column) = self.try_node(root)?.outer_columns().iter().next() {
            let reads = |&input: &NodeId| self.node(input).outer_columns().contains(column);
            let below = |&id: &NodeId| self.node(id).inputs().iter().copied().chain(self.subqueries(id)).find(reads);
            let reader = self.node(std::iter::successors(Some(root), below).last().unwrap_or(root));
            let name = self.column(column).name();
            return Err(invalid(reader, format!("it reads the column `{name}`, which none of its inputs has")));
        }
        self.check_conditions(root, 0)
    }

    /// Checks that each condition is a boolean, in the nodes below `root` that were added after `known` others.
    pub fn check_conditions(&self, root: NodeId, known: usize) -> Result<()> {
        let mut seen = HashSet::new();
        let mut checked = HashSet::new();
        let mut pending = vec![root];
        while let Some(id) = pending.pop() {
            if id.index() < known || !seen.insert(id) {
                continue;
            }
            let node = self.try_node(id)?;
            if let Some(condition) = self.false_condition(node, &mut checked) {
                let (text, data_type) = (self.show(condition), self.expr(condition).data_type());
                return Err(invalid(
                    node,
                    format!("the condition `{text}` is of the type {data_type:?}, and no boolean"),
                ));
            }
            pending.extend(node.inputs().iter().copied().chain(self.subqueries(id)));
        }
        Ok(())
    }

    /// An expression of `node` that stands where a boolean must, and is none.
    fn false_condition(&self, node: &Node, checked: &mut HashSet<ExprId>) -> Option<ExprId> {
        let mut conditions = Vec::new();
        conditions.extend(node.operator::<Filter>().map(|filter| filter.predicate));
        conditions.extend(node.operator::<Join>().map(|join| join.condition));
        conditions.extend(node.operator::<Aggregate>().iter().flat_map(|it| &it.calls).filter_map(|it| it.1.filter));
        conditions.extend(node.operator::<Window>().iter().flat_map(|it| &it.calls).filter_map(|it| it.1.call.filter));
        while let Some(condition) = conditions.pop() {
            let expr = self.expr(condition);
            if !matches!(expr.data_type(), DataType::Boolean | DataType::Null | DataType::Other(_)) {
                return Some(condition);
            }
            if matches!(expr.kind(), ExprKind::And | ExprKind::Or | ExprKind::Not) && checked.insert(condition) {
                conditions.extend(expr.args());
            }
        }
        None
    }
}

fn invalid(node: &Node, reason: String) -> Error {
    Error::InvalidNode { class: node.class().to_string(), reason }
}
