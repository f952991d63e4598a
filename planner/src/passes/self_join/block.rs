//! A tree of inner joins and filters, as its relations and one list of conjuncts.

use hashbrown::HashMap;
use vaterite_algebra::{
    ColumnId, ColumnSet, Comparison, ExprId, ExprKind, Filter, Join, JoinKind, NodeId, Plan, Project, Test, with_stack,
};

use crate::Result;
use crate::effects::is_pinned;
use crate::rewrite::{filtered, joined};

#[derive(Default)]
pub(super) struct Block {
    pub(super) relations: Vec<NodeId>,
    /// Each comes after those that guard it.
    pub(super) conjuncts: Vec<ExprId>,
    /// The joins, filters and projections that it was made from.
    pub(super) nodes: Vec<NodeId>,
}

impl Block {
    /// It is `None` if a projection hides a second use of a column.
    pub(super) fn of(plan: &Plan, root: NodeId) -> Option<Self> {
        let mut block = Self::default();
        block.collect(plan, root);
        let columns = || block.relations.iter().flat_map(|&relation| plan.node(relation).columns()).copied();
        (columns().collect::<ColumnSet>().len() == columns().count()).then_some(block)
    }

    fn collect(&mut self, plan: &Plan, id: NodeId) {
        let node = plan.node(id);
        let mut is_part = node.exact_operator::<Join>().is_some_and(|join| join.kind == JoinKind::Inner)
            || node.exact_operator::<Filter>().is_some()
            || node.exact_operator::<Project>().is_some_and(|project| project.computed().is_empty());
        node.for_each_expr(|expr| is_part &= !is_pinned(plan, expr));
        // More relations than nodes means that a node is read twice.
        if !is_part || self.relations.len() > plan.node_count() {
            return self.relations.push(id);
        }
        self.nodes.push(id);
        node.inputs().iter().for_each(|&input| with_stack(|| self.collect(plan, input)));
        node.for_each_expr(|predicate| self.conjuncts.extend(plan.conjuncts(predicate)));
    }

    /// Later rules push the conjuncts down again.
    pub(super) fn build(&self, plan: &Plan) -> Result<NodeId> {
        let cross = |left, &right| joined(plan, JoinKind::Inner, [left, right], []);
        filtered(plan, self.relations[1..].iter().try_fold(self.relations[0], cross)?, self.conjuncts.iter().copied())
    }
}

/// What holds in every row of a block.
pub(super) struct Implied<'a> {
    plan: &'a Plan,
    conjuncts: &'a [ExprId],
    /// The columns that chains of `=` connect have the same number.
    classes: HashMap<ColumnId, usize>,
}

impl<'a> Implied<'a> {
    pub(super) fn by(plan: &'a Plan, conjuncts: &'a [ExprId]) -> Self {
        let mut classes = HashMap::new();
        for (number, pair) in conjuncts.iter().filter_map(|&it| equated_columns(plan, it)).enumerate() {
            let merged = pair.map(|column| *classes.entry(column).or_insert(number));
            classes.values_mut().filter(|class| merged.contains(class)).for_each(|class| *class = number);
        }
        Self { plan, conjuncts, classes }
    }

    pub(super) fn are_equal(&self, a: ColumnId, b: ColumnId) -> bool {
        self.classes.get(&a).is_some_and(|class| self.classes.get(&b) == Some(class))
    }

    pub(super) fn holds(&self, conjunct: ExprId) -> bool {
        let is_equated = |operand| self.plan.expr(operand).as_column().is_some_and(|it| self.classes.contains_key(&it));
        self.conjuncts.contains(&conjunct)
            || equated_columns(self.plan, conjunct).is_some_and(|[a, b]| self.are_equal(a, b))
            || matches!(self.plan.expr(conjunct).parts(), (ExprKind::Is(Test::NotNull), &[it]) if is_equated(it))
    }
}

/// The two columns of `a = b`, if equal values of theirs cannot be told apart.
fn equated_columns(plan: &Plan, conjunct: ExprId) -> Option<[ColumnId; 2]> {
    let (ExprKind::Compare(Comparison::Eq), &[a, b]) = plan.expr(conjunct).parts() else { return None };
    let (a, b) = (plan.expr(a), plan.expr(b));
    let is_exact = a.data_type() == b.data_type() && !a.data_type().has_distinct_equals();
    Some([a.as_column()?, b.as_column()?]).filter(|_| is_exact)
}
