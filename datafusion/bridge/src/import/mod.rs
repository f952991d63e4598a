//! From DataFusion's logical plan, analyzed but not optimized, to the algebra.
//!
//! DataFusion names a column by qualifier and name, and the algebra by id. So each imported operator comes with the
//! id of each field of its schema, and aliases, renames and reorderings need no node.
//!
//! | File | Imports |
//! |---|---|
//! | `mod` | projections, sorts, limits, unions, hints, and operators that stay opaque |
//! | `aliases` | the names that the query gives to relations and results |
//! | `expr` | expressions and their subqueries |
//! | `call` | calls of scalar functions |
//! | `cte` | volatile common table expressions |
//! | `grouping` | aggregates, `DISTINCT` and windows |
//! | `join` | joins, lateral ones included |
//! | `leaf` | scans, views and `VALUES` |
//! | `scope` | names |

mod aliases;
mod call;
mod cte;
mod expr;
mod grouping;
mod join;
mod leaf;
mod scope;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, Partitioning, SortExpr};
use hashbrown::HashMap;
use vaterite_algebra::{
    ColumnId, ColumnSet, Direction, Distribution, Exchange, ExprId, Filter, Fold, Handle, Limit, NodeId, NullOrder,
    Opaque, Operator, Plan, Project, Quantifier, SetKind, SetOperation, Sort, SortKey, Value, with_stack,
};

use self::aliases::Aliases;
use self::cte::VolatileCtes;
use self::scope::{Relation, Scope};
use crate::export::Folder;
use crate::guards::guarded_sources;
use crate::{Error, HintNode, Result, Tables, VolatileCte, types};

/// Adds `query` to `plan`. The columns of the node returned have the order and the names of the query's.
pub(crate) fn import(plan: &Plan, query: &LogicalPlan, tables: &Tables, state: &SessionState) -> Result<NodeId> {
    let query = &*guarded_sources(query)?;
    let mut importer = Importer {
        plan,
        tables,
        state,
        outer: Vec::new(),
        ctes: VolatileCtes::of(query)?,
        aliases: Aliases::default(),
    };
    let result = importer.relation(query)?;
    importer.name_result(&result)
}

struct Importer<'p> {
    plan: &'p Plan,
    tables: &'p Tables,
    state: &'p SessionState,
    ctes: VolatileCtes,
    aliases: Aliases,
    /// What the enclosing queries offer to a correlated reference, the innermost last.
    outer: Vec<Scope>,
}

/// Expressions that an operator needs as columns, and that a projection below it computes.
struct Prelude<'p> {
    plan: &'p Plan,
    input: NodeId,
    computed: HashMap<ExprId, ColumnId>,
}

impl Prelude<'_> {
    fn column(&mut self, id: ExprId) -> ColumnId {
        let plan = self.plan;
        let expr = plan.expr(id);
        // A column of an enclosing query is not one of the input, and needs computing too.
        let own = expr.as_column().filter(|&column| plan.node(self.input).column_set().contains(column));
        let new = || plan.new_column(plan.show(id), expr.data_type().clone());
        own.unwrap_or_else(|| *self.computed.entry(id).or_insert_with(new))
    }

    fn finish(self) -> Result<NodeId> {
        if self.computed.is_empty() {
            return Ok(self.input);
        }
        let mut computed: Vec<_> = self.computed.into_iter().map(|(expr, column)| (column, expr)).collect();
        computed.sort_unstable();
        let mut columns = self.plan.node(self.input).columns().to_vec();
        columns.extend(computed.iter().map(|(column, _)| column));
        Ok(self.plan.add(Project::new(columns, computed), &[self.input])?)
    }
}

impl<'p> Importer<'p> {
    fn relation(&mut self, logical: &LogicalPlan) -> Result<Relation> {
        self.relation_beside(logical, &Scope::default())
    }

