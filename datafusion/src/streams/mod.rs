//! What SQL and the Table API have for streams. `export/stream` makes the operators.
//!
//! | File | Job |
//! |---|---|
//! | `syntax/` | `WATERMARK`, `PROCTIME()`, `TUMBLE` and `HOP`, restated for DataFusion's parser |
//! | `functions` | The functions that windows and processing time come down to |
//! | `pipe/` | The table behind `CREATE UNBOUNDED EXTERNAL TABLE` |
//! | `rows` | Tables of Rust structs |
//! | `table` | The Table API's windows and typed changes |

pub(crate) mod functions;
mod pipe;
mod rows;
pub(crate) mod syntax;
mod table;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio::sync::watch;

pub use self::functions::proctime;
pub(crate) use self::pipe::Pipe;
pub use self::rows::Rows;

/// What the streams of one environment share with it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Supervision {
    /// Each job over an unbounded source listens to it.
    pub(crate) stop: watch::Sender<()>,
    pub(crate) late_rows: Arc<AtomicU64>,
}
