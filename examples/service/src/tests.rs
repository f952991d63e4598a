use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::catalog::Session;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::DataFrame;
use vaterite_datafusion::WithVaterite;

use crate::journal::Journal;
use crate::meter::MeterPlanner;
use crate::rules::HideCancelled;
use crate::shop::{self, Shop};
use crate::{BILLED_SALES, run};

const FINISHED: &str = "TableScan: planned_by_vaterite";

/// A shop with Vaterite, and one without it as the oracle.
struct Fixture {
    ours: Shop,
    stock: Shop,
    journal: Journal,
}

/// What came of a query that Vaterite planned.
#[derive(Debug)]
struct Outcome {
    rows: String,
    plan: String,
    journal: Vec<String>,
}

impl Fixture {
    fn with_orders(count: i64) -> Result<Self> {
        let (journal, unread) = (Journal::default(), Journal::default());
        let ours = Shop::open(shop::builder(&journal).with_vaterite().build(), &journal)?;
        let stock = Shop::open(shop::builder(&unread).build(), &unread)?;
        [&ours, &stock].iter().try_for_each(|shop| shop.orders.grow(count - 20))?;
        Ok(Self { ours, stock, journal })
    }

    async fn run(&self, frame: DataFrame) -> Result<Outcome> {
        self.journal.take();
        let physical = frame.create_physical_plan().await?;
        let plan = displayable(&*physical).indent(false).to_string();
        let rows = cells(&collect(physical, self.ours.context.task_ctx()).await?)?;
        assert!(!plan.contains("planned_by_vaterite"), "{plan}");
        Ok(Outcome { rows, plan, journal: self.journal.take() })
    }

    async fn sql(&self, sql: &str) -> Result<Outcome> {
        self.run(self.ours.context.sql(sql).await?).await
    }

    /// Asserts that Vaterite plans a query, and that it has the rows which it has without Vaterite.
    async fn check(&self, sql: &str) -> Result<Outcome> {
        let outcome = self.sql(sql).await?;
        assert_eq!(outcome.rows, cells(&self.stock.context.sql(sql).await?.collect().await?)?, "{sql}");
        assert_eq!(outcome.noted("plan").last(), Some(&FINISHED), "{outcome:#?}");
        Ok(outcome)
    }
}

impl Outcome {
    /// The rest of each line of the journal that starts with `word`.
    fn noted(&self, word: &str) -> Vec<&str> {
        self.journal.iter().filter_map(|line| line.strip_prefix(word)).map(str::trim).collect()
    }
}

fn cells(batches: &[RecordBatch]) -> Result<String> {
    let table = pretty_format_batches(batches)?.to_string();
    let row = |line: &str| line.replace('|', " ").split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(table.lines().filter(|line| line.starts_with('|')).skip(1).map(row).collect::<Vec<_>>().join(", "))
}

#[tokio::test]
async fn the_program_runs_and_its_plan_changes_with_the_size_of_a_table() -> Result<()> {
    let mut out = Vec::new();
    run(&mut out).await?;
    let out = String::from_utf8_lossy(&out);
    let [few, many, billed] = out.trim_end().split("\n\n").collect::<Vec<_>>()[..] else { panic!("{out}") };
    assert!(few.contains("| 14 ") && few.contains("join buyer = customer_id"), "{few}");
    assert!(many.contains("| 35000 ") && many.contains("join customer_id = buyer"), "{many}");
    assert!(billed.ends_with("billed 6429 rows"), "{billed}");
    Ok(())
}

#[tokio::test]
async fn filters_columns_and_limits_reach_the_provider() -> Result<()> {
    let shop = Fixture::with_orders(20)?;
    let filtered = shop.check("SELECT customer_id FROM customers WHERE customer_id > 497").await?;
    assert_eq!(filtered.noted("scan"), ["customers [customer_id] if customer_id > Int64(497)"]);
    assert!(!filtered.plan.contains("FilterExec"), "{}", filtered.plan);
    let limited = shop.check("SELECT region FROM customers LIMIT 2 OFFSET 1").await?;
    assert_eq!(limited.noted("scan"), ["customers [region] limit 3"]);
    let both = shop.check("SELECT customer_id FROM customers WHERE region = 4 LIMIT 2").await?;
    assert_eq!(both.noted("scan"), ["customers [customer_id] if region = Int64(4) limit 2"]);
    // The provider is not given a volatile filter, so it cannot know where to stop.
    let unsure = shop.sql("SELECT region FROM customers WHERE random() < 0.5 LIMIT 2").await?;
    assert_eq!(unsure.noted("scan"), ["customers [region]"]);
    Ok(())
}

