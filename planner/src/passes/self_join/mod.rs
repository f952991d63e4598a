//! Rows that are joined with an aggregate of themselves get it from a window, so their tables are read once.
//!
//! ```text
//! SELECT .. FROM sales s JOIN items i USING (item)                  SELECT .. FROM (
//! WHERE i.brand = 7 AND s.amount >                             =>     SELECT *, avg(amount) OVER (PARTITION BY item) AS mean
//!   (SELECT avg(amount) FROM sales WHERE item = i.item)               FROM sales JOIN items USING (item) WHERE brand = 7)
//!                                                                   WHERE amount > mean
//! ```
//!
//! The enclosing joins must imply every condition below the aggregate. Their other conditions wait above the window,
//! but for relations that keep or drop whole partitions. Only those make it pay: a window sorts its rows.

mod block;

use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, ColumnSet, DataType, ExprId, Filter, Frame, FrameBound, FrameUnit, Grouping,
    Join, JoinKind, NodeId, Plan, Project, Quantifier, Scan, Value, Window, WindowCall,
};
use vaterite_metadata::ColumnUniqueness;

use self::block::{Block, Implied};
use crate::rewrite::{extended, filtered, joined, narrowed, rewrite_top_down};
use crate::sharing::TableIdentity;
use crate::{Context, Convention, Result};

/// Sorting a row takes about as long as reading and grouping ten.
const MOST_ROWS_SORTED: f64 = 0.1;

pub(crate) fn aggregates_to_windows(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    let plan = context.plan();
    if context.convention != Convention::BATCH {
        return Ok(root);
    }
    let mut seen = HashSet::new();
    rewrite_top_down(plan, root, &mut |id| {
        let node = plan.node(id);
        let is_top = node.exact_operator::<Join>().is_some() || node.exact_operator::<Filter>().is_some();
        if !is_top || seen.contains(&id) || node.is_volatile() || !node.outer_columns().is_empty() {
            return Ok(None);
        }
        let Some(outer) = Block::of(plan, id) else { return Ok(None) };
        seen.extend(outer.nodes.iter().copied());
        for &relation in outer.relations.iter().filter(|_| outer.relations.len() > 2) {
            let Some(grouped) = Grouped::of(plan, relation) else { continue };
            if let Some(block) = with_window(context, &outer, &grouped)? {
                return narrowed(plan, block.build(plan)?, node.column_set()).map(Some);
            }
        }
        Ok(None)
    })
}

/// A relation that is an aggregate of joined tables.
struct Grouped<'a> {
    relation: NodeId,
    /// The projections and filters on top of the aggregate, from the top down.
    above: Vec<NodeId>,
    keys: &'a [ColumnId],
    calls: &'a [(ColumnId, AggregateCall)],
    input: NodeId,
    /// What a projection between the aggregate and the tables computes.
    computed: &'a [(ColumnId, ExprId)],
    tables: Block,
}

impl<'a> Grouped<'a> {
    fn of(plan: &'a Plan, relation: NodeId) -> Option<Self> {
        let mut above = Vec::new();
        let mut id = relation;
        while plan.node(id).exact_operator::<Project>().is_some() || plan.node(id).exact_operator::<Filter>().is_some()
        {
            above.push(id);
            id = plan.node(id).inputs()[0];
        }
        let aggregate = plan.node(id).exact_operator::<Aggregate>()?;
        let Grouping::Keys(keys) = &aggregate.grouping else { return None };
        let is_plain = |(_, call): &(ColumnId, AggregateCall)| {
            matches!(call.function.name(), "count" | "sum" | "avg" | "min" | "max")
                && (call.quantifier, call.filter) == (Quantifier::All, None)
                && call.order_by.is_empty()
        };
        if aggregate.calls.is_empty() || !aggregate.calls.iter().all(is_plain) {
            return None;
        }
        let input = plan.node(id).inputs()[0];
        let (computed, joins) = match plan.node(input).exact_operator::<Project>() {
            Some(project) => (project.computed(), plan.node(input).inputs()[0]),
            None => (&[][..], input),
        };
        Some(Self { relation, above, keys, calls: &aggregate.calls, input, computed, tables: Block::of(plan, joins)? })
    }

    /// Whether repeating all rows of a group equally often leaves its results as they are.
    fn ignores_repeats(&self) -> bool {
        self.calls.iter().all(|(_, call)| matches!(call.function.name(), "avg" | "min" | "max"))
    }
}

/// The scans of the outer block that read the tables of an aggregate.
struct Twins {
    /// With the columns that only the aggregate has read so far.
    scans: Vec<NodeId>,
    /// The outer block's other relations.
    others: Vec<NodeId>,
    /// For a column below the aggregate, that of its twin.
    columns: HashMap<ColumnId, ColumnId>,
}

