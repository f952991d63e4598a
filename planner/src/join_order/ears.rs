//! An order for joins whose parts will be grouped: from the leaves inwards, as in the GYO reduction.
//!
//! An *ear* is a part whose links to all others are also links of one neighbour. Grouped by those, it leaves that
//! neighbour with no more rows than it had. Taking ears off an acyclic graph leaves one part.

use hashbrown::HashSet;
use vaterite_algebra::{ColumnId, ColumnSet, Filter, NodeId, Project};
use vaterite_metadata::{DistinctRowCount, Estimate, NullFraction, RowCount, Source};

use super::graph::{Edge, EdgeKind, Graph};
use super::joiner::{Joiner, Part};
use super::relations::Relations;
use crate::cost::Rank;
use crate::{Context, Result};

/// Each step compares all pairs of parts.
const MOST_RELATIONS: usize = 32;
/// A column with fewer values for each row is taken for no key.
const LEAST_SHARE_OF_A_KEY: f64 = 0.9;

pub(crate) struct EarOrder {
    pub(crate) root: NodeId,
    pub(crate) ears: HashSet<NodeId>,
    /// Whether each join has an ear with just one link.
    has_single_links: bool,
    /// The columns of each class of equal ones, with their relations.
    classes: Vec<Vec<(NodeId, ColumnId)>>,
}

