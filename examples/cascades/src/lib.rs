//! A small Cascades optimizer with its own node type and its own memo. Only [`glue`] makes it a host of Vaterite's.

pub mod glue;
pub mod memo;
pub mod search;
