//! Checks that Vaterite plans every query in a folder, and on request that it returns the rows that stock does.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use vaterite_algebra::Plan;
use vaterite_datafusion::{Optimizer, Options, QueryResult, Statement, TableEnvironment};
use vaterite_engine_benches::{Outcome, query_files, run_main};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Fails if a query does not import as written, is left to stock planning, or has a node without finite estimates.
#[derive(Parser)]
struct Arguments {
    /// Files of SQL, or folders of them
    #[arg(required = true)]
    queries: Vec<PathBuf>,
    /// A folder of tables
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// CREATE TABLE and ALTER TABLE statements
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Also run each query, and compare its rows with those of stock DataFusion, in any order
    #[arg(long)]
    compare: bool,
}

/// Time spent on all queries so far.
#[derive(Default)]
struct Totals {
    planning: Duration,
    ours: Duration,
    stock: Duration,
}

fn main() -> Outcome<ExitCode> {
    let arguments = Arguments::parse();
    run_main(move || async move { check_all(&arguments).await })
}

async fn check_all(arguments: &Arguments) -> Outcome<ExitCode> {
    let ours = environment(arguments, Optimizer::Vaterite).await?;
    let stock = if arguments.compare { Some(environment(arguments, Optimizer::Stock).await?) } else { None };
    let (files, mut totals, mut failures) = (query_files(&arguments.queries)?, Totals::default(), 0);
    for file in &files {
        if let Err(cause) = check(file, &ours, stock.as_ref(), &mut totals).await {
            println!("{}: {cause}", file.display());
            failures += 1;
        }
    }
    println!("{} of {} files passed; planning took {:.2?}", files.len() - failures, files.len(), totals.planning);
    if arguments.compare {
        println!("planning and running took {:.2?}, and stock {:.2?}", totals.ours, totals.stock);
    }
    Ok(if failures == 0 && !files.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn environment(arguments: &Arguments, optimizer: Optimizer) -> Outcome<TableEnvironment> {
    let environment = TableEnvironment::new(Options::default().with_optimizer(optimizer));
    if let Some(folder) = &arguments.data {
        environment.register_folder(folder)?;
    }
    if let Some(schema) = &arguments.schema {
        environment.declare_script(&fs::read_to_string(schema)?).await?;
    }
    Ok(environment)
}

async fn check(file: &Path, ours: &TableEnvironment, stock: Option<&TableEnvironment>, totals: &mut Totals) -> Outcome {
    for statement in Statement::split(&fs::read_to_string(file)?) {
        let Some(explanation) = ours.explain(&statement).await? else { continue };
        totals.planning += explanation.planning;
        let is_finite = |estimate: Option<f64>| estimate.is_some_and(f64::is_finite);
        if let Some(reason) = explanation.fallback {
            return Err(format!("left to stock planning: {reason}").into());
        }
        if let Some((_, node)) = explanation.plan.walk().find(|(_, it)| !is_finite(it.rows) || !is_finite(it.bytes)) {
            return Err(format!("{} {} has {:?} rows and {:?} bytes", node.op, node.id, node.rows, node.bytes).into());
        }

        let plan = Plan::new();
        let root = ours.import(&plan, &statement).await.map_err(|cause| format!("importing it as written: {cause}"))?;
        if !plan.node(root).outer_columns().is_empty() {
            return Err("imported as written, it reads a column that nothing provides".into());
        }

        let run = ours.run(&statement).await?.ok_or("it is no query")?;
        if let Some(reason) = run.fallback() {
            return Err(format!("left to stock planning: {reason}").into());
        }
        if let Some(stock) = stock {
            let (found, expected) = (run.collect().await?, stock.run(&statement).await?.ok_or("it is no query")?);
            let expected = expected.collect().await?;
            totals.ours += found.planning + found.execution;
            totals.stock += expected.planning + expected.execution;
            compare(&found, &expected)?;
        }
    }
    Ok(())
}

fn compare(found: &QueryResult, expected: &QueryResult) -> Outcome {
    let columns = |result: &QueryResult| -> Vec<String> {
        result.schema.fields().iter().map(|field| format!("{} {}", field.name(), field.data_type())).collect()
    };
    if columns(found) != columns(expected) {
        return Err(format!("its columns are {:?}, and stock's {:?}", columns(found), columns(expected)).into());
    }
    let (found, expected) = (sorted_rows(found)?, sorted_rows(expected)?);
    if found.len() != expected.len() {
        return Err(format!("it has {} rows, and stock {}", found.len(), expected.len()).into());
    }
    match found.iter().zip(&expected).find(|(found, expected)| found != expected) {
        Some((found, expected)) => Err(format!("it has the row {found:?}, and stock {expected:?}").into()),
        None => Ok(()),
    }
}

/// Doubles are cut to nine digits, since a sum depends on the order of its terms.
fn sorted_rows(result: &QueryResult) -> Outcome<Vec<Vec<String>>> {
    let options = FormatOptions::default().with_null("NULL");
    let mut rows = Vec::new();
    for batch in &result.batches {
        let start = rows.len();
        rows.resize(start + batch.num_rows(), Vec::new());
        for array in batch.columns() {
            let formatter = ArrayFormatter::try_new(array, &options)?;
            for (position, row) in rows[start..].iter_mut().enumerate() {
                row.push(match array.as_primitive_opt::<Float64Type>() {
                    Some(doubles) if array.is_valid(position) => format!("{:.8e}", doubles.value(position)),
                    _ => formatter.value(position).to_string(),
                });
            }
        }
    }
    rows.sort();
    Ok(rows)
}
