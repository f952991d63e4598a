//! DataFusion's settings that steer the planner.

use vaterite_tests::{Fixture, show};

const TABLES: &str = "SET datafusion.execution.target_partitions = 4; SET datafusion.execution.batch_size = 64;
    CREATE TABLE big AS SELECT value AS id, value % 5000 AS k FROM range(20000);
    CREATE TABLE small AS SELECT value AS k FROM range(10)";

/// Checks that switching `setting` off changes whether the operators of `sql` mention `mark`, and changes no row.
#[track_caller]
fn check(setting: &str, sql: &str, mark: &str) {
    let db = Fixture::new(TABLES);
    let before = show(db.prepare(sql).physical_plan());
    let rows = db.sorted_rows(db.prepare(sql));
    db.execute(&format!("SET datafusion.optimizer.{setting} = false"));
    let after = show(db.prepare(sql).physical_plan());
    assert_ne!(before.contains(mark), after.contains(mark), "{setting}:\n{before}\n{after}");
    assert_eq!(db.sorted_rows(db.prepare(sql)), rows);
}

#[test]
fn each_setting_changes_the_operators_and_no_row() {
    let join = "SELECT count(*) FROM big JOIN small ON big.k = small.k";
    check("prefer_hash_join", join, "SortMergeJoin");
    check("join_reordering", "SELECT count(*) FROM big LEFT JOIN small ON big.k = small.k", "join_type=Right");
    check("repartition_aggregations", "SELECT k, count(*) FROM big GROUP BY k", "partitioning=Hash");
    check("repartition_windows", "SELECT rank() OVER (PARTITION BY k ORDER BY id) FROM big", "partitioning=Hash");
    check("enable_round_robin_repartition", "SELECT sum(floor(sqrt(value))) FROM range(20000)", "RoundRobin");
}

#[test]
fn without_repartitioning_no_join_is_partitioned() {
    let db = Fixture::new(TABLES);
    let sql = "SELECT count(*) FROM (SELECT /*+ ROWS(100000000) */ * FROM big) a
        JOIN (SELECT /*+ ROWS(90000000) */ id + 1 AS id FROM big) b ON a.id = b.id";
    assert!(show(db.prepare(sql).physical_plan()).contains("mode=Partitioned"));
    db.execute("SET datafusion.optimizer.repartition_joins = false");
    assert!(!show(db.prepare(sql).physical_plan()).contains("partitioning=Hash"));
    db.check(sql, &["19999"]);
}
