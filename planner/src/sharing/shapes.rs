//! Numbers the nodes of a plan so that two get one number if they are equal but for the ids of their columns.
//!
//! Columns are compared by their positions, so the columns of two such nodes correspond in order.

use std::sync::Arc;

use hashbrown::HashMap;
use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, DataType, Exchange, ExprId, ExprKind, Filter, Grouping, Handle, Hint, Hints,
    HoldError, Join, JoinKind, Limit, Need, Node, NodeId, Opaque, Plan, Project, Scan, SetOperation, Sort, SortKey,
    Values, Window, with_stack,
};

/// Names a set of equal nodes. A node's shape is later than those of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Shape(usize);

/// An operator over stand-ins for its columns.
#[derive(PartialEq, Eq, Hash)]
enum Form {
    Scan(TableIdentity, Vec<usize>),
    Values(Values),
    Filter(ExprId),
    Project(Vec<ExprId>),
    Join(Join),
    Aggregate(Aggregate),
    Window(Window),
    Sort(Sort),
    Limit(Limit),
    SetOperation(SetOperation),
    Exchange(Exchange),
    Hint(Hints),
    /// With the rows that tell whether it is needed.
    HoldError(Shape),
    Opaque(Opaque),
    /// It equals no other: it is volatile, reads an enclosing query, or is of a class that we do not know.
    Alone(NodeId),
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum TableIdentity {
    /// An engine may describe one table anew for each scan.
    Source(Handle),
    Description(*const vaterite_algebra::Table),
}

impl TableIdentity {
    pub(crate) fn of(scan: &Scan) -> Self {
        scan.table.source.clone().map_or(Self::Description(Arc::as_ptr(&scan.table)), Self::Source)
    }
}

pub(super) struct Shapes<'a> {
    plan: &'a Plan,
    pub(super) of_node: HashMap<NodeId, Shape>,
    /// The first node of each shape.
    first: Vec<NodeId>,
    known: HashMap<(Form, Vec<Shape>), Shape>,
    stand_ins: HashMap<(usize, DataType), ColumnId>,
}

impl<'a> Shapes<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        Self { plan, of_node: HashMap::new(), first: Vec::new(), known: HashMap::new(), stand_ins: HashMap::new() }
    }

    pub(super) fn first(&self, Shape(position): Shape) -> NodeId {
        self.first[position]
    }

    pub(super) fn shape(&mut self, id: NodeId) -> Shape {
        if let Some(&shape) = self.of_node.get(&id) {
            return shape;
        }
        let (plan, node) = (self.plan, self.plan.node(id));
        let below = node.inputs().iter().copied().chain(plan.subqueries(id));
        let below: Vec<Shape> = below.map(|child| with_stack(|| self.shape(child))).collect();
        let is_comparable = !node.is_volatile() && node.outer_columns().is_empty();
        let form = is_comparable.then(|| Renamer { shapes: self, node }.form()).flatten().unwrap_or(Form::Alone(id));
        let shape = *self.known.entry((form, below)).or_insert_with(|| {
            self.first.push(id);
            Shape(self.first.len() - 1)
        });
        self.of_node.insert(id, shape);
        shape
    }
}

/// Replaces the columns of one node by stand-ins for their positions: among its inputs' columns, and then its own.
struct Renamer<'a, 'p> {
    shapes: &'a mut Shapes<'p>,
    node: &'p Node,
}

impl Renamer<'_, '_> {
    fn column(&mut self, column: ColumnId) -> ColumnId {
        let inputs = self.node.inputs().iter().flat_map(|&input| self.shapes.plan.node(input).columns());
        let position = inputs.chain(self.node.columns()).position(|&known| known == column);
        position.map_or(column, |position| self.stand_in(position, column))
    }

    fn stand_in(&mut self, position: usize, like: ColumnId) -> ColumnId {
        let plan = self.shapes.plan;
        let key = (position, plan.column(like).data_type().clone());
        *self.shapes.stand_ins.entry(key).or_insert_with(|| plan.new_column_like(like))
    }