#[tokio::test]
async fn the_key_of_a_provider_removes_a_join() -> Result<()> {
    let shop = Fixture::with_orders(20)?;
    let keyed = shop.check("SELECT sum(item) FROM orders LEFT JOIN customers ON buyer = customer_id").await?;
    assert_eq!((keyed.noted("scan").len(), keyed.noted("join").len()), (1, 0), "{keyed:#?}");
    let repeating = shop.check("SELECT sum(item) FROM orders LEFT JOIN customers ON buyer = region").await?;
    assert_eq!(repeating.noted("join").len(), 1, "{repeating:#?}");
    Ok(())
}

#[tokio::test]
async fn its_analyzer_rule_and_its_functions_work() -> Result<()> {
    let shop = Fixture::with_orders(20)?;
    assert_eq!(shop.check("SELECT count(*) FROM orders").await?.rows, "18");
    let sql = "SELECT item, checksum(order_id), rise(max(tax(price))) OVER (ORDER BY item)
               FROM orders JOIN products ON item = product_id WHERE item < 3 GROUP BY item ORDER BY item";
    assert_eq!(shop.check(sql).await?.rows, "0 9 0, 1 6 2, 2 18 4");
    Ok(())
}

#[tokio::test]
async fn joins_under_its_extension_node_are_ordered() -> Result<()> {
    let outcome = Fixture::with_orders(50_000)?.check(BILLED_SALES).await?;
    // Each join is noted once, so the physical rules saw it once.
    assert_eq!(outcome.noted("join"), ["product_id = item", "customer_id = buyer"], "{outcome:#?}");
    assert_eq!(outcome.noted("plan"), ["Meter", FINISHED]);
    assert_eq!(outcome.noted("billed"), ["6429 rows"]);
    assert!(outcome.plan.find("MeterExec") < outcome.plan.find("HashJoinExec"), "{}", outcome.plan);
    Ok(())
}

#[tokio::test]
async fn joins_over_its_extension_node_are_ordered() -> Result<()> {
    let sql = "SELECT sum(region) FROM orders AS billed
               JOIN customers ON buyer = customer_id JOIN products ON item = product_id WHERE price = 130";
    let outcome = Fixture::with_orders(50_000)?.check(sql).await?;
    assert_eq!(outcome.noted("join"), ["product_id = item", "customer_id = buyer"], "{outcome:#?}");
    assert_eq!(outcome.noted("billed"), ["45000 rows"]);
    Ok(())
}

