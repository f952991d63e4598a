//! The types of key on which a runtime filter drops rows that its operator would keep.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::NullEquality;

/// A filter tells 0 from -0, and skips row groups by bounds that leave out NaN.
pub(crate) fn can_filter(key: &DataType) -> bool {
    match key {
        DataType::Dictionary(_, values) => can_filter(values),
        other => !(other.is_floating() || other.is_nested() || other.is_null()),
    }
}

/// A join in which NULL matches NULL looks for the NULLs of its build side in a bitmap, where these do not have them.
pub(crate) fn can_filter_join(key: &DataType, nulls: NullEquality) -> bool {
    if super::intervals::is_interval(key) {
        return false;
    }
    nulls == NullEquality::NullEqualsNothing
        || !matches!(key, DataType::Null | DataType::Dictionary(..) | DataType::RunEndEncoded(..))
}
