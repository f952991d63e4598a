//! The binary, as scripts see it.

use std::fs;
use std::io::{BufRead, Read, Write};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const SETUP: &str = "CREATE TABLE t (a INT PRIMARY KEY, b TEXT); INSERT INTO t VALUES (1, 'x,y'), (2, NULL);";

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaterite"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn output(arguments: &[&str], input: &str) -> Output {
    let mut child = command(arguments).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[track_caller]
fn printed(arguments: &[&str], input: &str) -> String {
    let output = output(arguments, input);
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr)), (Some(0), "".into()));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json_lines(arguments: &[&str], script: &str) -> Vec<Value> {
    let text = printed(&[arguments, &["--format", "json", "-f", "-"]].concat(), script);
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn complaint(arguments: &[&str], code: i32) -> String {
    let output = output(arguments, "");
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &b""[..]));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_demo_shows_a_provider_changing_the_plan() {
    let text = printed(&["demo"], "");
    assert!(text.contains("jit dispatch") && text.contains("| nation"), "{text}");
    let (before, after) =
        text.split_once("  without it\n").and_then(|(_, both)| both.split_once("  with it\n")).unwrap();
    assert!(before.contains("3,000 rows: Filter") && after.contains(" 30 rows: Filter"), "{text}");
    assert!(before.trim_start().lines().next().unwrap().contains("o_custkey = c_custkey"), "{text}");
    assert!(after.trim_start().lines().next().unwrap().contains("c_nationkey = n_nationkey"), "{text}");
}

#[test]
fn explain_prints_a_line_of_json_for_each_query() {
    let script = format!("{SETUP} SELECT DISTINCT a FROM t; SELECT x.b FROM t x JOIN t y ON x.a = y.a WHERE y.b > ''");
    let [scan, join] = &json_lines(&["explain", "--dispatch", "portable"], &script)[..] else { panic!("two queries") };
    assert_eq!(
        [&scan["rows"], &scan["fallback"], &scan["dispatch"], &scan["blocks"]],
        [&json!(2), &json!(null), &json!("portable"), &json!(1)]
    );
    assert!(scan["planning_ms"].as_f64() > Some(0.0) && scan["counters"]["calls"].as_u64() > Some(0));
    let node = &scan["plan"];
    assert_eq!(
        [&node["op"], &node["bytes"], &node["unique_keys"], &node["inputs"]],
        [&json!("Scan"), &json!(8), &json!([["a"]]), &json!([])]
    );
    let join = &join["plan"]["inputs"][0];
    assert_eq!((&join["op"], join["inputs"].as_array().map(Vec::len)), (&json!("HashJoin"), Some(2)));
}

#[test]
fn run_prints_numbers_as_numbers_and_dates_as_text() {
    let script = format!(
        "{SETUP} SELECT a, b, CAST(a AS DECIMAL(4, 2)) / 8 AS d, DATE '2024-02-29' AS day, [a] AS list, NULL AS n FROM t ORDER BY a"
    );
    for optimizer in ["vaterite", "stock"] {
        let [result] = &json_lines(&["run", "--optimizer", optimizer], &script)[..] else { panic!("one query") };
        assert_eq!(result["columns"], json!(["a", "b", "d", "day", "list", "n"]));
        assert_eq!(
            result["rows"],
            json!([[1, "x,y", 0.125, "2024-02-29", [1], null], [2, null, 0.25, "2024-02-29", [2], null]])
        );
        assert!(
            result["fallback"].is_null() && result["planning_ms"].is_number() && result["execution_ms"].is_number()
        );
    }
}

#[test]
fn run_prints_tables_and_csv() {
    assert_eq!(printed(&["run", "SELECT 1 AS a WHERE false"], ""), "+---+\n| a |\n+---+\n+---+\n");
    let script = format!("{SETUP} SELECT a, b, '' AS c FROM t ORDER BY a");
    assert_eq!(printed(&["run", "--format", "csv", &script], ""), "a,b,c\n1,\"x,y\",\"\"\n2,,\"\"\n");
}

