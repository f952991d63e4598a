//! What the `vaterite` and `vaterite-ballista` commands share: arguments, set-up, output and errors.
//!
//! This library serves those two commands, and may change in any release. Programs use `vaterite-datafusion`.

pub mod arguments;
pub mod failure;
pub mod interrupt;
pub mod process;
pub mod render;
pub mod script;
pub mod setup;
pub mod signals;
mod warnings;
