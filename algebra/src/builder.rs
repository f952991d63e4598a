//! Building plans step by step.

use std::sync::Arc;

use crate::{
    Aggregate, AggregateCall, ColumnId, ColumnSet, DataType, Distribution, Error, Exchange, ExprId, Filter, Grouping,
    Hint, Hints, Join, JoinKind, Limit, NodeId, Operator, Plan, Project, Quantifier, Result, Scan, SetKind,
    SetOperation, Sort, SortKey, Table, Value, Values,
};

/// A node of a plan, with methods that put another operator on top of it. Nothing is simplified.
#[derive(Clone, Copy, Debug)]
pub struct Builder<'p> {
    plan: &'p Plan,
    node: NodeId,
}

impl Plan {
    /// Goes on building from `node`.
    pub fn build_on(&self, node: NodeId) -> Builder<'_> {
        Builder { plan: self, node }
    }

    /// Starts from a new occurrence of `table`, with all its columns.
    pub fn scan(&self, table: &Arc<Table>) -> Result<Builder<'_>> {
        Ok(self.build_on(self.add(Scan::all(self, table), &[])?))
    }

    /// Starts from constant rows, under new columns of these names and types.
    pub fn values(&self, columns: &[(&str, DataType)], rows: Vec<Vec<Value>>) -> Result<Builder<'_>> {
        let ids = columns.iter().map(|(name, data_type)| self.new_column(*name, data_type.clone())).collect();
        // A surplus value is kept, so that the operator reports it.
        let type_at =
            |position: usize| columns.get(position).map_or(DataType::Null, |(_, data_type)| data_type.clone());
        let literals = |row: Vec<Value>| {
            row.into_iter().enumerate().map(|(at, value)| self.typed_literal(value, type_at(at))).collect()
        };
        Ok(self.build_on(self.add(Values::new(ids, rows.into_iter().map(literals).collect()), &[])?))
    }
}

impl<'p> Builder<'p> {
    /// The node built so far.
    pub fn node(self) -> NodeId {
        self.node
    }

    /// Its columns, in order.
    pub fn columns(self) -> &'p [ColumnId] {
        self.plan.node(self.node).columns()
    }

    /// Its one column of this name.
    pub fn column(self, name: &str) -> Result<ColumnId> {
        let name_of = |column: &ColumnId| self.plan.column(*column).name();
        let mut found = self.columns().iter().filter(|column| name_of(column) == name);
        match (found.next(), found.next()) {
            (Some(&column), None) => Ok(column),
            (Some(_), Some(_)) => Err(Error::AmbiguousColumn(name.to_owned())),
            (None, _) => Err(Error::unknown_column(name, self.columns().iter().map(name_of))),
        }
    }

    /// The expression that reads its one column of this name.
    pub fn reference(self, name: &str) -> Result<ExprId> {
        Ok(self.plan.reference(self.column(name)?))
    }

    /// Applies any operator that takes one input.
    pub fn apply<C: Operator>(self, operator: C) -> Result<Self> {
        Ok(self.plan.build_on(self.plan.add(operator, &[self.node])?))
    }

    /// Keeps the rows for which `predicate` is true.
    pub fn filter(self, predicate: ExprId) -> Result<Self> {
        self.apply(Filter::new(predicate))
    }

    /// Keeps `columns`, in this order.
    pub fn keep(self, columns: &[ColumnId]) -> Result<Self> {
        self.apply(Project::keep(columns.to_vec()))
    }

    /// Outputs these named expressions. A column that keeps its name keeps its id, the first time it occurs.
    pub fn project(self, items: &[(&str, ExprId)]) -> Result<Self> {
        let available = self.plan.node(self.node).column_set();
        let (mut columns, mut computed, mut kept) = (Vec::new(), Vec::new(), ColumnSet::new());
        for &(name, id) in items {
            let expr = self.plan.expr(id);
            match expr.as_column().filter(|&column| available.contains(column)) {
                Some(column) if self.plan.column(column).name() == name && kept.insert(column) => columns.push(column),
                _ => {
                    let column = self.plan.new_column(name, expr.data_type().clone());
                    columns.push(column);
                    computed.push((column, id));
                }
            }
        }
        self.apply(Project::new(columns, computed))
    }

    /// Joins with `right`.
    pub fn join(self, kind: JoinKind, right: Self, condition: ExprId) -> Result<Self> {
        Ok(self.plan.build_on(self.plan.add(Join::new(kind, condition), &[self.node, right.node])?))
    }

    /// Groups by `keys`, or globally without any. Each call comes with the name and type of its result.
    pub fn aggregate(self, keys: &[ColumnId], calls: Vec<(&str, DataType, AggregateCall)>) -> Result<Self> {
        let named = |(name, data_type, call)| (self.plan.new_column(name, data_type), call);
        self.apply(Aggregate::new(Grouping::by(keys.to_vec()), calls.into_iter().map(named).collect()))
    }

    /// Removes duplicate rows.
    pub fn distinct(self) -> Result<Self> {
        match self.columns() {
            [] => self.limit(0, Some(1)),
            columns => self.aggregate(columns, Vec::new()),
        }
    }

    /// Orders the rows.
    pub fn sort(self, keys: &[SortKey]) -> Result<Self> {
        self.apply(Sort::new(keys.to_vec()))
    }

    /// Skips `offset` rows, and keeps at most `fetch` of the rest.
    pub fn limit(self, offset: u64, fetch: Option<u64>) -> Result<Self> {
        self.apply(Limit::new(offset, fetch))
    }

    /// Overrides the estimates of this node's size.
    ///
    /// A filter factor replaces the selectivity of the topmost filter, if only projections and sorts lie
    /// above it. Without such a filter, it scales this node's rows.
    pub fn hint(self, hints: Hints) -> Result<Self> {
        self.hint_leading(hints, Vec::new())
    }

    /// Likewise, and has the relations with these names and columns joined first, in this order.
    pub fn hint_leading(self, hints: Hints, leading: Vec<(Arc<str>, ColumnSet)>) -> Result<Self> {
        let mut top = self.plan.try_node(self.node)?;
        while top.operator::<Project>().is_some() || top.operator::<Sort>().is_some() {
            top = self.plan.node(top.inputs()[0]);
        }
        let unfiltered = if top.operator::<Filter>().is_some() { top.inputs()[0] } else { self.node };
        self.apply(Hint { hints, unfiltered, leading })
    }

    /// Moves the rows into `distribution`.
    pub fn exchange(self, distribution: Distribution) -> Result<Self> {
        self.apply(Exchange::new(distribution))
    }

    /// Combines with `others`, matching columns by position. The result takes this node's names.
    pub fn set_operation(self, kind: SetKind, quantifier: Quantifier, others: &[Self]) -> Result<Self> {
        let all = || std::iter::once(&self).chain(others);
        let columns = self.columns().iter().map(|&column| self.plan.new_column_like(column)).collect();
        let operation =
            SetOperation::new(kind, quantifier, columns, all().map(|input| input.columns().to_vec()).collect());
        let inputs: Vec<NodeId> = all().map(|input| input.node).collect();
        Ok(self.plan.build_on(self.plan.add(operation, &inputs)?))
    }
}
