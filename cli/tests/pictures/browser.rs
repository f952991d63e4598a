//! The page in headless Chromium. `probe.js` has the functions that the steps call.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{LEFT_TO_STOCK, MARKUP, MISJUDGED, SELF_JOIN, deep_query, explained, output, query_with_markup};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --window-size=1280,800 --dump-dom";

/// What the JavaScript `steps` return on `page`, which must raise no error.
#[track_caller]
fn probed(page: &str, steps: &str) -> Value {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("plan.html");
    fs::write(&path, format!("{page}<script>{}probe(() => {{ {steps} }});</script>", include_str!("probe.js")))
        .unwrap();
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    let mut chromium = Command::new("chromium");
    chromium.args(FLAGS.split_whitespace()).args(is_root.then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", folder.path().join("profile").display())).arg(&path);
    let output = chromium.output().expect("`chromium` is on PATH");
    let dom = String::from_utf8_lossy(&output.stdout);
    let body = dom.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>"));
    let Some((body, _)) = body else { panic!("{}", String::from_utf8_lossy(&output.stderr)) };
    let mut report: Value = serde_json::from_str(body).unwrap();
    assert_eq!(report["errors"], json!([]));
    report["value"].take()
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_or_a_key_shows_the_details_of_a_node() {
    let steps = "
        const before = [shown('.details').length, shown('.legend').length];
        click(named('.node', 'Scan'));
        const scan = [selectedOp(), fact('Estimated rows'), fact('Unique keys'), texts('.details h3')];
        shown('.node')[0].focus();
        const byKeys = ['Enter', 'ArrowDown', 'ArrowUp', 'Escape'].map((key) => (press(key), selectedOp()));
        return [before, scan, byKeys];";
    let scan = json!(["Scan", "3", "(a)", ["Result", "Provenance", "Why this estimate", "Cost", "Readers"]]);
    assert_eq!(
        probed(&explained("html", &[], "SELECT * FROM t WHERE b > 'x'"), steps),
        json!([[0, 1], scan, ["Filter", "Scan", "Filter", null]])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn edges_are_as_wide_as_their_rows_and_the_worst_miss_is_marked() {
    let steps = "
        const widths = shown('.graph .edge').map((edge) => parseFloat(getComputedStyle(edge).strokeWidth));
        click(named('button', 'Worst miss'));
        const figures = ['Estimated rows', 'Actual rows', 'Miss'].map(fact);
        return [widths.at(-1) > widths.at(-2), shown('.node.worst').length, shown('.worst.selected').length, figures];";
    let page = explained("html", &["--analyze"], MISJUDGED);
    assert_eq!(probed(&page, steps), json!([true, 1, 1, ["50", "5,000", "100× too low"]]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_statement_set_shows_its_shared_block_once() {
    let copy = |path: &str| format!("COPY (SELECT b, count(*) FROM t GROUP BY b) TO '{path}';");
    let script = format!("EXECUTE STATEMENT SET BEGIN {} {} END", copy("a.csv"), copy("b.csv"));
    let steps = "
        const isColoured = (op) => named('.node', op).querySelector('.box').getAttribute('fill') !== '#fff';
        click(named('button', 'Shared block 1'));
        return [texts('.badge.block'), ['Sink', 'Scan'].map(isColoured), shown('.edge.near').length, isTidy()];";
    let page = explained("html", &["--share", "always"], &script);
    assert_eq!(probed(&page, steps), json!([["block 1, 2 readers"], [false, true], 3, true]));
}

#[test]
#[ignore = "needs Chromium"]
fn each_phase_starts_from_the_plan_of_the_one_before() {
    let steps = "
        click(named('button', 'Phases'));
        const plans = [...document.querySelectorAll('.phase pre')].map((it) => it.textContent);
        const isChained = plans.slice(1, -1).every((plan, at) => at % 2 === 1 || plan === plans[at + 2]);
        const isMarked = (tag, op) => named(tag, op) !== undefined;
        const marked = [isMarked('del', 'Join'), isMarked('ins', 'HashJoin')];
        return [shown('.node').length, plans.length > 2 && isChained, ...marked];";
    assert_eq!(probed(&explained("html", &[], SELF_JOIN), steps), json!([0, true, true, true]));
}

#[test]
#[ignore = "needs Chromium"]
fn each_query_has_a_tab_whoever_planned_it_and_despite_a_later_error() {
    let stream = "CREATE UNBOUNDED EXTERNAL TABLE s (k INT) STORED AS CSV LOCATION 'pipe';
        SELECT k, count(*) FROM s GROUP BY k";
    let failed = output(&["--format", "html"], &format!("{SELF_JOIN}; {LEFT_TO_STOCK}; {stream}; SELECT nothing"));
    assert_eq!(failed.status.code(), Some(1));
    let steps = "return shown('.statements button').map((tab) => {
        click(tab);
        click(shown('.node')[0]);
        return [shown('.statement').length, shown('.fallback').length, fact('Emits') !== undefined, isTidy()];
    });";
    let tabs = probed(&String::from_utf8(failed.stdout).unwrap(), steps);
    assert_eq!(tabs, json!([[1, 0, false, true], [1, 1, false, true], [1, 0, true, true]]));

    let steps = "click(named('.node', 'HashJoinExec')); return [fact('Source of rows'), isTidy()];";
    let page = explained("html", &["--optimizer", "stock"], SELF_JOIN);
    assert_eq!(probed(&page, steps), json!(["DataFusion's estimate", true]));
}

#[test]
#[ignore = "needs Chromium"]
fn names_and_literals_stay_text() {
    let steps = "
        click(named('.node', 'Filter'));
        const foreign = document.querySelectorAll('article script, pre b, dd b, .graph b').length;
        return [document.title, foreign, isTidy(), fact('Unique keys'), texts('.details pre')[0]];";
    let found = probed(&explained("html", &["--stages"], &query_with_markup()), steps);
    let [title, foreign, tidy, key, detail] = &found.as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(json!([title, foreign, tidy, key]), json!(["Vaterite plan", 0, true, format!("({MARKUP})")]));
    assert!(detail.as_str().unwrap().contains(&format!("'{MARKUP}'")), "{detail}");
}

#[test]
#[ignore = "needs Chromium"]
fn a_large_plan_opens_readable_and_can_be_fitted_panned_and_searched() {
    let steps = "
        const [nodes, graph, search] = [shown('.node'), shown('.graph')[0], shown('input')[0]];
        const opened = [isTidy(), isInView(nodes[0]), outline(nodes[0]).width >= 200, shown('.map').length];
        graph.dispatchEvent(new WheelEvent('wheel', { deltaY: 500 }));
        const panned = isInView(nodes[0]);
        click(named('button', 'Fit'));
        const fitted = [nodes.every(isInView), shown('.map').length, shown('.detail').length];
        const width = outline(nodes[0]).width;
        press('+');
        const zoomed = outline(nodes[0]).width > width;
        search.value = 'scan';
        search.dispatchEvent(new Event('input'));
        search.focus();
        press('Enter');
        const found = shown('.node.selected')[0];
        return [opened, panned, fitted, zoomed, [selectedOp(), isInView(found), outline(found).width >= 200]];";
    // The second is too large for the layered layout.
    for depth in [40, 700] {
        let expected = json!([[true, true, true, 1], false, [true, 0, 0], true, ["Scan", true, true]]);
        assert_eq!(probed(&explained("html", &[], &deep_query(depth)), steps), expected, "{depth}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_outline_of_a_large_plan_keeps_its_joins_and_leaves_out_projections() {
    let joins: String = (1..12).map(|it| format!(" JOIN t t{it} ON t{}.a + 1 = t{it}.a", it - 1)).collect();
    let steps = "return ['Plan', 'Outline'].map((view) => {
        click(named('button', view));
        const count = (op) => shown('.node').filter((node) => node.querySelector('.op').textContent === op).length;
        press('0');
        const isWhole = shown('.node').every(isInView) && isTidy();
        return { joins: count('HashJoin'), projections: count('Project'), isWhole };
    });";
    let views = probed(&explained("html", &["--share", "never"], &format!("SELECT t0.b FROM t t0{joins}")), steps);
    let (plan, outline) = (&views[0], &views[1]);
    assert_eq!(json!([plan["joins"], outline["joins"], outline["isWhole"]]), json!([11, 11, true]), "{views}");
    assert!(outline["projections"].as_u64() < plan["projections"].as_u64(), "{views}");
}
