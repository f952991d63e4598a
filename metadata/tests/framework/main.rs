//! The framework as another crate sees it. Each module is one case, and runs on both back ends.
//!
//! Classes are process-wide and tests run in parallel. So a test that counts regenerations has a chain
//! of its own, which compiles again only when it is asked about a class that it lacks.

mod fixtures;
mod random;

mod backends_agree;
mod chain_resolution;
mod class_registered_in_mid_query;
mod counters;
mod cycles_match_an_oracle;
mod eight_threads_miss_at_once;
mod estimates_stay_within_bounds;
mod formula_files;
mod generated_ir;
mod lying_host;
mod m14_group_that_holds_itself;
mod m15_failure_leaves_no_mark;
mod m16_invalidation_reaches_ancestors;
mod m17_shared_input_is_computed_once;
mod m19_deep_plan;
mod m20_asked_from_other_threads;
mod m21_derived_values_follow_a_provider;
mod no_handler;
mod old_code_is_freed;
mod warm_calls_do_not_allocate;
