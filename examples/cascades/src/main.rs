//! Orders a join of three tables, and again after each formula file that is named on the command line.

use vaterite_example_cascades::memo::{Column, Entry, Id, Memo};
use vaterite_example_cascades::{glue, search};
use vaterite_metadata::Providers;

/// The first rides, each with its dock, of the riders from one town.
fn query(memo: &mut Memo) -> Id {
    let [rides, docks, riders] = [("rides", 1e6), ("docks", 500.0), ("riders", 20_000.0)];
    let [rides, docks, riders] = [rides, docks, riders].map(|(table, rows)| memo.group(Entry::Read(table, rows)));
    let locals = memo.group(Entry::Select(riders, Column::new("riders", 100.0), 7));
    let docked = memo.group(Entry::Join([rides, docks], [Column::new("rides", 500.0), Column::new("docks", 500.0)]));
    let all = memo.group(Entry::Join([docked, locals], [Column::new("rides", 2e4), Column::new("riders", 2e4)]));
    let shown = memo.group(Entry::Project(all));
    memo.group(Entry::Top(shown, 10))
}

fn plan(title: &str, providers: &Providers<Memo>) -> Result<(), Box<dyn std::error::Error>> {
    let mut memo = Memo::default();
    let root = query(&mut memo);
    let winner = search::optimize(&mut memo, root, providers)?.ok_or("the memo holds no plan")?;
    println!("{title}: {}", winner.text);
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut providers = Providers::new([glue::provider()?]);
    plan("from statistics", &providers)?;
    for file in std::env::args().skip(1) {
        providers = providers.with_first(glue::formula_loader().load(&file)?);
        plan(&format!("with {file}"), &providers)?;
    }
    Ok(())
}
