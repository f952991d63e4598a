//! A group with a projection of itself among its members answers as its other members do.

use vaterite_algebra::{ClassId, NodeId, Plan};
use vaterite_metadata::{Bound, MaxRows, OutputBytes, Providers, Query, RowCount, Selectivity, UniqueKeys};

use crate::fixtures::{CLASSES, Graph, Spy, ahead_of_arithmetic, dock_above, on_both_backends, rows, scan};

#[test]
fn whichever_member_is_older_and_whichever_is_asked_first() {
    let spy = Spy::default();
    let providers = Providers::built_in().with_first(spy.on(RowCount));
    let plan = Plan::new();
    let rides = scan(&plan, 100.0);
    let scan = rides.node();
    let predicate = dock_above(&plan, rides, 3);
    let group = plan.add_group(scan).unwrap();
    let project = plan.build_on(group).keep(rides.columns()).unwrap().node();
    on_both_backends(|backend| {
        for members in [[scan, project], [project, scan]] {
            plan.set_members(group, members.to_vec()).unwrap();
            for order in [[group, project], [project, group]] {
                let query = Query::with_backend(&plan, &providers, backend);
                for node in order {
                    assert_eq!(rows(&query, node), Some(100.0));
                    assert_eq!(query.get(OutputBytes, node).unwrap().value(), Some(1600.0));
                    assert!(query.get(UniqueKeys, node).unwrap().is_unique(&rides.columns()[0].into()));
                    let selectivity = |node| query.ask(Selectivity, node, predicate).unwrap();
                    assert_eq!(selectivity(node), selectivity(scan));
                }
                assert_eq!(spy.take(), [scan, project]);
            }
        }
    });
}

#[test]
fn facts_come_from_every_member() {
    let plan = Plan::new();
    let providers = Providers::built_in();
    let rides = scan(&plan, 100.0);
    let group = plan.add_group(rides.node()).unwrap();
    plan.set_members(group, vec![rides.node(), rides.limit(0, Some(60)).unwrap().node()]).unwrap();
    on_both_backends(|backend| {
        let query = Query::with_backend(&plan, &providers, backend);
        assert_eq!(query.get(MaxRows, group).unwrap(), Bound::AtMost(60));
        assert_eq!(rows(&query, group), Some(60.0));
    });
}

#[test]
fn a_group_without_a_way_out_is_unknown() {
    let graph = Graph::default();
    let providers = ahead_of_arithmetic([]);
    let group = graph.add(ClassId::GROUP, &[NodeId::new(1)], 0.0);
    let pass = graph.add(CLASSES.pass, &[group], 0.0);
    on_both_backends(|backend| {
        for order in [[group, pass], [pass, group]] {
            let query = Query::with_backend(&graph, &providers, backend);
            assert_eq!(order.map(|node| rows(&query, node)), [None, None]);
        }
    });
}
