//! The tables and queries of `benches/peers/calcite`, whose README describes them.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Constraint, Constraints, Statistics, project_schema};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::prelude::SessionConfig;
use vaterite_datafusion::{AnalyzeOptions, Options, TableEnvironment};
use vaterite_engine_benches::Outcome;

const TABLES: usize = 12;
const WARM_UP_LAPS: usize = 50;
const LAPS: usize = 200;

fn rows(table: usize) -> usize {
    if table == 0 { 10_000_000 } else { 1000 << (7 * table % 11) }
}

/// A table with statistics and no data.
#[derive(Debug)]
struct Described {
    schema: SchemaRef,
    statistics: Statistics,
    key: Constraints,
}

/// The name and the number of distinct values of each column.
fn columns(table: usize) -> Vec<(String, usize)> {
    let referred = if table == 0 { 1..TABLES } else { table + 1..TABLES.min(table + 2) };
    let references = referred.map(|other| (format!("k{other}"), rows(table).min(rows(other))));
    [("id".to_owned(), rows(table)), ("v".to_owned(), 100)].into_iter().chain(references).collect()
}

impl Described {
    fn new(table: usize) -> Self {
        let columns = columns(table);
        let column = |&(_, distinct): &(String, usize)| {
            ColumnStatistics::new_unknown()
                .with_distinct_count(Precision::Exact(distinct))
                .with_null_count(Precision::Exact(0))
                .with_min_value(Precision::Exact(1i64.into()))
                .with_max_value(Precision::Exact((distinct as i64).into()))
        };
        let (num_rows, column_statistics) = (Precision::Exact(rows(table)), columns.iter().map(column).collect());
        let fields: Vec<Field> = columns.iter().map(|(name, _)| Field::new(name, DataType::Int64, false)).collect();
        Self {
            schema: Arc::new(Schema::new(fields)),
            statistics: Statistics { num_rows, total_byte_size: Precision::Absent, column_statistics },
            key: Constraints::new_unverified(vec![Constraint::PrimaryKey(vec![0])]),
        }
    }
}

#[async_trait]
impl TableProvider for Described {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.key)
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.statistics.clone())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(EmptyExec::new(project_schema(&self.schema, projection)?)))
    }
}

fn query(tables: usize, referrer: fn(usize) -> usize) -> String {
    let values: String = (1..tables).map(|table| format!(", t{table}.v")).collect();
    let join = |table| format!(" JOIN t{table} ON t{}.k{table} = t{table}.id", referrer(table));
    format!("SELECT t0.id{values} FROM t0{}", (1..tables).map(join).collect::<String>())
}

/// What Vaterite knows of the tables.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Knowledge {
    /// What Flink is given: rows, keys, and each column's distinct values and range.
    Declared,
    /// What `analyze` finds in tables with those figures, samples included.
    Analyzed,
}

async fn analyzed() -> Outcome<vaterite_datafusion::Statistics> {
    let folder = tempfile::tempdir()?;
    let environment = TableEnvironment::new(Options::default());
    for table in 0..TABLES {
        // Each column goes through its values in an order of its own. The steps are primes that divide no count.
        let steps = [1, 7919, 104_729, 1_299_709, 15_485_863, 3571, 611_953, 86_243, 44_497, 21_701, 9973, 4253, 2203];
        let value = |((name, distinct), step): (_, u32)| format!("value * {step} % {distinct} + 1 AS {name}");
        let values: Vec<String> = columns(table).into_iter().zip(steps).map(value).collect();
        let file = folder.path().join(format!("t{table}.parquet"));
        let copy = format!("COPY (SELECT {} FROM range({})) TO '{}'", values.join(", "), rows(table), file.display());
        environment.run_script(&copy).await?;
    }
    environment.register_folder(folder.path())?;
    let keys: String = (0..TABLES).map(|table| format!("ALTER TABLE t{table} ADD PRIMARY KEY (id);")).collect();
    environment.declare_script(&keys).await?;
    Ok(environment.analyze(&AnalyzeOptions::default()).await?)
}

/// The cases take turns, as Flink's do.
pub(crate) async fn our_times(knowledge: Knowledge) -> Outcome<Vec<(String, Vec<Duration>)>> {
    let environment =
        TableEnvironment::new(Options::default().with_session(SessionConfig::new().with_target_partitions(8)));
    match knowledge {
        Knowledge::Declared => (0..TABLES).try_for_each(|table| {
            environment.register_provider(&format!("t{table}"), Arc::new(Described::new(table)))
        })?,
        Knowledge::Analyzed => _ = environment.load_statistics(&analyzed().await?).await?,
    }
    let chains = [4, 8, 12].map(|tables| (format!("chain{tables}"), query(tables, |table| table - 1)));
    let stars = [4, 8, 12].map(|tables| (format!("star{tables}"), query(tables, |_| 0)));
    let cases = [chains, stars].concat();

    let mut times = vec![Vec::new(); cases.len()];
    for lap in 0..WARM_UP_LAPS + LAPS {
        for ((case, sql), times) in cases.iter().zip(&mut times) {
            let explanation = environment.explain_script(sql).await?.remove(0);
            if let Some(reason) = explanation.fallback {
                return Err(format!("{case} was left to stock planning: {reason}").into());
            }
            times.extend((lap >= WARM_UP_LAPS).then_some(explanation.planning));
        }
    }
    Ok(cases.into_iter().map(|(case, _)| case).zip(times).collect())
}

/// The milliseconds of each of Flink's cases.
pub(crate) fn flink_times() -> Outcome<Vec<(String, f64)>> {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/calcite/run"));
    let output = command.arg("planning").env("SCALE", "5").stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err("Flink's benchmark failed".into());
    }
    let case = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
        [name, value, "ms"] => Ok((name.to_owned(), value.parse()?)),
        _ => Err(format!("Flink's benchmark printed `{line}`").into()),
    };
    String::from_utf8(output.stdout)?.lines().map(case).collect()
}
