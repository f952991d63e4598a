//! Windows, interval joins and watermarks.

use fastrand::Rng;
use vaterite_datafusion::Options;
use vaterite_tests::Fixture;

use super::{TABLES, event, live, live_with};

const COUNTS: &str = "SELECT date_part('second', window_end), count(*)
    FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(at), INTERVAL '10' SECONDS)) GROUP BY window_start, window_end";

#[test]
fn a_window_closes_on_the_watermark_and_a_late_row_is_counted() {
    let live = live();
    let mut job = live.start(COUNTS);
    let mut feed = |second| job.feed("clicks", &[&event(second, "a", 0)]);
    assert_eq!([feed(1), feed(11), feed(9)].concat(), [""; 0]);
    assert_eq!(feed(12), ["+I 10 2"]);
    assert_eq!((feed(9), live.environment.late_rows()), (vec![], 1));
    assert_eq!(job.try_end().unwrap(), ["+I 20 2"]);
}

#[test]
fn lateness_does_not_depend_on_batches() {
    let (live, rows) = (live(), [1, 11, 9, 12, 9].map(|second| event(second, "a", 0)));
    let mut job = live.start(COUNTS);
    assert_eq!((job.try_feed("clicks", &rows).unwrap(), live.environment.late_rows()), (vec!["+I 10 2".to_owned()], 1));
}

#[test]
fn the_lowest_watermark_counts() {
    let live = live();
    let mut job = live.start(&COUNTS.replace("TABLE clicks", "(SELECT at FROM clicks UNION ALL SELECT at FROM buys)"));
    assert_eq!(job.feed("clicks", &[&event(1, "a", 0), &event(50, "a", 0)]), [""; 0]);
    assert_eq!(job.feed("buys", &[&event(2, "a", 0), &event(12, "a", 0)]), ["+I 10 2"]);
}

#[test]
fn windows_of_a_batch_query_are_where_flink_puts_them() {
    let fixture = Fixture::new(&format!("{TABLES} INSERT INTO clicks VALUES ({}), (NULL, 'a', 0)", event(7, "a", 0)));
    let bounds = |window: &str| format!("SELECT to_unixtime(window_start), to_unixtime(window_end) FROM {window}");
    let (five, twelve) = ("INTERVAL '5' SECOND", "INTERVAL '12 seconds'");
    let hop = format!("HOP(TABLE clicks, DESCRIPTOR(at), {five}, {twelve})");
    fixture.check(&bounds(&hop), &["0 12", "5 17"]);
    fixture.check(&bounds(&format!("TUMBLE(TABLE clicks, DESCRIPTOR(at), {twelve}, INTERVAL '-4' SECOND)")), &["-4 8"]);
    fixture.check(
        &bounds(&format!("TABLE(TUMBLE(SIZE => {five}, DATA => TABLE clicks, TIMECOL => DESCRIPTOR(at)))")),
        &["5 10"],
    );
    let sql = format!(
        "SELECT to_unixtime(HOP_END(at, {five}, {twelve})) FROM clicks WHERE n = 0 GROUP BY HOP(at, {five}, {twelve})"
    );
    fixture.check(&sql, &["12", "17"]);
}

