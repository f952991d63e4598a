//! The shape of queries that are imported as they were written.

use vaterite_algebra::{ColumnId, ExprKind, NodeId, NullBehavior, Plan, Project, Scan};
use vaterite_tests::{Fixture, PETS};

fn tree(sql: &str) -> String {
    let plan = Plan::new();
    let root = Fixture::new(PETS).import(&plan, sql);
    assert!(plan.node(root).outer_columns().is_empty(), "{sql}");
    plan.show_tree(root)
}

/// The scans below `root`, subqueries included, in the order of the query's text.
fn scans(plan: &Plan) -> Vec<NodeId> {
    let all = (0..plan.node_count() as u32).map(NodeId::new);
    all.filter(|&node| plan.node(node).operator::<Scan>().is_some()).collect()
}

/// The columns of enclosing queries that the lowest correlated node reads.
fn first_correlation(plan: &Plan) -> Vec<ColumnId> {
    let mut outer = (0..plan.node_count() as u32).map(|node| plan.node(NodeId::new(node)).outer_columns());
    outer.find(|columns| !columns.is_empty()).expect("a node is correlated").iter().collect()
}

#[test]
fn aliases_and_renames_need_no_node() {
    assert_eq!(
        tree("SELECT b AS pet, c AS owner, a AS age FROM (SELECT age AS a, pet AS b, owner AS c FROM pets) p"),
        "Scan pets [pet, owner, age]\n"
    );
    assert_eq!(tree("SELECT pet AS p FROM pets"), "Project pet AS p\n  Scan pets [pet, owner, age]\n");
}

#[test]
fn a_correlated_reference_is_the_column_of_the_enclosing_query() {
    let (db, plan) = (Fixture::new(PETS), Plan::new());
    db.import(
        &plan,
        "SELECT 1 FROM owners o WHERE EXISTS (
           SELECT 1 FROM owners p WHERE EXISTS (SELECT 1 FROM pets WHERE owner = o.id AND pet = name))",
    );
    let [outermost, middle, _] = scans(&plan)[..] else { panic!("there are three scans") };
    let column = |scan, name| plan.build_on(scan).column(name).unwrap();
    assert_eq!(first_correlation(&plan), [column(outermost, "id"), column(middle, "name")]);
}

#[test]
fn an_inner_table_shadows_an_outer_one_of_its_name() {
    let (db, plan) = (Fixture::new(PETS), Plan::new());
    db.import(
        &plan,
        "SELECT 1 FROM owners WHERE EXISTS (SELECT 1 FROM owners WHERE EXISTS (SELECT 1 FROM pets WHERE owner = owners.id))",
    );
    assert_eq!(first_correlation(&plan), [plan.build_on(scans(&plan)[1]).column("id").unwrap()]);
}

#[test]
fn only_a_lateral_subquery_sees_the_tables_beside_it() {
    for (lateral, seen) in [("", 0), ("LATERAL", 1)] {
        let (db, plan) = (Fixture::new(PETS), Plan::new());
        let inner = format!("SELECT 1 FROM owners, {lateral} (SELECT pet FROM pets WHERE owner = owners.id) p");
        db.import(&plan, &format!("SELECT 1 FROM owners WHERE EXISTS ({inner})"));
        assert_eq!(first_correlation(&plan), [plan.build_on(scans(&plan)[seen]).column("id").unwrap()], "{lateral}");
    }
}

#[test]
fn subqueries_that_stock_refuses_are_imported() {
    let scalar = tree("SELECT (SELECT pet FROM pets WHERE owner < id ORDER BY age LIMIT 1) AS p FROM owners");
    assert!(scalar.contains("Limit 1") && scalar.contains("Filter owner < id"), "{scalar}");
    let quantified = tree("SELECT id > ALL (SELECT age FROM pets WHERE owner = id) AS above FROM owners");
    assert!(
        quantified.starts_with("Project NOT id <= ANY") || quantified.starts_with("Project NOT (id <= ANY"),
        "{quantified}"
    );
}

#[test]
fn computed_keys_are_projected_first() {
    let sorted = tree("SELECT pet FROM pets ORDER BY length(pet)");
    let lines: Vec<_> = sorted.lines().map(str::trim).collect();
    assert_eq!(lines[..3], ["Project pet", "Sort character_length(pet)", "Project pet, character_length(pet)"]);
}

#[test]
fn well_known_functions_say_when_they_are_null() {
    let (db, plan) = (Fixture::new(PETS), Plan::new());
    let root =
        db.import(&plan, "SELECT upper(town), greatest(town, name), concat(town, name), town || name FROM owners");
    let computed = plan.node(root).operator::<Project>().unwrap().computed().iter();
    let nulls = computed.map(|&(_, expr)| match plan.expr(expr).kind() {
        ExprKind::Call { function, .. } => function.nulls(),
        other => panic!("{other:?} is no call"),
    });
    use NullBehavior::{Propagates, Unknown, WhenAllNull};
    assert_eq!(nulls.collect::<Vec<_>>(), [Propagates, WhenAllNull, Unknown, Propagates]);
}
