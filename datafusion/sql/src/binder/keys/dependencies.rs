//! The functional dependencies of a bound plan that can be proven. Two NULLs count as equal, as in `GROUP BY`.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Constraint, DFSchema, FunctionalDependence, JoinType};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Distinct, Expr, Join, LogicalPlan, TableScan};
use vaterite_algebra::{Enforcement, with_stack};
use vaterite_bridge::CatalogTable;

/// Rows that agree in the columns of `key` agree in those of `determined`.
struct Dependency {
    key: Vec<usize>,
    determined: BTreeSet<usize>,
    /// No two rows agree in the key.
    is_unique: bool,
    /// The key is NULL in no row, so an outer join can pad rows without breaking the dependency.
    is_never_null: bool,
}

#[derive(Default)]
pub(super) struct Dependencies(Vec<Dependency>);

impl Dependencies {
    pub(super) fn of(plan: &LogicalPlan) -> Self {
        let mut all = with_stack(|| match plan {
            LogicalPlan::TableScan(scan) => Self::of_scan(scan),
            LogicalPlan::Projection(it) => Self::of(&it.input).projected(&Vec::from_iter(&it.expr), it.input.schema()),
            LogicalPlan::Aggregate(aggregate) => Self::of_aggregate(aggregate),
            LogicalPlan::Join(join) => Self::of_join(join),
            LogicalPlan::Filter(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Repartition(_)
            | LogicalPlan::Distinct(Distinct::All(_)) => {
                plan.inputs().into_iter().next().map(Self::of).unwrap_or_default()
            }
            _ => Self::default(),
        });
        for dependency in all.0.iter_mut().filter(|dependency| dependency.is_unique) {
            dependency.determined = (0..plan.schema().fields().len()).collect();
        }
        all
    }

    /// All that `columns` determine, themselves included.
    pub(super) fn determined_by(&self, columns: &[usize]) -> BTreeSet<usize> {
        let mut closure: BTreeSet<usize> = columns.iter().copied().collect();
        loop {
            let count = closure.len();
            for dependency in &self.0 {
                if dependency.key.iter().all(|column| closure.contains(column)) {
                    closure.extend(&dependency.determined);
                }
            }
            if closure.len() == count {
                return closure;
            }
        }
    }

    pub(super) fn implies(&self, believed: &FunctionalDependence) -> bool {
        let determined = self.determined_by(&believed.source_indices);
        believed.target_indices.iter().all(|target| determined.contains(target))
    }

    pub(super) fn is_unique(&self, columns: &[usize]) -> bool {
        let determined = self.determined_by(columns);
        self.0.iter().any(|it| it.is_unique && it.key.iter().all(|column| determined.contains(column)))
    }

    fn of_scan(scan: &TableScan) -> Self {
        let unique = |names: Vec<String>| {
            let position = |name: &String| scan.projected_schema.index_of_column_by_name(None, name);
            let key = names.iter().map(position).collect::<Option<_>>()?;
            Some(Dependency { key, determined: BTreeSet::new(), is_unique: true, is_never_null: true })
        };
        Self(keys_without_nulls(scan).into_iter().filter_map(unique).collect())
    }

    fn of_aggregate(aggregate: &Aggregate) -> Self {
        let keys = match &aggregate.group_expr[..] {
            [] | [Expr::GroupingSet(_)] => return Self::default(),
            keys => grouping_set_to_exprlist(keys).unwrap_or_default(),
        };
        let mut all = Self::of(&aggregate.input).projected(&keys, aggregate.input.schema());
        let key = (0..keys.len()).collect();
        all.0.push(Dependency { key, determined: BTreeSet::new(), is_unique: true, is_never_null: false });
        all
    }

    fn of_join(join: &Join) -> Self {
        let (pads_left, pads_right) = match join.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti => return Self::of(&join.left),
            JoinType::RightSemi | JoinType::RightAnti => return Self::of(&join.right),
            JoinType::LeftMark | JoinType::RightMark => return Self::default(),
            JoinType::Inner => (false, false),
            JoinType::Left => (false, true),
            JoinType::Right => (true, false),
            JoinType::Full => (true, true),
        };
        let side = |input: &LogicalPlan, offset: usize, is_padded: bool| {
            let schema = input.schema().clone();
            let survives = move |it: &Dependency| {
                !is_padded || it.is_never_null || it.key.iter().any(|&column| !schema.field(column).is_nullable())
            };
            Self::of(input).0.into_iter().filter(survives).map(move |it| Dependency {
                key: it.key.iter().map(|column| column + offset).collect(),
                determined: it.determined.iter().map(|column| column + offset).collect(),
                is_unique: false,
                is_never_null: it.is_never_null && !is_padded,
            })
        };
        let right = side(&join.right, join.left.schema().fields().len(), pads_right);
        Self(side(&join.left, 0, pads_left).chain(right).collect())
    }

