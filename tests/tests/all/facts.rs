//! Every fact that is claimed of a random plan holds for its real rows, at every node.
//!
//! `VATERITE_SEEDS=5000` tries more plans, and `VATERITE_SEEDS=17..18` just one.

mod claims;
mod exprs;
mod plans;

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use vaterite_algebra::Plan;
use vaterite_metadata::Query;
use vaterite_tests::Fixture;

use self::claims::{Checker, Sort};
use self::plans::Generator;

const DEFAULT_SEEDS: u64 = 320;
const SEEDS_PER_DATABASE: u64 = 10;
/// Each sort of fact is claimed at least once in so many plans, or the test would prove little.
const PLANS_PER_CLAIM: u64 = 20;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("VATERITE_SEEDS") else { return 0..DEFAULT_SEEDS };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("VATERITE_SEEDS is a number or a range");
    number(start)..number(end)
}

/// Three tables of up to five rows, with few values and many NULLs.
fn database(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut script = "
        CREATE TABLE a (id INT PRIMARY KEY, u INT UNIQUE, x INT, s TEXT);
        CREATE TABLE b (k INT, l INT, y BIGINT, r INT REFERENCES a (id), PRIMARY KEY (k, l));
        CREATE TABLE c (p INT, q INT, z INT NOT NULL, UNIQUE (p, q), UNIQUE (z) NOT ENFORCED);"
        .to_owned();
    let [a, b, c] = [(); 3].map(|()| if rng.u8(..10) == 0 { rng.usize(..2) } else { rng.usize(3..6) });
    let mut or_null = |value: String| if rng.u8(..3) == 0 { "NULL".to_owned() } else { value };
    let mut rng = Rng::with_seed(!seed);
    for row in 0..a {
        let (u, x) = (or_null((4 - row).to_string()), or_null(rng.u8(..3).to_string()));
        let s = or_null(format!("'{}'", rng.u8(..3)));
        script += &format!("INSERT INTO a VALUES ({row}, {u}, {x}, {s});");
    }
    for row in 0..b {
        let y = or_null(rng.i8(-1..3).to_string());
        let r = if a == 0 { "NULL".to_owned() } else { or_null(rng.usize(..a).to_string()) };
        script += &format!("INSERT INTO b VALUES ({}, {}, {y}, {r});", row / 2, row % 2);
    }
    for row in 0..c {
        let (p, q) = (or_null((row % 2).to_string()), or_null((row / 2).to_string()));
        script += &format!("INSERT INTO c VALUES ({p}, {q}, {});", rng.u8(..2));
    }
    script
}

#[test]
fn claimed_facts_hold_for_the_real_rows() {
    let seeds: Vec<u64> = seeds().collect();
    let mut claimed = BTreeMap::<Sort, u64>::new();
    let mut smallest = BTreeMap::<Sort, (usize, String)>::new();
    for seeds in seeds.chunk_by(|a, b| a / SEEDS_PER_DATABASE == b / SEEDS_PER_DATABASE) {
        let db = Fixture::new(&database(seeds[0] / SEEDS_PER_DATABASE));
        let tables = ["a", "b", "c"].map(|name| db.table(name));
        for &seed in seeds {
            let plan = Plan::new();
            let root = Generator::new(&plan, &tables, seed).plan();
            let query = Query::new(&plan, db.environment.providers());
            for claim in Checker::new(&db, &query, seed).check_all(root) {
                *claimed.entry(claim.sort).or_default() += 1;
                let Some(refutation) = claim.refutation else { continue };
                let tree = plan.show_tree(claim.node);
                let found = (tree.lines().count(), format!("seed {seed}, {:?}: {refutation}\n{tree}", claim.sort));
                let known = smallest.entry(claim.sort).or_insert_with(|| found.clone());
                *known = found.min(known.clone());
            }
        }
    }
    let reports: Vec<String> = smallest.into_values().map(|(_, report)| report).collect();
    assert!(reports.is_empty(), "false facts, each with its smallest plan:\n\n{}", reports.join("\n"));
    println!("claims checked: {claimed:?}");
    for sort in Sort::ALL.iter().filter(|_| seeds.len() as u64 >= DEFAULT_SEEDS) {
        let count = claimed.get(sort).copied().unwrap_or(0);
        assert!(count >= seeds.len() as u64 / PLANS_PER_CLAIM, "{sort:?} was claimed {count} times");
    }
}
