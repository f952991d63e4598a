//! Formula files and feedback, from SQL to the plan.

use vaterite_datafusion::{Explanation, Feedback, Options, PlanNode, Statement};
use vaterite_metadata::Providers;
use vaterite_planner::cost::{CostModel, Factor, formula_loader};
use vaterite_tests::Fixture;

/// `a.x` and `a.y` always agree, which no estimate knows.
const TABLES: &str = "
CREATE TABLE a AS SELECT value AS id, value % 10 AS x, value % 10 AS y FROM range(2000);
CREATE TABLE b AS SELECT value AS id, value % 500 AS fk, value % 7 AS c FROM range(1000);
CREATE TABLE c AS SELECT value AS id, value % 2 AS odd FROM range(7);";

const JOINS: &str =
    "SELECT count(*) FROM a, b, c WHERE a.id = b.fk AND b.c = c.id AND a.x % 20 = a.y % 30 AND c.odd > 0";

fn handler(kind: &str, class: &str, formula: &str) -> String {
    format!("[[handler]]\nkind = '{kind}'\nclass = '{class}'\nformula = '{formula}'\n")
}

fn options(file: &str) -> Options {
    let provider = formula_loader().parse("mine.toml", file).unwrap();
    Options::default().with_providers(Providers::built_in().with_first(provider))
}

fn explained(file: &str, sql: &str) -> Explanation {
    Fixture::with_options(options(file), TABLES).explain(sql)
}

fn nodes<'a>(explanation: &'a Explanation, class: &'a str) -> impl Iterator<Item = &'a PlanNode> {
    explanation.plan.walk().map(|(_, node)| node).filter(move |node| node.op.contains(class))
}

fn overrides(explanation: &Explanation) -> Vec<String> {
    let of_node = |node: &PlanNode| -> Vec<String> {
        node.overrides.iter().map(|it| format!("{} {} {}", node.op, it.kind, it.provider)).collect()
    };
    nodes(explanation, "").flat_map(of_node).collect()
}

#[test]
fn each_overridden_number_names_its_provider() {
    let file = handler("row_count", "Scan", "77") + "table = 'a'\n" + &handler("selectivity", "Scan", "0.5");
    let explanation = explained(&file, "SELECT a.id FROM a, c WHERE a.x = c.id AND a.y > 3");
    assert_eq!(overrides(&explanation), ["Filter selectivity mine.toml", "Scan row_count mine.toml"]);
    assert_eq!(nodes(&explanation, "Filter").next().unwrap().rows, Some(38.5));
    assert_eq!(overrides(&explained("", JOINS)), [""; 0]);
}

#[test]
fn a_formula_for_a_filter_decides_which_join_comes_first_without_statistics() {
    let sql = "SELECT count(*) FROM a, b, c WHERE a.x = b.fk AND a.y = c.id AND b.c > 0 AND c.odd > 0";
    let first_join = |table: &str| {
        let file = handler("row_count", "Filter", "1")
            + &format!("table = '{table}'\n")
            + &handler("row_count", "Filter", "input.rows");
        nodes(&explained(&file, sql), "Join").last().unwrap().detail.clone()
    };
    assert!(first_join("b").contains("fk"));
    assert!(!first_join("c").contains("fk"));
}

#[test]
fn a_cost_formula_changes_the_algorithm_and_not_the_rows() {
    let (sql, dear) = ("SELECT count(*) FROM a JOIN b ON a.id = b.fk", handler("own_cost", "HashJoin", "rest * 1e6"));
    assert_eq!(nodes(&explained("", sql), "HashJoin").count(), 1);
    assert_eq!(nodes(&explained(&dear, sql), "HashJoin").count(), 0);
    let fixture = Fixture::with_options(options(&dear), TABLES);
    assert_eq!(fixture.rows(fixture.prepare(sql)), ["1000"]);
}

