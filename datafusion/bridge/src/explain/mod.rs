//! A plan and its metadata, as plain data.

mod overrides;
mod reasons;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{ExecutionPlan, displayable};
use hashbrown::HashSet;
use vaterite_algebra::{ChangeKinds, ColumnSet, Job, NodeId, Operator, Scan, with_stack};
use vaterite_metadata::{Backend, Counters, OutputBytes, Query, RowCount, Source, TimeAttributes, UniqueKeys};
use vaterite_planner::cost::{Costs, CumulativeCost, OwnCost, Ranking};
use vaterite_planner::{Optimized, Stage, StopReason};

pub use self::overrides::Override;
pub use self::reasons::Reason;
use crate::fingerprint::Fingerprint;
use crate::{ActualRows, Profile, Result, Trace, Usage};

/// How a query would run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// Vaterite's physical plan, or DataFusion's if it planned the query.
    pub plan: PlanNode,
    /// The ids of the roots of its blocks, from the leaves up: each result that is computed once for several
    /// readers, and then each sink, or the query.
    pub blocks: Vec<u32>,
    /// How the costs of its nodes compare, if Vaterite planned it.
    pub ranking: Option<Ranking>,
    /// The same plan, cut wherever rows change partitions. It is empty if DataFusion planned the query.
    pub stages: Vec<Stage>,
    /// Each phase that stopped early, as at its budget, with the reason. The plan is valid, but may not be the best.
    pub cut_short: Vec<(String, StopReason)>,
    /// The time from SQL text to that plan.
    pub planning: Duration,
    /// The time that it took to run and count, if it was analyzed.
    pub execution: Option<Duration>,
    /// Why the query was left to stock planning, if it was.
    pub fallback: Option<String>,
    /// The back end that dispatched metadata calls.
    pub backend: Backend,
    /// The metadata calls of this statement, those that annotated the plan included.
    pub counters: Counters,
    /// What each phase did, under [`Trace::Phases`](crate::Trace::Phases).
    pub phases: Vec<PhasePlan>,
}

/// The plan after one phase of the planner.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PhasePlan {
    /// The name of the phase.
    pub name: String,
    /// The plan that it started from, as indented text.
    pub before: String,
    /// The plan as indented text.
    pub plan: String,
    /// Each rule that fired, with how often.
    pub fired: Vec<(String, usize)>,
    /// Why the rules stopped.
    pub stop: StopReason,
}

/// An operator, with what is known of its result.
#[non_exhaustive]
pub struct PlanNode {
    /// The same for each occurrence of a node that several others read.
    pub id: u32,
    /// The name of its class.
    pub op: String,
    /// Its arguments, as text for people.
    pub detail: String,
    /// What it is to the node above it.
    pub role: Role,
    /// The estimated number of rows.
    pub rows: Option<f64>,
    /// What that estimate rests on. DataFusion's plans do not say.
    pub source: Option<Source>,
    /// Its numbers that come from a provider other than the built-in ones.
    pub overrides: Vec<Override>,
    /// How its row count came about, under [`Trace::Estimates`].
    pub reasons: Vec<Reason>,
    /// The rows that it yielded, if the query was analyzed.
    pub actual: Option<ActualRows>,
    /// If those are [`ActualRows::Filtered`], the ids of the nodes whose filters or limits were applied below it.
    pub filtered_by: Vec<u32>,
    /// What its own operators took, if it is part of an analyzed batch plan.
    pub usage: Option<Usage>,
    /// The estimated size of all rows.
    pub bytes: Option<f64>,
    /// What its operator costs. DataFusion's plans do not say.
    pub own_cost: Option<Costs>,
    /// What it costs with all below it.
    pub cost: Option<Costs>,
    /// Sets of columns, by name, on which no two rows agree.
    pub unique_keys: Vec<Vec<String>>,
    /// In a plan for streams, the changes that it emits.
    pub changes: Option<ChangeKinds>,
    /// In a plan for streams, its columns that are event time or processing time.
    pub time_attributes: Vec<String>,
    /// Its inputs, then the subqueries of its expressions. A repeated node has them the first time only.
    pub inputs: Vec<PlanNode>,
    /// What feedback keeps its count under.
    #[doc(hidden)]
    pub fingerprint: Option<Fingerprint>,
}

