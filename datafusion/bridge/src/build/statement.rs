//! What goes around the operators of a query: a write, `EXPLAIN`, the user's physical rules and the final check.

use std::sync::{Arc, LazyLock};

use datafusion::catalog::Session;
use datafusion::common::display::{PlanType, StringifiedPlan};
use datafusion::common::{DFSchema, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Analyze, Explain, ExplainFormat, LogicalPlan};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_optimizer::{PhysicalOptimizerContext, PhysicalOptimizerRule};
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_plan::operator_statistics::StatisticsRegistry;
use vaterite_algebra::{ColumnId, NodeId, Sink};

use super::foreign::renamed;
use super::request::Request;
use super::{Builder, enforce};
use crate::guards::exchange_spill::with_exchange_per_input;
use crate::guards::may_spill;
use crate::nullability::{as_nullable_as, conforming};
use crate::operators::grow_stack::with_enough_stack;
use crate::operators::headroom::Headroom;
use crate::operators::stand_in::{RoundRobin, StandIn};
use crate::statement::{is_query, query_of, query_within};
use crate::{Error, Operator, Result};

/// Which columns of a query's result are declared `NOT NULL`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Nullability {
    /// Those that its operators declare so.
    #[default]
    Derived,
    /// Those of the bound query too. A session relies on that, as when it makes a table of the batches.
    AsBound,
}

