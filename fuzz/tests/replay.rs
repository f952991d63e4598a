//! Replays `inputs/`. The name of a file says what must become of it: `ok-`, `refused-`, or `any-` for either.

use std::fs;
use std::path::Path;

use vaterite_fuzz::Outcome;

fn replay(target: &str, check: fn(&[u8]) -> Outcome) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(target);
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).collect();
    assert!(!files.is_empty());
    for file in files {
        let name = file.file_name().into_string().unwrap();
        println!("{name}");
        match (name.split('-').next(), check(&fs::read(file.path()).unwrap())) {
            (Some("ok"), Ok(())) | (Some("refused"), Err(_)) | (Some("any"), _) => {}
            (_, outcome) => panic!("{name}: {outcome:?}"),
        }
    }
}

#[test]
fn formula_files() {
    replay("formulas", vaterite_fuzz::formulas);
}

#[test]
fn statistics_files() {
    replay("statistics", vaterite_fuzz::statistics);
}

#[test]
fn feedback_files() {
    replay("feedback", vaterite_fuzz::feedback);
}

#[test]
fn scripts() {
    replay("sql", vaterite_fuzz::sql);
}

#[test]
fn a_hint_of_many_open_parentheses_is_read_in_one_pass() {
    let script = format!("SELECT /*+ {} ROWS(-1) */ 1", "a(".repeat(200_000));
    assert!(vaterite_fuzz::sql(script.as_bytes()).unwrap_err().contains("the hint ROWS takes"));
}

#[test]
fn windows_cannot_blow_a_statement_up() {
    let table = "TABLE(HOP(TABLE t, DESCRIPTOR(at), INTERVAL '1' SECOND, INTERVAL '10000' SECOND))";
    let script = format!("SELECT 1 FROM {}", [table; 1000].join(", "));
    assert!(vaterite_fuzz::sql(script.as_bytes()).unwrap_err().contains("past the limit"));
}
