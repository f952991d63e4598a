//! Cuts a plan into blocks, and puts them together again.

use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, ColumnSet, Cut, Materialize, NodeId, Plan, Project, Ref, Sort, with_stack};
use vaterite_metadata::Collation;

use super::candidates::Candidates;
use super::shapes::Shape;
use crate::effects::is_loop;
use crate::rewrite::{in_order, map_children, rewrite_top_down};
use crate::{Context, Result};

/// What a cut stands for.
#[derive(Clone, Copy)]
pub(super) struct Reading<'p> {
    pub(super) reference: &'p Ref,
    /// The root that the block had when the cut was made.
    pub(super) block: NodeId,
}

impl<'p> Reading<'p> {
    pub(super) fn of(plan: &'p Plan, id: NodeId) -> Option<Self> {
        let member = plan.node(plan.node(id).operator::<Cut>()?.member());
        Some(Self { reference: member.operator()?, block: *member.inputs().first()? })
    }

    /// The same renaming, of another plan for the block.
    pub(super) fn over(self, plan: &Plan, block: NodeId) -> Result<NodeId> {
        Ok(plan.add(self.reference.clone(), &[block])?)
    }
}

fn cut(plan: &Plan, columns: impl IntoIterator<Item = (ColumnId, ColumnId)> + Clone, block: NodeId) -> Result<NodeId> {
    Ok(plan.add_cut(plan.add(Ref::new(plan, columns), &[block])?)?)
}

/// The cut `id`, with only those of its columns that are `wanted`.
pub(crate) fn narrowed_cut(plan: &Plan, id: NodeId, wanted: &ColumnSet) -> Result<NodeId> {
    let columns = plan.node(id).columns();
    match Reading::of(plan, id).filter(|_| wanted.len() < columns.len()) {
        Some(Reading { reference, block }) => {
            let kept = columns.iter().filter(|&&column| wanted.contains(column));
            cut(plan, kept.map(|&column| (column, reference.source(plan, column))), block)
        }
        None => Ok(id),
    }
}

/// The plan with a cut in place of each node of the `chosen` shapes, and the blocks, each after those that it reads.
pub(super) fn cut_into_blocks(
    context: &Context<'_>,
    root: NodeId,
    candidates: &Candidates,
    chosen: &[Shape],
) -> Result<(NodeId, Vec<(Shape, NodeId)>)> {
    let mut cutter = Cutter { context, candidates, chosen, blocks: Vec::new(), done: HashMap::new() };
    let root = cutter.visit(root)?;
    Ok((root, cutter.blocks))
}

struct Cutter<'a> {
    context: &'a Context<'a>,
    candidates: &'a Candidates,
    chosen: &'a [Shape],
    blocks: Vec<(Shape, NodeId)>,
    done: HashMap<NodeId, NodeId>,
}

impl Cutter<'_> {
    fn visit(&mut self, id: NodeId) -> Result<NodeId> {
        if let Some(&done) = self.done.get(&id) {
            return Ok(done);
        }
        let is_block = |shape: &&Shape| self.chosen.contains(shape) || self.candidates.required.contains(shape);
        let result = match self.candidates.shape_of.get(&id).filter(is_block) {
            Some(&shape) => self.read(id, shape)?,
            None => self.below(id)?,
        };
        self.done.insert(id, result);
        Ok(result)
    }

    fn below(&mut self, id: NodeId) -> Result<NodeId> {
        let plan = self.context.plan();
        let node = plan.node(id);
        if node.operator::<Materialize>().is_some() {
            return in_order(plan, with_stack(|| self.visit(node.inputs()[0]))?, node.columns());
        }
        let outside = self.chosen;
        if is_loop(node) {
            self.chosen = &[];
        }
        let result = map_children(plan, id, &mut |child| with_stack(|| self.visit(child)));
        self.chosen = outside;
        result
    }

    fn read(&mut self, id: NodeId, shape: Shape) -> Result<NodeId> {
        let plan = self.context.plan();
        let block = match self.blocks.iter().find(|(known, _)| *known == shape) {
            Some(&(_, block)) => block,
            None => self.below(id).inspect(|&block| self.blocks.push((shape, block)))?,
        };
        let cut =
            cut(plan, plan.node(id).columns().iter().copied().zip(plan.node(block).columns().iter().copied()), block)?;
        // An engine keeps an order only where something asks for it. This sort finds its input sorted, and is free.
        let order = self.context.query().get(Collation, id)?;
        Ok(if order.is_empty() { cut } else { plan.add(Sort::new(order.to_vec()), &[cut])? })
    }
}

/// The plan with each cut replaced by what `replace` makes of it.
pub(super) fn map_cuts(plan: &Plan, root: NodeId, replace: impl Fn(Reading<'_>) -> Result<NodeId>) -> Result<NodeId> {
    rewrite_top_down(plan, root, &mut |id| Reading::of(plan, id).map(&replace).transpose())
}

/// For each node below `root` that has several readers of which `is_shared` holds, their number.
pub(crate) fn count_readers(plan: &Plan, root: NodeId, is_shared: impl Fn(NodeId) -> bool) -> HashMap<NodeId, u32> {
    let children = |id| plan.node(id).inputs().iter().copied().chain(plan.subqueries(id));
    // A reader is younger than what it reads, and one that runs twice reads twice.
    let (mut runs, mut readers) = (std::collections::BTreeMap::from([(root, 1u32)]), HashMap::<NodeId, u32>::new());
    while let Some((id, own_runs)) = runs.pop_last() {
        let own_runs = own_runs.saturating_add(readers.contains_key(&id).into());
        for child in children(id) {
            let is_repeated = is_loop(plan.node(id)) && !is_shared(id) && plan.node(id).inputs().get(1) == Some(&child);
            let unshared = runs.entry(child).or_insert(0);
            let count = if is_shared(id) { readers.entry(child).or_insert(0) } else { unshared };
            *count = count.saturating_add(own_runs).saturating_add(is_repeated.into());
        }
    }
    readers.retain(|_, count| *count > 1);
    readers
}

/// The plan with a plain projection for each `Ref` that has its block to itself, as rules may have removed the others.
pub(super) fn without_lone_refs(plan: &Plan, root: NodeId) -> Result<NodeId> {
    let shared = blocks_of(plan, root);
    rewrite_top_down(plan, root, &mut |id| {
        let node = plan.node(id);
        let lone = node.operator::<Ref>().filter(|_| !shared.contains(&node.inputs()[0]));
        Ok(lone.map(|lone| plan.add(Project::clone(&lone.project), node.inputs())).transpose()?)
    })
}

/// The root of each block that several `Ref`s read, from the leaves up.
pub(crate) fn blocks_of(plan: &Plan, root: NodeId) -> Vec<NodeId> {
    let readers = count_readers(plan, root, |id| plan.node(id).operator::<Ref>().is_some());
    let mut blocks: Vec<NodeId> = readers.into_keys().collect();
    blocks.sort_unstable();
    blocks
}
