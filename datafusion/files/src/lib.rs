//! Tables of files for Vaterite: CSV as people save it, Parquet, Hive's folders, and pipes.
//!
//! This is an internal layer of `vaterite-datafusion`. Each module imports only those listed after it.
//!
//! | Module | Job |
//! |---|---|
//! | `origin` | opening a table, and opening it again |
//! | `external` | `CREATE EXTERNAL TABLE` |
//! | `file_table` | a file or a folder as a table |
//! | `writer` | the files of a `COPY` |
//! | `pipe` | an unbounded table of CSV or JSON lines |
//! | `csv`, `json` | reading and writing CSV; the files of a JSON table, and what they cannot hold |
//! | `parquet`, `int96` | the columns of Parquet files; the unit of INT96 timestamps |
//! | `listing` | DataFusion's own table of files |
//! | `folder`, `partitions` | the files of a table; columns in the names of folders |

mod csv;
mod external;
mod file_table;
mod folder;
mod int96;
mod json;
mod listing;
mod origin;
mod parquet;
mod partitions;
mod pipe;
mod writer;

pub use csv::{CsvOptions, CsvOverride, CsvSettings, DateOrder, DecimalMark, normalized_name, read_text};
pub use file_table::FileTable;
pub use folder::{file_type_of, first_file, is_hidden, natural_order};
pub use origin::{Declaration, Need, Origin, forget_files};
pub use partitions::keys_between;
pub use pipe::Pipe;
use vaterite_bridge::{Error, Result};
pub use writer::{FileWriter, Shape};
