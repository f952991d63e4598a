//! The framework as another crate sees it. Each module is one case, and runs on both back ends.
//!
//! Classes are process-wide and tests run in parallel. So a test that counts regenerations has a chain
//! of its own, which compiles again only when it is asked about a class that it lacks.

mod fixtures;
mod random;

mod asked_from_other_threads;
mod backends_agree;
mod calculations;
mod chain_resolution;
mod class_registered_in_mid_query;
mod compiled_when_hot;
mod counters;
mod cycles_match_an_oracle;
mod deep_plan;
mod derived_values_follow_a_provider;
mod eight_threads_miss_at_once;
mod estimates_stay_within_bounds;
mod failure_leaves_no_mark;
mod formula_files;
mod generated_ir;
mod group_that_holds_itself;
mod idle_handlers;
mod invalidation_reaches_ancestors;
mod lying_host;
mod no_handler;
mod nodes_are_read_on_first_use;
mod old_code_is_freed;
mod shared_input_is_computed_once;
mod warm_calls_do_not_allocate;
