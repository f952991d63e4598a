//! Tables of files for Vaterite: CSV as people save it, Parquet, Hive's folders, and pipes.
//!
//! This is an internal layer of `vaterite-datafusion`. Each module imports only those listed after it.
//!
//! | Module | Job |
//! |---|---|
//! | `external` | `CREATE EXTERNAL TABLE` over local CSV |
//! | `file_table` | a file or a folder as a table |
//! | `pipe` | an unbounded table of CSV or JSON lines |
//! | `csv` | the CSV reader |
//! | `int96` | the unit of Parquet's INT96 timestamps |
//! | `hive`, `partitions` | columns in the names of folders |

mod csv;
mod external;
mod file_table;
mod hive;
mod int96;
mod partitions;
mod pipe;

pub use csv::{CsvOptions, CsvOverride, CsvSettings, DateOrder, DecimalMark, normalized_name, read_text};
pub use external::untidy_csv;
pub use file_table::FileTable;
pub use pipe::Pipe;
use vaterite_bridge::{Error, Result};
