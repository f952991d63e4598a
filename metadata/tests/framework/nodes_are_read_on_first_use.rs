//! A query reads only the nodes that it asks about, and a memo that is used again holds nothing stale.

use std::cell::Cell;

use vaterite_algebra::{ClassId, NodeId, Plan};
use vaterite_metadata::{Host, Providers, Query};

use crate::fixtures::{CLASSES, arithmetic, on_both_backends, rows, scan};

/// Very many reads, each with as many rows as its id. It borrows its count of the nodes that were looked at.
struct Reads<'a>(&'a Cell<usize>);

impl Host for Reads<'_> {
    fn node_count(&self) -> usize {
        10_000_000
    }

    fn class(&self, _: NodeId) -> ClassId {
        self.0.set(self.0.get() + 1);
        CLASSES.read
    }

    fn inputs(&self, _: NodeId) -> impl IntoIterator<Item = NodeId> {
        []
    }

    fn field(&self, node: NodeId, _: &str) -> Option<f64> {
        Some(node.get().into())
    }
}

#[test]
fn a_question_about_one_node_reads_one_node() {
    on_both_backends(|backend| {
        let looked_at = Cell::new(0);
        let host = Reads(&looked_at);
        let providers = Providers::new([arithmetic(vaterite_metadata::RowCount)]);
        let query = Query::with_backend(&host, &providers, backend);
        assert_eq!((rows(&query, NodeId::new(100_000)), looked_at.get()), (Some(100_000.0), 1));
    });
}

#[test]
fn a_later_query_sees_its_own_plan_and_the_members_that_a_group_has_by_then() {
    on_both_backends(|backend| {
        let providers = Providers::built_in();
        let ask = |plan, node| rows(&Query::with_backend(plan, &providers, backend), node);
        let plans = [Plan::new(), Plan::new()];
        let scans = [scan(&plans[0], 10.0), scan(&plans[1], 20.0)];
        assert_eq!([0, 1, 0].map(|at| ask(&plans[at], scans[at].node())), [Some(10.0), Some(20.0), Some(10.0)]);

        let group = plans[0].add_group(scans[0].node()).unwrap();
        assert_eq!(ask(&plans[0], group), Some(10.0));
        plans[0].set_members(group, vec![scans[0].limit(0, Some(3)).unwrap().node()]).unwrap();
        assert_eq!(ask(&plans[0], group), Some(3.0));
    });
}
