//! `analyze`.

use std::io::{self, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};
use vaterite::failure::Failure;
use vaterite::setup::load_tables;
use vaterite_datafusion::{AnalyzeOptions, Options, Progress, Samples, Statistics, TableEnvironment};

use crate::arguments::Analysis;

const BAR: &str = "{prefix:10} [{bar:30}] {percent:>3}% {elapsed:>4} {wide_msg}";

pub(crate) async fn analyze(arguments: &Analysis) -> Result<(), Failure> {
    let environment = TableEnvironment::new(Options::default().with_csv_overrides(&arguments.tables.csv)?);
    load_tables(&environment, &arguments.tables, None).await?;

    // It draws only on a terminal.
    let bar = ProgressBar::no_length();
    bar.set_style(ProgressStyle::with_template(BAR).expect("the template is valid").progress_chars("=> "));
    let samples = if arguments.no_samples { Samples::Omit } else { Samples::Keep };
    let options = AnalyzeOptions::default().with_sample_rows(arguments.sample_rows).with_seed(arguments.seed);
    let options = options.with_samples(samples).with_progress(shown_on(bar.clone()));
    let outcome = environment.analyze(&options).await;
    bar.finish_and_clear();

    let statistics = outcome?;
    if statistics.tables().all(|table| table.rows.is_none()) {
        let folders: Vec<_> = arguments.tables.data.iter().map(|folder| folder.display().to_string()).collect();
        return Err(Failure::other(format!("there is no Parquet or CSV file in {}", folders.join(", "))));
    }
    statistics.write(&arguments.out)?;
    // A report that cannot be written must not fail a file that was.
    let _ = report(&statistics, samples, &arguments.out, &mut io::stderr());
    Ok(())
}

fn shown_on(bar: ProgressBar) -> impl Fn(Progress<'_>) {
    move |progress| {
        bar.set_prefix(progress.stage.to_string());
        bar.set_message(progress.table.to_owned());
        bar.set_length(progress.rows_expected);
        bar.set_position(progress.rows_read);
    }
}

fn report(statistics: &Statistics, samples: Samples, path: &Path, out: &mut impl Write) -> io::Result<()> {
    let rows: u64 = statistics.tables().filter_map(|table| table.rows).sum();
    let tables = statistics.tables().count() as u64;
    let path = path.display();
    writeln!(out, "wrote {path}: statistics of {} in {}", counted(rows, "row"), counted(tables, "table"))?;
    if samples == Samples::Omit {
        return writeln!(out, "note: it has no sampled rows, but contains extreme and common values of the data");
    }
    let stored = counted(statistics.tables().map(|table| table.stored_rows as u64).sum(), "row");
    writeln!(out, "note: it contains {stored} of the data, so guard it as you do the data; --no-samples omits them")
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
