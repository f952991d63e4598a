//! What Arrow's JSON writer and DataFusion's table of JSON files would lose in silence.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, make_array};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Float64Type};

use crate::folder::{Contents, GZIP_MARK, file_type_of};
use crate::{Error, Result};

/// The names of all files that [`file_type_of`] takes for JSON.
const PATTERN: &str = "*.*[jJ][sS][oO][nN]*";

/// The local files of a table of JSON lines.
pub(crate) struct JsonFiles {
    files: Vec<PathBuf>,
    others: Vec<PathBuf>,
    pub(crate) is_gzip: bool,
}

impl JsonFiles {
    /// Those at `root`. It fails if only some are compressed, as DataFusion reads all files of a table alike.
    pub(crate) fn at(root: &Path) -> Result<Self> {
        let all = if root.is_dir() { Contents::of(root)?.others } else { vec![root.to_owned()] };
        let (files, others): (Vec<_>, _) =
            all.into_iter().partition(|file| file == root || file_type_of(file) == Some("json"));
        let [mut plain, mut compressed] = [None, None];
        for file in &files {
            let mut start = Vec::new();
            let read = File::open(file).and_then(|it| it.take(GZIP_MARK.len() as u64).read_to_end(&mut start));
            if read.map_err(|cause| Error::file(file, cause))? > 0 {
                if start == GZIP_MARK { &mut compressed } else { &mut plain }.get_or_insert(file);
            }
        }
        if let Some((plain, compressed)) = plain.zip(compressed) {
            let cause = format!("it is compressed, and {} is not; a table of JSON needs all alike", plain.display());
            return Err(Error::file(compressed, cause));
        }
        Ok(Self { is_gzip: compressed.is_some(), files, others })
    }

    /// A pattern for all of them below the folder `root`, if DataFusion would leave some out for their names.
    pub(crate) fn pattern(&self, root: &Path) -> Result<Option<String>> {
        let usual = if self.is_gzip { ".json.gz" } else { ".json" };
        if !root.is_dir() || self.files.iter().all(|file| file.to_string_lossy().ends_with(usual)) {
            return Ok(None);
        }
        let matches =
            |file: &&PathBuf| file.file_name().is_some_and(|it| it.to_string_lossy().to_lowercase().contains("json"));
        match self.others.iter().find(matches) {
            Some(other) => Err(Error::file(other, "it may be a copy; move it, or give it the extension of JSON")),
            None => Ok(Some(root.join(PATTERN).display().to_string())),
        }
    }
}

/// Fails at NaN or an infinity, which would be `null`, and at a time out of range, which would be the text of an error.
pub(crate) fn check_writable(rows: &RecordBatch) -> Result<()> {
    let mut columns = rows.columns().iter().zip(rows.schema_ref().fields());
    columns.try_for_each(|(values, field)| check(values, field.name()))
}

fn check(values: &ArrayRef, column: &str) -> Result<()> {
    let refusal = |what: &str| Error::sql(format!("JSON has no {what}, which column `{column}` holds"));
    match values.data_type() {
        DataType::Dictionary(_, entries) => check(&cast(values, entries)?, column),
        float if float.is_floating() => {
            let numbers = cast(values, &DataType::Float64)?;
            let odd = numbers.as_primitive::<Float64Type>().iter().flatten().find(|it| !it.is_finite());
            odd.map_or(Ok(()), |odd| Err(refusal(&odd.to_string())))
        }
        time if time.is_temporal() => {
            let strictly = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(values, &DataType::Utf8, &strictly).map(drop).map_err(|_| refusal("time so far out"))
        }
        nested if nested.is_nested() => {
            values.to_data().child_data().iter().try_for_each(|part| check(&make_array(part.clone()), column))
        }
        _ => Ok(()),
    }
}
