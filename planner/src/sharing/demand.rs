//! What the readers of a block need of it: the rows that any of them keeps, and the columns that any of them reads.

use hashbrown::HashSet;
use vaterite_algebra::{ColumnId, ColumnSet, ExprId, Filter, NodeId, Plan};

use super::cuts::Reading;
use crate::passes::prune_columns;
use crate::rewrite::{Conjuncts, filtered, narrowed, rewrite_top_down};
use crate::{Context, Result};

/// One place where a block is read.
struct Reader<'p> {
    cut: NodeId,
    reading: Reading<'p>,
    /// The predicate of the filter directly above.
    predicate: Option<ExprId>,
}

impl<'p> Reader<'p> {
    fn at(plan: &'p Plan, id: NodeId, block: NodeId) -> Option<Self> {
        let node = plan.node(id);
        let predicate = node.exact_operator::<Filter>().map(|filter| filter.predicate);
        let cut = predicate.map_or(id, |_| node.inputs()[0]);
        Reading::of(plan, cut).filter(|reading| reading.block == block).map(|reading| Self { cut, reading, predicate })
    }

    /// `conjunct` over the block's columns, if the block could evaluate it just as well.
    ///
    /// One that may fail stays behind the reader's other conjuncts, which may be there to guard it.
    fn handed_down(&self, plan: &Plan, conjunct: ExprId) -> Option<ExprId> {
        let expr = plan.expr(conjunct);
        let is_plain = !expr.is_volatile()
            && !expr.may_fail()
            // The block would run it once more.
            && !expr.has_subquery()
            && expr.columns().is_subset(plan.node(self.cut).column_set());
        plan.substitute(conjunct, |column| self.reading.reference.project.definition(column)).filter(|_| is_plain)
    }

    fn conjuncts(&self, plan: &Plan) -> Conjuncts {
        let own = self.predicate.into_iter().flat_map(|predicate| plan.conjuncts(predicate));
        own.filter_map(|conjunct| self.handed_down(plan, conjunct)).collect()
    }
}

fn readers<'p>(plan: &'p Plan, roots: &[NodeId], block: NodeId) -> Vec<Reader<'p>> {
    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), roots.to_vec());
    while let Some(id) = pending.pop() {
        if !seen.insert(id) {
            continue;
        }
        match Reader::at(plan, id, block) {
            Some(reader) => found.push(reader),
            None => pending.extend(plan.node(id).inputs()),
        }
        pending.extend(plan.subqueries(id));
    }
    found.sort_by_key(|reader| reader.cut);
    found
}

/// The predicate for `block`: the OR of its readers' filters. What they all have in common is taken out of `roots`.
pub(super) fn take_filter(context: &Context<'_>, roots: &mut [NodeId], block: NodeId) -> Result<ExprId> {
    let plan = context.plan();
    let mut filters: Vec<Conjuncts> = readers(plan, roots, block).iter().map(|reader| reader.conjuncts(plan)).collect();
    let tested = filters.iter().flatten().flat_map(|&conjunct| plan.expr(conjunct).columns().iter()).collect();
    let fallible = fallible_columns(context, block, &tested)?;
    for filter in &mut filters {
        filter.retain(|conjunct| plan.expr(*conjunct).columns().is_disjoint(&fallible));
    }
    let is_common = |conjunct: &ExprId| filters.iter().all(|filter| filter.contains(conjunct));
    let common: Conjuncts = filters.first().into_iter().flatten().copied().filter(is_common).collect();
    for root in roots.iter_mut().filter(|_| !common.is_empty()) {
        *root = rewrite_top_down(plan, *root, &mut |id| {
            let Some((reader, predicate)) =
                Reader::at(plan, id, block).and_then(|it| it.predicate.map(|own| (it, own)))
            else {
                return Ok(None);
            };
            let is_left =
                |&conjunct: &ExprId| reader.handed_down(plan, conjunct).is_none_or(|it| !common.contains(&it));
            filtered(plan, reader.cut, plan.conjuncts(predicate).filter(is_left)).map(Some)
        })?;
    }
    let any_of = |keep: &dyn Fn(ExprId) -> bool| {
        plan.or(filters
            .iter()
            .map(|filter| plan.and(filter.iter().copied().filter(|it| !common.contains(it) && keep(*it)))))
    };
    // The whole OR may stay above an aggregate, while what it says of a single key can go below.
    let whole = any_of(&|_| true);
    let of_column = |column: ColumnId| any_of(&|conjunct| *plan.expr(conjunct).columns() == column.into());
    Ok(plan.and(common.iter().copied().chain(plan.expr(whole).columns().iter().map(of_column)).chain([whole])))
}

/// The columns of `block` that `roots` read, or `None` if they do not read it at all.
pub(super) fn columns(plan: &Plan, roots: &[NodeId], block: NodeId) -> Option<ColumnSet> {
    let readers = readers(plan, roots, block);
    let sources = readers.iter().flat_map(|Reader { cut, reading, .. }| {
        plan.node(*cut).columns().iter().map(|&column| reading.reference.source(plan, column))
    });
    (!readers.is_empty()).then(|| sources.collect())
}

/// Whether the block would evaluate something that may fail, on rows whose readers do not ask for it.
pub(super) fn computes_too_much(context: &Context<'_>, roots: &[NodeId], block: NodeId) -> Result<bool> {
    let (plan, readers) = (context.plan(), readers(context.plan(), roots, block));
    let read = |reader: &Reader<'_>| -> ColumnSet {
        plan.node(reader.cut).columns().iter().map(|&column| reader.reading.reference.source(plan, column)).collect()
    };
    let all: ColumnSet = readers.iter().flat_map(|reader| read(reader).as_slice().to_vec()).collect();
    // A reader of all rows and all columns evaluates as much on its own.
    if readers.iter().all(|reader| reader.predicate.is_none())
        || readers.iter().any(|it| it.predicate.is_none() && read(it) == all)
    {
        return Ok(false);
    }
    let shared_by_all = readers.iter().fold(all.clone(), |common, reader| common.intersection(&read(reader)));
    Ok(shared_by_all != all && risks(context, block, &all)? != risks(context, block, &shared_by_all)?)
}

/// Those of `columns` that the block cannot compute without something that may fail.
fn fallible_columns(context: &Context<'_>, block: NodeId, columns: &ColumnSet) -> Result<ColumnSet> {
    let mut found = Vec::new();
    if !columns.is_empty() {
        let unavoidable = risks(context, block, &ColumnSet::default())?;
        if risks(context, block, columns)? != unavoidable {
            for column in columns.iter() {
                found.extend((risks(context, block, &column.into())? != unavoidable).then_some(column));
            }
        }
    }
    Ok(found.into_iter().collect())
}

/// The expressions that may fail when `block` computes `columns`.
fn risks(context: &Context<'_>, block: NodeId, columns: &ColumnSet) -> Result<HashSet<ExprId>> {
    let (plan, mut found, mut seen) = (context.plan(), HashSet::new(), HashSet::new());
    let mut pending = vec![prune_columns(context, narrowed(plan, block, columns)?)?];
    while let Some(id) = pending.pop() {
        plan.node(id).for_each_expr(|expr| found.extend(plan.expr(expr).may_fail().then_some(expr)));
        pending.extend(plan.node(id).inputs().iter().filter(|&&input| seen.insert(input)));
    }
    Ok(found)
}
