//! `vaterite demo`: one query over generated data, planned with and without a custom provider.

use std::io::Write;
use std::sync::LazyLock;

use tpchgen::distribution::Distributions;
use tpchgen::generators::{CustomerGenerator, NationGenerator, OrderGenerator};
use tpchgen::text::TextPool;
use tpchgen_arrow::{CustomerArrow, NationArrow, OrderArrow, RecordBatchIterator};
use vaterite::arguments::RowFormat;
use vaterite::failure::Failure;
use vaterite::render::rows::ResultSet;
use vaterite::render::{figures, text};
use vaterite_algebra::{Filter, Scan};
use vaterite_datafusion::{Error, Explanation, Options, TableEnvironment};
use vaterite_metadata::{Backend, Estimate, Provider, RowCount, Source};

const SCALE: f64 = 0.02;
/// TPC-H deals its orders out to this many clerks, up to scale 1.
const CLERKS: f64 = 1000.0;

const KEYS: &str = "
ALTER TABLE nation ADD PRIMARY KEY (n_nationkey);
ALTER TABLE customer ADD PRIMARY KEY (c_custkey);
ALTER TABLE orders ADD PRIMARY KEY (o_orderkey);
ALTER TABLE customer ADD FOREIGN KEY (c_nationkey) REFERENCES nation;
ALTER TABLE orders ADD FOREIGN KEY (o_custkey) REFERENCES customer;";

pub(crate) const QUERY: &str = "\
SELECT n_name AS nation, count(*) AS orders, sum(o_totalprice) AS revenue
FROM orders
JOIN (SELECT DISTINCT c_custkey, c_nationkey FROM customer) ON o_custkey = c_custkey
JOIN nation ON c_nationkey = n_nationkey
WHERE o_clerk = 'Clerk#000000042'
GROUP BY n_name
ORDER BY revenue DESC
LIMIT 5";

/// Comments are cut from this text. The standard pool of 300 MiB would take longer than all the rest.
static TEXT: LazyLock<TextPool> = LazyLock::new(|| TextPool::new(1 << 16, Distributions::static_default()));

pub(crate) async fn show(backend: Backend, out: &mut impl Write) -> Result<(), Failure> {
    writeln!(out, "Three tables of TPC-H at scale {SCALE}, with their keys declared, and this query:\n\n{QUERY}\n")?;
    out.flush()?;
    let mut environment = TableEnvironment::new(Options::default().with_backend(backend));
    generate(&environment).await?;

    writeln!(out, "1. The plan. The DISTINCT is gone, since c_custkey is a key. Each join loads its smaller input.\n")?;
    let before = explain(&environment, out).await?;

    writeln!(out, "2. The rows.\n")?;
    for result in environment.run_script(QUERY).await? {
        ResultSet::from(&result).print(RowFormat::Text, out)?;
    }

    writeln!(out, "\n3. The same query, with a custom provider that knows there are {CLERKS} clerks.\n")?;
    environment.set_providers(environment.providers().clone().with_first(clerks()));
    let after = explain(&environment, out).await?;
    for (before, after) in before.iter().zip(&after) {
        report_changes(before, after, out)?;
    }
    Ok(())
}

pub(crate) async fn generate(environment: &TableEnvironment) -> Result<(), Error> {
    fn register(environment: &TableEnvironment, name: &str, batches: impl RecordBatchIterator) -> Result<(), Error> {
        environment.register_batches(name, batches.schema().clone(), batches.collect())
    }
    let values = Distributions::static_default();
    let text = &*TEXT;
    let nations = NationGenerator::new_with_distributions_and_text_pool(values, text);
    let customers = CustomerGenerator::new_with_distributions_and_text_pool(SCALE, 1, 1, values, text);
    let orders = OrderGenerator::new_with_distributions_and_text_pool(SCALE, 1, 1, values, text);
    register(environment, "nation", NationArrow::new(nations))?;
    register(environment, "customer", CustomerArrow::new(customers))?;
    register(environment, "orders", OrderArrow::new(orders))?;
    environment.declare_script(KEYS).await
}

/// Answers for a filter on the clerk of an order, and leaves every other to the rest of the chain.
fn clerks() -> Provider {
    Provider::new("clerks").on::<RowCount, Filter>(|filter, call| {
        let plan = call.plan();
        let input = call.input(0);
        let reads_orders = plan.node(input).operator::<Scan>().is_some_and(|scan| &*scan.table.name == "orders");
        if !reads_orders || plan.show_columns(plan.expr(filter.predicate).columns()) != "o_clerk" {
            return Ok(None);
        }
        Ok(call.get(RowCount, input)?.value().map(|orders| Estimate::new(orders / CLERKS, Source::Hint)))
    })
}

async fn explain(environment: &TableEnvironment, out: &mut impl Write) -> Result<Vec<Explanation>, Failure> {
    let mut explanations = environment.explain_script(QUERY).await?;
    explanations.iter_mut().for_each(|explanation| explanation.stages.clear());
    explanations.iter().try_for_each(|explanation| text::explanation(explanation, out))?;
    Ok(explanations)
}

fn report_changes(before: &Explanation, after: &Explanation, out: &mut impl Write) -> Result<(), Failure> {
    writeln!(out, "What the provider changed:")?;
    for (title, explanation) in [("without it", before), ("with it", after)] {
        writeln!(out, "  {title}")?;
        let nodes = explanation.plan.walk().map(|(_, node)| node);
        for node in nodes.filter(|node| node.op == "Filter" || node.op.contains("Join")) {
            writeln!(out, "    {:>6} rows: {} {}", node.rows.map_or("?".into(), figures::count), node.op, node.detail)?;
        }
    }
    Ok(())
}
