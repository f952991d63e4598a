//! Streams. `random_queries` holds their changes against the batch answer.

mod calc;
mod keys;
mod plans;
mod sources;
mod state;
mod table_api;
mod time;

use datafusion::prelude::SessionConfig;
use vaterite_datafusion::Options;
use vaterite_tests::live::Live;

const TABLES: &str = r#"
    CREATE TABLE orders ("user" BIGINT, product TEXT, amount BIGINT);
    CREATE TABLE clicks (at TIMESTAMP(3), page TEXT, n INT);
    CREATE TABLE buys (at TIMESTAMP(3), page TEXT, n INT);
    CREATE TABLE pages (page TEXT PRIMARY KEY, topic TEXT);
    INSERT INTO pages VALUES ('a', 'art'), ('b', 'bees');
    CREATE TABLE totals ("user" BIGINT PRIMARY KEY, total BIGINT);
    CREATE TABLE log ("user" BIGINT, total BIGINT);"#;

const WATERMARK: &str = "WATERMARK FOR at AS at - INTERVAL '2' SECOND";

/// `orders`, `clicks` and `buys` are streams, the last two with event time.
fn live_with(options: Options, partitions: usize) -> Live {
    let mut live = Live::new(options.with_session(SessionConfig::new().with_target_partitions(partitions)), TABLES);
    live.make_stream("orders", "");
    live.make_stream("clicks", WATERMARK);
    live.make_stream("buys", WATERMARK);
    live
}

fn live() -> Live {
    live_with(Options::default(), 3)
}

/// A row of `clicks` or `buys`, so many seconds after 1970.
fn event(second: u32, page: &str, n: usize) -> String {
    format!("'1970-01-01T00:{:02}:{:02}', '{page}', {n}", second / 60, second % 60)
}
