//! The built-in kinds. Each file holds a kind's meaning and its handlers, from the most general class down.

mod all_predicates;
mod collation;
mod column_interval;
mod column_origins;
mod column_stats;
mod column_uniqueness;
mod column_width;
mod constant;
mod distinct_row_count;
mod distribution;
mod expression_lineage;
mod functional_dependencies;
mod inferred_predicates;
mod input_fields_used;
pub(crate) mod links;
mod max_rows;
mod memory;
mod min_rows;
mod node_types;
mod not_null;
mod null_count;
mod null_fraction;
mod original_fraction;
mod output_size;
mod parallelism;
mod pass_through;
mod population_size;
mod predicates;
mod row_count;
pub(crate) mod sampled;
mod selectivity;
pub(crate) mod skewed;
mod stream;
mod support;
mod table_references;
mod unique_groups;
mod unique_keys;

pub use self::all_predicates::AllPredicates;
pub use self::collation::Collation;
pub use self::column_interval::{ColumnInterval, EstimatedInterval};
pub use self::column_origins::{ColumnOrigins, Derivation, Origin};
pub use self::column_stats::ColumnStats;
pub use self::column_uniqueness::ColumnUniqueness;
pub use self::column_width::ColumnWidth;
pub use self::constant::IsConstant;
pub use self::distinct_row_count::DistinctRowCount;
pub use self::distribution::RowDistribution;
pub use self::expression_lineage::ExpressionLineage;
pub use self::functional_dependencies::{Dependencies, FunctionalDependencies};
pub use self::inferred_predicates::InferredPredicates;
pub use self::input_fields_used::InputFieldsUsed;
pub use self::max_rows::{Bound, MaxRows};
pub use self::memory::{Memory, PhaseMemory};
pub use self::min_rows::{AtLeast, MinRows};
pub use self::node_types::NodeTypes;
pub use self::not_null::NotNull;
pub use self::null_count::{NullCount, OriginNullCount};
pub use self::null_fraction::NullFraction;
pub use self::original_fraction::PercentageOriginalRows;
pub use self::output_size::{OutputBytes, RowWidth};
pub use self::parallelism::Parallelism;
pub use self::population_size::PopulationSize;
pub use self::predicates::Predicates;
pub use self::row_count::RowCount;
pub use self::selectivity::Selectivity;
pub use self::stream::{
    Changelog, ImmutableColumns, IsStream, JoinTimeBounds, Monotonicity, Shift, TimeAttribute, TimeAttributes,
    TimeBounds, TimeDomain, UpdateMonotonicity, UpsertKeys, WindowColumn, WindowProperties,
};
pub use self::support::keys::{Keys, LaxKey};
pub(crate) use self::support::overrides::is_compound;
pub use self::table_references::TableReferences;
pub use self::unique_groups::UniqueGroups;
pub use self::unique_keys::UniqueKeys;
use crate::Provider;

pub(crate) const BUILT_IN: &str = "built-in";

impl Provider {
    /// The provider of every built-in kind, for every class. For a class that it does not know, it
    /// proves nothing and guesses from the inputs.
    pub fn built_in() -> Self {
        let kinds = [
            row_count::register,
            min_rows::register,
            max_rows::register,
            unique_keys::register,
            not_null::register,
            constant::register,
            selectivity::register,
            output_size::register,
            column_width::register,
            population_size::register,
            distinct_row_count::register,
            null_fraction::register,
            support::join_estimate::register,
            support::unfiltered_rows::register,
            column_stats::register,
            support::overrides::register,
            sampled::register,
            skewed::register,
            all_predicates::register,
            collation::register,
            column_interval::register,
            column_origins::register,
            column_uniqueness::register,
            distribution::register,
            expression_lineage::register,
            functional_dependencies::register,
            inferred_predicates::register,
            input_fields_used::register,
            memory::register,
            node_types::register,
            null_count::register,
            original_fraction::register,
            parallelism::register,
            predicates::register,
            table_references::register,
            unique_groups::register,
            stream::register,
            pass_through::register,
        ];
        kinds.into_iter().fold(Self::new(BUILT_IN), |provider, register| register(provider)).unwatched()
    }
}
