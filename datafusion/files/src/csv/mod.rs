//! CSV as people save it. Files and pipes go through the same steps.
//!
//! | File | Job |
//! |---|---|
//! | `options` | what the user states |
//! | `text` | gzip and encodings |
//! | `records` | lines and cells |
//! | `layout`, `remarks` | finding the delimiter and the header, and what looks wrong with them |
//! | `rows` | leaving out what is not a row of the table |
//! | `numbers`, `dates`, `quoting` | the spellings of values, and of NULL |
//! | `files` | the files of a table, and their pieces |
//! | `inference`, `findings`, `candidates`, `resolve` | settling each column's type and spelling |
//! | `convert` | cells to batches |
//! | `table` | the provider, where DataFusion's will not do |
//! | `write` | batches to lines |

mod candidates;
mod convert;
mod dates;
mod files;
mod findings;
mod inference;
mod layout;
mod numbers;
mod options;
mod quoting;
mod records;
mod remarks;
mod resolve;
mod rows;
mod table;
mod text;
mod write;

use std::fs::File;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;

pub(crate) use self::convert::Batches;
use self::convert::Spelling;
pub(crate) use self::inference::InferredSchema;
use self::layout::Layout;
pub use self::layout::normalized_name;
pub use self::options::{CsvOptions, CsvOverride, CsvSettings, DateOrder, DecimalMark};
use self::records::Patience;
use self::rows::Rows;
pub(crate) use self::table::CsvTable;
use self::text::Text;
pub use self::text::read_text;
pub(crate) use self::write::CsvLines;

impl Batches {
    /// Each batch has the rows that have arrived. Nothing is known of later ones, so nothing is inferred.
    pub(crate) fn of_pipe(pipe: File, schema: SchemaRef, options: &CsvOptions) -> Result<Self, String> {
        let mut text = Text::new(pipe, options.encoding).map_err(|cause| cause.to_string())?;
        let names = files::names_of(schema.fields());
        let patience = Patience::OnlyWhatHasArrived;
        let layout = Arc::new(Layout::of(&mut text, options, Some(&names), patience)?);
        Ok(Self {
            columns: layout.positions.iter().map(|&position| (position, Spelling::stated(options))).collect(),
            rows: Rows::new(text, layout, options),
            schema,
            most_rows: usize::MAX,
            patience,
            fault: None,
        })
    }
}
