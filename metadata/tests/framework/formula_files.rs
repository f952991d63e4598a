//! Providers from files: what formulas mean, what is refused, and who is named for an answer.

use std::sync::Arc;

use fastrand::Rng;
use vaterite_algebra::{DataType, Filter, JoinKind, NodeId, Nullability, Plan, Table};
use vaterite_metadata::{
    Backend, FormulaLoader, OutputBytes, Provider, Providers, Query, RowCount, RowWidth, Selectivity,
};

use crate::fixtures::{BACKENDS, dock_above, on_both_backends, rows, scan};
use crate::random::{self, pick};

const VERSION_1: &str = include_str!("../fixtures/version-1.toml");

fn handler(kind: &str, class: &str, formula: &str) -> String {
    format!("[[handler]]\nkind = '{kind}'\nclass = '{class}'\nformula = '''{formula}'''\n")
}

fn chain(text: &str) -> Providers {
    Providers::built_in().with_first(FormulaLoader::new().parse("mine.toml", text).unwrap())
}

fn refusal(text: &str) -> String {
    FormulaLoader::new().parse("mine.toml", text).unwrap_err().to_string()
}

fn planes(plan: &Plan) -> vaterite_algebra::Builder<'_> {
    let table = Table::new("Planes").with_column("dock", DataType::Int64, Nullability::Nullable).with_rows(30.0);
    plan.scan(&Arc::new(table)).unwrap()
}

