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
//! | `survey`, `evidence`, `verdict` | a pass over files, which settles each column's type and spelling |
//! | `convert` | cells to batches |
//! | `table` | the provider, where DataFusion's will not do |

mod convert;
mod dates;
mod evidence;
mod layout;
mod numbers;
mod options;
mod records;
mod rows;
mod survey;
mod table;
mod text;
mod verdict;

use std::fs::File;

use datafusion::arrow::datatypes::SchemaRef;

pub(crate) use self::convert::Batches;
use self::convert::Spelling;
use self::layout::Layout;
pub(crate) use self::layout::essence;
pub(crate) use self::options::CsvSettings;
pub use self::options::{CsvOptions, CsvOverride, DateOrder, DecimalMark};
use self::records::Patience;
use self::rows::Rows;
pub(crate) use self::survey::Survey;
pub(crate) use self::table::CsvTable;
use self::text::Text;

impl Batches {
    /// Each batch has the rows that have arrived. Nothing is known of later ones, so there is no survey.
    pub(crate) fn of_pipe(pipe: File, schema: SchemaRef, options: &CsvOptions) -> Result<Self, String> {
        let (mut text, names) = (Text::new(pipe, options.encoding), survey::names_of(schema.fields()));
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
