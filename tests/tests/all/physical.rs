//! What Vaterite chooses is what DataFusion's final plan runs.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use tempfile::TempDir;
use vaterite_algebra::{HashJoin, Scan};
use vaterite_datafusion::Options;
use vaterite_metadata::{Estimate, Provider, Providers, RowCount, Source};
use vaterite_planner::Planner;
use vaterite_planner::cost::{Costs, OwnCost};
use vaterite_tests::{Fixture, show};

/// Parquet tables `big (b, note)` of 1,000 rows, where `b` is NULL once, and `small (s)` of 3 and a NULL.
fn files(options: Options) -> (TempDir, Fixture) {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::with_options(options, ""));
    let big = "SELECT nullif(value, 999) AS b, 'note' AS note FROM range(1000) ORDER BY b";
    db.write_parquet(&folder.path().join("big.parquet"), big);
    db.write_parquet(&folder.path().join("small.parquet"), "SELECT nullif(value, 3) AS s FROM range(4)");
    db.environment.register_folder(folder.path()).unwrap();
    (folder, db)
}

fn claiming(table: &'static str, rows: f64) -> Provider {
    Provider::new("claim").on::<RowCount, Scan>(move |scan, _| {
        Ok((&*scan.table.name == table).then(|| Estimate::new(rows, Source::Hint)))
    })
}

fn hash_join(plan: &Arc<dyn ExecutionPlan>) -> Option<&HashJoinExec> {
    plan.downcast_ref().or_else(|| plan.children().into_iter().find_map(hash_join))
}

/// The table in the hash table, and how that is partitioned.
fn build_side(db: &Fixture, sql: &str) -> (&'static str, PartitionMode) {
    let run = db.prepare(sql);
    let join = hash_join(run.physical_plan()).expect("there is a hash join");
    (if show(join.left()).contains("big.parquet") { "big" } else { "small" }, *join.partition_mode())
}

#[test]
fn the_smaller_input_is_loaded_however_the_join_is_written() {
    let (_folder, db) = files(Options::default());
    for tables in
        ["big JOIN small", "small JOIN big", "big LEFT JOIN small", "big FULL JOIN small", "big LEFT SEMI JOIN small"]
    {
        assert_eq!(build_side(&db, &format!("SELECT * FROM {tables} ON b = s")), ("small", PartitionMode::CollectLeft));
    }
}

#[test]
fn a_provider_overrules_the_statistics_that_datafusion_sees() {
    let providers = Providers::built_in().with_first(claiming("small", 1e6));
    let (_folder, db) = files(Options::default().with_providers(providers));
    assert_eq!(build_side(&db, "SELECT * FROM small JOIN big ON b = s"), ("big", PartitionMode::CollectLeft));
    db.check("SELECT s FROM small JOIN big ON b = s", &["0", "1", "2"]);
}

#[test]
fn a_large_build_side_is_partitioned() {
    let providers = Providers::built_in().with_first(claiming("small", 1e8)).with_first(claiming("big", 1e9));
    let (_folder, db) = files(Options::default().with_providers(providers));
    assert_eq!(build_side(&db, "SELECT * FROM big JOIN small ON b = s"), ("small", PartitionMode::Partitioned));
    db.check("SELECT s FROM big JOIN small ON b = s + 1", &["0", "1", "2"]);
    // Unless it is a NOT IN, which is right only if it is collected and unswapped.
    let not_in = "SELECT b FROM big WHERE b NOT IN (SELECT s FROM small)";
    assert_eq!(build_side(&db, not_in), ("big", PartitionMode::CollectLeft));
    db.check(not_in, &[]);
}

#[test]
fn a_dynamic_filter_reaches_the_probe_side_and_keeps_matching_nulls() {
    let (_folder, db) = files(Options::default());
    let run = db.prepare("SELECT note FROM big JOIN small ON b = s");
    let probe = show(hash_join(run.physical_plan()).unwrap().right());
    assert!(probe.contains("DynamicFilter"), "{probe}");
    db.check("SELECT b FROM big JOIN small ON b IS NOT DISTINCT FROM s", &["0", "1", "2", "NULL"]);
}

