//! The text cases in `rules/`. Run with `REWRITE_EXPECTED=1` to write down the plans that come out.
//!
//! A case names rules that must and must not fire. Its rows must be those that it has with all rules off.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use vaterite_datafusion::{AnalyzeOptions, Options, Trace};
use vaterite_planner::Planner;
use vaterite_planner::cost::CostModel;
use vaterite_tests::Fixture;

const TABLES: &str = include_str!("../../rules/tables.sql");

struct Checker {
    with_rules: Fixture,
    without_rules: Fixture,
    /// Each `fires=Rule` and `never=Rule` seen so far.
    claims: BTreeSet<String>,
    faults: Vec<String>,
}

impl Checker {
    /// Gives the case with the plan that came out of `phase`.
    fn check(&mut self, case: &str, phase: &str) -> String {
        let (head, _) = case.split_once("\n----").expect("a case has a line of dashes");
        let mut lines = head.lines().filter(|line| !line.starts_with('#'));
        let (claims, sql) = (lines.next().expect("a case has a command"), lines.collect::<Vec<_>>().join("\n"));

        let phases = self.with_rules.explain(&sql).phases;
        let has_fired = |rule: &str| phases.iter().flat_map(|phase| &phase.fired).any(|(name, _)| name == rule);
        for claim in claims.split_whitespace().skip(1) {
            let (verb, rule) = claim.split_once('=').expect("a claim is `fires=Rule` or `never=Rule`");
            if has_fired(rule) != (verb == "fires") {
                self.faults.push(format!("{claim} does not hold for {sql}"));
            }
            self.claims.insert(claim.to_owned());
        }
        let [found, expected] =
            [&self.with_rules, &self.without_rules].map(|fixture| fixture.sorted_rows(fixture.prepare(&sql)));
        if found != expected {
            self.faults.push(format!("{sql} has the rows {found:?} instead of {expected:?}"));
        }
        format!("{head}\n----\n{}", phases.iter().find(|it| it.name == phase).expect("the phase is standard").plan)
    }
}

#[test]
fn each_rule_fires_where_it_may_and_nowhere_else() {
    let standard = Planner::new();
    let optional = standard.rule_names().into_iter().filter(|&rule| rule != "Decorrelate");
    let bare = optional.fold(Planner::new(), |planner, rule| planner.without_rule(rule).unwrap());
    let with_rules = Fixture::with_options(Options::default().with_trace(Trace::Phases), TABLES);
    let statistics = with_rules.wait(with_rules.environment.analyze(&AnalyzeOptions::default())).unwrap();
    with_rules.wait(with_rules.environment.load_statistics(&statistics)).unwrap();
    let mut checker = Checker {
        with_rules,
        without_rules: Fixture::with_options(Options::default().with_planner(bare), TABLES),
        claims: BTreeSet::new(),
        faults: Vec::new(),
    };
    let files =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("rules")).unwrap().map(|entry| entry.unwrap().path());
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "test")) {
        let text = fs::read_to_string(&path).unwrap();
        let is_cluster = path.ends_with("cluster.test");
        let phase = if is_cluster || path.ends_with("physical.test") { "physical" } else { "logical" };
        let model = if is_cluster { CostModel::distributed() } else { CostModel::local() };
        checker.with_rules.environment.set_planner(Planner::new().with_cost_model(model));
        let found: Vec<String> = text.split("\n\n").map(|case| checker.check(case, phase)).collect();
        if std::env::var_os("REWRITE_EXPECTED").is_some() {
            fs::write(&path, found.join("\n")).unwrap();
        } else {
            let changed =
                found.iter().zip(text.split("\n\n")).filter(|(found, expected)| found.trim() != expected.trim());
            checker
                .faults
                .extend(changed.map(|(found, _)| format!("in {}, a plan has become:\n{found}", path.display())));
        }
    }
    // No SQL has such a node. The planner's own tests have its cases.
    let in_sql = standard.rule_names().into_iter().filter(|&rule| rule != "FilterPassThroughTranspose");
    for claim in in_sql.flat_map(|rule| [format!("fires={rule}"), format!("never={rule}")]) {
        if !checker.claims.contains(&claim) {
            checker.faults.push(format!("no case says {claim}"));
        }
    }
    assert!(checker.faults.is_empty(), "{}", checker.faults.join("\n"));
}
