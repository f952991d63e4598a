//! DataFusion takes the statistics in a Parquet footer for the whole truth.
//!
//! But the bounds of floats leave out NaN, and a row group may lack a bound or its count of NULLs. By such statistics
//! it skips files, reads a column as a constant, answers `min`, `max` and `count`, and leaves out sorts. So a scan is
//! made to forget them. It skips no row groups or pages by a comparison of floats, since `float_keys` hides that.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::logical_expr::Operator;
use datafusion::parquet::basic::SortOrder;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::parquet::file::statistics::Statistics as ChunkStatistics;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, Literal, lit};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use super::float_keys::{FLOAT_KEY, holds_floats};
use super::footers::ParquetScan;

/// What a file's statistics of one column cannot be trusted for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Gaps {
    bounds: bool,
    null_count: bool,
    /// Those of a single row group mislead too.
    row_groups: bool,
}

impl Gaps {
    /// Those of the row groups, whatever the type of the column.
    pub(crate) fn of(footer: &ParquetMetaData, column: &str) -> Self {
        let leaves = footer.file_metadata().schema_descr().columns();
        let Some(leaf) = leaves.iter().position(|leaf| leaf.path().parts().first().is_some_and(|it| it == column))
        else {
            return Self::default();
        };
        // A NULL within a struct or a list is not a NULL of the column.
        if leaves[leaf].path().parts().len() > 1 {
            return Self { bounds: true, null_count: true, row_groups: false };
        }
        let chunks = footer.row_groups().iter().filter_map(|group| group.columns().get(leaf));
        chunks.filter(|chunk| chunk.num_values() > 0).map(Self::of_chunk).fold(Self::default(), Self::or)
    }

    fn of_chunk(chunk: &ColumnChunkMetaData) -> Self {
        let Some(statistics) = chunk.statistics() else {
            return Self { bounds: true, null_count: true, row_groups: false };
        };
        let nulls = statistics.null_count_opt();
        let has_values = nulls != u64::try_from(chunk.num_values()).ok();
        let has_bounds = statistics.min_bytes_opt().is_some() && statistics.max_bytes_opt().is_some();
        // Early writers compared bytes and unsigned numbers as if they had signs.
        let is_bytes = matches!(statistics, ChunkStatistics::ByteArray(_) | ChunkStatistics::FixedLenByteArray(_));
        let is_unsigned = chunk.column_descr().sort_order() == SortOrder::UNSIGNED;
        let is_misordered = has_bounds && statistics.is_min_max_deprecated() && (is_bytes || is_unsigned);
        Self {
            bounds: is_misordered || (has_values && !has_bounds),
            null_count: nulls.is_none(),
            // A missing count is read as 0.
            row_groups: is_misordered || (nulls.is_none() && chunk.column_descr().max_def_level() > 0),
        }
    }

    fn in_file(footer: Option<&ParquetMetaData>, field: &Field) -> Self {
        let unknown = Self { bounds: true, null_count: true, row_groups: false };
        let gaps = footer.map_or(unknown, |footer| Self::of(footer, field.name()));
        Self { bounds: gaps.bounds || holds_floats(field.data_type()), ..gaps }
    }

    fn or(self, other: Self) -> Self {
        Self {
            bounds: self.bounds || other.bounds,
            null_count: self.null_count || other.null_count,
            row_groups: self.row_groups || other.row_groups,
        }
    }

    pub(crate) fn forget(self, statistics: &mut ColumnStatistics) {
        if self.bounds {
            statistics.min_value = Precision::Absent;
            statistics.max_value = Precision::Absent;
        }
        if self.null_count {
            statistics.null_count = statistics.null_count.to_inexact();
        }
    }
}

/// The columns that `scan` reads and that have gaps, with those of each file.
fn gaps_of(scan: &ParquetScan) -> Vec<(usize, Vec<Gaps>)> {
    let of_column = |position: usize| {
        let field = scan.config.file_schema().field(position);
        let by_file: Vec<Gaps> = scan.footers.iter().map(|footer| Gaps::in_file(footer.as_deref(), field)).collect();
        by_file.iter().any(|&gaps| gaps != Gaps::default()).then_some((position, by_file))
    };
    scan.columns_read().into_iter().filter_map(of_column).collect()
}

pub(crate) fn has_gaps(scan: &ParquetScan) -> bool {
    !gaps_of(scan).is_empty()
}

