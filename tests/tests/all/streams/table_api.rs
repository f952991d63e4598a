//! Structs in, and typed changes out.

use std::time::Duration;

use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::prelude::col;
use futures::channel::mpsc::unbounded;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use vaterite_algebra::ChangeKind::{Insert, UpdateAfter};
use vaterite_datafusion::{Error, Options, Result, Rows, TableEnvironment};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    at: i64,
    shop: String,
    amount: Option<i64>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Total {
    shop: String,
    total: i64,
}

fn sale(at: i64, amount: i64) -> Sale {
    Sale { at, shop: "Oslo".to_owned(), amount: Some(amount) }
}

fn total(total: i64) -> Total {
    Total { shop: "Oslo".to_owned(), total }
}

#[tokio::test]
async fn upserts_come_while_the_stream_is_open() -> Result<()> {
    let (environment, (sender, sales)) = (TableEnvironment::new(Options::default()), unbounded());
    environment.register_rows("sales", Rows::of_stream(sales))?;
    let totals =
        environment.table("sales").await?.group_by([col("shop")]).aggregate([sum(col("amount")).alias("total")])?;
    let mut changes = totals.upserts::<Total>(&["shop"]).await?;
    for (amount, expected) in [(3, (Insert, total(3))), (4, (UpdateAfter, total(7)))] {
        sender.unbounded_send(sale(0, amount)).unwrap();
        assert_eq!(changes.try_next().await?, Some(expected));
    }
    drop(sender);
    assert!(changes.next().await.is_none());
    assert!(totals.collect().await.unwrap_err().to_string().contains("an earlier query has read the stream `sales`"));
    Ok(())
}

#[tokio::test]
async fn one_table_serves_as_a_batch_and_as_a_stream() -> Result<()> {
    let (environment, second) = (TableEnvironment::new(Options::default()), Duration::from_secs(1));
    let sales = [sale(500, 1), sale(1500, 2), sale(2500, 4)];
    environment.register_rows("sales", Rows::of(sales.clone()).with_watermark("at", Duration::ZERO))?;
    let table = environment.table("sales").await?;
    let read: Vec<Sale> = table.changes().await?.map_ok(|(_, row)| row).try_collect().await?;
    assert_eq!(read, sales);

    for (windows, expected) in [
        (table.tumble(col("at"), 2 * second)?, &[3, 4][..]),
        (table.hop(col("at"), second, 2 * second)?, &[1, 3, 4, 6]),
    ] {
        let totals =
            windows.group_by([col("window_end"), col("shop")]).aggregate([sum(col("amount")).alias("total")])?;
        let mut changes: Vec<(_, Total)> = totals.changes().await?.try_collect().await?;
        changes.sort_by_key(|(_, row)| row.total);
        assert_eq!(changes, expected.iter().map(|&it| (Insert, total(it))).collect::<Vec<_>>());
        assert_eq!(totals.collect().await?.row_count(), expected.len());
    }
    assert!(matches!(table.changes::<Total>().await?.try_next().await, Err(Error::Conversion { .. })));
    Ok(())
}
