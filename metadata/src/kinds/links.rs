//! The row counts of filters and of joins on one key, as formulas.
//!
//! Those ask questions with arguments, which generated code cannot make up. So a node is loaded with its *links*: the
//! node and the argument of each such question.

use smallvec::{SmallVec, smallvec};
use vaterite_algebra::{ColumnSet, Filter, Join, JoinKind, NodeId};
use vaterite_jit::{MAX_LINKS, Question, Ranking};

use super::support::join_estimate::only_key;
use crate::erased::as_handle;
use crate::formula::Locals;
use crate::{DistinctRowCount, Formula, Host, NullFraction, PopulationSize, Query, RowCount, Selectivity};

type Links = SmallVec<[Question; MAX_LINKS]>;

/// A filter has one link, for the selectivity of its predicate.
const PREDICATE: u32 = 0;
/// A join has one on each side for the values of its key, and then one on each side for its NULLs.
const KEY_VALUES: [u32; 2] = [0, 1];
const KEY_NULLS: [u32; 2] = [2, 3];

/// Stands for an unknown number of values.
const UNKNOWN_VALUES: f64 = -1.0;

pub(crate) fn of<H: Host>(query: &Query<'_, H>, id: NodeId) -> Links {
    let links = || {
        let plan = query.plan().as_plan()?;
        let node = plan.node(id);
        let link = |node: NodeId, argument| Some(Question { node: node.get(), argument: argument? });
        if let Some(filter) = node.operator::<Filter>() {
            return Some(smallvec![link(*node.inputs().first()?, as_handle(&filter.predicate))?]);
        }
        // Samples and providers have a say only in the handler that is written in Rust.
        let is_plain = |join: &&Join| {
            join.kind == JoinKind::Inner
                && !plan.has_samples()
                && query.has_one_provider::<PopulationSize>()
                && query.has_one_provider::<DistinctRowCount>()
        };
        let keys = only_key(plan, id, node.operator::<Join>().filter(is_plain)?)?;
        let values = keys.map(|(column, source)| link(source, as_handle(&ColumnSet::from(column))));
        let nulls = [0, 1].map(|side| link(node.inputs()[side], as_handle(&keys[side].0)));
        values.into_iter().chain(nulls).collect()
    };
    links().unwrap_or_default()
}

pub(super) fn filter_rows() -> Formula {
    let mut locals = Locals::default();
    locals.require(Formula::link_count());
    let rows = locals.bind(Formula::input(RowCount));
    locals.result((rows() * Formula::linked(Selectivity, PREDICATE, Ranking::Always)).max(rows().min(1.0)))
}

/// The two agree to the bit with [`join_key_domain`](crate::estimation::join_key_domain) and the handler in Rust.
pub(super) fn join_rows() -> [Formula; 2] {
    let start = || {
        let mut locals = Locals::default();
        locals.require(Formula::link_count().equals(MAX_LINKS as f64));
        let rows = [0, 1].map(|side| locals.bind(Formula::input_at(RowCount, side)));
        let values = KEY_VALUES.map(|link| Formula::linked(PopulationSize, link, Ranking::IfPositive));
        let values = values.map(|values| locals.bind(values.or(UNKNOWN_VALUES)));
        (locals, rows, values)
    };
    let pairs = |share: Formula, left: Formula, right: Formula| {
        (share * left.clone() * right.clone()).max((left * right).min(1.0))
    };

    // The values of just one side are known.
    let (mut locals, [left, right], [a, b]) = start();
    locals.require((a() * b()).less(0.0));
    let of_one = locals.result(pairs(1.0 / a().max(b()).max(1.0), left(), right()));

    let (mut locals, [left, right], [a, b]) = start();
    let fewer = locals.bind(a().min(b()));
    locals.require(Formula::from(0.0).less(fewer().min(left() + right() + 1.0)));
    let more = locals.bind(a().max(b()));
    let has_fewer = locals.bind(a().less(b()));
    let its_rows = Formula::choose(has_fewer(), left(), right());
    let other_rows = Formula::choose(has_fewer(), right(), left());
    let refers_to_a_part = (2.0 * fewer()).less_or_equal(its_rows);
    let domain = Formula::choose(refers_to_a_part, fewer().max(more().min(other_rows)), more()).max(1.0);
    let [filled, other_filled] =
        KEY_NULLS.map(|link| 1.0 - Formula::linked(NullFraction, link, Ranking::IfPositive).or(0.0));
    [of_one, locals.result(pairs(1.0 / domain * filled * other_filled, left(), right()))]
}
