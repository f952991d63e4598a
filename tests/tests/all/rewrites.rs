//! Queries on which an unsound inference or rewrite changes the answer, from `rewrites.slt`.

use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::physical_plan::collect;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, col};
use vaterite_datafusion::WithVaterite;
use vaterite_tests::{Fixture, rows_of};

enum Record {
    Statement(String),
    /// A query, and its sorted rows.
    Query(String, Vec<&'static str>),
}

fn records() -> Vec<Record> {
    let parse = |record: &'static str| {
        let mut lines = record.lines().filter(|line| !line.starts_with('#'));
        let command = lines.next()?;
        let sql = lines.by_ref().take_while(|&line| line != "----").collect::<Vec<_>>().join("\n");
        if command == "statement ok" {
            return Some(Record::Statement(sql));
        }
        assert!(command.starts_with("query ") && command.ends_with(" rowsort"), "unknown command `{command}`");
        Some(Record::Query(sql, lines.collect()))
    };
    let records: Vec<_> = include_str!("../../rewrites.slt").split("\n\n").filter_map(parse).collect();
    assert_eq!(records.iter().filter(|record| matches!(record, Record::Query(..))).count(), 23);
    records
}

#[test]
fn every_case_has_its_rows() {
    let (fixture, mut faults) = (Fixture::new(""), Vec::new());
    for record in records() {
        match record {
            Record::Statement(sql) => drop(fixture.execute(&sql)),
            Record::Query(sql, expected) => {
                let found = fixture.sorted_rows(fixture.prepare(&sql));
                faults.extend((found != expected).then(|| format!("{sql}\nhas the rows {found:?}")));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn builder() -> SessionStateBuilder {
    SessionStateBuilder::new_with_default_features().with_config(SessionConfig::new().with_target_partitions(4))
}

async fn sorted_rows(frame: DataFrame) -> Result<Vec<String>> {
    let batches = collect(frame.create_physical_plan().await?, frame.task_ctx().into()).await?;
    let mut rows: Vec<String> = batches.iter().flat_map(rows_of).collect();
    rows.sort();
    Ok(rows)
}

/// Runs the file, and gives the numbers of the cases whose rows differ.
async fn wrong_cases(context: &SessionContext) -> Result<Vec<usize>> {
    let (mut number, mut wrong) = (0, Vec::new());
    for record in records() {
        match record {
            Record::Statement(sql) => drop(context.sql(&sql).await?.collect().await?),
            Record::Query(sql, expected) => {
                number += 1;
                wrong.extend((sorted_rows(context.sql(&sql).await?).await? != expected).then_some(number));
            }
        }
    }
    Ok(wrong)
}

/// A session with the tables of the file.
async fn session() -> Result<SessionContext> {
    let context = SessionContext::new_with_state(builder().with_vaterite().build());
    for record in records() {
        if let Record::Statement(sql) = record {
            context.sql(&sql).await?.collect().await?;
        }
    }
    Ok(context)
}

#[tokio::test]
async fn every_case_has_its_rows_in_a_session() -> Result<()> {
    let stock = SessionContext::new_with_state(builder().build());
    // Such a builder has a query planner already, which then gets our plans.
    let hosted = SessionStateBuilder::new_from_existing(builder().build());
    for builder in [builder(), hosted] {
        assert_eq!(wrong_cases(&SessionContext::new_with_state(builder.with_vaterite().build())).await?, [0; 0]);
    }
    assert_eq!(wrong_cases(&stock).await?, [1, 2, 7, 12, 20, 23]);
    Ok(())
}

#[tokio::test]
async fn a_session_counts_copies_and_keeps_null_keys_together() -> Result<()> {
    let context = session().await?;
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
    let context = session().await?;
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
