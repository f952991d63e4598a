//! What is known of the values of a column.

use std::ops::Deref;
use std::sync::Arc;

use vaterite_algebra::{AnyNode, ColumnId, ColumnStatistics, Project, Scan};

use super::support::as_in_input;
use crate::{Call, Kind, Nature, Provider, Result};

/// The statistics of the table's column that a column is a copy of: its distinct values, NULLs, range, width, common
/// values and histogram. Filters and joins do not change them. It is `None` for a computed column, and in a cycle.
///
/// Every built-in estimate reads a scan's columns through this kind, so one handler plugs in a whole catalog. Where
/// a provider answers for a column, samples are not counted for it.
///
/// ```
/// use std::sync::Arc;
///
/// use vaterite_algebra::{ColumnStatistics, Comparison, DataType, Nullability, Plan, Scan, Table};
/// use vaterite_metadata::{ColumnStats, Provider, Providers, Query, RowCount};
///
/// let catalog = Provider::new("catalog").on::<ColumnStats, Scan>(|scan, call| {
///     let is_known = &*scan.table.name == "orders" && call.plan().column(call.args()).name() == "shop";
///     let mut shop = ColumnStatistics::default();
///     shop.distinct = Some(50.0);
///     Ok(is_known.then(|| Some(Arc::new(shop))))
/// });
///
/// let plan = Plan::new();
/// let table = Table::new("orders").with_rows(1000.0).with_column("shop", DataType::Int64, Nullability::NotNull);
/// let orders = plan.scan(&Arc::new(table))?;
/// let of_one_shop = plan.compare(Comparison::Eq, orders.reference("shop")?, plan.literal(7));
/// let query = Query::new(&plan, &Providers::built_in().with_first(catalog));
/// assert_eq!(query.get(RowCount, orders.filter(of_one_shop)?.node())?.value(), Some(20.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ColumnStats;

impl Kind for ColumnStats {
    const NAME: &'static str = "column_stats";
    const NATURE: Nature = Nature::Estimate;
    type Args = ColumnId;
    type Value = Option<Arc<ColumnStatistics>>;

    fn unknown() -> Self::Value {
        None
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<ColumnStats, AnyNode>(|_, call| as_in_input(call))
        .on::<ColumnStats, Scan>(|scan, call| Ok(Some(scan.statistics(call.args()).cloned().map(Arc::new))))
        .on::<ColumnStats, Project>(|project, call| {
            let copied = project.definition(call.args()).and_then(|definition| call.plan().widened_column(definition));
            copied.map(|column| call.ask(ColumnStats, call.input(0), column)).transpose()
        })
}

/// The answer for a scan, which is not copied unless a provider may have given another.
pub(crate) enum Statistics<'a> {
    OfTable(&'a ColumnStatistics),
    OfChain(Arc<ColumnStatistics>),
}

impl Deref for Statistics<'_> {
    type Target = ColumnStatistics;

    fn deref(&self) -> &ColumnStatistics {
        match self {
            Self::OfTable(statistics) => statistics,
            Self::OfChain(statistics) => statistics,
        }
    }
}

/// The [`ColumnStats`] of `scan`, which is the node of `call`.
#[inline]
pub(crate) fn of_scan<'a, K: Kind>(
    scan: &'a Scan,
    call: &Call<'_, K>,
    column: ColumnId,
) -> Result<Option<Statistics<'a>>> {
    if call.query().has_one_provider::<ColumnStats>() {
        return Ok(scan.statistics(column).map(Statistics::OfTable));
    }
    Ok(call.ask(ColumnStats, call.node(), column)?.map(Statistics::OfChain))
}