impl Builder<'_> {
    /// The operators of a whole statement, whose query is planned as `output`: a [`Sink`], or the root of the plan.
    pub(crate) async fn statement(
        &mut self,
        statement: &LogicalPlan,
        output: NodeId,
        nullability: Nullability,
    ) -> Result<Operator> {
        let node = self.plan.node(output);
        let query = query_of(statement);
        let mut operator = match node.operator::<Sink>() {
            Some(sink) => {
                let rows = self.result(node.inputs()[0], &sink.columns, query.schema()).await?;
                match &mut self.profile {
                    Some(profile) => profile.count(output, rows, &[])?,
                    None => rows,
                }
            }
            None => self.result(output, node.columns(), query.schema()).await?,
        };
        let explained = explained_by(statement);
        if nullability == Nullability::AsBound && is_query(explained) {
            operator = conforming(operator, query, self.state)?;
        }
        let operator = self.checked(self.written(explained, operator).await?)?;
        let operator = self.spools.list_beside(operator);
        self.explained(statement, output, operator).await
    }

    /// The operators of a plan on its own, whose columns have the names of `schema`.
    pub async fn standalone(&mut self, root: NodeId, schema: &DFSchema) -> Result<Operator> {
        let rows = self.result(root, self.plan.node(root).columns(), schema).await?;
        let operator = self.checked(rows)?;
        Ok(self.spools.list_beside(operator))
    }

    /// A statement around a query whose operators another builder has made.
    pub async fn around(&self, statement: &LogicalPlan, output: NodeId, query: Operator) -> Result<Operator> {
        let operator = self.written(explained_by(statement), query).await?;
        self.explained(statement, output, operator).await
    }

    async fn result(&mut self, root: NodeId, columns: &[ColumnId], schema: &DFSchema) -> Result<Operator> {
        if !self.plan.try_node(root)?.outer_columns().is_empty() {
            return Err(Error::unsupported("a plan that reads columns of an enclosing query"));
        }
        let rows = self.query(root, Request::of(columns.into())).await?;
        Ok(renamed(rows, columns, schema.as_arrow())?.operator)
    }

    /// `query` below the sink of a `COPY` or an `INSERT`. A user's planner gets a plain query too, as it may wrap it.
    async fn written(&self, statement: &LogicalPlan, query: Operator) -> Result<Operator> {
        if is_query(statement) && !self.foreign.is_the_users() {
            return Ok(query);
        }
        let mut schema = query_of(statement).schema().clone();
        if !is_query(statement) {
            // The binder takes some columns for `NOT NULL` that are not, and a file would be declared so.
            schema = as_nullable_as(&schema, &query.schema())?;
        }
        let mut statement = statement.clone();
        *query_within(&mut statement) = StandIn::scan(query, RoundRobin::Forbidden, &schema)?;
        self.foreign.plan(&statement).await
    }

    /// `plan` after the physical rules that the user has added, if it passes DataFusion's final check.
    pub(super) fn checked(&self, built: Operator) -> Result<Operator> {
        static STOCK: LazyLock<PhysicalOptimizer> = LazyLock::new(PhysicalOptimizer::new);
        let config = self.state.config_options();
        let mut plan = built.clone();
        for rule in self.state.physical_optimizers() {
            if STOCK.rules.iter().any(|stock| stock.name() == rule.name()) {
                continue;
            }
            let before = plan.schema();
            plan = rule.optimize_with_context(plan, &RuleContext(self.state)).map_err(|it| it.context(rule.name()))?;
            if rule.schema_check() && !before.contains(&plan.schema()) {
                return Err(internal_datafusion_err!("the rule `{}` has changed the schema", rule.name()).into());
            }
        }
        if !Arc::ptr_eq(&plan, &built) {
            plan = enforce::requirements(plan, config)?;
        }
        plan = SanityCheckPlan::new().optimize(plan, config)?;
        if may_spill(self.state) {
            plan = with_exchange_per_input(plan)?;
            if self.state.runtime_env().disk_manager.tmp_files_enabled() {
                plan = Headroom::around(plan)?;
            }
        }
        Ok(with_enough_stack(plan)?)
    }

    /// `operator`, or what shows it if the statement is an `EXPLAIN`.
    async fn explained(&self, statement: &LogicalPlan, output: NodeId, operator: Operator) -> Result<Operator> {
        match statement {
            LogicalPlan::Explain(explain) => Ok(self.explain(explain, output, &operator)),
            LogicalPlan::Analyze(analyze) => {
                let input = Arc::new(StandIn::scan(operator, RoundRobin::Forbidden, analyze.input.schema())?);
                self.foreign.plan_by_default(&LogicalPlan::Analyze(Analyze { input, ..analyze.clone() })).await
            }
            _ => Ok(operator),
        }
    }

    /// As DataFusion's, with our physical algebra for its logical plan.
    fn explain(&self, explain: &Explain, output: NodeId, operator: &Operator) -> Operator {
        self.plan.qualify_columns();
        let settings = &self.state.config_options().explain;
        let shown = displayable(&**operator)
            .set_show_statistics(explain.show_statistics.unwrap_or(settings.show_statistics))
            .set_show_schema(settings.show_schema)
            .set_tree_maximum_render_width(settings.tree_maximum_render_width);
        let physical = |text: String| StringifiedPlan::new(PlanType::FinalPhysicalPlan, text);
        let mut rows = Vec::new();
        match explain.explain_format {
            ExplainFormat::Indent => {
                if !settings.physical_plan_only {
                    let is_before_ours = |step: &&StringifiedPlan| !step.should_display(false);
                    rows.extend(explain.stringified_plans.iter().filter(is_before_ours).cloned());
                    rows.push(StringifiedPlan::new(PlanType::FinalLogicalPlan, self.plan.show_tree(output)));
                }
                if !settings.logical_plan_only {
                    rows.push(physical(shown.indent(explain.verbose).to_string()));
                }
            }
            ExplainFormat::Tree => rows.push(physical(shown.tree_render().to_string())),
            ExplainFormat::PostgresJSON => rows.push(physical(shown.pgjson(explain.verbose).to_string())),
            ExplainFormat::Graphviz => rows.push(physical(shown.graphviz().to_string())),
        }
        Arc::new(ExplainExec::new(explain.schema.inner().clone(), rows, explain.verbose))
    }
}

/// What an `EXPLAIN` is about, or else the statement itself.
fn explained_by(statement: &LogicalPlan) -> &LogicalPlan {
    match statement {
        LogicalPlan::Explain(Explain { plan: inner, .. }) | LogicalPlan::Analyze(Analyze { input: inner, .. }) => inner,
        other => other,
    }
}

struct RuleContext<'a>(&'a SessionState);

impl PhysicalOptimizerContext for RuleContext<'_> {
    fn config_options(&self) -> &ConfigOptions {
        self.0.config_options()
    }

    fn statistics_registry(&self) -> Option<&StatisticsRegistry> {
        Session::statistics_registry(self.0)
    }
}
