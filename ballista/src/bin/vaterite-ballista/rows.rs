//! The rows of a job, as `vaterite run` prints them.

use std::io::Write;

use datafusion::arrow::array::Array;
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;
use serde_json::json;
use vaterite_ballista::FinishedJob;

use crate::failure::Failure;
use crate::milliseconds;

pub(crate) fn text(job: &FinishedJob, out: &mut impl Write) -> Result<(), Failure> {
    // The header comes from the first batch, so there has to be one.
    let batches = [&[RecordBatch::new_empty(job.schema.clone())][..], &job.batches].concat();
    let table = pretty_format_batches_with_options(&batches, &FormatOptions::default().with_null("NULL"))?;
    Ok(writeln!(out, "{table}")?)
}

/// NULL is an empty field, and empty text is `""`.
pub(crate) fn csv(job: &FinishedJob, out: &mut impl Write) -> Result<(), Failure> {
    let quoted = |text: String| match text.is_empty() || text.contains([',', '"', '\n', '\r']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text,
    };
    let header: Vec<_> = job.schema.fields().iter().map(|field| quoted(field.name().clone())).collect();
    writeln!(out, "{}", header.join(","))?;
    let options = FormatOptions::default();
    for batch in &job.batches {
        let columns = batch.columns().iter().map(|it| Ok((ArrayFormatter::try_new(it, &options)?, it.logical_nulls())));
        let columns = columns.collect::<Result<Vec<_>, Failure>>()?;
        for row in 0..batch.num_rows() {
            let fields = columns.iter().map(|(formatter, nulls)| match nulls {
                Some(nulls) if nulls.is_null(row) => Ok(String::new()),
                _ => formatter.value(row).try_to_string().map(quoted),
            });
            writeln!(out, "{}", fields.collect::<Result<Vec<_>, _>>()?.join(","))?;
        }
    }
    Ok(())
}

pub(crate) fn json(job: &FinishedJob, out: &mut impl Write) -> Result<(), Failure> {
    // Encoded ahead of writing, so that a value that cannot be leaves no half line.
    let (options, mut rows) = (EncoderOptions::default().with_explicit_nulls(true), Vec::new());
    for batch in &job.batches {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let encoders = columns.map(|(field, array)| Ok((make_encoder(field, array, &options)?, array.logical_nulls())));
        let mut encoders = encoders.collect::<Result<Vec<_>, Failure>>()?;
        for row in 0..batch.num_rows() {
            rows.extend((!rows.is_empty()).then_some(b','));
            rows.push(b'[');
            for (position, (encoder, nulls)) in encoders.iter_mut().enumerate() {
                rows.extend((position > 0).then_some(b','));
                match nulls {
                    Some(nulls) if nulls.is_null(row) => rows.extend(b"null"),
                    _ => encoder.encode(row, &mut rows),
                }
            }
            rows.push(b']');
        }
    }
    let columns: Vec<&String> = job.schema.fields().iter().map(|field| field.name()).collect();
    write!(out, r#"{{"columns":{},"rows":["#, json!(columns))?;
    out.write_all(&rows)?;
    let (planning, execution, id) = (milliseconds(job.planning), milliseconds(job.execution), job.id.to_string());
    Ok(writeln!(out, r#"],"planning_ms":{planning},"execution_ms":{execution},"fallback":null,"job":{}}}"#, json!(id))?)
}
