//! The values of the built-in kinds. Tests named `mNN` restate faults that other optimizers had.

mod counts;
mod fixtures;
mod hints;
mod keys_and_order;
mod predicates;
mod selectivity;
mod structure;