    fn columns<'c>(&mut self, columns: impl IntoIterator<Item = &'c mut ColumnId>) {
        columns.into_iter().for_each(|column| *column = self.column(*column));
    }

    /// Several inputs may have the same columns, so each list is taken within its own.
    fn lists(&mut self, lists: &mut [Vec<ColumnId>]) {
        for (list, &input) in lists.iter_mut().zip(self.node.inputs()) {
            let available = self.shapes.plan.node(input).columns();
            for column in list {
                *column = self.stand_in(available.iter().position(|known| known == column).unwrap_or(0), *column);
            }
        }
    }

    fn expr(&mut self, expr: ExprId) -> ExprId {
        let plan = self.shapes.plan;
        plan.replace(expr, &mut |part| match plan.expr(part).parts() {
            (&ExprKind::Column(column), _) => Some(plan.reference(self.column(column))),
            (&ExprKind::Subquery { kind, node }, args) => {
                let (shape, args) =
                    (self.shapes.shape(node), args.iter().map(|&arg| self.expr(arg)).collect::<Vec<_>>());
                let kind = ExprKind::Subquery { kind, node: self.shapes.first(shape) };
                Some(plan.make_expr(kind, &args, plan.expr(part).data_type().clone()))
            }
            _ => None,
        })
    }

    fn keys(&mut self, keys: &mut [SortKey]) {
        self.columns(keys.iter_mut().map(|key| &mut key.column));
    }

    fn call(&mut self, output: &mut ColumnId, call: &mut AggregateCall) {
        *output = self.column(*output);
        call.args.iter_mut().chain(&mut call.filter).for_each(|expr| *expr = self.expr(*expr));
        self.keys(&mut call.order_by);
    }

    fn form(&mut self) -> Option<Form> {
        let (plan, node) = (self.shapes.plan, self.node);
        Some(if let Some(scan) = node.exact_operator::<Scan>() {
            Form::Scan(TableIdentity::of(scan), scan.columns.iter().map(|&(_, position)| position).collect())
        } else if let Some(filter) = node.exact_operator::<Filter>() {
            Form::Filter(self.expr(filter.predicate))
        } else if let Some(project) = node.exact_operator::<Project>() {
            let outputs = project.columns().iter().map(|&it| project.definition(it).unwrap_or(plan.reference(it)));
            Form::Project(outputs.map(|output| self.expr(output)).collect())
        } else if let Some(join) = node.exact_operator::<Join>() {
            let kind = if let JoinKind::Mark(mark) = join.kind { JoinKind::Mark(self.column(mark)) } else { join.kind };
            Form::Join(Join::new(kind, self.expr(join.condition)))
        } else if let Some(mut aggregate) = node.exact_operator::<Aggregate>().cloned() {
            match &mut aggregate.grouping {
                Grouping::Global => {}
                Grouping::Keys(keys) => self.columns(keys),
                Grouping::Sets(sets) => {
                    self.columns(sets.keys.iter_mut().flat_map(|(a, b)| [a, b]).chain([&mut sets.set_id]));
                }
                _ => return None,
            }
            aggregate.calls.iter_mut().for_each(|(output, call)| self.call(output, call));
            Form::Aggregate(aggregate)
        } else if let Some(mut window) = node.exact_operator::<Window>().cloned() {
            self.columns(&mut window.partition_by);
            self.keys(&mut window.order_by);
            window.calls.iter_mut().for_each(|(output, windowed)| self.call(output, &mut windowed.call));
            Form::Window(window)
        } else if let Some(mut sort) = node.exact_operator::<Sort>().cloned() {
            self.keys(&mut sort.keys);
            Form::Sort(sort)
        } else if let Some(mut operation) = node.exact_operator::<SetOperation>().cloned() {
            self.columns(&mut operation.columns);
            self.lists(&mut operation.input_columns);
            Form::SetOperation(operation)
        } else if let Some(mut values) = node.exact_operator::<Values>().cloned() {
            self.columns(&mut values.columns);
            values.rows.iter_mut().flatten().for_each(|cell| *cell = self.expr(*cell));
            Form::Values(values)
        } else if let Some(mut opaque) = node.exact_operator::<Opaque>().cloned() {
            self.columns(&mut opaque.columns);
            self.lists(&mut opaque.input_columns);
            Form::Opaque(opaque)
        } else if let Some(mut exchange) = node.exact_operator::<Exchange>().cloned() {
            let renamed: HashMap<_, _> =
                exchange.distribution.columns().iter().map(|&it| (it, self.column(it))).collect();
            exchange.distribution = exchange.distribution.renamed(|column| renamed.get(&column).copied())?;
            Form::Exchange(exchange)
        } else if let Some(hint) = node.exact_operator::<Hint>().filter(|hint| hint.leading.is_empty()) {
            Form::Hint(hint.hints)
        } else if let Some(&HoldError { need: Need::Rows(rows), .. }) = node.exact_operator() {
            Form::HoldError(self.shapes.shape(rows))
        } else {
            Form::Limit(node.exact_operator::<Limit>()?.clone())
        })
    }
}
