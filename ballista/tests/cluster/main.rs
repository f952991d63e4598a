//! The command and the library, against a scheduler and executors that run as processes on loopback.
//!
//! The tests that need executors run with `cargo test --workspace --test cluster -- --ignored`.

mod command;
mod join_tree;
mod processes;
mod sql;
mod tpch;
mod tpch_data;

use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// A line for each row. Floats are rounded, as their sums depend on the order of the rows.
fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::default().with_null("NULL");
    let line = |batch: &RecordBatch, row| {
        let cells = batch.columns().iter().map(|array| {
            let text = ArrayFormatter::try_new(array, &options).unwrap().value(row).to_string();
            let float = text.parse::<f64>().ok().filter(|_| *array.data_type() == DataType::Float64);
            float.map_or(text, |float| format!("{float:.8e}"))
        });
        cells.collect::<Vec<_>>().join("|")
    };
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| line(batch, row))).collect()
}

/// Unoptimized, DataFusion's recursion outgrows the stack of a test.
fn block_on(test: impl AsyncFnOnce() + Send + 'static) {
    let run = || tokio::runtime::Runtime::new().unwrap().block_on(test());
    if let Err(panic) = std::thread::Builder::new().stack_size(256 << 20).spawn(run).unwrap().join() {
        std::panic::resume_unwind(panic);
    }
}