/// What a node is to the node above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// An input, or the root.
    Input,
    /// A query inside one of its expressions.
    Subquery,
}

impl PlanNode {
    /// This node and all below it, each ahead of its inputs, with its depth below this one.
    pub fn walk(&self) -> impl Iterator<Item = (usize, &PlanNode)> {
        let mut pending = vec![(0, self)];
        std::iter::from_fn(move || {
            let (depth, node) = pending.pop()?;
            pending.extend(node.inputs.iter().rev().map(|input| (depth + 1, input)));
            Some((depth, node))
        })
    }

    /// Gives this node and all below it what was measured for their ids. The operators of streams count for themselves.
    pub(crate) fn set_measured(&mut self, profile: &Profile, own_count: impl Fn(NodeId) -> Option<ActualRows>) {
        let mut pending = vec![&mut *self];
        while let Some(node) = pending.pop() {
            let id = NodeId::new(node.id);
            let own = own_count(id);
            node.actual = own.or_else(|| Some(profile.rows(id)));
            node.usage = own.is_none().then(|| profile.usage(id));
            node.filtered_by = profile.filtered_by(id).into_iter().map(NodeId::get).collect();
            pending.extend(&mut node.inputs);
        }
        if self.op == Job::NAME {
            let sinks = || self.inputs.iter().filter_map(|sink| sink.actual);
            self.actual = Some(ActualRows::Complete(sinks().map(ActualRows::seen).sum()));
        }
    }

    /// For a scan that did not yield all rows of its table, about how many it skipped.
    pub fn skipped_rows(&self) -> Option<u64> {
        let Some(ActualRows::Filtered(seen)) = self.actual.filter(|_| self.op == Scan::NAME) else { return None };
        Some((self.rows? as u64).saturating_sub(seen)).filter(|&skipped| skipped > 0)
    }

    pub(crate) fn annotated(query: &Query<'_>, optimized: &Optimized, trace: Trace) -> Result<Self> {
        let mut root = Self::of_node(query, optimized, optimized.root, Role::Input, &mut HashSet::new())?;
        let mut pending = Vec::from_iter(matches!(trace, Trace::Estimates | Trace::All).then_some(&mut root));
        while let Some(node) = pending.pop() {
            node.reasons = reasons::of_node(query, NodeId::new(node.id))?;
            pending.extend(&mut node.inputs);
        }
        Ok(root)
    }

    fn of_node(
        query: &Query<'_>,
        optimized: &Optimized,
        id: NodeId,
        role: Role,
        seen: &mut HashSet<NodeId>,
    ) -> Result<Self> {
        let plan = query.plan();
        let node = plan.node(id);
        let mut inputs = Vec::new();
        if seen.insert(id) {
            let subqueries = plan.subqueries(id).into_iter().map(|root| (root, Role::Subquery));
            for (input, role) in node.inputs().iter().map(|&input| (input, Role::Input)).chain(subqueries) {
                inputs.push(with_stack(|| Self::of_node(query, optimized, input, role, seen))?);
            }
        }
        let names = |key: &ColumnSet| {
            let in_order = node.columns().iter().filter(|&&column| key.contains(column));
            in_order.map(|&column| plan.column(column).name().to_owned()).collect()
        };
        let rows = query.get(RowCount, id)?;
        let pricing = &optimized.pricing;
        let changes = optimized.changes(id);
        let times = changes.map(|_| query.get(TimeAttributes, id)).transpose()?.unwrap_or_default();
        Ok(Self {
            id: id.get(),
            op: node.class().to_string(),
            detail: node.describe(plan),
            role,
            rows: rows.value(),
            source: Some(rows.source()),
            overrides: overrides::of_node(query, id, pricing)?,
            fingerprint: Fingerprint::of(query, id)?,
            reasons: Vec::new(),
            actual: None,
            filtered_by: Vec::new(),
            usage: None,
            bytes: query.get(OutputBytes, id)?.value(),
            own_cost: Some(query.ask(OwnCost, id, pricing.clone())?),
            cost: Some(query.ask(CumulativeCost, id, pricing.clone())?),
            unique_keys: query.get(UniqueKeys, id)?.strict().map(names).collect(),
            changes,
            time_attributes: names(&times.iter().map(|&(column, _)| column).collect()),
            inputs,
        })
    }

