//! Fuses filters, projections, sorts and limits into calcs and top-Ns, and refuses what no stream operator does.

use hashbrown::HashMap;
use vaterite_algebra::{
    ColumnId, ColumnSet, Comparison, ExprId, Filter, Hint, Job, Join, Limit, NodeId, Plan, Project, Ref, Sort,
    StreamCalc, StreamExchange, StreamGroupAggregate, StreamTopN, Value, Window, with_stack,
};
use vaterite_metadata::{Changelog, Collation};

use super::time::check_windows_of;
use super::{is_stream, refusal};
use crate::rewrite::{Conjuncts, filtered, narrowed};
use crate::{Context, Result};

pub(super) fn fuse(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    Fuser { context, plan: context.plan(), done: HashMap::new() }.visit(root)
}

struct Fuser<'a> {
    context: &'a Context<'a>,
    plan: &'a Plan,
    done: HashMap<NodeId, NodeId>,
}

const FULL_SORT: &str =
    "a full sort is not kept up to date, as changes have no order; add a LIMIT to keep the first rows up to date";

impl Fuser<'_> {
    fn visit(&mut self, id: NodeId) -> Result<NodeId> {
        if let Some(&done) = self.done.get(&id) {
            return Ok(done);
        }
        let fused = if is_stream(self.context, id)? { with_stack(|| self.operator(id))? } else { id };
        self.done.insert(id, fused);
        Ok(fused)
    }

    fn operator(&mut self, id: NodeId) -> Result<NodeId> {
        let (plan, node) = (self.plan, self.plan.node(id));
        self.check_repeatable(id)?;
        if node.exact_operator::<Project>().is_some() || node.exact_operator::<Filter>().is_some() {
            self.calc(id)
        } else if let Some(limit) = node.exact_operator::<Limit>() {
            self.limit(id, limit)
        } else if let Some(window) = node.exact_operator::<Window>() {
            self.ranking(id, window, &mut Conjuncts::new(), node.column_set())
        } else if let Some(sort) = node.exact_operator::<Sort>() {
            // The reader of a shared top-N asks for its order, which changes do not have.
            let input = self.below_exchange(node.inputs()[0]);
            match self.context.query().get(Collation, input)?.starts_with(&sort.keys) {
                true => self.visit(node.inputs()[0]),
                false => Err(refusal(plan, id, FULL_SORT)),
            }
        } else if node.is_stream_operator()
            || node.operator::<Ref>().is_some()
            || node.operator::<Hint>().is_some()
            || node.operator::<Job>().is_some()
        {
            let inputs = node.inputs().iter().map(|&input| self.visit(input)).collect::<Result<Vec<_>>>()?;
            Ok(plan.with_inputs(id, &inputs)?)
        } else {
            Err(refusal(plan, id, "it has no operator that keeps its result up to date"))
        }
    }

    fn below_exchange(&self, id: NodeId) -> NodeId {
        let node = self.plan.node(id);
        node.operator::<StreamExchange>().map_or(id, |_| node.inputs()[0])
    }

    /// A row is taken back by computing it again, which must give the same row.
    fn check_repeatable(&self, id: NodeId) -> Result<()> {
        let (node, mut is_volatile) = (self.plan.node(id), false);
        node.for_each_expr(|expr| is_volatile |= self.plan.expr(expr).is_volatile());
        let is_join = node.operator::<Join>().is_some();
        for &input in node.inputs().iter().filter(|_| is_volatile) {
            let retracts = |id| self.context.query().get(Changelog, id).map(|changes| !changes.is_insert_only());
            if retracts(input)? || (is_join && retracts(id)?) {
                let reason = "a volatile function would give another value when its row is taken back";
                return Err(refusal(self.plan, id, reason));
            }
        }
        Ok(())
    }

    /// `id` is a projection, a filter, or the one over the other.
    fn calc(&mut self, id: NodeId) -> Result<NodeId> {
        let (plan, node) = (self.plan, self.plan.node(id));
        let project = node.exact_operator::<Project>().cloned();
        let below_project = if project.is_some() { node.inputs()[0] } else { id };
        let project = project.unwrap_or_else(|| Project::keep(node.columns().to_vec()));
        let filter = plan.node(below_project).exact_operator::<Filter>();
        let below = filter.map_or(below_project, |_| plan.node(below_project).inputs()[0]);
        let mut conjuncts: Conjuncts = filter.into_iter().flat_map(|it| plan.conjuncts(it.predicate)).collect();
        filter.map_or(Ok(()), |_| self.check_repeatable(below_project))?;
        check_windows_of(self.context, id, |attribute| attribute.is_watermarked)?;

        let input = match plan.node(below).exact_operator::<Window>() {
            Some(window) => {
                let mut read: ColumnSet = project.columns().into();
                project.computed().iter().for_each(|&(_, expr)| read.extend(plan.expr(expr).columns()));
                self.ranking(below, window, &mut conjuncts, &read)?
            }
            None => self.visit(below)?,
        };
        let predicate = (!conjuncts.is_empty()).then(|| plan.and(conjuncts));
        if predicate.is_none() && project.columns() == plan.node(input).columns() {
            return Ok(input);
        }
        if let Some(renamed) = self.renamed_aggregate(&project, input).filter(|_| predicate.is_none()) {
            return Ok(plan.add(renamed, plan.node(input).inputs())?);
        }
        let unfused = plan.add(project.clone(), &[filtered(plan, input, predicate)?])?;
        Ok(plan.add(StreamCalc::new(predicate, project, unfused), &[input])?)
    }

    /// The group aggregate `input` under the names of `project`, if that only names its results.
    fn renamed_aggregate(&self, project: &Project, input: NodeId) -> Option<StreamGroupAggregate> {
        let source = |column| project.definition(column).map_or(Some(column), |copy| self.plan.expr(copy).as_column());
        let sources: Vec<ColumnId> = project.columns().iter().map(|&column| source(column)).collect::<Option<_>>()?;
        let mut renamed = self.plan.node(input).operator::<StreamGroupAggregate>()?.clone();
        let keys = renamed.aggregate.grouping.output_columns();
        if sources != self.plan.node(input).columns() || !project.columns().starts_with(&keys) {
            return None;
        }
        for column in renamed.aggregate.calls.iter_mut().map(|(column, _)| column).chain(&mut renamed.monotonic_calls) {
            *column = project.columns()[sources.iter().position(|source| source == column)?];
        }
        Some(renamed)
    }

    fn limit(&mut self, id: NodeId, limit: &Limit) -> Result<NodeId> {
        let (plan, below) = (self.plan, self.plan.node(id).inputs()[0]);
        let order = self.context.query().get(Collation, below)?.to_vec();
        if limit.fetch.is_none() && !order.is_empty() {
            return Err(refusal(plan, below, FULL_SORT));
        }
        let is_sorted_here = plan.node(below).exact_operator::<Sort>().is_some();
        let input = self.visit(if is_sorted_here { plan.node(below).inputs()[0] } else { below })?;
        let sorted = if order.is_empty() { input } else { plan.add(Sort::new(order.clone()), &[input])? };
        let unfused = plan.with_inputs(id, &[sorted])?;
        Ok(plan.add(StreamTopN::new(Vec::new(), order, limit.clone(), None, unfused), &[input])?)
    }

    /// The top-N for the window `id`. It takes the bounds on the rank out of `conjuncts`, the filter above it.
    fn ranking(&mut self, id: NodeId, window: &Window, conjuncts: &mut Conjuncts, read: &ColumnSet) -> Result<NodeId> {
        let plan = self.plan;
        let rank = match &window.calls[..] {
            [(rank, only)] if only.call.function.name() == "row_number" => *rank,
            _ => {
                return Err(refusal(
                    plan,
                    id,
                    "of the functions with OVER, only a single row_number() runs on a stream",
                ));
            }
        };
        let (mut ranks, mut bounds) = (1..=u64::MAX, Conjuncts::new());
        conjuncts.retain(|&mut conjunct| {
            let Some(kept) = ranks_kept(plan, conjunct, rank) else { return true };
            ranks = *ranks.start().max(kept.start())..=*ranks.end().min(kept.end());
            bounds.push(conjunct);
            false
        });
        let offset = ranks.start() - 1;
        let limit = Limit::new(offset, (*ranks.end() < u64::MAX).then(|| ranks.end().saturating_sub(offset)));
        if limit.fetch.is_none() && !window.order_by.is_empty() {
            return Err(refusal(
                plan,
                id,
                "numbering all rows is a full sort; keep the first with a filter such as `rn <= 10`",
            ));
        }
        let is_shown = read.contains(rank) || conjuncts.iter().any(|&it| plan.expr(it).columns().contains(rank));

        let input = self.visit(plan.node(id).inputs()[0])?;
        let ranked = filtered(plan, plan.with_inputs(id, &[input])?, bounds)?;
        let unfused = if is_shown { ranked } else { narrowed(plan, ranked, plan.node(input).column_set())? };
        let (partition, order) = (window.partition_by.clone(), window.order_by.clone());
        Ok(plan.add(StreamTopN::new(partition, order, limit, is_shown.then_some(rank), unfused), &[input])?)
    }
}

/// The ranks for which `conjunct` is true, if it compares the rank with a whole number.
fn ranks_kept(plan: &Plan, conjunct: ExprId, rank: ColumnId) -> Option<std::ops::RangeInclusive<u64>> {
    let (_, comparison, value) = plan.column_against_literal(conjunct).filter(|(column, ..)| *column == rank)?;
    let number = value.as_f64()? as i128;
    value.compare(&Value::Integer(number)).filter(|order| order.is_eq())?;
    let at = |shift: i128| u64::try_from(number.saturating_add(shift).max(0)).unwrap_or(u64::MAX);
    Some(match comparison {
        Comparison::Eq => at(0)..=at(0),
        Comparison::Lt => 0..=at(-1),
        Comparison::LtEq => 0..=at(0),
        Comparison::Gt => at(1)..=u64::MAX,
        Comparison::GtEq => at(0)..=u64::MAX,
        _ => return None,
    })
}
