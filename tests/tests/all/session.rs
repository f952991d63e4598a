//! Vaterite inside a plain `SessionContext`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::common::{JoinType, Result, ScalarValue};
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::function::AccumulatorFactoryFunction;
use datafusion::logical_expr::{Accumulator, Volatility, create_udaf};
use datafusion::prelude::{DataFrame, ParquetReadOptions, SessionConfig, SessionContext, col};
use tempfile::TempDir;
use vaterite_algebra::Scan;
use vaterite_datafusion::{Options, WithVaterite};
use vaterite_metadata::{Error as MetadataError, Provider, Providers, RowCount};
use vaterite_tests::{PETS, show};

async fn session(options: Options) -> Result<SessionContext> {
    let builder =
        SessionStateBuilder::new_with_default_features().with_config(SessionConfig::new().with_target_partitions(4));
    let context = SessionContext::new_with_state(builder.with_vaterite().with_vaterite_options(options).build());
    for statement in PETS.split_terminator(';') {
        context.sql(statement).await?.collect().await?;
    }
    Ok(context)
}

/// The cells of all rows, with the rows sorted.
async fn cells(frame: DataFrame) -> Result<String> {
    let table = pretty_format_batches(&frame.collect().await?)?.to_string();
    let rows = table.lines().filter(|line| line.starts_with('|')).skip(1);
    let mut rows: Vec<String> =
        rows.map(|row| row.replace('|', " ").split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    rows.sort();
    Ok(rows.join(", "))
}

#[tokio::test]
async fn subqueries_that_stock_refuses_run_in_every_kind_of_statement() -> Result<()> {
    let context = session(Options::default()).await?;
    let oldest =
        "SELECT id, (SELECT pet FROM pets WHERE owner <= id ORDER BY age NULLS FIRST LIMIT 1) AS pet FROM owners";
    assert_eq!(cells(context.sql(oldest).await?).await?, "1 cat, 2 eel, 3 eel");
    context.sql(&format!("CREATE TABLE kept AS {oldest}")).await?.collect().await?;
    context.sql(&format!("INSERT INTO kept {oldest} WHERE id = 1")).await?.collect().await?;
    context.sql("DELETE FROM kept WHERE id = 3").await?.collect().await?;
    context.sql(&format!("CREATE VIEW seen AS {oldest}")).await?;
    assert_eq!(cells(context.table("kept").await?).await?, "1 cat, 1 cat, 2 eel");
    assert_eq!(cells(context.sql("SELECT pet FROM seen WHERE id = 2").await?).await?, "eel");
    for explain in ["EXPLAIN", "EXPLAIN ANALYZE"] {
        let text = cells(context.sql(&format!("{explain} {oldest}")).await?).await?;
        assert!(text.contains("Join") && text.contains("pet#"), "{text}");
    }
    Ok(())
}

#[tokio::test]
async fn a_data_frame_over_files_gets_its_joins_ordered() -> Result<()> {
    let (context, folder) = (session(Options::default()).await?, TempDir::new()?);
    let mut frames = Vec::new();
    for (name, rows) in [("a", 5000), ("b", 5000), ("c", 2)] {
        let path = folder.path().join(format!("{name}.parquet")).display().to_string();
        let query = format!("SELECT value AS {name}_id, value % 10 AS {name}_digit FROM range({rows})");
        context.sql(&format!("COPY ({query}) TO '{path}'")).await?.collect().await?;
        frames.push(context.read_parquet(path, ParquetReadOptions::default()).await?);
    }
    let [a, b, c] = <[DataFrame; 3]>::try_from(frames).expect("there are three");
    let joined = a.join(b, JoinType::Inner, &["a_digit"], &["b_digit"], None)?.join(
        c,
        JoinType::Inner,
        &["b_id"],
        &["c_id"],
        None,
    )?;
    let counted = joined.aggregate(vec![], vec![count(col("a_id"))])?;
    let plan = show(&counted.clone().create_physical_plan().await?);
    let joins: Vec<&str> = plan.lines().filter(|line| line.contains("HashJoinExec")).collect();
    assert!(joins[0].contains("a_digit") && joins[1].contains("c_id"), "{plan}");
    assert_eq!(cells(counted).await?, "1000");
    Ok(())
}

#[tokio::test]
async fn what_the_algebra_cannot_hold_is_left_to_the_stock_rules() -> Result<()> {
    let context = session(Options::default()).await?;
    let too_wide = (0..13).map(|it| format!("id / {}", it + 1)).collect::<Vec<_>>().join(", ");
    let frame =
        context.sql(&format!("SELECT DISTINCT count(*) FROM owners WHERE id = 1 GROUP BY CUBE ({too_wide})")).await?;
    assert!(!show(&frame.clone().create_physical_plan().await?).contains('#'));
    assert_eq!(cells(frame).await?, "1");
    Ok(())
}

#[tokio::test]
async fn a_failing_provider_fails_the_query() -> Result<()> {
    let failing = Provider::new("failing").on::<RowCount, Scan>(|_, _| Err(MetadataError::handler("no catalog")));
    let context = session(Options::default().with_providers(Providers::built_in().with_first(failing))).await?;
    let error = context.sql("SELECT * FROM pets JOIN owners ON owner = id").await?.collect().await.unwrap_err();
    assert!(error.to_string().contains("no catalog"), "{error}");
    Ok(())
}

#[tokio::test]
async fn batches_have_the_nullability_that_the_frame_states() -> Result<()> {
    let context = session(Options::default()).await?;
    let frame =
        context.sql("SELECT count(*) AS n FROM pets LEFT JOIN owners ON false WHERE coalesce(id, 1) = 1").await?;
    let casted = context.sql("SELECT pet, CASE WHEN age IS NULL THEN 0 ELSE age END AS age FROM pets").await?;
    for frame in [frame, casted] {
        let stated = frame.schema().as_arrow().clone();
        assert!(frame.collect().await?.iter().all(|batch| stated.contains(&batch.schema())));
    }
    let none = "SELECT (SELECT pet FROM pets WHERE age > 99) AS pet";
    context.sql(&format!("CREATE TABLE unknown AS {none}")).await?.collect().await?;
    assert_eq!(cells(context.sql("SELECT pet IS NULL FROM unknown").await?).await?, "true");
    Ok(())
}

#[tokio::test]
async fn an_aggregate_in_the_place_of_a_built_in_one_is_not_taken_for_that() -> Result<()> {
    /// Counts rows, with NULLs too.
    #[derive(Debug, Default)]
    struct Rows(i64);

    impl Accumulator for Rows {
        fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
            self.0 += values[0].len() as i64;
            Ok(())
        }

        fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
            self.0 += states[0].as_primitive::<Int64Type>().values().iter().sum::<i64>();
            Ok(())
        }

        fn state(&mut self) -> Result<Vec<ScalarValue>> {
            Ok(vec![self.0.into()])
        }

        fn evaluate(&mut self) -> Result<ScalarValue> {
            Ok(self.0.into())
        }

        fn size(&self) -> usize {
            size_of::<Self>()
        }
    }

    let (context, whole) = (session(Options::default()).await?, vec![DataType::Int64]);
    let start: AccumulatorFactoryFunction = Arc::new(|_| Ok(Box::new(Rows::default())));
    let rows = create_udaf("sum", whole.clone(), DataType::Int64.into(), Volatility::Immutable, start, whole.into());
    context.register_udaf(rows);
    assert_eq!(cells(context.sql("SELECT sum(id) FILTER (WHERE id > 1) FROM owners").await?).await?, "2");
    Ok(())
}