    /// DataFusion's plan, or one root above those of several sinks.
    pub(crate) fn stock(roots: &[Arc<dyn ExecutionPlan>]) -> Self {
        let context = StatisticsContext::new();
        let mut next_id = 0;
        let mut inputs: Vec<Self> = roots.iter().map(|root| Self::of_operator(root, &context, &mut next_id)).collect();
        if inputs.len() == 1 {
            return inputs.remove(0);
        }
        let mut job = Self::bare(next_id, Job::NAME, "");
        job.rows = inputs.iter().map(|sink| sink.rows).sum();
        job.bytes = inputs.iter().map(|sink| sink.bytes).sum();
        job.inputs = inputs;
        job
    }

    fn bare(id: u32, op: &str, detail: &str) -> Self {
        Self {
            id,
            op: op.to_owned(),
            detail: detail.to_owned(),
            role: Role::Input,
            rows: None,
            source: None,
            overrides: Vec::new(),
            fingerprint: None,
            reasons: Vec::new(),
            actual: None,
            filtered_by: Vec::new(),
            usage: None,
            bytes: None,
            own_cost: None,
            cost: None,
            unique_keys: Vec::new(),
            changes: None,
            time_attributes: Vec::new(),
            inputs: Vec::new(),
        }
    }

    fn of_operator(operator: &Arc<dyn ExecutionPlan>, context: &StatisticsContext, next_id: &mut u32) -> Self {
        let children = operator.children().into_iter();
        let inputs = children.map(|child| with_stack(|| Self::of_operator(child, context, next_id))).collect();
        let statistics = context.compute(&**operator, &StatisticsArgs::new()).ok();
        let line = displayable(&**operator).one_line().to_string();
        let detail = line.strip_prefix(operator.name()).unwrap_or(&line).trim_start_matches(':').trim();
        *next_id += 1;
        let mut node = Self::bare(*next_id - 1, operator.name(), detail);
        node.rows = statistics.as_ref().and_then(|it| it.num_rows.get_value()).map(|&rows| rows as f64);
        node.bytes = statistics.as_ref().and_then(|it| it.total_byte_size.get_value()).map(|&bytes| bytes as f64);
        node.inputs = inputs;
        node
    }
}

/// A line for each node, with its estimated rows and, if it ran, its actual ones.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, node) in self.plan.walk() {
            write!(f, "{}{} {}", "  ".repeat(depth), node.op, node.detail)?;
            node.rows.iter().try_for_each(|rows| write!(f, "  rows={rows:.0}"))?;
            node.source.iter().try_for_each(|source| write!(f, " ({source})"))?;
            node.actual.iter().try_for_each(|actual| write!(f, "  actual={actual:?}"))?;
            writeln!(f)?;
        }
        self.fallback.iter().try_for_each(|reason| writeln!(f, "Left to stock planning: {reason}"))
    }
}

/// Without recursion, so that depth is no error.
impl Drop for PlanNode {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.inputs);
        while let Some(mut node) = pending.pop() {
            pending.append(&mut node.inputs);
        }
    }
}

/// A line for each node.
impl fmt::Debug for PlanNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.walk().try_for_each(|(depth, node)| writeln!(f, "{}{} {}", "  ".repeat(depth), node.op, node.detail))
    }
}
