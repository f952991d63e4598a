//! Runs sqllogictest files, with the `sqllogictest` crate.
//!
//! | File | Job |
//! |---|---|
//! | `runner` | Running records on an [`Engine`](crate::engine::Engine) |
//! | `values` | Values as these files spell them |
//! | `cases` | Our own files, which are lists of named cases |
//! | `suite` | DataFusion's files, under Vaterite and under stock |
//! | `ordering` | Whether two results differ only where SQL leaves a choice |

mod cases;
mod ordering;
mod runner;
pub mod suite;
mod values;

pub use self::cases::Case;

type Record = sqllogictest::Record<sqllogictest::DefaultColumnType>;