#[tokio::test]
async fn its_extension_node_works_in_subqueries_and_shared_blocks() -> Result<()> {
    let shop = Fixture::with_orders(1000)?;
    for sql in [
        "SELECT count(*) FROM products WHERE product_id < (SELECT max(item) FROM orders AS billed)",
        "SELECT sum(n) FROM (SELECT (SELECT max(price) FROM products) + item AS n FROM orders) AS billed",
        "SELECT order_id FROM (SELECT * FROM orders ORDER BY order_id DESC LIMIT 900) AS billed ORDER BY 1 DESC LIMIT 3",
        "WITH sold AS (SELECT item, count(*) AS n FROM orders AS billed GROUP BY item)
         SELECT sum(a.n * b.n) FROM sold a JOIN sold b ON a.item = b.item + 1",
    ] {
        assert_eq!(shop.check(sql).await?.noted("billed"), ["900 rows"], "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn its_planner_builds_the_statement_around_a_query() -> Result<()> {
    let shop = Fixture::with_orders(1000)?;
    let query = "SELECT order_id FROM orders AS billed JOIN customers ON buyer = customer_id";
    shop.ours.context.sql("CREATE TABLE kept (order_id BIGINT)").await?;
    let inserted = shop.sql(&format!("INSERT INTO kept {query}")).await?;
    assert_eq!(inserted.noted("plan"), ["Meter", "Dml: op=[Insert Into] table=[kept]"]);
    assert_eq!(shop.sql("SELECT count(DISTINCT order_id) FROM kept").await?.rows, "900");
    for explain in ["EXPLAIN", "EXPLAIN ANALYZE"] {
        let text = shop.sql(&format!("{explain} {query}")).await?.rows;
        assert!(text.contains("MeterExec") && text.contains("buyer#"), "{text}");
    }
    Ok(())
}

/// DataFusion's analyzer refuses this subquery, so it is hidden from the session's rules until Vaterite has it.
const UNAGGREGATED: &str = "SELECT coalesce((SELECT order_id FROM orders AS billed WHERE buyer = product_id + 3), -1)
                            FROM products WHERE product_id = 6";

const REFUSAL: &str = "Correlated scalar subquery must be aggregated";

#[tokio::test]
async fn its_rules_see_a_query_that_stock_refuses() -> Result<()> {
    let shop = Fixture::with_orders(20)?;
    let error = shop.stock.context.sql(UNAGGREGATED).await?.collect().await.unwrap_err().to_string();
    assert!(error.contains(REFUSAL), "{error}");
    // The one order of buyer 9 is cancelled.
    let outcome = shop.sql(UNAGGREGATED).await?;
    assert_eq!((&*outcome.rows, outcome.noted("billed")), ("-1", vec!["18 rows"]));

    let late = Shop::open(SessionStateBuilder::new_with_default_features().with_vaterite().build(), &shop.journal)?;
    late.context.add_analyzer_rule(Arc::new(HideCancelled));
    assert_eq!(cells(&late.context.sql(UNAGGREGATED).await?.collect().await?)?, "-1");
    Ok(())
}

#[tokio::test]
async fn parameters_are_planned_as_their_values() -> Result<()> {
    let shop = Fixture::with_orders(20)?;
    let sql = "SELECT order_id FROM orders AS billed JOIN products ON item = product_id WHERE price = $1
               ORDER BY order_id LIMIT $2";
    let frame = shop.ours.context.sql(sql).await?;
    shop.ours.context.sql(&format!("PREPARE sold(BIGINT, BIGINT) AS {sql}")).await?;
    for (price, rows) in [(110i64, "1, 8"), (120, "2, 16")] {
        let bound = frame.clone().with_param_values(vec![ScalarValue::from(price), 2i64.into()])?;
        for outcome in [shop.run(bound).await?, shop.sql(&format!("EXECUTE sold({price}, 2)")).await?] {
            assert_eq!(outcome.rows, rows);
            assert_eq!(outcome.noted("plan"), ["Meter", FINISHED]);
            assert!(outcome.noted("scan products")[0].ends_with(&format!("if price = Int64({price})")), "{outcome:#?}");
        }
    }
    let unbound = frame.collect().await.unwrap_err().to_string();
    assert!(unbound.contains('$'), "{unbound}");
    Ok(())
}

/// `PREPARE` runs DataFusion's check ahead of any rule of ours.
#[tokio::test]
async fn a_subquery_that_stock_refuses_takes_parameters_but_cannot_be_prepared() -> Result<()> {
    let (shop, sql) = (Fixture::with_orders(20)?, UNAGGREGATED.replace("= 6", "= $1"));
    let bound = shop.ours.context.sql(&sql).await?.with_param_values(vec![ScalarValue::from(6i64)])?;
    assert_eq!(shop.run(bound).await?.rows, "-1");
    let prepared = shop.ours.context.sql(&format!("PREPARE later(BIGINT) AS {sql}")).await;
    let error = prepared.map(drop).unwrap_err().to_string();
    assert!(error.contains(REFUSAL), "{error}");
    Ok(())
}

/// A planner that knows every table which it is asked to read, as one that sends plans elsewhere must.
#[derive(Debug)]
struct OnlyOwnTables(MeterPlanner);

#[async_trait]
impl QueryPlanner for OnlyOwnTables {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        if plan.display_indent().to_string().contains(FINISHED) {
            return plan_err!("no such table");
        }
        self.0.create_physical_plan(plan, session).await
    }
}

#[tokio::test]
async fn a_planner_that_refuses_our_plans_gets_those_of_the_stock_rules() -> Result<()> {
    let mut shop = Fixture::with_orders(20)?;
    let planner = Arc::new(OnlyOwnTables(MeterPlanner(shop.journal.clone())));
    let state = shop::builder(&shop.journal).with_query_planner(planner).with_vaterite().build();
    shop.ours = Shop::open(state, &shop.journal)?;
    for table in ["orders", "orders AS billed"] {
        let outcome = shop.sql(&format!("SELECT count(*) FROM {table} JOIN customers ON buyer = customer_id")).await?;
        assert!(outcome.rows == "18" && !outcome.plan.contains('#'), "{outcome:#?}");
    }
    Ok(())
}