    /// `siblings` are the items to the left in the same `FROM` clause, which only a lateral subquery sees.
    fn relation_beside(&mut self, logical: &LogicalPlan, siblings: &Scope) -> Result<Relation> {
        let (node, columns) = with_stack(|| self.operator(logical, siblings))?;
        Relation::new(node, logical.schema(), columns)
    }

    fn operator(&mut self, logical: &LogicalPlan, siblings: &Scope) -> Result<(NodeId, Vec<ColumnId>)> {
        match logical {
            LogicalPlan::TableScan(scan) => self.scan(scan).map(|rows| self.named(scan.table_name.table(), rows)),
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::EmptyRelation(empty) => self.empty(empty),
            LogicalPlan::Projection(projection) => self.projection(projection),
            LogicalPlan::Filter(filter) => {
                let input = self.relation(&filter.input)?;
                let predicate = self.expr(&filter.predicate, &input.scope())?;
                Ok((self.add(Filter::new(predicate), input.node)?, input.columns()))
            }
            LogicalPlan::Join(join) => self.join(join, siblings),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Distinct(logical::Distinct::All(input)) => self.distinct(input),
            LogicalPlan::Distinct(logical::Distinct::On(distinct)) => self.distinct_on(distinct),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Sort(sort) => self.sort(sort),
            LogicalPlan::Limit(limit) => {
                let input = self.relation(&limit.input)?;
                let offset = self.row_count(limit.skip.as_deref())?.unwrap_or(0);
                let fetch = self.row_count(limit.fetch.as_deref())?;
                Ok((self.limit(input.node, offset, fetch)?, input.columns()))
            }
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Repartition(repartition) => self.repartition(repartition),
            LogicalPlan::SubqueryAlias(alias) => self.aliased(alias, siblings),
            LogicalPlan::Subquery(lateral) => Ok(self.subquery(&lateral.subquery, siblings)?.into_parts()),
            LogicalPlan::Unnest(_) => self.opaque(Opaque::UNNEST, logical),
            LogicalPlan::RecursiveQuery(_) => self.opaque(Opaque::RECURSIVE_QUERY, logical),
            LogicalPlan::Extension(_) if let Some(hint) = HintNode::of(logical) => self.hinted(hint),
            LogicalPlan::Extension(_) if let Some(cte) = VolatileCte::of(logical) => self.volatile_cte(cte),
            LogicalPlan::Extension(extension) => self.opaque(extension.node.name(), logical),
            other => Err(Error::unsupported(format!("the statement `{}`", other.display()))),
        }
    }

    fn subquery(&mut self, logical: &LogicalPlan, enclosing: &Scope) -> Result<Relation> {
        self.outer.push(enclosing.clone());
        let relation = self.relation(logical);
        self.outer.pop();
        relation
    }

    fn add(&self, operator: impl Operator, input: NodeId) -> Result<NodeId> {
        Ok(self.plan.add(operator, &[input])?)
    }