#[test]
fn a_schema_gives_keys_to_the_data() {
    let folder = TempDir::new().unwrap();
    let (data, schema) = (folder.path().to_str().unwrap(), folder.path().join("keys.sql"));
    fs::write(folder.path().join("t.csv"), "a\n1\n2\n").unwrap();
    fs::write(&schema, "ALTER TABLE t ADD PRIMARY KEY (a);").unwrap();
    let op = |arguments: &[&str]| json_lines(arguments, "SELECT DISTINCT a FROM t")[0]["plan"]["op"].clone();
    assert_eq!(op(&["explain", "--data", data]), "HashAggregate");
    assert_eq!(op(&["explain", "--data", data, "--schema", schema.to_str().unwrap()]), "Scan");
}

#[test]
fn a_deep_plan_is_printed_whole() {
    const DEPTH: usize = 100;
    let nested =
        (0..DEPTH).fold("SELECT a FROM t".to_owned(), |inner, _| format!("SELECT sum(a) AS a FROM ({inner}) x"));
    let script = format!("{SETUP} {nested}");
    let json = printed(&["explain", "--format", "json", "-f", "-"], &script);
    assert_eq!(
        (json.matches("\"HashAggregate\"").count(), json.matches('{').count()),
        (DEPTH, json.matches('}').count())
    );
    assert_eq!(printed(&["explain", "-f", "-"], &script).matches("Aggregate").count(), DEPTH);
}

#[test]
fn bad_input_exits_with_one_and_names_file_place_and_cause() {
    let folder = TempDir::new().unwrap();
    let (data, script) = (folder.path().to_str().unwrap(), folder.path().join("q.sql").display().to_string());
    assert!(complaint(&["run", "-f", &script], 1).starts_with(&format!("error: cannot read {script}: ")));
    fs::write(&script, "-- first\nSELECT * FROM nowhere").unwrap();
    assert_eq!(complaint(&["run", "-f", &script], 1), format!("error: {script}:2:15: table `nowhere` not found\n"));
    fs::write(folder.path().join("t.parquet"), "not a Parquet file").unwrap();
    assert!(complaint(&["explain", "--data", data, "SELECT * FROM t"], 1).contains("t.parquet"));
    assert!(complaint(&["explain", "--data", &script, "SELECT 1"], 1).contains(&script));
}

