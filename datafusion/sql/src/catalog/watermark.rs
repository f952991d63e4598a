//! The event time of a table.

use vaterite_algebra::{DataType, Table, Watermark};
use vaterite_bridge::types;

use crate::{Error, Result};

pub(crate) fn set_watermark(table: &mut Table, watermark: Watermark) -> Result<()> {
    let column = &table.columns[watermark.column];
    if !matches!(column.data_type, DataType::Timestamp(..)) {
        let name = &column.name;
        let found = types::to_arrow(&column.data_type)?;
        return Err(Error::sql(format!("a watermark needs a timestamp, and `{name}` of `{}` is {found}", table.name)));
    }
    match table.watermark.replace(watermark) {
        Some(_) => Err(Error::sql(format!("table `{}` has a watermark already", table.name))),
        None => Ok(()),
    }
}
