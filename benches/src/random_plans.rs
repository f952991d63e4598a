//! Seeded random plans, whose mix of classes defeats the branch predictor.

use fastrand::Rng;
use vaterite_algebra::{
    Builder, Comparison, DataType, Distribution, Frame, FrameBound, FrameUnit, JoinKind, NodeId, Plan, Quantifier,
    Result, SetKind, SortKey, Value, Window, WindowCall,
};

use crate::peer_plans::{compare, count, table};

/// 64 plans of 48 nodes, each in an arena of its own, with its root.
pub fn mixed() -> Result<Vec<(Plan, NodeId)>> {
    let with_root = |seed| {
        let plan = Plan::new();
        let root = tree(&plan, &mut Rng::with_seed(seed), 48)?.node();
        Ok((plan, root))
    };
    (0..64).map(with_root).collect()
}

/// A tree of exactly `nodes` nodes, whose first two columns are 64-bit integers.
pub(crate) fn tree<'p>(plan: &'p Plan, rng: &mut Rng, nodes: usize) -> Result<Builder<'p>> {
    if nodes == 1 {
        return plan.scan(&table(rng.u32(0..8))?);
    }
    if nodes >= 3 && rng.u8(0..4) == 0 {
        let left_nodes = rng.usize(1..nodes - 1);
        let (left, right) = (tree(plan, rng, left_nodes)?, tree(plan, rng, nodes - 1 - left_nodes)?);
        return combine(plan, rng, left, right);
    }
    let input = tree(plan, rng, nodes - 1)?;
    let (first, second) = (input.columns()[0], input.columns()[1]);
    match rng.u8(0..12) {
        0..=2 => input.filter(compare(plan, input, rng.usize(0..2), Comparison::Gt, rng.i64(0..100))),
        3..=5 => input.keep(&[first, second]),
        6 => input.sort(&[SortKey::ascending(second)]),
        7 | 8 => input.exchange(Distribution::Hash(vec![first])),
        9 => input.limit(rng.u64(0..3), Some(rng.u64(100..5000))),
        10 => input.aggregate(&[second], vec![("n", DataType::Int64, count())]),
        _ => {
            let frame =
                Frame::new(FrameUnit::Rows, FrameBound::Preceding(plan.literal(Value::Null)), FrameBound::CurrentRow);
            let running = (plan.new_column("running", DataType::Int64), WindowCall::new(count(), frame));
            input.apply(Window::new(vec![second], vec![SortKey::ascending(first)], vec![running]))
        }
    }
}

fn combine<'p>(plan: &'p Plan, rng: &mut Rng, left: Builder<'p>, right: Builder<'p>) -> Result<Builder<'p>> {
    if left.columns().len() == 2 && right.columns().len() == 2 && rng.bool() {
        return left.set_operation(SetKind::Union, Quantifier::All, &[right]);
    }
    let kinds = [JoinKind::Inner, JoinKind::Inner, JoinKind::Inner, JoinKind::Left, JoinKind::Semi];
    left.join(kinds[rng.usize(..kinds.len())], right, plan.columns_equal(left.columns()[1], right.columns()[0]))
}
