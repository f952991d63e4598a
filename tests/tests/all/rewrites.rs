//! Queries on which an unsound inference or rewrite changes the answer, from `rewrites.slt`.

use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, col};
use vaterite_datafusion::{Optimizer, Options, WithVaterite};
use vaterite_tests::engine::{Engine, EntryPoint};
use vaterite_tests::rows_of;
use vaterite_tests::slt::Case;

fn cases() -> Vec<Case> {
    let cases = Case::parse_all("rewrites.slt", include_str!("../../rewrites.slt"));
    assert_eq!(cases.len(), 23);
    cases
}

#[track_caller]
fn check_cases(engine: &Engine) {
    let faults: Vec<_> = cases().iter().filter_map(|case| case.fault(engine)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn options() -> Options {
    Options::default().with_session(SessionConfig::new().with_target_partitions(4))
}

fn builder() -> SessionStateBuilder {
    SessionStateBuilder::new_with_default_features().with_config(options().session)
}

#[test]
fn every_case_has_its_rows() {
    check_cases(&Engine::new(EntryPoint::Environment, options()));
}

#[test]
fn every_case_has_its_rows_in_a_session() {
    check_cases(&Engine::new(EntryPoint::Session, options()));
}

#[test]
fn every_case_has_its_rows_in_a_session_that_had_a_query_planner() {
    let hosted = SessionStateBuilder::new_from_existing(builder().build());
    check_cases(&Engine::Session(SessionContext::new_with_state(hosted.with_vaterite().build())));
}

#[test]
fn stock_gets_six_cases_wrong() {
    let stock = Engine::new(EntryPoint::Session, options().with_optimizer(Optimizer::Stock));
    let wrong: Vec<_> = cases().into_iter().filter(|case| case.fault(&stock).is_some()).map(|case| case.name).collect();
    assert_eq!(wrong, ["r01", "r02", "r07", "r12", "r20", "r23"]);
}

/// A session with the tables of the file.
fn session() -> SessionContext {
    let context = SessionContext::new_with_state(builder().with_vaterite().build());
    check_cases(&Engine::Session(context.clone()));
    context
}

async fn sorted_rows(frame: DataFrame) -> Result<Vec<String>> {
    let mut rows: Vec<String> = frame.collect().await?.iter().flat_map(rows_of).collect();
    rows.sort();
    Ok(rows)
}

#[tokio::test]
async fn a_session_counts_copies_and_keeps_null_keys_together() -> Result<()> {
    let context = session();
    let cases: [(&str, &[&str]); 5] = [
        ("SELECT title FROM r23_stock INTERSECT ALL SELECT title FROM r23_lent", &["atlas", "poems"]),
        ("SELECT count(*) FROM r02_bike AS b (n, label, speeds) GROUP BY label", &["1", "1", "3"]),
        ("WITH b AS (SELECT * FROM r02_bike) SELECT count(*) FROM b GROUP BY tag", &["1", "1", "3"]),
        ("WITH r02_bike AS (SELECT 5 AS tag) SELECT tag FROM r02_bike", &["5"]),
        // The primary key still determines the other columns.
        ("SELECT gears FROM r02_bike WHERE id < 3 GROUP BY id", &["3", "7"]),
    ];
    for (sql, expected) in cases {
        assert_eq!(sorted_rows(context.sql(sql).await?).await?, expected, "{sql}");
    }
    assert!(context.sql("SELECT gears FROM r02_bike GROUP BY tag").await.is_err());
    Ok(())
}

/// The rows here are wrong. The binder has added columns to the `GROUP BY` before any rule sees the plan.
#[tokio::test]
async fn faults_of_the_binder_that_remain_in_a_session() -> Result<()> {
    let context = session();
    // Right are three rows: the NULL tags are one group.
    let frame = context.table("r02_bike").await?.aggregate(vec![col("tag")], vec![count(col("id"))])?;
    assert_eq!(frame.count().await?, 5);

    // Right is a count of 2 for each dock.
    let unnested =
        "SELECT dock, count(*) FROM (SELECT dock, unnest([starts, ends]) AS tick FROM r07_shift) GROUP BY dock";
    assert_eq!(sorted_rows(context.sql(unnested).await?).await?, ["1 1", "1 1", "3 1", "3 1"]);
    let by_expression = unnested.replace("dock, count", "dock + 0, count") + " + 0";
    assert_eq!(sorted_rows(context.sql(&by_expression).await?).await?, ["1 2", "3 2"]);
    Ok(())
}