#[test]
fn a_file_of_version_1_opens_however_it_was_saved() {
    let utf16 = |text: &str| [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let path = format!("{}/version-1.toml", env!("CARGO_TARGET_TMPDIR"));
    for bytes in [VERSION_1.into(), windows.into_bytes(), utf16(VERSION_1)] {
        std::fs::write(&path, bytes).unwrap();
        let providers = Providers::built_in().with_first(FormulaLoader::new().load(&path).unwrap());
        let plan = Plan::new();
        let (rides, planes) = (scan(&plan, 1000.0), planes(&plan));
        let filter = rides.filter(dock_above(&plan, rides, 3)).unwrap();
        on_both_backends(|backend| {
            let query = Query::with_backend(&plan, &providers, backend);
            assert_eq!([rides, planes, filter].map(|it| rows(&query, it.node())), [77.0, 30.0, 77.0 * 0.2].map(Some));
        });
    }
}

#[test]
fn formulas_mean_what_they_say() {
    let cases = [
        ("1 + 2 * 3 - 4 / 2", 5.0),
        ("10 - 3 - 2", 5.0),
        ("-(1 - 4) * --2", 6.0),
        ("1_000 + .5 + 2e+1 + 5E-1", 1021.0),
        ("min(9, 4, 6) + max(1, 3, 2)", 7.0),
        ("pow(2, 10) + log(1) + log(64, 64)", 1025.0),
        ("(1 < 2) + (2 <= 2) + (3 > 2) + (2 >= 3) + (2 == 2) + (2 != 2)", 4.0),
        ("if(left.rows > right.rows, 1, 2)", 1.0),
        ("0 ? 1 : 0 ? 2 : 3", 3.0),
        ("input.rows + right.row_count + input_count", 1032.0),
        ("sum_of_inputs.bytes + max_of_inputs.width", 16_256.0),
        ("width + self.width", 48.0),
        ("rest / 1000", 30.0),
        // These decline.
        ("-1", 30_000.0),
        ("1 / 0", 30_000.0),
        ("0 / 0", 30_000.0),
        ("log(-1)", 30_000.0),
    ];
    let plan = Plan::new();
    let join = scan(&plan, 1000.0).join(JoinKind::Inner, planes(&plan), plan.literal(true)).unwrap().node();
    for (formula, expected) in cases {
        let providers = chain(&handler("row_count", "Join", formula));
        on_both_backends(|backend| {
            assert_eq!(rows(&Query::with_backend(&plan, &providers, backend), join), Some(expected), "{formula}");
        });
    }
}

#[test]
fn a_guard_holds_above_its_table_and_up_to_a_join() {
    let guarded = |class| handler("row_count", class, "7") + "table = 'planes'\n";
    let providers = chain(&(guarded("Filter") + &guarded("Join")));
    let plan = Plan::new();
    let (rides, planes) = (scan(&plan, 900.0), planes(&plan));
    let filters = [rides, planes].map(|it| it.filter(dock_above(&plan, it, 3)).unwrap().node());
    let join = planes.join(JoinKind::Inner, rides, plan.literal(true)).unwrap().node();
    on_both_backends(|backend| {
        let query = Query::with_backend(&plan, &providers, backend);
        assert_eq!([filters[0], filters[1], join].map(|it| rows(&query, it)), [300.0, 7.0, 27_000.0].map(Some));
    });
}

#[test]
fn formulas_are_compiled_and_call_no_handler() {
    let (plan, providers) = (Plan::new(), chain(&handler("row_count", "Scan", "table_rows * 1234.5")));
    let rides = scan(&plan, 2.0).node();
    assert_eq!(rows(&Query::with_backend(&plan, &providers, Backend::Jit), rides), Some(2469.0));
    assert!(providers.generated_ir(RowCount).unwrap().contains("f64const 0x1.34a0000000000p10"));
}

#[test]
fn a_refusal_has_the_file_the_line_and_the_nearest_name() {
    let cases = [
        (handler("row_cont", "Scan", "1"), "2: unknown kind `row_cont`; did you mean `row_count`?"),
        (handler("max_rows", "Scan", "1"), "2: `max_rows` is a fact"),
        (handler("unique_keys", "Scan", "1"), "2: `unique_keys` is a fact"),
        (handler("row_count", "scan", "1"), "3: unknown class `scan`; did you mean `Scan`?"),
        (
            handler("row_count", "Filter", "input.row"),
            "4: for the class `Filter`, unknown name `input.row`; did you mean `input.rows`?",
        ),
        (
            handler("row_count", "Limit", "\n1 +\nfech"),
            "6: for the class `Limit`, unknown name `fech`; did you mean `fetch`?",
        ),
        (handler("row_count", "Scan", "mn(1, 2)"), "4: unknown function `mn`; did you mean `min`?"),
        (handler("row_count", "Scan", "pow(2)"), "4: `pow` takes a base and an exponent"),
        (handler("row_count", "Scan", "bytes / 8"), "4: `bytes` rests on the `row_count`"),
        (handler("row_count", "Filter", "input.selectivity"), "4: `input.selectivity` cannot be read"),
        (handler("row_count", "Scan", "1 +"), "4: expected a number, a name or `(`, but the formula ends"),
        (handler("row_count", "Scan", "1,5"), "4: expected an operator, found `,5`"),
        (handler("row_count", "Scan", "1 < 2 < 3"), "4: expected an operator"),
        (handler("row_count", "Scan", "1e999"), "4: `1e999` is not a finite number"),
        (handler("row_count", "Scan", &"(".repeat(9000)), "4: the formula is nested past the limit of 48"),
        (handler("row_count", "Scan", &"-".repeat(9000)), "4: the formula is nested past the limit of 48"),
        (handler("row_count", "Scan", &"1+".repeat(9000)), "4: the formula has 18000 bytes, past the limit"),
        (handler("row_count", "Scan", &format!("{}1", "1+".repeat(6000))).repeat(2), "8: the file is past the limit"),
        (handler("row_count", "Scan", "1") + "tabel = 'x'", "5: unknown key `tabel`; did you mean `table`?"),
        (handler("row_count", "Scan", "1") + "table = 5", "5: `table` must be text"),
        ("\n[[handler]]\nkind = 'row_count'".to_owned(), "2: this handler lacks the key `class`"),
        ("[[handlers]]".to_owned(), "1: unknown key `handlers`; did you mean `handler`?"),
        ("[handler]".to_owned(), "1: start each handler with the line [[handler]]"),
        ("version = 2\nnovel = 1".to_owned(), "1: the file has format version 2"),
        ("\n\nkind = ".to_owned(), "3: "),
    ];
    for (text, expected) in cases {
        let refusal = refusal(&text);
        assert!(refusal.starts_with(&format!("mine.toml:{expected}")), "{refusal}");
    }
    assert!(FormulaLoader::new().load("absent.toml").unwrap_err().to_string().starts_with("absent.toml: cannot read"));
}

#[test]
fn the_provider_of_an_answer_is_the_one_that_decided_it() {
    let passive = Provider::new("passive").on::<RowCount, Filter>(|_, call| call.rest().map(Some));
    let text = handler("row_count", "Node", "if(rest > 100, 50, -1)") + &handler("selectivity", "Scan", "rest / 2");
    let providers = chain(&text).with_first(passive);
    let plan = Plan::new();
    let (rides, one) = (scan(&plan, 900.0), plan.values(&[("n", DataType::Int64)], vec![vec![1.into()]]).unwrap());
    let predicate = dock_above(&plan, rides, 3);
    let filter = rides.filter(predicate).unwrap();
    on_both_backends(|backend| {
        let query = Query::with_backend(&plan, &providers, backend);
        let named = [rides, filter, one].map(|it| query.provider_of(RowCount, it.node(), ()).unwrap());
        assert_eq!(named, [Some("mine.toml"), Some("built-in"), None]);
        assert_eq!(query.provider_of(Selectivity, rides.node(), predicate).unwrap(), Some("mine.toml"));
    });
}

fn random_text(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 || rng.u8(..5) == 0 {
        let names = ["rest", "input.rows", "right.rows", "left.width", "sum_of_inputs.bytes", "max_of_inputs.rows"];
        return match rng.u8(..3) {
            0 => pick(rng, &names).to_owned(),
            1 => pick(rng, &["0", "1", "2", "0.5", "1e308", "5e-324", "input_count"]).to_owned(),
            _ => (rng.f64() * 100.0).to_string(),
        };
    }
    let [a, b, c] = [(); 3].map(|()| random_text(rng, depth - 1));
    match rng.u8(..8) {
        0 => format!("{}({a}, {b})", pick(rng, &["min", "max", "pow", "log"])),
        1 => format!("{}({a})", pick(rng, &["-", "log"])),
        2 => format!("({a} ? {b} : {c})"),
        3 => format!("({a} {} {b})", pick(rng, &["<", "<=", ">", ">=", "==", "!="])),
        _ => format!("({a} {} {b})", pick(rng, &["+", "-", "*", "/"])),
    }
}

#[test]
fn both_back_ends_agree_to_the_bit_on_random_files() {
    let (mut overridden, built_in) = (0, Providers::built_in());
    for seed in 0..150 {
        let (rng, plan) = (&mut Rng::with_seed(seed), random::plan(seed, false));
        let random_handler = |_| {
            let kind = pick(rng, &["row_count", "row_width", "output_bytes"]);
            let class = pick(rng, &["Node", "Scan", "Filter", "Join", "Project", "Aggregate"]);
            handler(kind, class, &random_text(rng, 4)) + pick(rng, &["", "", "table = 'rides'\n", "table = 'x'\n"])
        };
        let text: String = (0..5).map(random_handler).collect();
        let nodes = (0..).map(NodeId::new).take(plan.node_count());
        let answers = |providers: &Providers, backend| -> Vec<_> {
            let query = Query::with_backend(&plan, providers, backend);
            let of = |id| [query.get(RowCount, id), query.get(RowWidth, id), query.get(OutputBytes, id)];
            nodes.clone().flat_map(of).map(random::exactly).collect()
        };
        let providers = chain(&text);
        let [compiled, portable] = BACKENDS.map(|backend| answers(&providers, backend));
        assert_eq!(compiled, portable, "{text}");
        overridden += usize::from(compiled != answers(&built_in, BACKENDS[1]));
    }
    assert!(overridden > 75, "only {overridden} files changed an answer");
}