#[test]
fn wrong_usage_exits_with_two() {
    for arguments in [&["run"][..], &["run", "SELECT 1", "-f", "-"], &["explain", "SELECT 1", "--format", "csv"]] {
        assert!(complaint(arguments, 2).starts_with("error: "));
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child = command(&["run", "--format", "csv", "SELECT * FROM range(1000000000000)"]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn analyze_writes_a_file_that_explain_needs_no_data_for() {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let (data, schema, stats) = (path(""), path("keys.sql"), path("t.stats"));
    let analyze = ["analyze", "--data", &data, "--out", &stats];
    assert!(complaint(&analyze, 1).contains("no Parquet or CSV file"));
    fs::write(path("t.csv"), "a,b\n1,x\n2,x\n3,y\n").unwrap();
    fs::write(&schema, "ALTER TABLE t ADD PRIMARY KEY (a)").unwrap();
    assert!(complaint(&[&analyze[..], &["--no-samples"]].concat(), 0).contains("no sampled rows"));
    assert!(complaint(&[&analyze[..], &["--schema", &schema]].concat(), 0).contains("contains 3 rows of the data"));

    for more in [&[][..], &["--schema", &schema], &["--data", &data], &["--data", &data, "--schema", &schema]] {
        let lines = json_lines(&[&["explain", "--stats", &stats], more].concat(), "SELECT a FROM t WHERE b = 'x'");
        assert_eq!((&lines[0]["rows"], &lines[0]["plan"]["unique_keys"]), (&json!(2), &json!([["a"]])), "{more:?}");
    }
    assert!(complaint(&["run", "--stats", &stats, "SELECT * FROM t"], 1).contains("`t` has statistics but no data"));

    fs::write(path("t.csv"), "a,b\n1,x\n1,y\n").unwrap();
    let stale = output(&["explain", "--stats", &stats, "--data", &data, "SELECT * FROM t"], "");
    assert!(stale.status.success() && String::from_utf8_lossy(&stale.stderr).contains("table `t` have changed"));
    let before = fs::read(&stats).unwrap();
    assert!(complaint(&[&analyze[..], &["--schema", &schema]].concat(), 1).contains("duplicate value (1)"));
    assert_eq!(fs::read(&stats).unwrap(), before);
}

/// Never write the fixtures anew: they stand for the files that users have.
#[test]
fn a_statistics_file_of_each_version_is_still_read() {
    for version in [1, 2] {
        let stats = format!("{}/tests/fixtures/version-{version}.stats", env!("CARGO_MANIFEST_DIR"));
        let script = "SELECT id FROM owners; SELECT pet FROM pets JOIN owners ON owner = id WHERE town = 'Oslo'";
        let lines = json_lines(&["explain", "--stats", &stats], script);
        assert_eq!((&lines[0]["rows"], &lines[0]["plan"]["unique_keys"]), (&json!(4), &json!([["id"]])));
        assert_eq!(lines[1]["rows"], 2);
    }
}

#[test]
fn explain_shows_costs_stages_and_a_spent_budget() {
    let script = format!("{SETUP} SELECT x.b FROM t x LEFT JOIN t y ON x.b = y.b");
    let explained = |options: &[&str]| json_lines(&[&["explain"], options].concat(), &script).remove(0);
    let local = explained(&["--parallelism", "1"]);
    assert!(local["plan"]["cost"]["total"].as_f64() > local["plan"]["own_cost"]["total"].as_f64());
    assert_eq!([&local["stages"], &local["cut_short"]], [&json!(null), &json!([])]);

    let cluster = explained(&["--cost-model", "distributed", "--parallelism", "8", "--stages"]);
    let ships: Vec<_> = cluster["stages"].as_array().unwrap().iter().map(|stage| &stage["ship_strategy"]).collect();
    assert_eq!(ships, ["hash [x.b]", "hash [y.b]", "forward"]);
    assert_eq!(cluster["plan"]["cost"]["heuristic"]["network"], 2_000_000_000u32);

    assert_eq!(explained(&["--search-budget", "0"])["cut_short"][0]["phase"], "physical");
    assert!(printed(&["explain", "--search-budget", "0", &script], "").contains("physical phase used up its budget"));
    assert!(complaint(&["explain", "--parallelism", "0", "SELECT 1"], 2).contains("--parallelism"));
}

#[test]
fn a_statement_set_is_one_line_with_its_blocks() {
    let folder = TempDir::new().unwrap();
    let copy = |name: &str| {
        format!("COPY (SELECT b, count(*) FROM t GROUP BY b) TO '{}';", folder.path().join(name).display())
    };
    let script = format!("{SETUP} EXECUTE STATEMENT SET BEGIN {} {} END;", copy("a.csv"), copy("b.json"));
    let [shared, apart] =
        ["always", "never"].map(|share| json_lines(&["explain", "--share", share], &script).remove(0));
    assert_eq!([&shared["blocks"], &apart["blocks"], &shared["plan"]["op"]], [&json!(3), &json!(2), &json!("Job")]);
    let [first, second] = [0, 1].map(|sink| &shared["plan"]["inputs"][sink]["inputs"][0]["inputs"][0]);
    assert!(first["id"] == second["id"] && first["inputs"] != json!([]) && second["inputs"] == json!([]), "{shared}");
    let counted = json_lines(&["explain", "--analyze", "--share", "always"], &script).remove(0);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    let [run] = &json_lines(&["run"], &script)[..] else { panic!("one line") };
    let written = run["rows"].as_array().unwrap().iter().map(|row| row[1].as_u64().unwrap()).sum::<u64>();
    assert_eq!((&run["columns"], &counted["actual_rows"]), (&json!(["sink", "rows"]), &json!(written)));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

const SUMS_OF_STANDARD_INPUT: &str = "
    CREATE UNBOUNDED EXTERNAL TABLE t (k INT, v INT, at TIMESTAMP, WATERMARK FOR at AS at) STORED AS CSV LOCATION '/dev/stdin';
    SELECT k, sum(v) AS total FROM t GROUP BY k";

#[cfg(unix)]
#[test]
fn changes_are_printed_while_the_pipe_is_open_and_an_interrupt_ends_them_cleanly() {
    use std::io::{BufRead, BufReader};

    let script = format!("{SUMS_OF_STANDARD_INPUT}; SELECT 'not reached'");
    let mut child = command(&["run", "--format", "json", &script]).spawn().unwrap();
    let (mut input, mut lines) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut next = || lines.next().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    // The second row is only half there.
    input.write_all(b"1,3,\n1,").unwrap();
    assert_eq!(next(), Some(json!({"op": "+I", "row": [1, 3]})));
    input.write_all(b"4,\n").unwrap();
    assert_eq!([next(), next()], [json!({"op": "-U", "row": [1, 3]}), json!({"op": "+U", "row": [1, 7]})].map(Some));

    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert_eq!((next(), child.wait().unwrap().code()), (None, Some(0)));
}

#[cfg(unix)]
#[test]
fn no_row_of_a_pipe_is_lost_to_an_earlier_query_or_to_a_later_fault() {
    use std::io::{BufRead, BufReader};

    let script = SUMS_OF_STANDARD_INPUT.replace("SELECT", "SELECT k FROM t LIMIT 1; SELECT 'next'; SELECT");
    let mut child = command(&["run", "--mode", "stream", &script]).spawn().unwrap();
    let (mut input, mut lines) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    input.write_all(b"1,3,\n").unwrap();
    assert_eq!([(); 2].map(|()| lines.next().unwrap().unwrap()), ["+I (1)", "+I (next)"]);
    input.write_all(b"2,4,\nfaulty\n").unwrap();
    assert_eq!(lines.map(Result::unwrap).collect::<Vec<_>>(), ["+I (2, 4)"]);
    assert!(String::from_utf8_lossy(&child.wait_with_output().unwrap().stderr).contains("line 3"));
}

#[cfg(unix)]
#[test]
fn changes_have_a_form_in_each_format_and_late_rows_are_reported() {
    assert_eq!(printed(&["run", SUMS_OF_STANDARD_INPUT], "1,3,\n"), "+I (1, 3)\n");
    assert_eq!(printed(&["run", "--format", "csv", SUMS_OF_STANDARD_INPUT], "1,3,\n"), "op,k,total\n+I,1,3\n");
    let by_day = format!("{SUMS_OF_STANDARD_INPUT}, TUMBLE(at, INTERVAL '1' DAY)");
    let late = output(&["run", &by_day], "1,3,2024-05-02T00:00:00\n1,4,2024-05-01T00:00:00\n");
    assert_eq!((late.status.code(), &late.stdout[..]), (Some(0), &b"+I (1, 3)\n"[..]));
    assert!(String::from_utf8_lossy(&late.stderr).contains("dropped 1 late row"));
}

#[test]
fn stream_mode_replays_tables_within_the_memory_limit() {
    let script = format!("{SETUP} SELECT count(*) FROM t GROUP BY b IS NULL LIMIT 1");
    assert_eq!(json_lines(&["run", "--mode", "stream"], &script), [json!({"op": "+I", "row": [1]})]);
    assert_eq!(json_lines(&["explain", "--mode", "stream"], &script)[0]["plan"]["changes"][0], "+I");
    let many = "SELECT DISTINCT value % 90000 FROM range(100000)";
    assert!(complaint(&["run", "--mode", "stream", "--memory-limit", "1K", many], 1).contains("past the memory limit"));
    assert!(complaint(&["run", "--memory-limit", "lots", "SELECT 1"], 2).contains("512M"));
}

#[test]
fn completions_know_the_commands_and_options() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = printed(&["completions", shell], "");
        assert!(["vaterite", "explain", "cost-model"].iter().all(|word| script.contains(word)), "{shell}");
    }
    assert!(complaint(&["completions", "cmd"], 2).contains("bash"));
    assert!(printed(&["explain", "--help"], "").contains("Examples:\n  vaterite explain"));
}

const HANDLER: &str = "[[handler]]\nkind = 'row_count'\nclass = 'Scan'\ntable = 't'\nformula = ";

#[test]
fn providers_are_asked_in_order_and_named() {
    let folder = TempDir::new().unwrap();
    let [first, second, bad] =
        [("first", "'rest * 2'"), ("second", "77"), ("bad", "'tabel_rows'")].map(|(name, formula)| {
            let path = folder.path().join(name).to_str().unwrap().to_owned();
            fs::write(&path, format!("{HANDLER}{formula}")).unwrap();
            path
        });
    let script = format!("{SETUP} SELECT * FROM t");
    for dispatch in ["auto", "jit", "portable"] {
        let arguments = ["explain", "--provider", &first, "--provider", &second, "--dispatch", dispatch];
        let plan = &json_lines(&arguments, &script)[0]["plan"];
        assert_eq!((&plan["rows"], &plan["overrides"]), (&json!(154), &json!({"row_count": first})));
    }
    assert!(printed(&["explain", "--provider", &second, &script], "").contains(&format!("row_count by {second}")));
    let refusal = complaint(&["run", "--provider", &bad, &script], 1);
    assert!(refusal.starts_with(&format!("error: {bad}:5: ")) && refusal.contains("`table_rows`?"), "{refusal}");
}

#[test]
fn feedback_is_learned_in_one_process_and_used_in_the_next() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("rows.json");
    let script = "CREATE TABLE t AS SELECT value AS a FROM range(900); SELECT a FROM t WHERE a % 1000 = a";
    let arguments = ["explain", "--analyze", "--feedback", path.to_str().unwrap()];
    assert_ne!(json_lines(&arguments, script)[0]["rows"], json!(900));
    assert_eq!(json_lines(&arguments, script)[0]["rows"], json!(900));
}

#[test]
fn bench_times_each_kind_on_both_back_ends() {
    let script = format!("{SETUP} SELECT b FROM t WHERE a > 1");
    for sql in [&[&script[..]][..], &[]] {
        let output = output(&[&["bench", "--time", "1ms", "--format", "json"], sql].concat(), "");
        let lines: Vec<Value> = output.stdout.lines().map(|line| line.unwrap().parse().unwrap()).collect();
        let first_two: Vec<_> = lines[..2].iter().map(|line| [&line["kind"], &line["dispatch"]]).collect();
        assert_eq!(first_two, [["row_count", "jit"], ["row_count", "portable"]]);
        assert!(lines.iter().all(|line| line["calls"].as_u64() >= Some(2) && line["cold_ns"].as_f64() > Some(0.0)));
    }
    assert_eq!(complaint(&["bench", SETUP], 1), "error: there is no query to time\n");
}

#[test]
fn text_and_csv_are_printed_before_the_query_ends() {
    for (format, expected) in [("text", "| 150000 |"), ("csv", "150000")] {
        let endless = "SELECT value FROM range(9000000000000000000)";
        let mut child = command(&["run", "--parallelism", "1", "--format", format, endless]).spawn().unwrap();
        let lines = std::io::BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.take(200_000).any(|line| line.unwrap() == expected));
        assert_eq!(child.wait().unwrap().code(), Some(0));
    }
    let table = printed(&["run", "SELECT value % 10 AS digit FROM range(120000)"], "");
    assert!(table.lines().all(|line| line.len() == 9) && table.lines().count() == 120_004);
}