/// DataFusion keeps no bounds of a nested column, so those mislead nobody.
pub(super) fn misleads(scan: &ParquetScan) -> bool {
    gaps_of(scan).iter().any(|&(position, _)| !scan.config.file_schema().field(position).data_type().is_nested())
}

pub(crate) fn misleads_by_row_group(scan: &ParquetScan) -> bool {
    gaps_of(scan).iter().flat_map(|(_, by_file)| by_file).any(|gaps| gaps.row_groups)
}

pub(super) fn guard(scan: &mut ParquetScan) {
    let columns = gaps_of(scan);
    if columns.is_empty() {
        return;
    }
    if misleads_by_row_group(scan) {
        scan.config = scan.with_options(|options| options.pruning = false);
    }
    let forget = |statistics: &mut Statistics, files: std::ops::Range<usize>| {
        for (position, by_file) in &columns {
            let gaps = by_file[files.clone()].iter().copied().fold(Gaps::default(), Gaps::or);
            statistics.column_statistics.get_mut(*position).into_iter().for_each(|column| gaps.forget(column));
        }
    };
    let mut groups = Vec::with_capacity(scan.config.file_groups.len());
    let mut next = 0;
    for group in &scan.config.file_groups {
        let first = next;
        let mut files = group.files().to_vec();
        for file in &mut files {
            file.statistics.iter_mut().for_each(|statistics| forget(Arc::make_mut(statistics), next..next + 1));
            next += 1;
        }
        let mut guarded = FileGroup::new(files);
        if let Some(mut statistics) = group.file_statistics(None).cloned() {
            forget(&mut statistics, first..next);
            guarded = guarded.with_statistics(Arc::new(statistics));
        }
        groups.push(guarded);
    }
    let mut statistics = scan.config.statistics();
    forget(&mut statistics, 0..next);
    scan.config =
        FileScanConfigBuilder::from(scan.config.clone()).with_file_groups(groups).with_statistics(statistics).build();
}

/// A predicate on a bare column of floats that `conjunct` implies, and that is safe to skip row groups by.
///
/// There is one if `conjunct` is false for NaN, as `x < 5` is, and `x > 5` is not.
pub(crate) fn implied_for_pruning(conjunct: &Arc<dyn PhysicalExpr>) -> Option<Arc<dyn PhysicalExpr>> {
    let column = |key: &Arc<dyn PhysicalExpr>| {
        let call = key.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == FLOAT_KEY.name)?;
        call.args().first().filter(|argument| argument.is::<Column>()).cloned()
    };
    let number = |value: &Arc<dyn PhysicalExpr>| match value.downcast_ref::<Literal>()?.value() {
        ScalarValue::Float32(Some(number)) if !number.is_nan() => Some((f64::from(*number), DataType::Float32)),
        ScalarValue::Float64(Some(number)) if !number.is_nan() => Some((*number, DataType::Float64)),
        _ => None,
    };
    // A Bloom filter tells -0 from 0.
    let nonzero = |value| number(value).filter(|(number, _)| *number != 0.0);
    let (column, test, (_, data_type)): (_, Arc<dyn PhysicalExpr>, _) = match conjunct.downcast_ref::<InListExpr>() {
        Some(list) if !list.negated() && list.list().iter().all(|value| nonzero(value).is_some()) => {
            let column = column(list.expr())?;
            let operands = std::iter::once(&column).chain(list.list()).cloned().collect();
            (column, conjunct.clone().with_new_children(operands).ok()?, number(list.list().first()?)?)
        }
        _ => {
            let binary = conjunct.downcast_ref::<BinaryExpr>()?;
            let (column, op, value) = match column(binary.left()) {
                Some(column) => (column, *binary.op(), binary.right()),
                None => (column(binary.right())?, binary.op().swap()?, binary.left()),
            };
            let number = match op {
                Operator::Lt | Operator::LtEq => number(value)?,
                Operator::Eq => nonzero(value)?,
                _ => return None,
            };
            (column.clone(), Arc::new(BinaryExpr::new(column, op, value.clone())), number)
        }
    };
    // Some writers let a NaN become the bounds, which then say nothing.
    let nan = if data_type == DataType::Float32 { lit(f32::NAN) } else { lit(f64::NAN) };
    Some(Arc::new(BinaryExpr::new(test, Operator::Or, Arc::new(BinaryExpr::new(column, Operator::GtEq, nan)))))
}
