//! Memory, time to live, and how a job ends.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use futures::TryStreamExt;
use vaterite_datafusion::{Mode, Options, Result, TableEnvironment};
use vaterite_tests::Fixture;

use super::{event, live, live_with};

const SUMS: &str = "SELECT user, sum(amount) FROM orders GROUP BY user";

fn limited(bytes: usize) -> Arc<RuntimeEnv> {
    RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).build_arc().unwrap()
}

#[test]
fn past_the_memory_limit_a_job_stops_and_frees_its_state() {
    let runtime = limited(100 << 10);
    let live = live_with(Options::default().with_runtime(runtime.clone()), 2);
    let rows: Vec<String> = (0..5000).map(|user| format!("{user}, 'beer', 1")).collect();
    for (sql, operator) in [
        (SUMS, "StreamGroupAggregate"),
        ("SELECT * FROM orders a JOIN orders b ON a.user = b.user", "StreamJoin"),
        ("SELECT * FROM orders ORDER BY user LIMIT 9000", "StreamTopN"),
    ] {
        let message = live.start(sql).try_feed("orders", &rows).unwrap_err();
        assert!(message.contains(operator) && message.contains("past the memory limit"), "{message}");
        live.pause();
        assert_eq!(runtime.memory_pool.reserved(), 0, "{sql}");
    }
}

#[test]
fn windows_and_interval_joins_free_their_state() {
    let runtime = limited(1 << 30);
    let live = live_with(Options::default().with_runtime(runtime.clone()), 1);
    let windows = "TUMBLE(TABLE clicks, DESCRIPTOR(at), INTERVAL '10' SECOND)";
    for sql in [
        "SELECT count(DISTINCT n) FROM clicks GROUP BY TUMBLE(at, INTERVAL '10' SECOND), page",
        "SELECT * FROM clicks a JOIN clicks b ON a.n = b.n AND b.at BETWEEN a.at AND a.at + INTERVAL '5' SECOND",
        &format!("SELECT * FROM {windows} a JOIN {windows} b USING (window_start, window_end, n)"),
        &format!(
            "SELECT * FROM (SELECT row_number() OVER (PARTITION BY window_end ORDER BY n) r FROM {windows}) WHERE r < 3"
        ),
    ] {
        let mut job = live.start(sql);
        let mut peak = |seconds: std::ops::Range<u32>| {
            let reserved = seconds.map(|second| {
                job.feed("clicks", &[&event(second, "a", second as usize)]);
                runtime.memory_pool.reserved()
            });
            reserved.max().unwrap()
        };
        let (early, late) = (peak(0..60), peak(60..600));
        assert!(early > 0 && late <= early * 3 / 2, "{early} bytes, then {late}: {sql}");
    }
}

#[test]
fn a_key_past_its_time_to_live_starts_anew() {
    for (time_to_live, expected) in [(Duration::from_nanos(1), "+I 1 4"), (Duration::from_secs(3600), "+U 1 7")] {
        let live = live_with(Options::default().with_state_ttl(time_to_live), 2);
        let mut job = live.start(SUMS);
        job.feed("orders", &["1, 'beer', 3"]);
        assert_eq!(job.feed("orders", &["1, 'diaper', 4"]).last().unwrap(), expected);
    }
}

#[test]
fn a_stopped_job_ends_without_its_open_windows() {
    let live = live();
    assert!(!live.environment.stop_streams());
    let mut job = live.start("SELECT count(*) FROM clicks GROUP BY TUMBLE(at, INTERVAL '10' SECOND)");
    assert_eq!(job.feed("clicks", &[&event(1, "a", 0), &event(15, "a", 0)]), ["+I 1"]);
    assert!(live.environment.stop_streams());
    assert_eq!((job.wait(), job.has_ended()), (vec![], true));
}

#[tokio::test]
async fn a_stopped_job_passes_on_all_that_it_has_read() -> Result<()> {
    let environment = TableEnvironment::new(Options::default());
    environment.run_script("SET datafusion.execution.batch_size = 10").await?;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "1\n".repeat(5000)).unwrap();
    let table = format!("CREATE UNBOUNDED EXTERNAL TABLE t (a INT) STORED AS CSV LOCATION '{}'", file.path().display());
    environment.run_script(&table).await?;
    let mut batches = environment.sql("SELECT a FROM t").await?.run().await?.stream()?;
    let first = batches.try_next().await?.unwrap().num_rows();
    assert!(environment.stop_streams());
    assert_eq!(batches.try_fold(first, async |rows, batch| Ok(rows + batch.num_rows())).await?, 5000);
    Ok(())
}

#[test]
fn a_keyed_table_keeps_the_latest_row_of_a_key_that_was_forgotten() {
    let options = Options::default().with_mode(Mode::Stream).with_state_ttl(Duration::from_nanos(1));
    let fixture = Fixture::with_options(options, super::TABLES);
    fixture.execute(&format!(
        "INSERT INTO orders VALUES (1, 'a', 3), (1, 'b', 4); SET datafusion.execution.batch_size = 1;
         INSERT INTO totals {SUMS} HAVING sum(amount) < 100 ORDER BY 2 LIMIT 5"
    ));
    fixture.check("SELECT * FROM totals", &["1 4"]);
}

#[test]
fn both_zeros_are_one_distinct_value_in_either_mode() {
    for mode in [Mode::Batch, Mode::Stream] {
        let fixture = Fixture::with_options(
            Options::default().with_mode(mode),
            "CREATE TABLE t (x DOUBLE) AS VALUES (0.0), (-0.0)",
        );
        fixture.check("SELECT count(DISTINCT x), count(x) FROM t", &["1 2"]);
    }
}

#[test]
fn a_limit_ends_a_job_whose_input_stays_open() {
    let live = live();
    let mut job = live.start("SELECT amount FROM orders LIMIT 2");
    assert_eq!(job.feed("orders", &["1, 'a', 1", "1, 'b', 2", "1, 'c', 3"]), ["+I 1", "+I 2"]);
    assert!(job.has_ended());
}

#[test]
fn an_error_in_one_partition_fails_the_job() {
    let live = live();
    let message = live.start("SELECT 1 / sum(amount) FROM orders GROUP BY user").try_feed("orders", &["1, 'a', 0"]);
    assert!(message.unwrap_err().contains("zero"));
}

#[test]
fn floats_that_are_taken_back_leave_no_trace() {
    let live = live();
    let mut job = live
        .start("SELECT sum(total), avg(total) FROM (SELECT min(amount * 0.1e0) AS total FROM orders GROUP BY user)");
    job.feed("orders", &["1, 'a', 9000000000000000000", "2, 'a', 5"]);
    job.feed("orders", &["1, 'a', 10"]);
    assert_eq!(job.rows(), ["1.5 0.75"]);
}
