//! After `invalidate`, every ancestor answers as an empty memo would, and nothing else is computed again.

use vaterite_algebra::{JoinKind, Plan, SortKey};
use vaterite_metadata::{Providers, Query, RowCount};

use crate::fixtures::{CLASSES, Graph, Spy, ahead_of_arithmetic, dock_above, on_both_backends, rows, scan};
use crate::random::all_answers;

#[test]
fn when_a_group_changes_its_members() {
    let spy = Spy::default();
    let providers = Providers::built_in().with_first(spy.on(RowCount));
    on_both_backends(|backend| {
        let plan = Plan::new();
        let rides = scan(&plan, 1000.0);
        let bystander = scan(&plan, 50.0);
        let group = plan.build_on(plan.add_group(rides.node()).unwrap());
        let filter = group.filter(dock_above(&plan, group, 3)).unwrap();
        let sort = filter.sort(&[SortKey::ascending(rides.columns()[0])]).unwrap();
        let on = plan.columns_equal(rides.columns()[1], bystander.columns()[0]);
        let join = sort.join(JoinKind::Inner, bystander, on).unwrap();
        let root = join.distinct().unwrap();
        let query = Query::with_backend(&plan, &providers, backend);
        all_answers(&query, 0);
        let before = rows(&query, root.node());

        let one = rides.limit(0, Some(1)).unwrap();
        plan.set_members(group.node(), vec![one.node(), rides.node()]).unwrap();
        query.invalidate(group.node()).unwrap();
        spy.take();
        let after = all_answers(&query, 1);
        assert_eq!(spy.take(), [filter, sort, join, root, one].map(|built| built.node()));
        assert_ne!(rows(&query, root.node()), before);
        assert_eq!(after, all_answers(&Query::with_backend(&plan, &providers, backend), 2));
    });
}

#[test]
fn when_a_foreign_host_changes_a_field_a_class_or_an_input() {
    let spy = Spy::default();
    let providers = ahead_of_arithmetic([spy.on(RowCount)]);
    on_both_backends(|backend| {
        let mut graph = Graph::default();
        let leaf = graph.read(10.0);
        let spare = graph.read(500.0);
        let middle = graph.tower(leaf, 1);
        let root = graph.tower(middle, 1);
        let query = Query::with_backend(&graph, &providers, backend);
        assert_eq!((rows(&query, root), rows(&query, spare)), (Some(12.0), Some(500.0)));
        spy.take();

        let mut memo = Some(query.detach());
        let mut check = |graph: &Graph, changed, expected, computed: &[_]| {
            let query = memo.take().unwrap().attach(graph);
            query.invalidate(changed).unwrap();
            assert_eq!(rows(&query, root), Some(expected));
            assert_eq!(spy.take(), computed);
            memo = Some(query.detach());
        };
        graph.vertex_mut(leaf).weight = 20.0;
        check(&graph, leaf, 22.0, &[leaf, middle, root]);
        graph.vertex_mut(middle).inputs = vec![spare, spare, spare];
        check(&graph, middle, 1502.0, &[middle, root]);
        // The old input no longer reaches the root, and the new one does.
        check(&graph, leaf, 1502.0, &[]);
        graph.vertex_mut(spare).weight = 1.0;
        check(&graph, spare, 5.0, &[spare, middle, root]);
        graph.vertex_mut(middle).class = CLASSES.pass;
        check(&graph, middle, 2.0, &[middle, root]);
    });
}

#[test]
fn when_a_change_closes_a_cycle_and_another_opens_it() {
    let providers = ahead_of_arithmetic([]);
    on_both_backends(|backend| {
        let mut graph = Graph::default();
        let leaf = graph.read(10.0);
        let low = graph.tower(leaf, 1);
        let root = graph.tower(low, 3);
        let mut memo = Query::with_backend(&graph, &providers, backend).detach();
        for (input, expected) in [(leaf, Some(14.0)), (root, None), (leaf, Some(14.0))] {
            graph.vertex_mut(low).inputs = vec![input];
            let query = memo.attach(&graph);
            query.invalidate(low).unwrap();
            assert_eq!(rows(&query, root), expected);
            memo = query.detach();
        }
    });
}