#[test]
fn cost_formulas_set_totals_and_factors() {
    let scan = |file: &str, model: CostModel| {
        let options = options(file).with_planner(vaterite_planner::Planner::new().with_cost_model(model));
        Fixture::with_options(options, TABLES).explain("SELECT * FROM a")
    };
    let stated = scan(&handler("own_cost", "Scan", "rows * 2"), CostModel::local());
    let total = stated.ranking.unwrap().total(&stated.plan.cost.unwrap()).unwrap();
    assert!((total - 4000.0).abs() < 1e-6, "{total}");
    assert_eq!(overrides(&stated), ["Scan own_cost mine.toml"]);

    let file = handler("disk_cost", "Scan", "rest / 2") + &handler("network_cost", "Node", "9");
    let costs = scan(&file, CostModel::distributed()).plan.own_cost.unwrap();
    assert_eq!(Factor::ALL.map(|factor| costs.measured(factor)), [9.0, 24_000.0, 0.0].map(Some));

    // Each of these asks for the rest, and declines.
    let declined = scan(&handler("cpu_cost", "Scan", "-1 - rest").repeat(80), CostModel::local());
    assert_eq!(declined.plan.cost, scan("", CostModel::local()).plan.cost);
    assert_eq!(overrides(&declined), [""; 0]);
}

fn learning(feedback: &Feedback, setup: &str) -> Fixture {
    Fixture::with_options(
        Options::default().with_providers(Providers::built_in().with_first(feedback.provider())),
        setup,
    )
}

fn analyzed(fixture: &Fixture, sql: &str) -> Explanation {
    fixture.wait(fixture.environment.explain_analyze(&Statement::split(sql)[0])).unwrap().unwrap()
}

fn misses(explanation: &Explanation) -> usize {
    let is_off = |node: &&PlanNode| node.rows != node.actual.unwrap().complete().map(|rows| rows as f64);
    nodes(explanation, "").filter(is_off).count()
}

fn shape(explanation: &Explanation) -> String {
    format!("{:?}", explanation.plan)
}

#[test]
fn feedback_corrects_the_plan_and_settles() {
    let feedback = Feedback::new();
    let fixture = learning(&feedback, TABLES);
    let first = analyzed(&fixture, JOINS);
    assert!(misses(&first) >= 3);
    assert!(feedback.learn(&first) >= 6);
    let second = analyzed(&fixture, JOINS);
    assert_ne!(shape(&first), shape(&second));
    assert!(overrides(&second).contains(&"Filter row_count feedback".to_owned()));
    feedback.learn(&second);
    assert_eq!(misses(&analyzed(&fixture, JOINS)), 0);
}

#[test]
fn a_count_serves_any_spelling_of_its_query_and_no_other() {
    let cases = [
        (
            "SELECT a.id FROM a, b, c WHERE a.id = b.fk AND b.fk = c.id AND a.x < 3 AND a.y % 2 = 0",
            "SELECT r.odd FROM c r JOIN a p ON p.id = r.id JOIN b q ON q.fk = p.id WHERE p.y % 2 = 0 AND 3 > p.x",
            "SELECT a.id FROM a, b, c WHERE a.id = b.fk AND b.fk = c.id AND a.x < 4 AND a.y % 2 = 0",
        ),
        (
            "SELECT 1 FROM b p, b q WHERE p.id = q.fk AND p.c % 2 = 1 AND q.id % 9 = 2",
            "SELECT 2 FROM b q, b p WHERE p.id = q.fk AND p.c % 2 = 1 AND q.id % 9 = 2",
            "SELECT 1 FROM b p, b q WHERE p.id = q.fk AND q.c % 2 = 1 AND p.id % 9 = 2",
        ),
        (
            "SELECT x, sum(id) s FROM a GROUP BY x HAVING sum(id) > 200000",
            "SELECT max(y), sum(id) total FROM a GROUP BY x HAVING sum(id) > 200000",
            "SELECT x, max(id) s FROM a GROUP BY x HAVING max(id) > 200000",
        ),
        (
            "SELECT * FROM (SELECT row_number() OVER (PARTITION BY x ORDER BY id) r FROM a) WHERE r % 50 = 1",
            "SELECT 1 FROM (SELECT row_number() OVER (PARTITION BY x ORDER BY id) n FROM a) WHERE n % 50 = 1",
            "SELECT * FROM (SELECT row_number() OVER (PARTITION BY x, id) r FROM a) WHERE r % 50 = 1",
        ),
        (
            "SELECT * FROM (SELECT id FROM a ORDER BY id LIMIT 100) WHERE id % 2000 < 70",
            "SELECT x FROM (SELECT id, x FROM a ORDER BY 1 LIMIT 100) WHERE id % 2000 < 70",
            "SELECT * FROM (SELECT id FROM a ORDER BY id DESC LIMIT 100) WHERE id % 2000 < 70",
        ),
        (
            "SELECT id FROM a WHERE id IN (SELECT fk FROM b)",
            "SELECT x FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.fk = a.id)",
            "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.fk = a.id)",
        ),
    ];
    for (learned, same, other) in cases {
        let feedback = Feedback::new();
        let fixture = learning(&feedback, TABLES);
        let counted = analyzed(&fixture, learned);
        feedback.learn(&counted);
        let is_corrected = |sql| {
            let explanation = fixture.explain(sql);
            let top = nodes(&explanation, "").find(|node| !["Project", "Exchange"].contains(&&*node.op)).unwrap();
            (!top.overrides.is_empty()).then_some(top.rows.unwrap() as u64)
        };
        assert_eq!(is_corrected(same), counted.plan.actual.unwrap().complete(), "{same}");
        assert_eq!(is_corrected(other), None, "{other}");
    }
}

