//! The hint `LEADING`, and the aliases by which it and the plans name relations.

use vaterite_datafusion::{Options, PlanNode, Trace};
use vaterite_tests::Fixture;

const TABLES: &str = "
    CREATE TABLE big AS SELECT value AS id, value % 50 AS k FROM range(2000);
    CREATE TABLE mid AS SELECT value AS id, value % 5 AS k FROM range(50);
    CREATE TABLE small AS SELECT value AS id FROM range(4);";
const JOINS: &str = "FROM big a JOIN mid b ON a.k = b.id JOIN small c ON b.k = c.id";

/// The aliases below each join, from the first join to the last.
fn joined(plan: &PlanNode) -> Vec<String> {
    let aliases = |join: &PlanNode| {
        let scans = join.walk().filter(|(_, node)| node.op == "Scan");
        let mut aliases: Vec<_> = scans.filter_map(|(_, scan)| scan.detail.split(' ').nth(2)).collect();
        aliases.sort_unstable();
        aliases.concat()
    };
    let mut sets: Vec<_> =
        plan.walk().filter(|(_, it)| it.op.contains("Join")).map(|(_, join)| aliases(join)).collect();
    sets.reverse();
    sets
}

#[test]
fn each_order_is_kept_and_gives_the_same_rows() {
    let db = Fixture::new(TABLES);
    for (order, first) in [("a b c", "ab"), ("b, c", "bc"), ("C a b", "ac"), ("b a", "ab")] {
        let query = format!("SELECT /*+ LEADING({order}) */ count(*), sum(a.id + c.id) {JOINS}");
        assert_eq!(joined(&db.explain(&query).plan), [first, "abc"], "{order}");
        db.check(&query, &["1600 1600800"]);
    }
}

#[test]
fn a_subquery_is_one_relation_and_an_outer_join_keeps_its_meaning() {
    let db = Fixture::new(TABLES);
    let inner = "(SELECT a.id, b.k FROM big a JOIN mid b ON a.k = b.id) s";
    let query = format!("SELECT /*+ LEADING(c s) */ s.id FROM {inner} JOIN small c ON s.k = c.id");
    assert_eq!(joined(&db.explain(&query).plan), ["ab", "abc"]);

    let outer = "a.id, c.id FROM big a JOIN mid b ON a.k = b.id LEFT JOIN small c ON b.k = c.id";
    assert_eq!(joined(&db.explain(&format!("SELECT /*+ LEADING(b c a) */ {outer}")).plan), ["bc", "abc"]);
    assert!(db.error(&format!("SELECT /*+ LEADING(a c b) */ {outer}")).to_string().contains("cannot join `c` there"));
}

#[test]
fn a_faulty_hint_is_refused() {
    let db = Fixture::new(TABLES);
    for (hint, cause) in [("(a x)", "is named `x`"), ("(a)", "two or more"), ("(a b a)", "`a` twice")] {
        let message = db.error(&format!("SELECT /*+ LEADING{hint} */ 1 {JOINS}")).to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn plans_keep_the_aliases_of_the_query() {
    let query = "SELECT x.k, sum(y.id) AS total, rank() OVER (ORDER BY sum(y.id)) AS place
                 FROM mid x JOIN mid y ON x.id < y.id GROUP BY x.k ORDER BY place";
    let plan = Fixture::new(TABLES).explain(query).to_string();
    for part in ["x.id < y.id", "Scan mid AS x [id, k]", "sum(y.id) AS total", "rank() AS place order by total"] {
        assert!(plan.contains(part), "{part} in\n{plan}");
    }
}

#[test]
fn an_estimate_names_its_handlers_and_what_they_lacked() {
    let db = Fixture::with_options(Options::default().with_trace(Trace::Estimates), TABLES);
    let explanation = db.explain("SELECT * FROM big WHERE k = 3");
    let (_, filter) = explanation.plan.walk().find(|(_, node)| node.op == "Filter").unwrap();
    let [rows, share] = &filter.reasons[..] else { panic!("{:?}", filter.reasons) };
    assert_eq!((&*rows.kind, rows.value), ("row_count", filter.rows));
    assert_eq!(rows.handler, Some(("built-in".to_owned(), "Filter".to_owned())));
    assert_eq!((&*share.subject, &share.missing[..]), ("k = 3", &["the distinct values of k".to_owned()][..]));
    assert_eq!(share.value.map(|share| share * 2000.0), rows.value);
}