#[test]
fn without_late_rows_a_stream_ends_with_the_batch_answer() {
    let near = "c.page = b.page AND b.at BETWEEN c.at - INTERVAL '3' SECOND AND c.at + INTERVAL '5' SECOND";
    let later = "b.at > c.at + INTERVAL '2' SECOND AND b.at - INTERVAL '6' SECOND <= c.at AND c.n % 2 = 0";
    let tumble =
        |table: &str, time: &str, size| format!("TUMBLE(TABLE {table}, DESCRIPTOR({time}), INTERVAL '{size}' SECOND)");
    let hop = "HOP(TABLE clicks, DESCRIPTOR(at), INTERVAL '3' SECOND, INTERVAL '7' SECOND)";
    let by_window = "GROUP BY window_start, window_end";
    let fine = format!(
        "(SELECT window_time AS t, count(*) AS n FROM {} {by_window}, window_time, page)",
        tumble("clicks", "at", 2)
    );
    let pairs = |time: &str| format!("(SELECT {time}.at, c.n FROM clicks c JOIN buys b ON {near})");
    let mut queries = vec![
        format!("SELECT window_end, page, count(DISTINCT n % 3), min(n), avg(n) FROM {hop} {by_window}, page"),
        format!("SELECT window_end, max(n), sum(n) FROM {} {by_window}", tumble(&fine, "t", 10)),
        format!("SELECT window_end, sum(n) FROM {} {by_window}", tumble(&pairs("c"), "at", 4)),
        format!("SELECT window_end, sum(n) FROM {} {by_window}", tumble(&pairs("b"), "at", 4)),
        format!("SELECT window_end, topic, count(*) FROM {hop} w JOIN pages USING (page) {by_window}, topic"),
        format!("SELECT window_end, page, count(*) FROM {hop} GROUP BY window_end, ROLLUP (page)"),
        format!("SELECT n FROM clicks c WHERE EXISTS (SELECT * FROM buys b WHERE {near})"),
        format!("SELECT n FROM clicks c WHERE NOT EXISTS (SELECT * FROM buys b WHERE {near})"),
        "SELECT sum(n) FROM clicks GROUP BY TUMBLE(at, INTERVAL '5' SECOND), page".to_owned(),
    ];
    let sums = |table| {
        format!("(SELECT window_end AS e, page, sum(n) AS n FROM {} {by_window}, page)", tumble(table, "at", 4))
    };
    let top = |input: &str, keys| {
        format!(
            "SELECT n, r FROM (SELECT n, row_number() OVER (PARTITION BY {keys} ORDER BY n DESC) r FROM {input}) WHERE r <= 2"
        )
    };
    queries.extend([top(&sums("clicks"), "e"), top(hop, "window_start, page")]);
    let ([clicks, buys], raw) = (["clicks", "buys"].map(sums), tumble("buys", "at", 4));
    for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
        queries.push(format!("SELECT c.n, b.n FROM {clicks} c {kind} JOIN {buys} b USING (e, page)"));
        queries.push(format!("SELECT c.n, b.n FROM {clicks} c {kind} JOIN {raw} b ON e = window_end"));
        queries.extend([near, later].map(|on| format!("SELECT c.n, b.n FROM clicks c {kind} JOIN buys b ON {on}")));
    }
    for seed in 0..3 {
        let mut rng = Rng::with_seed(seed);
        let (mut now, mut feeds) = ([2, 2], Vec::new());
        for n in 0..30 {
            let side = rng.usize(..2);
            let rows = (0..rng.usize(1..=3)).map(|row| {
                now[side] += rng.u32(..3);
                event(now[side] - rng.u32(..=2), ["a", "b", "c"][rng.usize(..3)], 3 * n + row)
            });
            feeds.push((["clicks", "buys"][side], rows.collect::<Vec<_>>()));
        }
        let inserts = feeds.iter().map(|(table, rows)| format!("INSERT INTO {table} VALUES ({});", rows.join("), (")));
        let batch = Fixture::new(&(TABLES.to_owned() + &inserts.collect::<String>()));
        let live = live_with(Options::default(), 1 + seed as usize);
        for sql in &queries {
            assert!(live.explain(sql).unwrap().plan.changes.unwrap().is_insert_only(), "{sql}");
            let mut job = live.start(sql);
            feeds.iter().for_each(|(table, rows)| _ = job.try_feed(table, rows).unwrap());
            let early = job.rows().len();
            job.try_end().unwrap();
            assert_eq!(job.rows(), batch.sorted_rows(batch.prepare(sql)), "seed {seed}: {sql}");
            assert!(early > 0 && live.environment.late_rows() == 0, "seed {seed}: {sql}");
        }
    }
}