#[test]
fn a_memory_limit_ends_a_query_that_cannot_spill() {
    let sql = "SELECT median(value) FROM range(2000000)";
    assert!(complaint(&["run", "--memory-limit", "1M", sql], 1).contains("memory"));
}

#[test]
fn skipping_what_could_be_a_row_of_nulls_is_said() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("t.csv"), "a,b\n1,2\n,\n\n").unwrap();
    let arguments = ["run", "--data", folder.path().to_str().unwrap(), "--format", "csv", "SELECT count(*) n FROM t"];
    let skipped = output(&arguments, "");
    assert_eq!(skipped.stdout, b"n\n1\n");
    assert!(
        String::from_utf8(skipped.stderr)
            .unwrap()
            .contains("t.csv: rows without any value are skipped, first at line 3")
    );
    assert_eq!(printed(&[&arguments[..], &["--csv", "keep_empty_rows=true"]].concat(), ""), "n\n2\n");
}

#[test]
fn a_decimal_zero_of_negative_scale_is_json() {
    let sql = "SELECT d, [d] FROM (SELECT CAST(v AS DECIMAL(6, -2)) AS d FROM (VALUES (0), (-300), (NULL)) t (v))";
    assert_eq!(json_lines(&["run"], sql)[0]["rows"], json!([[0, [0]], [-300, [-300]], [null, [null]]]));
}