#[test]
fn a_filter_prunes_row_groups() {
    let (_folder, db) = files(Options::default());
    let run = db.prepare("SELECT note FROM big WHERE b = 250");
    let plan = run.physical_plan().clone();
    assert_eq!(db.rows(run), ["note"]);
    let mut scan = &plan;
    while let Some(child) = scan.children().first() {
        scan = child;
    }
    assert_eq!(scan.metrics().unwrap().output_rows(), Some(100), "{}", show(&plan));
}

#[test]
fn a_limit_reaches_the_scan_and_makes_a_sort_a_top_k() {
    let (_folder, db) = files(Options::default());
    let scan = show(db.prepare("SELECT b FROM big LIMIT 3 OFFSET 4").physical_plan());
    assert!(scan.contains("limit=7"), "{scan}");
    let sort = show(db.prepare("SELECT b FROM big ORDER BY b DESC LIMIT 3 OFFSET 4").physical_plan());
    assert!(sort.contains("TopK(fetch=7)"), "{sort}");
}

/// The joins and aggregates of DataFusion's final plan from the top down, each with its mode, and the tables below.
fn outline(db: &Fixture, sql: &str) -> String {
    let step = |line: &str| {
        let (operator, arguments) = line.trim().split_once(':')?;
        let after = |prefix| Some(arguments.split_once(prefix)?.1.split([',', '.']).next()?.to_owned());
        match operator {
            "HashJoinExec" | "AggregateExec" => after("mode="),
            "SortMergeJoinExec" | "NestedLoopJoinExec" => Some(operator.to_owned()),
            "DataSourceExec" => {
                ["big", "small"].into_iter().find(|it| arguments.contains(&format!("{it}.parquet"))).map(Into::into)
            }
            _ => None,
        }
    };
    show(db.prepare(sql).physical_plan()).lines().filter_map(step).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_order_of_joins_is_kept() {
    let (_folder, db) = files(Options::default());
    let sql = "SELECT y.b FROM big x JOIN big y ON x.note = y.note JOIN small ON s = x.b";
    assert_eq!(outline(&db, sql), "CollectLeft CollectLeft small big big");
}

#[test]
fn each_algorithm_of_a_join_is_kept() {
    let (_folder, mut db) = files(Options::default());
    assert_eq!(outline(&db, "SELECT b FROM big JOIN small ON b < s"), "NestedLoopJoinExec small big");
    let providers = Provider::new("no memory").constant::<OwnCost, HashJoin>(Costs::PROHIBITIVE);
    db.environment.set_providers(Providers::built_in().with_first(providers));
    let sql = "SELECT s, b FROM small LEFT JOIN big ON b = s";
    assert_eq!(outline(&db, sql), "SortMergeJoinExec small big");
    db.check(sql, &["0 0", "1 1", "2 2", "NULL NULL"]);
}

#[test]
fn the_phases_of_an_aggregate_are_kept() {
    let (_folder, mut db) = files(Options::default());
    db.execute("SET datafusion.optimizer.repartition_file_min_size = 1; SET datafusion.execution.batch_size = 16");
    let sql = "SELECT b % 2, count(*) FROM big GROUP BY 1";
    for (off, expected) in
        [("OnePhaseAggregate", "FinalPartitioned Partial big"), ("TwoPhaseAggregate", "SinglePartitioned big")]
    {
        db.environment.set_planner(Planner::new().without_rule(off).unwrap());
        assert_eq!(outline(&db, sql), expected);
        db.check(sql, &["0 500", "1 499", "NULL 1"]);
    }
}

#[test]
fn a_merge_join_reads_the_right_columns_in_a_further_condition() {
    let (_folder, db) = files(Options::default().with_planner(Planner::new().without_rule("HashJoin").unwrap()));
    let sides = "(SELECT s, s + 1 AS above FROM small) JOIN (SELECT b, b * 2 AS twice, note FROM big)";
    let sql = format!("SELECT s, b, note FROM {sides} ON s = b AND above <= twice");
    assert!(outline(&db, &sql).starts_with("SortMergeJoinExec"));
    db.check(&sql, &["1 1 note", "2 2 note"]);
}
