//! What `run` shows of a stream.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use futures::TryStreamExt;
use vaterite::arguments::RowFormat;
use vaterite::failure::{Failure, warn};
use vaterite::render::{csv, json, text};
use vaterite_datafusion::{Error, Run, TableEnvironment};

/// The first wait for a report of late rows. Each one that is made doubles it, up to the longest.
const REPORT_AFTER: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub(crate) async fn print_changes(
    run: Run,
    format: RowFormat,
    blame: impl Fn(Error) -> Failure,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let kind = Arc::new(Field::new("op", DataType::Utf8, false));
    let with_kind = Arc::new(Schema::new([&[kind], &run.schema().fields()[..]].concat()));
    if let RowFormat::Csv = format {
        csv::header(&with_kind, out)?;
        out.flush()?;
    }
    let mut all = run.changes().map_err(&blame)?;
    while let Some(changes) = all.try_next().await.map_err(&blame)? {
        match format {
            RowFormat::Text => text::changes(&changes, out)?,
            RowFormat::Json => json::changes(&changes, out)?,
            RowFormat::Csv => {
                let kinds: ArrayRef =
                    Arc::new(StringArray::from_iter_values(changes.kinds.iter().map(ToString::to_string)));
                csv::rows(&RecordBatch::try_new(with_kind.clone(), [&[kinds], changes.rows.columns()].concat())?, out)?;
            }
        }
        out.flush()?;
    }
    Ok(())
}

/// Awaits `work`, and warns of the rows that it drops: from time to time, since it may never end, and at its end.
pub(crate) async fn reporting_late_rows<T>(
    environment: &TableEnvironment,
    place: &str,
    work: impl Future<Output = T>,
) -> T {
    let earlier = environment.late_rows();
    let mut reported = 0;
    let mut wait = REPORT_AFTER;
    let mut work = std::pin::pin!(work);
    loop {
        let outcome = tokio::time::timeout(wait, &mut work).await;
        let late = environment.late_rows() - earlier;
        if late > std::mem::replace(&mut reported, late) {
            let rows = if late == 1 { "row" } else { "rows" };
            warn(format_args!("{place}: dropped {late} late {rows} so far, behind the watermark"));
            wait = LONGEST_SILENCE.min(2 * wait);
        }
        if let Ok(outcome) = outcome {
            return outcome;
        }
    }
}
