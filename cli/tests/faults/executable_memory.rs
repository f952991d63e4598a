//! Without executable memory the portable back end takes over, says so once, and changes no plan and no row.

use std::fs;

use serde_json::Value;

use crate::fault::{Fault, run};

const TABLES: &str = "
    CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 2, 3), (2, 2, 5), (3, 1, NULL);
    CREATE TABLE u (id INT PRIMARY KEY, a INT, b INT); INSERT INTO u VALUES (1, 1, 1), (2, 3, 1);";

/// Standard output with executable memory, and without.
fn both_ways(arguments: &[&str], script: &str) -> [String; 2] {
    let folder = tempfile::tempdir().unwrap();
    let formula = "[[handler]]\nkind = 'row_count'\nclass = 'Filter'\nformula = 'input.rows * 0.7'";
    fs::write(folder.path().join("mine.toml"), formula).unwrap();
    fs::write(folder.path().join("script.sql"), [TABLES, script].concat()).unwrap();
    let warning = "warning: the system denies executable memory: Permission denied (os error 13); \
                   the portable back end takes over\n";
    [(Fault::None, ""), (Fault::NoExecutableMemory, warning)].map(|(fault, expected)| {
        let output = run(
            fault,
            folder.path(),
            &[arguments, &["--dispatch", "jit", "--provider", "mine.toml", "-f", "script.sql"]].concat(),
        );
        let said = String::from_utf8_lossy(&output.stderr);
        let said: String = said.split_inclusive('\n').filter(|line| !line.contains("debug build")).collect();
        assert_eq!((output.status.code(), &*said), (Some(0), expected));
        String::from_utf8(output.stdout).unwrap()
    })
}

/// A join of two to five tables. The digits of `number` choose its parts.
fn query(number: usize) -> String {
    let join = |at: usize| {
        let (kind, table) = (["JOIN", "LEFT JOIN", "JOIN"][(number / 4 + at) % 3], ["t", "u"][(number >> at) % 2]);
        format!(" {kind} {table} x{at} ON x{}.a = x{at}.{}", number / 7 % at, ["id", "b"][number / 5 % 2])
    };
    let joins: String = (1..=1 + number % 4).map(join).collect();
    format!("SELECT x0.a, sum(x1.b) FROM t x0{joins} WHERE x0.b < {number} GROUP BY x0.a;")
}

fn check_plans(count: usize) {
    let outputs = both_ways(&["explain", "--format", "json"], &(0..count).map(query).collect::<String>());
    let [compiled, portable] =
        outputs.map(|text| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>());
    assert_eq!([compiled.len(), portable.len()], [count; 2]);
    for (compiled, portable) in compiled.iter().zip(&portable) {
        assert_eq!([&compiled["dispatch"], &portable["dispatch"]], ["jit", "portable"]);
        assert!(compiled["fallback"].is_null() && compiled["plan"].is_object());
        assert_eq!(compiled["plan"], portable["plan"]);
    }
}

#[test]
fn plans_are_the_same() {
    check_plans(8);
}

#[test]
#[ignore = "the long version"]
fn five_hundred_plans_are_the_same() {
    check_plans(500);
}

#[test]
fn streams_give_the_same_changes() {
    let script = "SELECT id + 1 FROM t WHERE a * 2 > b; SELECT a - b FROM u WHERE id > 1";
    let [compiled, portable] = both_ways(&["run", "--mode", "stream", "--format", "json"], script);
    assert_eq!((compiled.lines().count(), &compiled), (2, &portable));
}

#[test]
fn several_chains_give_one_warning() {
    let [_, portable] = both_ways(&["bench", "--time", "1ms"], &query(1));
    assert!(portable.contains("row_count"), "{portable}");
}
