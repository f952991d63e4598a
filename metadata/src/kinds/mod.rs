//! The built-in kinds. Each file holds a kind's meaning and its handlers, from the most general class down.

mod column_width;
mod constant;
mod distinct_row_count;
mod max_rows;
mod min_rows;
mod not_null;
mod null_fraction;
mod output_size;
mod population_size;
mod row_count;
mod selectivity;
mod support;
mod unique_keys;

pub use self::column_width::ColumnWidth;
pub use self::constant::IsConstant;
pub use self::distinct_row_count::DistinctRowCount;
pub use self::max_rows::{Bound, MaxRows};
pub use self::min_rows::{AtLeast, MinRows};
pub use self::not_null::NotNull;
pub use self::null_fraction::NullFraction;
pub use self::output_size::{OutputBytes, RowWidth};
pub use self::population_size::PopulationSize;
pub use self::row_count::RowCount;
pub use self::selectivity::Selectivity;
pub use self::support::keys::{Keys, LaxKey};
pub use self::unique_keys::UniqueKeys;
use crate::Provider;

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
        ];
        kinds.into_iter().fold(Self::new("built-in"), |provider, register| register(provider))
    }
}