#[test]
fn feedback_leaves_out_what_would_mislead() {
    let feedback = Feedback::new();
    let fixture = learning(&feedback, TABLES);
    let (volatile, stable) = ("SELECT id FROM a WHERE random() < 0.9", "SELECT id FROM a WHERE x % 20 = y % 30");
    for sql in [volatile, stable] {
        feedback.learn(&analyzed(&fixture, sql));
    }
    assert_eq!(overrides(&fixture.explain(volatile)), [""; 0]);
    assert_eq!(fixture.explain(stable).plan.rows, Some(2000.0));
    fixture.execute("INSERT INTO a SELECT value, 1, 2 FROM range(5000)");
    assert_eq!(overrides(&fixture.explain(stable)), [""; 0]);
}

#[test]
fn saving_keeps_what_others_have_saved_and_no_other_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.json");
    let queries = ["SELECT id FROM a WHERE x % 20 = y % 30", "SELECT id FROM b WHERE id % 600 = fk"];
    for (feedback, sql) in [(); 2].map(|()| Feedback::open(&path).unwrap()).iter().zip(queries) {
        feedback.learn(&analyzed(&learning(feedback, TABLES), sql));
        feedback.save(&path).unwrap();
    }
    let fixture = learning(&Feedback::open(&path).unwrap(), TABLES);
    assert_eq!(queries.map(|sql| fixture.explain(sql).plan.rows), [Some(2000.0), Some(500.0)]);

    let whole = std::fs::read_to_string(&path).unwrap();
    let newer = whole.replace("\"version\": 1", "\"version\": 2");
    for (text, cause) in [(&whole[..90], "not a whole"), ("a,b\n1,2", "not a whole"), (&newer, "format version 2")] {
        std::fs::write(&path, text).unwrap();
        assert!(Feedback::new().save(&path).unwrap_err().to_string().contains(cause), "{text}");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
    }
}

/// The file was written by `explain --analyze` of these queries. It pins the digests, too.
#[test]
fn a_feedback_file_of_version_1_opens() {
    let feedback = Feedback::open(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/version-1.feedback")).unwrap();
    let fixture = learning(&feedback, TABLES);
    let script = include_str!("../../fixtures/version-1.feedback.sql");
    let explanations = fixture.wait(fixture.environment.explain_script(script)).unwrap();
    let rows: Vec<_> = explanations.iter().map(|it| it.plan.rows.unwrap()).collect();
    assert_eq!(rows, [429.0, 5.0, 1500.0, 1000.0, 400.0, 10.0, 8.0]);
}