    fn prelude(&self, input: NodeId) -> Prelude<'p> {
        Prelude { plan: self.plan, input, computed: HashMap::new() }
    }

    fn new_columns(&self, schema: &DFSchema) -> Vec<ColumnId> {
        let fields = schema.fields().iter();
        fields.map(|field| self.plan.new_column(field.name().as_str(), types::from_arrow(field.data_type()))).collect()
    }

    fn projection(&mut self, projection: &logical::Projection) -> Result<(NodeId, Vec<ColumnId>)> {
        let input = self.input_of(projection)?;
        let exprs = self.exprs(&projection.expr, &input.scope())?;
        self.project(input.node, &exprs, &projection.schema)
    }

    /// Keeps just what `exprs` yield. New columns take their names from `schema`.
    fn project(&self, input: NodeId, exprs: &[ExprId], schema: &DFSchema) -> Result<(NodeId, Vec<ColumnId>)> {
        let available = self.plan.node(input).column_set();
        let mut computed = Vec::new();
        let mut column_for = |id: ExprId, name: &str| {
            let expr = self.plan.expr(id);
            expr.as_column().filter(|&column| available.contains(column)).unwrap_or_else(|| {
                let column = self.plan.new_column(name, expr.data_type().clone());
                computed.push((column, id));
                column
            })
        };
        let columns: Vec<_> = exprs.iter().zip(schema.fields()).map(|(&id, f)| column_for(id, f.name())).collect();
        let outputs = without_repeats(&columns);
        if computed.is_empty() && outputs.len() == available.len() {
            return Ok((input, columns));
        }
        Ok((self.add(Project::new(outputs, computed), input)?, columns))
    }

    /// A node with exactly the columns of `result`, in its order and under its names.
    fn name_result(&self, result: &Relation) -> Result<NodeId> {
        let plan = self.plan;
        let node = plan.node(result.node);
        // A projection on top is rewritten, rather than given a second one.
        let top = node.operator::<Project>().filter(|_| !node.is_volatile());
        let input = top.map_or(result.node, |_| node.inputs()[0]);
        let mut columns = Vec::new();
        let mut computed = Vec::new();
        let mut used = ColumnSet::new();
        for (column, field) in result.columns().into_iter().zip(result.schema().fields()) {
            let definition = top.and_then(|project| project.definition(column));
            if plan.column(column).name() == field.name() && used.insert(column) {
                computed.extend(definition.map(|expr| (column, expr)));
                columns.push(column);
            } else {
                let renamed = plan.new_column(field.name().as_str(), plan.column(column).data_type().clone());
                computed.push((renamed, definition.unwrap_or(plan.reference(column))));
                columns.push(renamed);
            }
        }
        if columns == node.columns() { Ok(result.node) } else { self.add(Project::new(columns, computed), input) }
    }

    fn sort_keys(&mut self, keys: &[SortExpr], scope: &Scope, prelude: &mut Prelude<'_>) -> Result<Vec<SortKey>> {
        let mut seen = ColumnSet::new();
        let mut imported = Vec::with_capacity(keys.len());
        for key in keys {
            let column = prelude.column(self.expr(&key.expr, scope)?);
            if seen.insert(column) {
                imported.push(sort_key(column, key));
            }
        }
        Ok(imported)
    }

    fn key_columns(&mut self, keys: &[Expr], scope: &Scope, prelude: &mut Prelude<'_>) -> Result<Vec<ColumnId>> {
        keys.iter().map(|key| Ok(prelude.column(self.expr(key, scope)?))).collect()
    }

    fn sort(&mut self, sort: &logical::Sort) -> Result<(NodeId, Vec<ColumnId>)> {
        let input = self.relation(&sort.input)?;
        let mut prelude = self.prelude(input.node);
        let keys = self.sort_keys(&sort.expr, &input.scope(), &mut prelude)?;
        let sorted = self.add(Sort::new(keys), prelude.finish()?)?;
        Ok((self.limit(sorted, 0, sort.fetch.map(|fetch| fetch as u64))?, input.columns()))
    }

    /// DataFusion copies a limit into the sort or scan below it. The two become one again here.
    fn limit(&self, input: NodeId, offset: u64, fetch: Option<u64>) -> Result<NodeId> {
        let node = self.plan.node(input);
        match node.operator::<Limit>() {
            _ if offset == 0 && fetch.is_none() => Ok(input),
            Some(inner) => {
                let limit = Limit::new(offset, fetch);
                let fetch = inner.fetch.map(|rows| limit.apply(rows)).or(fetch);
                self.add(Limit::new(inner.offset.saturating_add(offset), fetch), node.inputs()[0])
            }
            None => self.add(Limit::new(offset, fetch), input),
        }
    }

    fn union(&mut self, union: &logical::Union) -> Result<(NodeId, Vec<ColumnId>)> {
        let columns = self.new_columns(&union.schema);
        let mut inputs = Vec::new();
        let mut lists = Vec::new();
        for input in &union.inputs {
            let (node, sources) = self.relation(input)?.into_parts();
            let mut prelude = self.prelude(node);
            let feed = |(&source, &output): (&ColumnId, &ColumnId)| {
                prelude.column(self.converted(self.plan.reference(source), self.plan.column(output).data_type()))
            };
            lists.push(sources.iter().zip(&columns).map(feed).collect::<Vec<_>>());
            inputs.push(prelude.finish()?);
        }
        if let ([input], [list]) = (&inputs[..], &lists[..]) {
            return Ok((*input, list.clone()));
        }
        let operation = SetOperation::new(SetKind::Union, Quantifier::All, columns.clone(), lists);
        Ok((self.plan.add(operation, &inputs)?, columns))
    }

    fn repartition(&mut self, repartition: &logical::Repartition) -> Result<(NodeId, Vec<ColumnId>)> {
        let input = self.relation(&repartition.input)?;
        let mut prelude = self.prelude(input.node);
        let distribution = match &repartition.partitioning_scheme {
            Partitioning::RoundRobinBatch(_) => Distribution::RoundRobin,
            Partitioning::Hash(keys, _) | Partitioning::DistributeBy(keys) => {
                Distribution::Hash(self.key_columns(keys, &input.scope(), &mut prelude)?)
            }
            Partitioning::Range(_) => {
                return self.opaque("Repartition", &LogicalPlan::Repartition(repartition.clone()));
            }
        };
        Ok((self.add(Exchange::new(distribution), prelude.finish()?)?, input.columns()))
    }

    /// The handle is the operator itself, over empty stand-ins that keep the schemas of its inputs.
    fn opaque(&mut self, name: &str, logical: &LogicalPlan) -> Result<(NodeId, Vec<ColumnId>)> {
        if logical.contains_outer_reference() {
            return Err(Error::unsupported(format!("a correlated reference in {name}")));
        }
        let inputs = logical.inputs().into_iter().map(|input| Ok(self.relation(input)?.into_parts()));
        let (inputs, lists): (Vec<_>, Vec<_>) = inputs.collect::<Result<_>>()?;
        let stand_in = |input: LogicalPlan| {
            let empty = logical::EmptyRelation { produce_one_row: false, schema: Arc::clone(input.schema()) };
            Ok(Transformed::yes(LogicalPlan::EmptyRelation(empty)))
        };
        let operator = Handle::new(logical.clone().map_children(stand_in)?.data);
        let columns = self.new_columns(logical.schema());
        let mut opaque = Opaque::new(name, operator, columns.clone(), lists);
        if let LogicalPlan::RecursiveQuery(query) = logical {
            opaque.loop_variable = Some(query.name.as_str().into());
        }
        Ok((self.plan.add(opaque, &inputs)?, columns))
    }

    /// The value of a `LIMIT` or `OFFSET`, which may be any constant expression.
    fn row_count(&mut self, expr: Option<&Expr>) -> Result<Option<u64>> {
        let Some(expr) = expr else { return Ok(None) };
        let plan = self.plan;
        let id = self.expr(expr, &Scope::default())?;
        let count = plan.expr(id);
        let is_constant = count.columns().is_empty() && !count.is_volatile() && !count.has_subquery();
        let folded = is_constant.then(|| Folder(self.state).fold(plan, id)).flatten();
        match folded.and_then(|folded| plan.expr(folded).as_literal()) {
            Some(Value::Null) => Ok(None),
            Some(&Value::Integer(count)) if let Ok(count) = u64::try_from(count) => Ok(Some(count)),
            _ => Err(Error::unsupported(format!("`{expr}` as a number of rows"))),
        }
    }
}

fn sort_key(column: ColumnId, key: &SortExpr) -> SortKey {
    let direction = if key.asc { Direction::Ascending } else { Direction::Descending };
    let nulls = if key.nulls_first { NullOrder::First } else { NullOrder::Last };
    SortKey::new(column, direction, nulls)
}

fn without_repeats(columns: &[ColumnId]) -> Vec<ColumnId> {
    let mut seen = hashbrown::HashSet::with_capacity(columns.len());
    columns.iter().copied().filter(|&column| seen.insert(column)).collect()
}
