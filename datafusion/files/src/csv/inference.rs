//! One pass over the files of a table, to find out how to read them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use hashbrown::HashSet;

use super::CsvOptions;
use super::candidates::{Candidates, is_value};
use super::convert::{is_text, unpadded};
use super::layout::Layout;
use super::records::Patience;
use super::resolve::{ColumnFormat, Resolver};
use super::rows::Rows;
use super::text::Text;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct InferredSchema {
    pub(super) options: CsvOptions,
    pub(super) files: Vec<(PathBuf, Layout)>,
    pub(crate) schema: SchemaRef,
    pub(super) columns: Vec<ColumnFormat>,
    /// The rows and each column's bytes, if all were seen.
    pub(super) size: Option<(usize, Vec<usize>)>,
    is_tidy: bool,
}

/// Ends a pass that nobody waits for any more.
struct Abandon(Arc<AtomicBool>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(super) fn open(path: &Path, options: &CsvOptions) -> Result<Text> {
    Ok(Text::new(File::open(path).map_err(|cause| Error::file(path, cause))?, options.encoding))
}

impl InferredSchema {
    /// Of the `declared` columns, those that are `in_folders` need not be in the files.
    pub(crate) async fn of(
        paths: Vec<PathBuf>,
        options: CsvOptions,
        declared: Option<SchemaRef>,
        in_folders: Vec<String>,
    ) -> Result<Self> {
        let guard = Abandon(Arc::default());
        let is_abandoned = guard.0.clone();
        let work = move || {
            let declared = declared.map(|it| stored(it.fields(), &in_folders, &paths[0], &options)).transpose()?;
            Self::read(&paths, options, declared, &is_abandoned)
        };
        let outcome = tokio::task::spawn_blocking(work).await;
        outcome.map_err(|cause| datafusion::error::DataFusionError::ExecutionJoin(Box::new(cause)))?
    }

    /// If Arrow's reader would give the same rows with this `delimiter`, whether it has to skip a header.
    pub(crate) fn header_if_tidy(&self, delimiter: u8) -> Option<bool> {
        let has_header = self.files[0].1.header.is_some();
        let is_alike = |it: &Layout| it.delimiter == delimiter && it.header.is_some() == has_header;
        (self.is_tidy && self.files.iter().all(|(_, layout)| is_alike(layout))).then_some(has_header)
    }

    fn read(
        paths: &[PathBuf],
        options: CsvOptions,
        declared: Option<Fields>,
        is_abandoned: &AtomicBool,
    ) -> Result<Self> {
        let declared_names = declared.as_ref().map(names_of);
        let mut names = declared_names.clone();
        let mut files = Vec::new();
        let mut candidates = Vec::new();
        let mut total = 0;
        let mut is_tidy = true;
        let mut is_complete = true;
        for path in paths {
            let fault = |cause| Error::file(path, cause);
            let mut text = open(path, &options)?;
            let layout = Layout::of(&mut text, &options, declared_names.as_deref(), Patience::Wait).map_err(fault)?;
            if declared.is_none() && layout.width > 0 {
                let own = column_names(&layout);
                if options.header.is_none() && own.iter().all(|name| is_value(name)) {
                    let advice = "set --csv header=false if it is a row, or else --csv header=true";
                    tracing::warn!(
                        "{}: line {} has only values, and is taken for the header; {advice}",
                        path.display(),
                        layout.first_line
                    );
                }
                if *names.get_or_insert_with(|| own.clone()) != own {
                    return Err(fault("its header differs from that of the files beside it".to_owned()));
                }
            }
            let width = names.as_ref().map_or(0, Vec::len);
            let is_padded = layout.is_padded();
            candidates.resize_with(width, Candidates::default);
            let text_columns = declared.iter().flatten().map(|field| is_text(field.data_type()));
            candidates.iter_mut().zip(text_columns).for_each(|(column, is_text)| column.has_text = is_text);

            let mut rows = Rows::new(text, layout.clone(), width, &options);
            let mut count = 0;
            let mut total_line = None;
            while let Some(record) = rows.next(Patience::Wait).map_err(fault)? {
                if Some(count) == options.sample_rows || is_abandoned.load(Ordering::Relaxed) {
                    is_complete = false;
                    break;
                }
                // It is out of place: text below values, or with gaps where no sum makes sense.
                let stands_out = || candidates[0].is_typed() || record.cells().any(str::is_empty);
                total_line = (count > 0 && record.is_total() && stands_out()).then_some(record.line);
                for (column, cell) in candidates.iter_mut().zip(record.cells()) {
                    let cell = if is_padded { unpadded(cell) } else { cell };
                    column.add(cell, (path, record.line), declared.is_some(), &options);
                }
                count += 1;
            }
            if let Some(line) = total_line.filter(|_| options.keep_totals.is_none()) {
                let advice = "set --csv keep_totals=false to skip it, or --csv keep_totals=true";
                return Err(fault(format!("line {line}: the last row looks like one of totals; {advice}")));
            }
            if let Some(line) = rows.doubtful_line {
                let advice = "set --csv keep_empty_rows=true to read them as rows of NULLs";
                tracing::warn!(
                    "{}: rows without any value are skipped, first at line {line}; {advice}",
                    path.display()
                );
            }
            (total, is_tidy) = (total + count as usize, is_tidy && rows.is_tidy());
            files.push((path.clone(), layout));
        }
        let names = names.ok_or_else(|| Error::file(&paths[0], "the file is empty"))?;

        let delimiter = files.iter().map(|(_, layout)| layout.delimiter).find(|&it| it != b',').unwrap_or(b',');
        let resolver = Resolver { columns: &candidates, delimiter, options: &options };
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (position, (name, column)) in names.iter().zip(&candidates).enumerate() {
            let declared = declared.as_ref().map(|fields| &fields[position]);
            let format = resolver.resolve(name, column, declared.map(|field| field.data_type()));
            fields.push(declared.cloned().unwrap_or_else(|| Field::new(name, format.data_type.clone(), true).into()));
            is_tidy &= format.is_tidy;
            columns.push(format);
        }
        // A delimiter at the end of each line makes no column.
        let header = files[0].1.header.as_deref().filter(|_| declared.is_none()).unwrap_or_default();
        while let Some(last @ 1..) = fields.len().checked_sub(1)
            && header.get(last).is_some_and(|name| name.trim().is_empty())
            && candidates[last].bytes == 0
        {
            fields.pop();
            is_tidy = false;
        }
        let size = is_complete.then(|| (total, candidates.iter().map(|column| column.bytes).collect()));
        Ok(Self { options, files, schema: Arc::new(Schema::new(fields)), columns, size, is_tidy })
    }
}

pub(super) fn names_of(fields: &Fields) -> Vec<String> {
    fields.iter().map(|field| field.name().clone()).collect()
}

/// The declared columns that are in the file at `path`.
fn stored(declared: &Fields, in_folders: &[String], path: &Path, options: &CsvOptions) -> Result<Fields> {
    let is_in_folders = |name: &str| in_folders.iter().any(|key| key.eq_ignore_ascii_case(name));
    let others: Fields = declared.iter().filter(|field| !is_in_folders(field.name())).cloned().collect();
    if others.len() == declared.len() {
        return Ok(others);
    }
    let layout = Layout::of(&mut open(path, options)?, options, Some(&names_of(declared)), Patience::Wait);
    Ok(if layout.is_ok_and(|it| it.width >= declared.len()) { declared.clone() } else { others })
}

/// The names in the header without the spaces around them, and numbered where they repeat.
fn column_names(layout: &Layout) -> Vec<String> {
    let Some(header) = &layout.header else { return (1..=layout.width).map(|it| format!("column_{it}")).collect() };
    let written: HashSet<_> = header.iter().map(|name| unpadded(name)).collect();
    let mut taken = HashSet::new();
    let unique = |(name, position): (&String, usize)| {
        let mut name = unpadded(name).to_owned();
        if !taken.insert(name.clone()) {
            name = format!("{}_{position}", if name.is_empty() { "column" } else { &name });
            while written.contains(&*name) {
                name.push('_');
            }
        }
        name
    };
    header.iter().zip(1..).map(unique).collect()
}
