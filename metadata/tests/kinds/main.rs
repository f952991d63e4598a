//! The values of the built-in kinds. Several tests reproduce bugs that other optimizers had.

mod counts;
mod fixtures;
mod hints;
mod join_formulas;
mod keys_and_order;
mod predicates;
mod selectivity;
mod structure;
