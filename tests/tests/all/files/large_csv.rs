//! Types that are taken from the start of a file.

use super::{Folder, result, stating};

const QUERIES: [&str; 9] = [
    "SELECT * FROM t",
    "SELECT count(a), max(a) FROM t",
    "SELECT b, count(DISTINCT a) FROM t GROUP BY b ORDER BY b",
    "SELECT a FROM t WHERE a::TEXT = '2.5' OR b = 9 LIMIT 1",
    "SELECT a FROM t LIMIT 99",
    "SELECT a FROM t ORDER BY a DESC LIMIT 1",
    "SELECT arrow_typeof(a) FROM t WHERE b = 9",
    "SELECT count(*) FROM t x JOIN t y USING (a)",
    "DESCRIBE t",
];

#[test]
fn a_late_cell_gives_the_answer_of_the_whole_file() {
    for (early, late) in [
        ("1", "2.5"),
        ("1", "x"),
        ("1", "007"),
        ("", "4"),
        ("true", "3"),
        ("2024-01-31", "2024-02-01 10:00:00"),
        ("1", "2"),
    ] {
        let text = format!("a,b\n{}{late},9\n", format!("{early},1\n").repeat(20));
        let folder = Folder::of(&[("t.csv", text.as_bytes())]);
        for query in QUERIES {
            let tentative = result(&folder.open_with(stating(&["sample_rows=5"])), query);
            assert_eq!(tentative, result(&folder.open(), query), "{late}: {query}");
        }
    }
}

#[test]
fn a_type_that_is_too_narrow_neither_fails_nor_empties_a_query() {
    for (late, query, expected) in [
        ("2.5", "SELECT a FROM t WHERE a = 2.5 LIMIT 1", "2.5"),
        ("x", "SELECT a FROM t WHERE a = 'x'", "x"),
        ("2.5", "SELECT a / 2 FROM t LIMIT 1", "0.5"),
        ("x", "SELECT max(upper(a)) FROM t", "X"),
        (
            "2.5",
            "ALTER TABLE t ADD UNIQUE (a) NOT ENFORCED; CREATE VIEW v AS SELECT a FROM t; SELECT max(a) FROM v",
            "2.5",
        ),
    ] {
        let folder = Folder::of(&[("t.csv", format!("a\n{}{late}\n", "1\n".repeat(20)).as_bytes())]);
        assert_eq!(result(&folder.open_with(stating(&["sample_rows=5"])), query), [expected]);
    }
}

/// Three pieces.
fn large(row: &str, last: &str) -> (Folder, usize) {
    let rows = 9_000_000 / row.len();
    (Folder::of(&[("t.csv", format!("a,b\n{}{last}", row.repeat(rows)).as_bytes())]), rows)
}

#[test]
fn the_first_row_needs_no_more_than_the_start() {
    let (folder, rows) = large(&format!("1,{}\n", "x".repeat(300)), "1,2,3\n");
    assert_eq!(result(&folder.open(), "SELECT a FROM t LIMIT 1"), ["1"]);
    let message = folder.open().error("SELECT sum(a) FROM t").to_string();
    assert!(message.contains(&format!("line {}: the number of fields is 3", rows + 2)), "{message}");
}

#[test]
fn pieces_give_all_rows_in_order_also_with_line_breaks_in_cells() {
    for cell in ["x".repeat(300), format!("\"{}\"", "7,x\n".repeat(75))] {
        let (folder, rows) = large(&format!("1,{cell}\n"), "0.5,last\n");
        let db = folder.open();
        assert_eq!(result(&db, "SELECT sum(a), count(*) FROM t"), [format!("{rows}.5 {}", rows + 1)]);
        assert_eq!(result(&db, "SELECT a FROM t")[rows], "0.5");
    }
}

#[test]
fn the_first_rows_wait_for_a_later_one_that_shows_their_decimal_mark() {
    let folder = Folder::of(&[("t.csv", format!("a\tb\n{}1.234,5\t0\n", "1.200\t0\n".repeat(20_000)).as_bytes())]);
    assert_eq!(result(&folder.open_with(stating(&["sample_rows=5"])), "SELECT a FROM t LIMIT 1"), ["1200.0"]);
}
