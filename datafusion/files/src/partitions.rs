//! Columns in the names of folders, as Hive writes them: `year=2024/city=New%20York/part-0.parquet`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;

use crate::{Error, Result};

pub(crate) const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Debug)]
pub(crate) struct Partitions {
    files: usize,
    /// Each has a value for each file.
    columns: Vec<(FieldRef, ArrayRef)>,
}

/// The keys and values of the folders between `root` and `file`, if each has them.
fn pairs<'a>(root: &Path, file: &'a Path) -> Option<Vec<(&'a str, &'a str)>> {
    let folders = file.strip_prefix(root).ok()?.parent()?.iter();
    folders.map(|name| name.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())).collect()
}

/// The keys of the folders between `root` and `file`. There are none unless each has one.
pub fn keys_between(root: &Path, file: &Path) -> Vec<String> {
    pairs(root, file).into_iter().flatten().map(|(key, _)| unescaped(key)).collect()
}

fn unescaped(value: &str) -> String {
    percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned()
}

/// Numbers or dates if they are written just as those print, so that `month=01` keeps its zero.
fn typed(values: ArrayRef) -> ArrayRef {
    let prints_alike = |it: &ArrayRef| cast(it, &DataType::Utf8).is_ok_and(|printed| *printed == *values);
    let mut candidates = [DataType::Int64, DataType::Date32].into_iter().filter_map(|to| cast(&values, &to).ok());
    candidates.find(|it| it.null_count() < it.len() && prints_alike(it)).unwrap_or(values.clone())
}

impl Partitions {
    /// There are no columns unless all files are below the same keys.
    pub(crate) fn of(root: &Path, files: &[PathBuf]) -> Self {
        let all: Vec<_> = files.iter().map(|file| pairs(root, file).unwrap_or_default()).collect();
        let keys = |pairs: &Vec<(&str, &str)>| pairs.iter().map(|(key, _)| (*key).to_owned()).collect::<Vec<_>>();
        let shared = all.first().map(keys).filter(|first| all.iter().all(|other| keys(other) == *first));
        let shared = shared.filter(|keys| keys.iter().enumerate().all(|(depth, key)| !keys[..depth].contains(key)));
        let column = |(depth, key): (usize, String)| {
            let values = all.iter().map(|pairs| Some(pairs[depth].1).filter(|it| *it != NULL).map(unescaped));
            let values = typed(Arc::new(values.collect::<StringArray>()));
            (Arc::new(Field::new(unescaped(&key), values.data_type().clone(), true)), values)
        };
        Self { files: files.len(), columns: shared.into_iter().flatten().enumerate().map(column).collect() }
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &FieldRef> {
        self.columns.iter().map(|(field, _)| field)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.fields().map(|field| field.name().clone()).collect()
    }

    pub(super) fn values(&self, column: usize) -> &ArrayRef {
        &self.columns[column].1
    }

    /// Whether the name of each folder is what DataFusion would make of its value, or so odd that it makes nothing of it.
    pub(super) fn are_predictable(&self, root: &Path, files: &[PathBuf]) -> bool {
        let is_simple = |value: &str| value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        self.columns.iter().enumerate().all(|(depth, (_, values))| {
            let Ok(printed) = cast(values, &DataType::Utf8) else { return false };
            files.iter().zip(printed.as_string::<i32>()).all(|(file, printed)| {
                let written = pairs(root, file).map(|pairs| pairs[depth].1);
                let is_exact = !values.data_type().is_floating() && written == printed;
                printed.is_none_or(|it| (is_exact && is_simple(it)) || it.contains(' ') || !it.is_ascii())
            })
        })
    }

    /// Leaves out the columns that the files have themselves.
    pub(crate) fn without(&self, stored: &Schema) -> Self {
        let is_stored = |key: &Field| stored.fields().iter().any(|field| field.name().eq_ignore_ascii_case(key.name()));
        Self { files: self.files, columns: self.columns.iter().filter(|(key, _)| !is_stored(key)).cloned().collect() }
    }

    /// Gives the columns that `schema` has their types there.
    pub(super) fn typed_as(mut self, schema: &Schema, root: &Path) -> Result<Self> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        for (key, values) in &mut self.columns {
            if let Some(field) = schema.fields().iter().find(|it| it.name().eq_ignore_ascii_case(key.name())) {
                let text = cast(values, &DataType::Utf8)?;
                *values = cast_with_options(&text, field.data_type(), &strict).map_err(|it| Error::file(root, it))?;
                *key = Arc::new(Field::new(field.name(), field.data_type().clone(), true));
            }
        }
        Ok(self)
    }

    /// Likewise where each value is written just as that type prints it. Files that were added may have had another.
    pub(super) fn typed_if_exact(mut self, schema: &Schema) -> Self {
        for (key, values) in &mut self.columns {
            let Some((_, field)) = schema.column_with_name(key.name()) else { continue };
            let Ok(text) = cast(values, &DataType::Utf8) else { continue };
            let prints_alike = |typed: &ArrayRef| cast(typed, &DataType::Utf8).is_ok_and(|printed| *printed == *text);
            if let Some(typed) = cast(&text, field.data_type()).ok().filter(prints_alike) {
                *values = typed;
                *key = Arc::new(field.clone());
            }
        }
        self
    }

    /// Whether the folder of a file is enough to evaluate `filter`.
    pub(super) fn decide(&self, filter: &Expr) -> bool {
        let columns = filter.column_refs();
        let is_key = |name: &String| self.fields().any(|field| field.name() == name);
        !columns.is_empty() && columns.iter().all(|column| is_key(&column.name)) && !filter.is_volatile()
    }

    pub(super) fn files_that_may_pass(&self, filters: &[Expr], state: &dyn Session) -> Vec<usize> {
        let evaluate = |filter: &Expr| -> Result<ArrayRef> {
            let schema = Arc::new(Schema::new(self.fields().cloned().collect::<Vec<_>>()));
            let batch = RecordBatch::try_new(schema.clone(), self.columns.iter().map(|it| it.1.clone()).collect())?;
            let filter = state.create_physical_expr(unnormalize_col(filter.clone()), &DFSchema::try_from(schema)?)?;
            Ok(filter.evaluate(&batch)?.into_array(self.files)?)
        };
        let mut files: Vec<_> = (0..self.files).collect();
        // A filter that fails here prunes nothing. It is evaluated on the rows anyway.
        for passes in filters.iter().filter(|filter| self.decide(filter)).filter_map(|it| evaluate(it).ok()) {
            files.retain(|&file| passes.as_boolean_opt().is_none_or(|it| it.is_valid(file) && it.value(file)));
        }
        files
    }
}
