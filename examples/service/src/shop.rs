//! The service as it is without Vaterite: a session with its own tables, rules, functions and planner.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::functions;
use crate::journal::Journal;
use crate::meter::MeterPlanner;
use crate::rules::{HideCancelled, LogJoins, MeterBilled};
use crate::table::{Column, LiveTable};

const CUSTOMERS: &[Column] = &[("customer_id", |n| n), ("region", |n| n % 5)];
const PRODUCTS: &[Column] = &[("product_id", |n| n), ("price", |n| 100 + 10 * n)];
const ORDERS: &[Column] =
    &[("order_id", |n| n), ("buyer", |n| n % 500), ("item", |n| n % 7), ("cancelled", |n| (n % 10 == 9).into())];

pub struct Shop {
    pub context: SessionContext,
    pub orders: Arc<LiveTable>,
}

pub fn builder(journal: &Journal) -> SessionStateBuilder {
    SessionStateBuilder::new_with_default_features()
        .with_config(SessionConfig::new().with_target_partitions(4))
        .with_analyzer_rule(Arc::new(HideCancelled))
        .with_optimizer_rule(Arc::new(MeterBilled))
        .with_physical_optimizer_rule(Arc::new(LogJoins(journal.clone())))
        .with_query_planner(Arc::new(MeterPlanner(journal.clone())))
}

impl Shop {
    /// A shop with 500 customers, 7 products and 20 orders.
    pub fn open(state: SessionState, journal: &Journal) -> Result<Self> {
        let context = SessionContext::new_with_state(state);
        context.register_udf(functions::tax());
        context.register_udaf(functions::checksum());
        context.register_udwf(functions::rise());
        let register = |name, columns, rows| -> Result<_> {
            let table = Arc::new(LiveTable::new(name, columns, journal.clone()));
            table.grow(rows)?;
            context.register_table(name, table.clone())?;
            Ok(table)
        };
        register("customers", CUSTOMERS, 500)?;
        register("products", PRODUCTS, 7)?;
        let orders = register("orders", ORDERS, 20)?;
        Ok(Self { context, orders })
    }
}
