//! The builder's runtime filters, arrays and shortcuts, none of which changes an answer.

use tempfile::TempDir;
use vaterite_datafusion::AnalyzeOptions;
use vaterite_tests::{Fixture, show};

const SALES: &str = "SELECT value AS id, nullif(value % 200, 7) AS item, value % 13 AS shop,
    CASE value % 5 WHEN 0 THEN CAST('-0' AS DOUBLE) WHEN 1 THEN 0 ELSE value % 40 END AS price FROM range(6000)";
const ITEMS: &str =
    "SELECT nullif(value, 7) AS item, value % 50 AS kind, CAST(value AS DOUBLE) AS price FROM range(200)";
const NO_RUNTIME_FILTERS: &str = "SET datafusion.optimizer.enable_dynamic_filter_pushdown = false";

/// Analyzed Parquet tables, which are large for the size of a batch.
fn shop() -> (TempDir, Fixture) {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new("SET datafusion.execution.batch_size = 16"));
    db.write_parquet(&folder.path().join("sales.parquet"), SALES);
    db.write_parquet(&folder.path().join("items.parquet"), ITEMS);
    db.environment.register_folder(folder.path()).unwrap();
    let statistics = db.wait(db.environment.analyze(&AnalyzeOptions::default())).unwrap();
    db.wait(db.environment.load_statistics(&statistics)).unwrap();
    (folder, db)
}

/// Whether a runtime filter is applied to each row somewhere, and not only to the statistics of row groups.
fn filters_rows(db: &Fixture, sql: &str) -> bool {
    show(db.prepare(sql).physical_plan())
        .lines()
        .any(|line| line.contains("FilterExec") && line.contains("DynamicFilter"))
}

#[test]
fn a_runtime_filter_reaches_the_input_of_an_aggregate_on_its_key() {
    let (_folder, db) = shop();
    let sql = "SELECT i.item, n FROM items i JOIN (SELECT item, count(*) AS n FROM sales GROUP BY item) s
        ON s.item = i.item WHERE kind = 3";
    assert!(filters_rows(&db, sql));
    db.check(sql, &["103 30", "153 30", "3 30", "53 30"]);
    db.execute(NO_RUNTIME_FILTERS);
    assert!(!filters_rows(&db, sql));
}

#[test]
fn no_runtime_filter_changes_an_answer() {
    let inputs = [
        "SELECT item AS k, count(*) AS v FROM sales GROUP BY item",
        "SELECT item AS k, count(*) AS v FROM sales GROUP BY ROLLUP (item, shop)",
        "SELECT min(item) AS k, shop AS v FROM sales GROUP BY shop",
        "SELECT item AS k, rank() OVER (ORDER BY id) AS v FROM sales",
        "SELECT item AS k, id AS v FROM sales ORDER BY id LIMIT 1000",
        "SELECT item AS k, id AS v FROM sales UNION ALL SELECT shop, count(*) FROM sales GROUP BY shop",
        "SELECT b.item AS k, a.id AS v FROM sales a LEFT JOIN sales b ON a.id = b.id + 3000",
        "SELECT a.item AS k, b.id AS v FROM sales a FULL JOIN sales b ON a.id = b.id + 3000",
        "SELECT a.item AS k, b.id AS v FROM sales a JOIN sales b ON a.item = b.id",
        "SELECT item AS k, id AS v FROM sales WHERE item NOT IN (SELECT id FROM sales WHERE id > 100)",
        "SELECT item AS k, id AS v FROM sales a WHERE NOT EXISTS (SELECT 1 FROM sales b WHERE b.id = a.item * 50)",
    ];
    let readers = [
        "SELECT k, v FROM few JOIN input ON k = item",
        "SELECT k, v FROM few JOIN input ON k IS NOT DISTINCT FROM item",
        "SELECT item, v FROM few LEFT JOIN input ON k = item",
        "SELECT k, v FROM input WHERE k IN (SELECT item FROM few)",
        "SELECT item FROM few WHERE NOT EXISTS (SELECT 1 FROM input WHERE k = item)",
        "SELECT k, v FROM input ORDER BY k DESC NULLS FIRST, v LIMIT 40",
    ];
    let (_folder, direct) = shop();
    let (_other, unfiltered) = shop();
    unfiltered.execute(NO_RUNTIME_FILTERS);
    let mut filtered = 0;
    for (input, reader) in inputs.iter().flat_map(|input| readers.map(|reader| (input, reader))) {
        let sql = format!("WITH few AS (SELECT item FROM items WHERE kind = 7), input AS ({input}) {reader}");
        filtered += usize::from(filters_rows(&direct, &sql));
        assert_eq!(direct.sorted_rows(direct.prepare(&sql)), unfiltered.sorted_rows(unfiltered.prepare(&sql)), "{sql}");
    }
    assert!(filtered >= 5, "{filtered}");
}

#[test]
fn a_group_of_both_zeros_stays_whole() {
    let (_folder, db) = shop();
    let sql = "SELECT n FROM items i JOIN (SELECT price, count(*) AS n FROM sales GROUP BY price) s
        ON s.price = i.price WHERE item = 0";
    db.check(sql, &["2400"]);
}

#[test]
fn only_a_join_with_many_lookups_gets_a_larger_array() {
    let (_folder, db) = shop();
    let bounds = |sql: &str| -> Vec<String> {
        let plan = show(db.prepare(sql).physical_plan());
        plan.lines().filter_map(|line| Some(line.trim().strip_prefix("ArrayTableExec: ")?.to_owned())).collect()
    };
    let sql = "SELECT sum(id - kind) FROM sales s JOIN items i ON s.id = i.item * 30 WHERE kind < 2";
    assert_eq!(bounds(sql), ["most_slots=24000"]);
    db.check(sql, &["18116"]);
    assert!(bounds("SELECT a.price FROM items a JOIN items b ON a.item = b.kind").is_empty());
    assert!(bounds("SELECT id FROM sales s JOIN items i ON s.price = i.price WHERE kind < 2").is_empty());
}