impl EarOrder {
    /// Whether two relations may repeat a key that they share, and grouping by one key at a time avoids their product.
    pub(crate) fn is_many_to_many_on_single_keys(&self, context: &Context<'_>) -> Result<bool> {
        for class in self.classes.iter().filter(|_| self.has_single_links) {
            // Of three tables, two mostly refer to the third.
            let &[first, second] = &class[..] else { return Ok(true) };
            let [first, second] = [KeyEvidence::of(context, first)?, KeyEvidence::of(context, second)?];
            // One join of two like tables is too often one-to-one.
            let is_in_a_chain = self.classes.len() > 1;
            let may_be_key =
                |own: &KeyEvidence, other: &KeyEvidence| own.may_be_key(!is_in_a_chain || 2.0 * own.rows <= other.rows);
            if !may_be_key(&first, &second) && !may_be_key(&second, &first) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// What is known of a column in its whole table.
struct KeyEvidence {
    rows: f64,
    /// The distinct values for each row.
    share: Option<f64>,
    has_nulls: bool,
}

impl KeyEvidence {
    fn of(context: &Context<'_>, (mut relation, column): (NodeId, ColumnId)) -> Result<Self> {
        let (plan, query) = (context.plan(), context.query());
        while let node = plan.node(relation)
            && (node.operator::<Filter>().is_some() || node.operator::<Project>().is_some())
            && plan.node(node.inputs()[0]).column_set().contains(column)
        {
            relation = node.inputs()[0];
        }
        let measured = |estimate: Estimate| estimate.value().filter(|_| estimate.source() != Source::Default);
        let rows = query.get(RowCount, relation)?.value().unwrap_or(1.0).max(1.0);
        let values = measured(query.ask(DistinctRowCount, relation, [column].into_iter().collect())?);
        let has_nulls = measured(query.ask(NullFraction, relation, column)?).is_some_and(|share| share > 0.0);
        Ok(Self { rows, share: values.map(|values| values / rows), has_nulls })
    }

    /// `guess` decides if nothing is known of its values.
    fn may_be_key(&self, guess: bool) -> bool {
        !self.has_nulls && self.share.map_or(guess, |share| share >= LEAST_SHARE_OF_A_KEY)
    }
}

/// A class of equal columns, another condition, or what the aggregate keeps of one relation.
struct Link {
    relations: Relations,
    is_output: bool,
}

struct Piece {
    part: Part,
    /// Its rows if all its ears are grouped.
    rows: f64,
}

/// The inner joins at `root` in such an order. `is_output` says whether the aggregate groups by a relation's columns.
pub(crate) fn order_by_ears(
    context: &Context<'_>,
    root: NodeId,
    wanted: &ColumnSet,
    is_output: impl Fn(NodeId) -> bool,
) -> Result<Option<EarOrder>> {
    let is_plain = |graph: &Graph| {
        (2..=MOST_RELATIONS).contains(&graph.relations.len())
            && graph.deferred.is_empty()
            && graph.relations.iter().all(|relation| relation.non_inner.is_none())
    };
    let Some(graph) = Graph::of(context, root, 2).filter(is_plain) else { return Ok(None) };
    let joiner = Joiner::new(context, graph, wanted)?;
    let (mut links, classes) = links_of(&joiner);
    let outputs = joiner.parts.iter().filter(|part| is_output(part.node));
    links.extend(outputs.map(|part| Link { relations: part.shape.relations.clone(), is_output: true }));
    // The links of a set that lead out of it, as bits.
    let outward = |set: &Relations| -> Vec<bool> {
        let leaves = |link: &Link| link.is_output || link.relations.iter().any(|it| !set.contains(it));
        links.iter().map(|link| link.relations.iter().any(|it| set.contains(it)) && leaves(link)).collect()
    };
    let count = |links: &[bool]| links.iter().filter(|&&is_set| is_set).count();

    let mut order = EarOrder { root, ears: HashSet::new(), has_single_links: true, classes };
    let mut pieces: Vec<_> = joiner.parts.iter().map(|it| Piece { part: it.clone(), rows: it.size.rows() }).collect();
    while pieces.len() > 1 {
        let own: Vec<_> = pieces.iter().map(|piece| outward(&piece.part.shape.relations)).collect();
        let is_ear = |ear: usize, other: usize| own[ear].iter().zip(&own[other]).all(|(&ear, &other)| !ear || other);
        let pairs = (0..pieces.len()).flat_map(|a| (0..pieces.len()).map(move |b| (a, b))).filter(|(a, b)| a != b);
        let candidates = pairs.filter_map(|(a, b)| {
            let [first, second] = [&pieces[a], &pieces[b]];
            let link = joiner.link([&first.part.shape, &second.part.shape])?;
            let left_over = count(&outward(&first.part.shape.relations.union(&second.part.shape.relations)));
            Some(((!is_ear(a, b), left_over), first.rows + second.rows, a, b, link))
        });
        let best = candidates.min_by(|x, y| x.0.cmp(&y.0).then(x.1.total_cmp(&y.1)));
        let Some((_, _, a, b, link)) = best else { return Ok(None) };
        order.has_single_links &= is_ear(a, b) && count(&own[a]) == 1;
        order.ears.extend([(a, b), (b, a)].into_iter().filter(|&(x, y)| is_ear(x, y)).map(|it| pieces[it.0].part.node));
        let part = joiner.join([&pieces[a].part, &pieces[b].part], link, Rank::default())?;
        pieces[b] = Piece { rows: part.size.rows().min(pieces[a].rows.max(pieces[b].rows)), part };
        pieces.remove(a);
    }
    order.root = pieces[0].part.node;
    Ok(Some(order))
}

fn links_of(joiner: &Joiner<'_>) -> (Vec<Link>, Vec<Vec<(NodeId, ColumnId)>>) {
    let graph = &joiner.graph;
    let mut links = Vec::new();
    let mut classes = std::collections::BTreeMap::<usize, ColumnSet>::new();
    for Edge { span, kind } in &graph.edges {
        match *kind {
            EdgeKind::Equality { predicate, class } => {
                classes.entry(class).or_default().extend(joiner.context.plan().expr(predicate).columns());
            }
            _ => links.push(Link { relations: span.iter().copied().collect(), is_output: false }),
        }
    }
    let owners = |columns: &ColumnSet| columns.iter().map(|column| graph.owners[&column]).collect();
    links.extend(classes.values().map(|columns| Link { relations: owners(columns), is_output: false }));
    let member = |column| (joiner.parts[graph.owners[&column]].node, column);
    (links, classes.values().map(|columns| columns.iter().map(member).collect()).collect())
}
