//! Queries on which an unsound inference or rewrite changes the answer, from `rewrites.slt`.

use vaterite_tests::Fixture;

#[test]
fn every_case_has_its_rows() {
    let fixture = Fixture::new("");
    let (mut queries, mut faults) = (0, Vec::new());
    for record in include_str!("../../rewrites.slt").split("\n\n") {
        let mut lines = record.lines().filter(|line| !line.starts_with('#'));
        let Some(command) = lines.next() else { continue };
        let sql = lines.by_ref().take_while(|&line| line != "----").collect::<Vec<_>>().join("\n");
        if command == "statement ok" {
            fixture.execute(&sql);
            continue;
        }
        assert!(command.starts_with("query ") && command.ends_with(" rowsort"), "unknown command `{command}`");
        let found = fixture.sorted_rows(fixture.prepare(&sql));
        if !found.iter().eq(lines) {
            faults.push(format!("{sql}\nhas the rows {found:?}"));
        }
        queries += 1;
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(queries, 23);
}