#[test]
fn json_is_valid_for_every_type() {
    for (value, expected) in [
        ("MAP {6: 'ash', 7: NULL}", json!({"6": "ash", "7": null})),
        ("[MAP {DATE '2024-01-31': [1]}]", json!([{"2024-01-31": [1]}])),
        ("MAP {'a\"b': 1}", json!({"a\"b": 1})),
        ("{'k': 'NaN'::DOUBLE, 'n': NULL}", json!({"k": null, "n": null})),
        ("[NULL]", json!([null])),
        ("arrow_cast([1], 'FixedSizeList(1, Int64)')", json!([1])),
        ("arrow_cast('x', 'Dictionary(Int8, Utf8)')", json!("x")),
        ("arrow_cast(1.5, 'Decimal32(4, 1)')", json!(1.5)),
        ("arrow_cast(1.5, 'Float16')", json!(1.5)),
        ("arrow_cast('ab', 'BinaryView')", json!("6162")),
        ("INTERVAL '1' DAY", json!("1 days")),
    ] {
        assert_eq!(json_lines(&["run"], &format!("SELECT {value}"))[0]["rows"][0][0], expected, "{value}");
    }
}

#[test]
fn a_handler_that_never_answered_is_reported() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("mine.toml");
    fs::write(&path, "[[handler]]\nkind = 'row_count'\nclass = 'Scan'\ntable = 'tt'\nformula = '7'").unwrap();
    let query = format!("{SETUP} SELECT * FROM t");
    for command in [&["explain"][..], &["bench", "--time", "1ms"]] {
        let output = output(&[command, &["--provider", path.to_str().unwrap(), &query]].concat(), "");
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && said.contains("tt") && said.ends_with("never answered\n"), "{said}");
    }
}

#[test]
fn an_analyzed_plan_shows_what_a_runtime_filter_skipped_and_why_each_estimate_is_so() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.parquet").display().to_string();
    let groups = "OPTIONS ('format.max_row_group_size' '1000')";
    printed(&["run", &format!("COPY (SELECT value AS id FROM range(50000) ORDER BY 1) TO '{path}' {groups}")], "");
    let query = format!("CREATE TABLE few AS VALUES (5), (7); SELECT id FROM '{path}' t JOIN few ON id = column1");
    let text = printed(&["explain", "--analyze", "--why", &query], "");
    assert!(text.contains("skipped 49,000 rows") && text.contains("| distinct_row_count of id: "), "{text}");
    let page = printed(&["explain", "--analyze", "--format", "html", &query], "");
    for part in
        [">skipped 49,000 rows<", "<h3>Filtered by</h3>", "Why this estimate", r##"fill="#ffb066""##, "Slowest: "]
    {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn a_date_that_cannot_be_printed_is_an_error_in_json() {
    let message = complaint(&["run", "--format", "json", "SELECT [CAST(2000000000 AS DATE)]"], 1);
    assert!(message.contains("2000000000"), "{message}");
}
