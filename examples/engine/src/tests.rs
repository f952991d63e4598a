use vaterite_algebra::{Plan, Value};
use vaterite_planner::Planner;

use crate::costs::Device;
use crate::execute::execute;
use crate::{Result, data, full_planner, optimize, run, small_planner};

/// The plan of the example's query, whose rows must be right.
fn checked_plan(planner: Planner, index_rows: u32) -> Result<String> {
    let (plan, storage) = (Plan::new(), data::storage());
    let root =
        optimize(planner, Device { index_rows }, &plan, data::long_rides(&plan, data::tables(&storage)?)?.node())?;
    let mut rows = execute(&plan, root, &storage)?;
    rows.sort_by_key(|row| row[0].to_string());
    let expected = [(57, "blue", "depot"), (58, "coral", "exchange"), (59, "dun", "ferry")];
    assert_eq!(
        rows,
        expected.map(|(minutes, colour, place)| vec![Value::Integer(minutes), colour.into(), place.into()])
    );
    Ok(plan.show_tree(root))
}

/// The classes of a plan's joins, from the top down.
fn joins(plan: &str) -> Vec<&str> {
    plan.split_whitespace().filter(|word| ["LookUp", "PairAll"].contains(word)).collect()
}

#[test]
fn the_estimator_chooses_the_algorithms_and_the_rows_stay() -> Result<()> {
    for planner in [full_planner, small_planner] {
        assert_eq!(joins(&checked_plan(planner()?, 1000)?), ["LookUp", "LookUp"]);
        assert_eq!(joins(&checked_plan(planner()?, 0)?), ["PairAll", "PairAll"]);
    }
    Ok(())
}

#[test]
fn only_an_index_that_fits_is_built() -> Result<()> {
    // With room for the six docks and not for the eight bikes, only the docks are worth an index.
    let plan = checked_plan(full_planner()?, 6)?;
    let look_ups: Vec<&str> = plan.lines().filter(|line| line.contains("LookUp")).collect();
    assert!(matches!(look_ups[..], [only] if only.contains("dock_id")), "{plan}");
    Ok(())
}

#[test]
fn standard_rules_push_the_filter_down_and_join_ordering_removes_the_cross_join() -> Result<()> {
    for planner in [full_planner()?, small_planner()?] {
        let plan = checked_plan(planner.clone(), 1000)?;
        let lines: Vec<&str> = plan.lines().map(str::trim).collect();
        let is_filtered_read = |pair: &[&str]| pair[0].contains("minutes > 56") && pair[1].starts_with("Read rides");
        assert!(lines.windows(2).any(is_filtered_read), "{plan}");
        assert!(!joins(&plan).contains(&"PairAll"), "{plan}");
        assert!(joins(&checked_plan(planner.without_rule("JoinOrder")?, 1000)?).contains(&"PairAll"));
    }
    Ok(())
}

#[test]
fn an_operator_that_the_engine_lacks_is_left_logical() -> Result<()> {
    let (plan, storage) = (Plan::new(), data::storage());
    let query = data::long_rides(&plan, data::tables(&storage)?)?.limit(0, Some(1))?.node();
    let root = optimize(full_planner()?, Device { index_rows: 1000 }, &plan, query)?;
    assert_eq!(execute(&plan, root, &storage).unwrap_err().to_string(), "the engine has no operator for Limit");
    Ok(())
}

#[test]
fn a_misspelt_rule_is_refused_with_the_nearest_name() {
    let error = Planner::new().rule("FilterIntoJion").unwrap_err();
    assert_eq!(error.to_string(), "no rule is named `FilterIntoJion`; did you mean `FilterIntoJoin`?");
}

#[test]
fn the_program_prints_both_plans_with_their_rows() -> Result<()> {
    let mut out = Vec::new();
    run(&mut out)?;
    let out = String::from_utf8(out)?;
    assert_eq!(joins(&out), ["LookUp", "LookUp", "PairAll", "PairAll"]);
    assert_eq!(out.matches("=> 58, 'coral', 'exchange'").count(), 2, "{out}");
    assert!(out.contains("sizes alone: 20.0 rows") && out.contains("a statistics file: 3.0 rows"), "{out}");
    Ok(())
}
