//! Join orders in an e-graph. `egg` finds them all, and Vaterite's built-in estimates choose one.

mod copy;

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use egg::{CostFunction, EGraph, Extractor, Id, Language, RecExpr, Runner, Symbol, define_language, rewrite};
use vaterite_metadata::algebra::{Comparison, DataType, Nullability, Plan, Table};
use vaterite_metadata::{Providers, Query, RowCount};

use crate::copy::Joins;

define_language! {
    enum Relation {
        "join" = Join([Id; 2]),
        Table(Symbol),
    }
}

/// The rows of all intermediate results.
struct RowsMade<'a> {
    egraph: &'a EGraph<Relation, ()>,
    rows: HashMap<Id, f64>,
}

impl CostFunction<Relation> for RowsMade<'_> {
    type Cost = f64;

    fn cost<C: FnMut(Id) -> f64>(&mut self, node: &Relation, mut cost_of: C) -> f64 {
        let own = self.egraph.lookup(node.clone()).map_or(f64::INFINITY, |class| self.rows[&class]);
        node.fold(own, |sum, input| sum + cost_of(input))
    }
}

/// A million rides, each with a bike and a dock. One of the tables is filtered on its key.
fn rides(plan: &Plan, filtered: &str) -> Result<Joins, Box<dyn Error>> {
    let table = |name: &str, rows, columns: &[&str]| {
        let with_column = |table: Table, name: &&str| table.with_column(name, DataType::Int64, Nullability::NotNull);
        plan.scan(&Arc::new(columns.iter().fold(Table::new(name).with_rows(rows), with_column)))
    };
    let rides = table("rides", 1e6, &["bike", "dock"])?;
    let mut joins = Joins { scans: HashMap::from([("rides".into(), rides.node())]), keys: Vec::new() };
    for (name, rows, reference) in [("bikes", 5000.0, "bike"), ("docks", 4000.0, "dock")] {
        let mut parent = table(name, rows, &["id"])?;
        joins.keys.push([rides.column(reference)?, parent.column("id")?]);
        if name == filtered {
            parent = parent.filter(plan.compare(Comparison::Eq, parent.reference("id")?, plan.literal(7)))?;
        }
        joins.scans.insert(name.into(), parent.node());
    }
    Ok(joins)
}

fn best_order(filtered: &str) -> Result<RecExpr<Relation>, Box<dyn Error>> {
    let rules = [
        rewrite!("commute"; "(join ?a ?b)" => "(join ?b ?a)"),
        rewrite!("associate"; "(join (join ?a ?b) ?c)" => "(join ?a (join ?b ?c))"),
    ];
    let runner = Runner::<Relation, ()>::default().with_expr(&"(join rides (join bikes docks))".parse()?).run(&rules);

    let plan = Plan::new();
    let groups = copy::groups(&runner.egraph, &rides(&plan, filtered)?, &plan)?;
    let query = Query::new(&plan, &Providers::built_in());
    let mut rows = HashMap::new();
    for (class, group) in groups {
        rows.insert(class, query.get(RowCount, group)?.value().unwrap_or(f64::INFINITY));
    }
    let extractor = Extractor::new(&runner.egraph, RowsMade { egraph: &runner.egraph, rows });
    Ok(extractor.find_best(runner.roots[0]).1)
}

fn main() -> Result<(), Box<dyn Error>> {
    for filtered in ["bikes", "docks"] {
        println!("With a filter on {filtered}: {}", best_order(filtered)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_order_follows_the_estimates() {
        for (filtered, first) in [("bikes", ["rides", "bikes"]), ("docks", ["rides", "docks"])] {
            let order = super::best_order(filtered).unwrap().to_string();
            let innermost = order.rsplit_once('(').and_then(|(_, rest)| rest.split_once(')')).unwrap().0;
            assert!(first.iter().all(|table| innermost.contains(table)), "{order}");
        }
    }
}