#[test]
fn an_interval_join_pads_a_row_once_no_match_can_come() {
    let live = live();
    let on = "b.at BETWEEN c.at AND c.at + INTERVAL '5' SECOND";
    let mut job = live.start(&format!("SELECT c.n, b.n FROM clicks c LEFT JOIN buys b ON c.page = b.page AND {on}"));
    assert_eq!(job.feed("clicks", &[&event(10, "a", 1), &event(10, "b", 2), &event(40, "b", 3)]), [""; 0]);
    assert_eq!(job.feed("buys", &[&event(17, "c", 4), &event(15, "a", 5)]), ["+I 1 5"]);
    assert_eq!(job.feed("buys", &[&event(18, "c", 6)]), ["+I 2 NULL"]);
}

#[test]
fn processing_time_closes_a_window_while_no_row_comes() {
    let live = live();
    live.wait(live.environment.run_script("ALTER TABLE orders ADD now AS PROCTIME()")).unwrap();
    let mut job = live.start("SELECT sum(amount) FROM orders GROUP BY TUMBLE(now, INTERVAL '0.01' SECOND)");
    if job.feed("orders", &["1, 'beer', 3", "1, 'diaper', 4"]).is_empty() {
        job.wait();
    }
    assert_eq!(job.rows(), ["7"]);
}

#[test]
fn the_first_rows_of_keys_can_be_windowed() {
    let live = live();
    let first = "(SELECT at FROM (SELECT at, row_number() OVER (PARTITION BY page) AS r FROM clicks) WHERE r = 1)";
    let mut job = live.start(&COUNTS.replace("TABLE clicks", first));
    assert_eq!(job.feed("clicks", &[&event(1, "a", 0), &event(2, "a", 0), &event(30, "a", 0)]), ["+I 10 1"]);
}

#[test]
fn values_within_a_query_keep_their_types_whatever_it_fills() {
    let fixture = Fixture::new(&format!("{TABLES} INSERT INTO clicks VALUES ({})", event(7, "a", 4)));
    fixture.execute(
        "INSERT INTO log SELECT clicks.n, to_unixtime(window_end) FROM HOP(TABLE clicks, DESCRIPTOR(at), INTERVAL '5' SECOND, INTERVAL '10' SECOND);
         CREATE TABLE big (is_big BOOLEAN) AS SELECT x > 1 FROM (VALUES (2)) AS v (x);
         INSERT INTO big SELECT x > 1 FROM (VALUES (3), (1)) AS v (x)",
    );
    fixture.check("SELECT * FROM log", &["4 10", "4 15"]);
    fixture.check("SELECT * FROM big", &["false", "true", "true"]);
}

#[test]
fn a_column_of_processing_time_takes_no_value() {
    let fixture = Fixture::new("CREATE TABLE t (a INT, now AS PROCTIME(), b INT DEFAULT 7)");
    fixture.execute("INSERT INTO t VALUES (1, 2); INSERT INTO t (a) VALUES (3)");
    fixture.check("SELECT a, b, now > '2020-01-01' FROM t", &["1 2 true", "3 7 true"]);
    assert_eq!(fixture.prepare("SELECT * FROM t").schema().field(1).name(), "now");
    assert!(fixture.error("INSERT INTO t (now) VALUES (NULL)").to_string().contains("takes no value"));
}

#[test]
fn the_latest_row_of_a_key_is_the_last_of_its_batch() {
    let live = live();
    let ranked = "SELECT *, row_number() OVER (PARTITION BY user ORDER BY now DESC) AS rank";
    let mut job = live.start(&format!(
        "SELECT product FROM ({ranked} FROM (SELECT *, proctime() AS now FROM orders)) WHERE rank = 1"
    ));
    assert_eq!(job.feed("orders", &["1, 'beer', 3", "1, 'tea', 4", "1, 'milk', 4"]), ["+I milk"]);
    job.feed("orders", &["1, 'ale', 3"]);
    assert_eq!(job.rows(), ["ale"]);
}