impl Twins {
    fn of(plan: &Plan, outer: &Block, grouped: &Grouped<'_>) -> Option<Self> {
        let others = outer.relations.iter().copied().filter(|&it| it != grouped.relation).collect();
        let mut twins = Self { scans: Vec::new(), others, columns: HashMap::new() };
        for &table in &grouped.tables.relations {
            let inner = plan.node(table).exact_operator::<Scan>()?;
            let (position, twin) = twins.others.iter().enumerate().find_map(|(position, &other)| {
                let scan = plan.node(other).exact_operator::<Scan>()?;
                (TableIdentity::of(scan) == TableIdentity::of(inner)).then_some((position, scan))
            })?;
            twins.others.remove(position);
            let mut widened = twin.clone();
            for &(column, at) in &inner.columns {
                let same = twin.column_at(at).unwrap_or_else(|| {
                    let added = plan.new_column_like(column);
                    widened.columns.push((added, at));
                    added
                });
                twins.columns.insert(column, same);
            }
            twins.scans.push(plan.add(widened, &[]).ok()?);
        }
        Some(twins)
    }

    /// An expression of the aggregate or below it, over the twins.
    fn translate(&self, plan: &Plan, grouped: &Grouped<'_>, expr: ExprId) -> Option<ExprId> {
        let definition = |column| grouped.computed.iter().find(|(id, _)| *id == column).map(|&(_, expr)| expr);
        let expr = plan.substitute(expr, definition)?;
        plan.substitute(expr, |column| self.columns.get(&column).map(|&twin| plan.reference(twin)))
    }
}

/// `outer` with a window in the place of `grouped` and its twins, if that is valid and pays.
fn with_window(context: &Context<'_>, outer: &Block, grouped: &Grouped<'_>) -> Result<Option<Block>> {
    let plan = context.plan();
    let Some(twins) = Twins::of(plan, outer, grouped) else { return Ok(None) };
    let translate = |expr| twins.translate(plan, grouped, expr);
    let implied = Implied::by(plan, &outer.conjuncts);
    let own_key = |&key: &ColumnId| {
        plan.expr(translate(plan.reference(key))?).as_column().filter(|&it| implied.are_equal(key, it))
    };
    let Some(partition) = grouped.keys.iter().map(own_key).collect::<Option<Vec<_>>>() else { return Ok(None) };
    let conjuncts = grouped.tables.conjuncts.iter().map(|&it| translate(it).filter(|&it| implied.holds(it)));
    let Some(conjuncts) = conjuncts.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let Some(calls) = window_calls(plan, grouped, translate) else { return Ok(None) };

    let mut below = Block { relations: twins.scans.clone(), conjuncts, ..Block::default() };
    let mut above = Block::default();
    let mut kept_rows = grouped.input;
    for &other in &twins.others {
        let columns = plan.node(other).column_set();
        let equal_column = |key: ColumnId| columns.iter().find(|&column| implied.are_equal(key, column));
        let links: Vec<_> = (0..partition.len()).filter_map(|at| Some((at, equal_column(partition[at])?))).collect();
        let is_own = |&it: &ExprId| plan.expr(it).columns().is_subset(columns) && !plan.expr(it).may_fail();
        let own: Vec<_> = outer.conjuncts.iter().copied().filter(is_own).collect();
        let rows = filtered(plan, other, own.iter().copied())?;
        let linked: ColumnSet = links.iter().map(|&(_, column)| column).collect();
        if links.is_empty() || !(grouped.ignores_repeats() || context.query().ask(ColumnUniqueness, rows, linked)?) {
            above.relations.push(other);
            continue;
        }
        let on = |keys: &[ColumnId]| links.iter().map(|&(at, it)| plan.columns_equal(keys[at], it)).collect::<Vec<_>>();
        kept_rows = joined(plan, JoinKind::Semi, [kept_rows, rows], on(grouped.keys))?;
        below.relations.push(other);
        below.conjuncts.extend(own.into_iter().chain(on(&partition)));
    }
    let rows_of = |node| context.pricing().size(context.query(), node).map(|size| size.rows());
    if kept_rows == grouped.input || rows_of(kept_rows)? > MOST_ROWS_SORTED * rows_of(grouped.input)? {
        return Ok(None);
    }

    let window = plan.add(Window::new(partition.clone(), Vec::new(), calls), &[below.build(plan)?])?;
    let keys = grouped.keys.iter().copied().zip(partition.iter().map(|&key| plan.reference(key)));
    let mut result = extended(plan, window, keys.collect())?;
    for &id in grouped.above.iter().rev() {
        result = match plan.node(id).operator::<Project>() {
            Some(project) => extended(plan, result, project.computed().to_vec())?,
            None => plan.with_inputs(id, &[result])?,
        };
    }
    above.relations.push(result);
    above.conjuncts = outer.conjuncts.iter().copied().filter(|it| !below.conjuncts.contains(it)).collect();
    Ok(Some(above))
}

fn window_calls(
    plan: &Plan,
    grouped: &Grouped<'_>,
    translate: impl Fn(ExprId) -> Option<ExprId>,
) -> Option<Vec<(ColumnId, WindowCall)>> {
    let unbounded = plan.typed_literal(Value::Null, DataType::UInt64);
    let frame = Frame::new(FrameUnit::Rows, FrameBound::Preceding(unbounded), FrameBound::Following(unbounded));
    let windowed = |(column, call): &(ColumnId, AggregateCall)| {
        let args = call.args.iter().map(|&arg| translate(arg)).collect::<Option<_>>()?;
        Some((*column, WindowCall::new(AggregateCall::new(call.function.clone(), args), frame.clone())))
    };
    grouped.calls.iter().map(windowed).collect()
}
