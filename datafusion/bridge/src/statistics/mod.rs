//! `vaterite-statistics`, on DataFusion's tables and functions.
//!
//! | File | Job |
//! |---|---|
//! | `sampling` | which columns a statement pays to sample, if its tables were not analyzed |
//! | `draws` | drawing and keeping those samples |
//! | `loaded` | giving tables their recorded statistics |
//! | `reader` | one pass over a table, on all cores |
//! | `evaluator` | DataFusion's functions over sampled rows |
//! | `stamps` | the files of a table as they are now |

mod draws;
mod evaluator;
mod loaded;
mod reader;
mod sampling;
mod stamps;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use vaterite_statistics::{AnalyzeOptions, AnalyzedTable, Input, Reader};

pub use self::draws::keep_samples;
pub use self::loaded::{Change, Loaded, StaleTable};
use self::reader::Readers;
pub(crate) use self::sampling::sample_for;
use self::stamps::current_stamps;
use crate::{CatalogTable, Result, Storage};

/// The schemas, constraints, statistics and sampled rows of a set of tables.
///
/// It comes from `analyze` or from a file, and is used by `load_statistics`. A clone shares the contents.
#[derive(Clone)]
pub struct Statistics(vaterite_statistics::Statistics);

impl Statistics {
    /// Reads a file. One that is cut short, corrupt or of a newer format is refused.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(vaterite_statistics::Statistics::read(path)?))
    }

    /// Writes a file, which appears whole or not at all. It contains values and sampled rows of the data.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.0.write(path)?)
    }

    /// The tables, in the order of their names.
    pub fn tables(&self) -> impl Iterator<Item = AnalyzedTable> + '_ {
        self.0.tables()
    }

    /// The name and the columns of each table.
    #[doc(hidden)]
    pub fn schemas(&self) -> impl Iterator<Item = (&str, &SchemaRef)> {
        self.0.schemas()
    }

    /// Analyzes `tables`.
    #[doc(hidden)]
    pub async fn collect(
        tables: Vec<Arc<CatalogTable>>,
        state: SessionState,
        options: &AnalyzeOptions,
    ) -> Result<Self> {
        let readers = Readers::new(&state);
        let mut inputs = Vec::with_capacity(tables.len());
        for table in tables {
            table.measure(&state).await?;
            let reader = has_data(&table).then(|| Arc::new(readers.of(table.clone())) as Arc<dyn Reader>);
            let mut input = Input::new(table.description(), table.arrow_schema(), reader);
            // Files that change during the analysis then count as changed.
            input.files = current_stamps(&table, &state).await?;
            inputs.push(input);
        }
        Ok(Self(vaterite_statistics::Statistics::collect(inputs, options).await?))
    }
}

impl From<vaterite_statistics::Statistics> for Statistics {
    fn from(statistics: vaterite_statistics::Statistics) -> Self {
        Self(statistics)
    }
}

impl fmt::Debug for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A table that was declared without data is of unknown size, not empty.
fn has_data(table: &CatalogTable) -> bool {
    match table.storage() {
        _ if table.is_stream() => false,
        Storage::Absent(_) => false,
        Storage::Memory(_) => table.description().statistics.rows.is_some(),
        Storage::Files(_) | Storage::Foreign(_) => true,
    }
}
