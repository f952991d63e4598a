//! A long-running DataFusion service that adds Vaterite in one call.
//!
//! It answers a few requests, and prints what its own tables, rules and planner were asked to do for each.

mod functions;
mod journal;
mod meter;
mod rules;
mod shop;
mod table;
#[cfg(test)]
mod tests;

use std::io::Write;

use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::common::Result;
use vaterite_datafusion::WithVaterite;

use crate::journal::Journal;
use crate::shop::Shop;

const PREPARE: &str = "PREPARE buyers(BIGINT) AS
    SELECT count(*) AS orders FROM orders JOIN customers ON buyer = customer_id WHERE region <> $1";

const BILLED_SALES: &str = "SELECT region, sum(tax(price)) AS tax
    FROM (SELECT * FROM orders JOIN customers ON buyer = customer_id JOIN products ON item = product_id
          WHERE price = 130) AS billed
    GROUP BY region ORDER BY region";

async fn run(out: &mut impl Write) -> Result<()> {
    let journal = Journal::default();
    let shop = Shop::open(shop::builder(&journal).with_vaterite().build(), &journal)?;
    let mut serve = async |sql: &str| -> Result<()> {
        let rows = shop.context.sql(sql).await?.collect().await?;
        Ok(writeln!(out, "{sql}\n{}\n{}\n", pretty_format_batches(&rows)?, journal.take().join("\n"))?)
    };

    shop.context.sql(PREPARE).await?;
    serve("EXECUTE buyers(0)").await?;
    // The orders are no longer the smaller table, so the same statement now loads the customers.
    shop.orders.grow(49_980)?;
    serve("EXECUTE buyers(0)").await?;
    serve(BILLED_SALES).await
}

#[tokio::main]
async fn main() -> Result<()> {
    run(&mut std::io::stdout()).await
}