    /// Those that hold among `exprs`, which are computed from the columns of `input`.
    fn projected(self, exprs: &[&Expr], input: &DFSchema) -> Self {
        if self.0.is_empty() {
            return self;
        }
        let copies: Vec<Option<usize>> = exprs.iter().map(|expr| copied(expr, input)).collect();
        let operands: Vec<Option<Vec<usize>>> = exprs.iter().map(|expr| operands(expr, input)).collect();
        let project = |dependency: &Dependency| {
            let output = |&column: &usize| copies.iter().position(|&copy| copy == Some(column));
            let key = dependency.key.iter().map(output).collect::<Option<_>>()?;
            let known = self.determined_by(&dependency.key);
            let is_determined = |&position: &usize| {
                operands[position].as_ref().is_some_and(|columns| columns.iter().all(|it| known.contains(it)))
            };
            Some(Dependency {
                key,
                determined: (0..exprs.len()).filter(is_determined).collect(),
                is_unique: self.is_unique(&dependency.key),
                is_never_null: dependency.is_never_null,
            })
        };
        Self(self.0.iter().filter_map(project).collect())
    }
}

fn copied(expr: &Expr, input: &DFSchema) -> Option<usize> {
    match expr {
        Expr::Alias(alias) => copied(&alias.expr, input),
        other => input.maybe_index_of_column(other.try_as_col()?),
    }
}

/// The columns on which alone `expr` depends.
fn operands(expr: &Expr, input: &DFSchema) -> Option<Vec<usize>> {
    let is_opaque = |part: &Expr| {
        let is_subquery =
            matches!(part, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_));
        Ok(is_subquery || part.is_volatile_node())
    };
    if expr.exists(is_opaque).ok()? {
        return None;
    }
    expr.column_refs().into_iter().map(|column| input.maybe_index_of_column(column)).collect()
}

/// The names in each enforced key of the table that has no nullable column.
fn keys_without_nulls(scan: &TableScan) -> Vec<Vec<String>> {
    if let Ok(provider) = source_as_provider(&scan.source)
        && let Ok(table) = (provider as Arc<dyn Any + Send + Sync>).downcast::<CatalogTable>()
    {
        let table = table.description();
        let keys = table.keys.iter().filter(|key| key.enforcement == Enforcement::Enforced);
        let keys = keys.filter(|key| key.columns.iter().all(|&column| table.is_not_null(column)));
        return keys.map(|key| key.columns.iter().map(|&it| table.columns[it].name.to_string()).collect()).collect();
    }
    let schema = scan.source.schema();
    let names = |constraint: &Constraint| {
        let (Constraint::PrimaryKey(columns) | Constraint::Unique(columns)) = constraint;
        let is_primary = matches!(constraint, Constraint::PrimaryKey(_));
        let name = |&column: &usize| schema.fields().get(column).filter(|it| is_primary || !it.is_nullable());
        columns.iter().map(|column| Some(name(column)?.name().clone())).collect()
    };
    scan.source.constraints().into_iter().flat_map(|all| all.iter()).filter_map(names).collect()
}