#[test]
fn what_several_aggregates_have_in_common_is_computed_once() {
    let (_folder, db) = shop();
    let sql = "SELECT shop, sum(id * shop), sum(id * shop + 1), max(id * shop) FROM sales WHERE id < 15 AND shop < 2 GROUP BY shop";
    let plan = show(db.prepare(sql).physical_plan());
    assert_eq!(plan.matches("vaterite_multiply(").count(), 1, "{plan}");
    db.check(sql, &["0 0 2 0", "1 15 17 14"]);
    // A guarded division stays behind its guard.
    let guarded = "SELECT sum(CASE WHEN shop > 0 THEN id / shop END), max(CASE WHEN shop > 1 THEN id / shop END),
        min(id / shop) FILTER (WHERE shop > 0), max(id / shop) FILTER (WHERE shop > 0) FROM sales WHERE id < 3";
    db.check(guarded, &["2 1 1 1"]);
}

#[test]
fn a_join_on_floats_keeps_both_zeros() {
    let (_folder, db) = shop();
    let sql = "SELECT count(*) FROM items i
        JOIN (SELECT id, price FROM sales ORDER BY id LIMIT 6000) s ON s.price = i.price WHERE item = 0";
    let joined = "SELECT count(*) FROM items i LEFT JOIN
        (SELECT a.price FROM sales a LEFT JOIN sales b ON a.id = b.item) s ON s.price = i.price WHERE i.item = 0";
    let plain = "SELECT count(*) FROM items i JOIN sales s ON s.price = i.price WHERE i.item = 0";
    for setting in ["SET datafusion.execution.parquet.pushdown_filters = true", NO_RUNTIME_FILTERS] {
        db.execute(setting);
        db.check(plain, &["2400"]);
        db.check(sql, &["2400"]);
        db.check(joined, &["4720"]);
    }
}

#[test]
fn a_window_below_a_top_n_sees_all_groups() {
    let (_folder, db) = shop();
    let check = || {
        let shops = "FROM (SELECT DISTINCT shop FROM sales) ORDER BY shop LIMIT 2";
        db.check(&format!("SELECT shop, lead(shop) OVER (ORDER BY shop) {shops}"), &["0 1", "1 2"]);
        db.check(&format!("SELECT shop, count(*) OVER () {shops}"), &["0 13", "1 13"]);
        let plan = show(db.prepare(&format!("SELECT shop {shops}")).physical_plan());
        assert!(plan.contains("lim=[2]"), "{plan}");
    };
    check();
    db.execute(NO_RUNTIME_FILTERS);
    check();
}

#[test]
fn the_threshold_of_a_top_n_reaches_the_scan_below_a_join() {
    let (_folder, db) = shop();
    let run = db.prepare("SELECT id FROM sales s JOIN items i ON s.item = i.item ORDER BY id LIMIT 2");
    let plan = run.physical_plan().clone();
    assert_eq!(db.rows(run), ["0", "1"]);
    let shown = show(&plan);
    assert!(shown.lines().any(|line| line.contains("sales.parquet") && line.contains("id@0 < ")), "{shown}");
}

#[test]
fn no_file_is_skipped_by_the_extreme_of_just_one_call() {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new(""));
    std::fs::create_dir(folder.path().join("parts")).unwrap();
    for part in 0..20 {
        let rows = format!("SELECT {} - value AS a, {} + value AS b FROM range(10)", 1000 - part * 10, part * 10);
        db.write_parquet(&folder.path().join(format!("parts/{part:02}.parquet")), &rows);
    }
    db.environment.register_folder(folder.path()).unwrap();
    db.check("SELECT max(a), max(b + 1) FROM parts WHERE a <> b", &["1000 200"]);
    db.check("SELECT max(a), max(b) FILTER (WHERE b % 2 = 0) FROM parts", &["1000 198"]);
}

#[test]
fn a_top_n_of_rows_in_order_stops_early() {
    let (_folder, db) = shop();
    let sql = "SELECT item, id FROM (SELECT item, id, sum(id) OVER (PARTITION BY item ORDER BY id) AS total FROM sales)
        WHERE total > 20 ORDER BY item, id LIMIT 2 OFFSET 1";
    let plan = show(db.prepare(sql).physical_plan());
    assert!(
        !plan.contains("TopK") && plan.lines().any(|it| it.contains("FilterExec") && it.contains("fetch=3")),
        "{plan}"
    );
    db.check(sql, &["0 400", "0 600"]);
}

#[test]
fn two_casts_of_a_column_are_not_one_hash_key() {
    let folder = TempDir::new().unwrap();
    let db = Fixture::new("SET datafusion.execution.target_partitions = 8");
    for (table, key) in [("ints", "INT"), ("decimals", "DECIMAL(24, 4)"), ("longs", "BIGINT")] {
        let step = if table == "decimals" { 2 } else { 1 };
        let rows = format!("SELECT CAST(value AS {key}) AS k FROM range(0, 300000, {step})");
        db.write_parquet(&folder.path().join(format!("{table}.parquet")), &rows);
    }
    db.environment.register_folder(folder.path()).unwrap();
    let sql = "SELECT count(*), count(i.k) FROM (SELECT k FROM ints GROUP BY k) i
        LEFT ANTI JOIN decimals d ON i.k = d.k FULL JOIN longs l ON i.k = l.k";
    assert_eq!(show(db.prepare(sql).physical_plan()).matches("mode=Partitioned").count(), 2);
    db.check(sql, &["300000 150000"]);
}
