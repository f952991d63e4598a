//! CSV as people save it. Files and pipes go through the same steps.
//!
//! | File | Job |
//! |---|---|
//! | `options` | what the user states |
//! | `text` | gzip and encodings |
//! | `records` | lines and cells |
//! | `layout` | finding the delimiter and the header |
//! | `rows` | leaving out what is not a row of the table |
//! | `numbers`, `dates` | the spellings of values |
//! | `inference`, `candidates`, `resolve` | a pass over files, which settles each column's type and spelling |
//! | `convert` | cells to batches |
//! | `table` | the provider, where DataFusion's will not do |

mod candidates;
mod convert;
mod dates;
mod inference;
mod layout;
mod numbers;
mod options;
mod records;
mod resolve;
mod rows;
mod table;
mod text;

use std::fs::File;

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

impl Batches {
    /// Each batch has the rows that have arrived. Nothing is known of later ones, so nothing is inferred.
    pub(crate) fn of_pipe(pipe: File, schema: SchemaRef, options: &CsvOptions) -> Result<Self, String> {
        let mut text = Text::new(pipe, options.encoding);
        let names = inference::names_of(schema.fields());
        let patience = Patience::OnlyWhatHasArrived;
        let layout = Layout::of(&mut text, options, Some(&names), patience)?;
        Ok(Self {
            is_padded: layout.is_padded(),
            rows: Rows::new(text, layout, names.len(), options),
            schema,
            columns: (0..names.len()).map(|position| (position, Spelling::stated(options))).collect(),
            most_rows: usize::MAX,
            patience,
            fault: None,
        })
    }
}
