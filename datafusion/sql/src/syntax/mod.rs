//! From the text of a script to parsed statements.
//!
//! | File | Job |
//! |---|---|
//! | `check` | parsing without a catalog |
//! | `hints/` | hints in comments |
//! | `materialized`, `nested_sets` | `AS [NOT] MATERIALIZED`; `GROUPING SETS` within each other |
//! | `script` | splitting a script, and parsing a statement |
//! | `size`, `precedence` | the limits on a syntax tree; operators that the parser groups wrongly |
//! | `streams/` | `WATERMARK`, `PROCTIME()`, `TUMBLE` and `HOP`, rewritten for DataFusion's parser |
//! | `walk` | walking a syntax tree |
//! | `words` | tests on tokens |

mod check;
mod hints;
mod materialized;
mod nested_sets;
mod precedence;
mod script;
mod size;
mod streams;
mod walk;
mod words;

pub(crate) use self::hints::{Marks, parenthesized};
pub use self::script::Statement;
pub(crate) use self::size::{check_expansion, visit};
pub(crate) use self::streams::TimeClause;
pub(crate) use self::walk::{Part, contains, walk, walk_mut, walk_statement};
