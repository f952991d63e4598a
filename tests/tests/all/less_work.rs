//! The rewrites that save work, on random queries of the shapes that they are for, against plans without them.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use vaterite_datafusion::{AnalyzeOptions, Options, Trace};
use vaterite_planner::Planner;
use vaterite_tests::{Fixture, show};

const REWRITES: [&str; 8] = [
    "AggregateSelfJoinToWindow",
    "AggregateThroughJoins",
    "AggregateJoinTranspose",
    "AggregateDistinctToGrouping",
    "NotInSplit",
    "SemiJoinGroupRight",
    "ShareExpressions",
    "IndexJoin",
];

/// Few keys, with NULLs in every column. Some values of `big` overflow in pairs, but are on rows without a key.
const TABLES: &str = "
    CREATE TABLE t AS SELECT nullif(value * value % 7, 4) AS k, nullif(value % 5, 3) AS j, nullif(value * 7 % 23, 5) AS n,
        CAST(nullif(value % 11, 2) / 4.0 AS DECIMAL(9, 2)) AS d, CAST(nullif(value % 9, 1) - 4 AS DOUBLE) * -0.5 AS f,
        's' || nullif(value % 6, 0) AS s, CASE WHEN value * value % 7 = 4 THEN 9223372036854775807 ELSE -value END AS big
        FROM range(48);
    CREATE TABLE u AS SELECT * FROM t WHERE n % 5 <> 0 OR n IS NULL;";

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    /// One of `choices`, with each `@` replaced by one of so many tables.
    fn over(&mut self, tables: usize, choices: &[&str]) -> String {
        let choice = self.pick(choices);
        choice.chars().map(|it| if it == '@' { format!("t{}", self.below(tables)) } else { it.to_string() }).collect()
    }
}

fn aggregate_over_joins(random: &mut Random) -> String {
    let tables = 1 + random.below(4);
    let mut from = "t t0".to_owned();
    for table in 1..tables {
        let kind = random.pick(&["", "", "", "", "LEFT", "RIGHT", "FULL"]);
        let other = random.over(table, &["@.k", "@.k", "@.j"]);
        let own = random.pick(&["k", "j"]);
        let more = random.over(table + 1, &["", "", "", " AND @.n > 6", " AND @.j <= @.k"]);
        from += &format!(" {kind} JOIN {} t{table} ON {other} = t{table}.{own}{more}", random.pick(&["t", "u"]));
    }
    let calls = [
        "count(*)",
        "count(@.n)",
        "count(coalesce(@.n, 0))",
        "count(*) FILTER (WHERE @.j = 1)",
        "sum(@.n)",
        "sum(@.d * @.d)",
        "sum(@.f) FILTER (WHERE @.n > 3)",
        "sum(2)",
        "avg(@.d)",
        "avg(@.f)",
        "min(@.s)",
        "max(@.n + @.j)",
        "bool_or(@.n > 20)",
        "count(DISTINCT @.s)",
        "sum(DISTINCT @.d) FILTER (WHERE @.k > 0)",
        "max(length(upper(@.s))) + min(length(upper(@.s)))",
    ];
    let calls: Vec<_> =
        (0..1 + random.below(3)).map(|at| format!("{} AS c{at}", random.over(tables, &calls))).collect();
    let filter = random.over(tables, &["true", "true", "@.n < 12", "@.n > 100", "@.j IS NULL OR @.k = 1"]);
    let first = random.over(tables, &["@.j", "@.s", "@.k + 1"]);
    let second = random.over(tables, &["@.k"]);
    let (keys, grouping) = match random.below(4) {
        0 => (format!("{first} AS a, {second} AS b,"), format!("GROUP BY ROLLUP ({first}, {second})")),
        1 => (format!("{first} AS a,"), "GROUP BY 1".to_owned()),
        _ => (String::new(), String::new()),
    };
    format!("SELECT {keys} {} FROM {from} WHERE {filter} {grouping}", calls.join(", "))
}

fn join_without_a_key(random: &mut Random) -> String {
    let condition = random.pick(&[
        "t0.n BETWEEN t1.k AND t1.n",
        "t1.n > t0.n - 2 AND t1.n <= t0.n + 1",
        "t0.k < t1.n AND t1.k < t0.n",
        "t0.f >= t1.f AND t0.f <= t1.f * -1",
        "t0.s > t1.s AND t0.d <= t1.d",
        "t0.j = t1.j AND t0.n BETWEEN t1.k AND t1.k + 1",
        "t0.n = t1.n OR t0.k = t1.j",
        "t0.n IN (t1.n, t1.k)",
        "t0.n = t1.n AND t0.j > t1.j OR t0.d BETWEEN t1.d AND t1.j",
        "t1.j > 0 AND t0.n >= 20 / t1.j AND t0.n < t1.n",
        "t0.j = t1.j AND t0.n <> t1.n",
        "t0.n < t1.n",
        "t0.k < t1.j AND t0.n = 20 / t1.j",
        "t0.j > t1.k AND t1.n = 12 / t0.j",
        "t0.k = t1.j + 1 AND t1.n = 12 / t0.k",
    ]);
    let inner = random.pick(&["u", "t", "(SELECT * FROM u WHERE upper(s) = 'NONE')"]);
    match random.below(5) {
        0 => format!(
            "SELECT k, n FROM t t0 WHERE {} EXISTS (SELECT 1 FROM {inner} t1 WHERE {condition})",
            random.pick(&["", "NOT"])
        ),
        1 => format!("SELECT k, n, EXISTS (SELECT 1 FROM {inner} t1 WHERE {condition}) FROM t t0"),
        _ => format!(
            "SELECT t0.n, t1.s FROM t t0 {} JOIN {inner} t1 ON {condition}",
            random.pick(&["", "LEFT", "RIGHT"])
        ),
    }
}

fn quantified(random: &mut Random) -> String {
    let test = random.pick(&["NOT IN", "NOT IN", "IN", ">= ALL", "< ALL", "= ALL", "> ANY", "<> ANY", "<= ANY"]);
    let value = random.pick(&["n", "k", "f", "s"]);
    let filter = random.pick(&["true", "t1.j = t0.j", "t1.j = t0.j AND t1.n > 15", "t1.n > 100", "t1.k > t0.j"]);
    let filled = random.pick(&["", &format!(" AND t1.{value} IS NOT NULL")]).to_owned();
    let more = if test.ends_with("IN") { random.pick(&["", "", ", @k", ", @s, @j"]) } else { "" };
    let [outer, inner] = ["", "t1."].map(|table| more.replace('@', table));
    let test = format!("({value}{outer}) {test} (SELECT t1.{value}{inner} FROM u t1 WHERE {filter}{filled})");
    if random.below(3) == 0 {
        format!("SELECT n, {test} FROM t t0")
    } else {
        format!("SELECT n, k FROM t t0 WHERE {test}")
    }
}

fn aggregate_of_itself(random: &mut Random) -> String {
    let call = random.pick(&["avg(t2.d)", "min(t2.d)", "max(t2.d + t2.j)", "sum(t2.d)", "count(t2.f)"]);
    let [outer, inner] = [(); 2].map(|()| random.pick(&["true", "true", "@.j > 0", "@.s < 's4'"]));
    let [outer, inner] = [outer.replace('@', "t0"), inner.replace('@', "t2")];
    let few = random.pick(&["u", "(SELECT n, min(j) AS j, max(s) AS s FROM u GROUP BY n)"]);
    let key = random.pick(&["t1.n", "t1.n", "t0.n", "t1.j"]);
    format!(
        "SELECT t0.n, t0.d, t1.s FROM t t0 JOIN {few} t1 ON t0.n = t1.n WHERE t1.s = 's{}' AND t1.j = {} AND {outer}
         AND t0.d {} (SELECT {call} FROM t t2 WHERE t2.n = {key} AND {inner})",
        random.pick(&["1", "2", "3", "4"]),
        random.pick(&["1", "2", "4"]),
        random.pick(&["<=", ">=", "<>"]),
    )
}

#[test]
fn rewritten_queries_have_the_same_rows() {
    let options =
        || Options::default().with_trace(Trace::Phases).with_session(SessionConfig::new().with_batch_size(64));
    let plain = REWRITES.iter().fold(Planner::new(), |planner, rule| planner.without_rule(rule).unwrap());
    let plain = Fixture::with_options(Options::default().with_planner(plain), TABLES);
    let rewriting = [(); 2].map(|()| Fixture::with_options(options(), TABLES));
    let statistics = rewriting[0].wait(rewriting[0].environment.analyze(&AnalyzeOptions::default())).unwrap();
    rewriting[0].wait(rewriting[0].environment.load_statistics(&statistics)).unwrap();

    let count = std::env::var("QUERIES").map_or(250, |count| count.parse().unwrap());
    let mut fired = BTreeMap::<String, usize>::new();
    for seed in 0..count {
        let shapes = [aggregate_over_joins, aggregate_over_joins, join_without_a_key, quantified, aggregate_of_itself];
        let sql = shapes[seed % shapes.len()](&mut Random(seed as u64));
        let expected = plain.sorted_rows(plain.prepare(&sql));
        let fixture = &rewriting[seed / shapes.len() % 2];
        assert_eq!(fixture.sorted_rows(fixture.prepare(&sql)), expected, "{sql}");
        for (rule, _) in fixture.explain(&sql).phases.into_iter().flat_map(|phase| phase.fired) {
            *fired.entry(rule).or_default() += 1;
        }
    }
    assert!(REWRITES.iter().all(|&rule| fired.contains_key(rule)), "{fired:?}");
}

#[test]
fn an_aggregate_of_the_same_rows_is_a_window_only_if_few_partitions_are_left() {
    let fixture = analyzed(
        "CREATE TABLE sales AS SELECT value % 500 AS item, value % 7 AS amount FROM range(5000);
         CREATE TABLE items AS SELECT value AS item, value % 100 AS brand FROM range(500)",
    );
    for (brands, inner, scans) in [("= 3", "", 1), ("> 3", "", 2), ("= 3", "AND amount > 1", 2)] {
        let sql = format!(
            "SELECT count(*) FROM sales s JOIN items i USING (item)
             WHERE brand {brands} AND amount > (SELECT avg(amount) FROM sales WHERE item = i.item {inner})"
        );
        let plan = fixture.explain(&sql).phases.pop().unwrap().plan;
        assert_eq!(plan.contains("Window"), scans == 1, "{plan}");
    }
}

/// `a` and `b` have 250,000 pairs of equal keys, of which the other condition leaves few. `c` keeps a tenth of `a`.
#[test]
fn join_order_counts_the_pairs_that_a_residual_condition_drops() {
    let fixture = analyzed(
        "CREATE TABLE a AS SELECT value AS id, value % 4 AS k, value AS x FROM range(1000);
         CREATE TABLE b AS SELECT value % 4 AS k, value + 990 AS y FROM range(1000);
         CREATE TABLE c AS SELECT value + 900 AS id FROM range(2000)",
    );
    let plan = fixture.explain("SELECT x, y FROM a, b, c WHERE a.k = b.k AND x > y AND a.id = c.id").phases;
    let plan = &plan.iter().find(|phase| phase.name == "logical").unwrap().plan;
    let top_join = plan.lines().find(|line| line.contains("Join")).unwrap();
    assert!(top_join.contains("x > y"), "{plan}");
}

fn analyzed(setup: &str) -> Fixture {
    let fixture = Fixture::with_options(Options::default().with_trace(Trace::Phases), setup);
    let statistics = fixture.wait(fixture.environment.analyze(&AnalyzeOptions::default())).unwrap();
    fixture.wait(fixture.environment.load_statistics(&statistics)).unwrap();
    fixture
}

#[test]
fn early_sums_overflow_only_where_the_query_does() {
    let fixture = Fixture::new(TABLES);
    fixture.check("SELECT sum(a.big) < 0 FROM t a JOIN t b USING (k) JOIN t c USING (k)", &["true"]);
    fixture.check(
        "SELECT count(*) FROM (SELECT sum(a.big) AS s FROM t a JOIN u b USING (k) GROUP BY b.j) WHERE s < 0",
        &["5"],
    );
    let large = "CAST('9999999999999999999999999999' AS DECIMAL(28, 0))";
    let joins = "t a JOIN t b USING (j) JOIN t c USING (j) JOIN t d USING (j) JOIN t e USING (j) JOIN t f USING (j)";
    let average = format!("SELECT avg(CASE WHEN a.j >= 0 THEN {large} END) > 0 FROM {joins}");
    fixture.check(&average, &["true"]);
    let error = fixture.error("SELECT sum(a.big) FROM t a JOIN t b USING (j) JOIN t c USING (j)").to_string();
    assert!(error.contains("Int64"), "{error}");
}

#[test]
fn a_count_over_a_long_chain_never_makes_its_rows() {
    let fixture = Fixture::new("CREATE TABLE e AS SELECT value % 10 AS a, value / 100 AS b FROM range(1000)");
    let joins: String = (1..8).map(|it| format!(" JOIN e e{it} ON e{}.b = e{it}.a", it - 1)).collect();
    fixture.check(&format!("SELECT count(*) FROM e e0{joins}"), &[&(1000 * 100u64.pow(7)).to_string()]);
}

#[test]
fn joins_several_times_the_memory_limit_finish() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(4 << 20, 1.0).build_arc().unwrap();
    let setup = "
        CREATE TABLE a AS SELECT nullif(value, 7) AS id, repeat('a', 100) || value AS text FROM range(60000);
        CREATE TABLE b AS SELECT nullif(value + 10, 20) AS id, repeat('b', 100) || value AS text FROM range(60000);";
    for partitions in [1, 2] {
        let session = SessionConfig::new().with_target_partitions(partitions).with_batch_size(512);
        let fixture =
            Fixture::with_options(Options::default().with_session(session).with_runtime(Arc::clone(&runtime)), setup);
        for (kind, rows) in [("INNER", "59989"), ("LEFT", "60000"), ("FULL", "60011")] {
            let sql = format!("SELECT count(*) FROM a {kind} JOIN b ON a.id = b.id AND a.text < b.text");
            assert!(show(fixture.prepare(&sql).physical_plan()).contains("SpillingJoinExec"));
            fixture.check(&sql, &[rows]);
        }
    }
}

#[test]
fn joins_without_a_hash_table_finish_past_the_memory_limit() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(2 << 20, 1.0).build_arc().unwrap();
    let setup = "
        CREATE TABLE a AS SELECT nullif(value, 7) AS id, repeat('a', 100) || value AS text FROM range(30000);
        CREATE TABLE b AS SELECT value * 2 AS id, repeat('b', 100) || value AS text FROM range(30000);";
    let session = SessionConfig::new().with_target_partitions(2).with_batch_size(512);
    let fixture = Fixture::with_options(Options::default().with_session(session).with_runtime(runtime), setup);
    let band = "a.id BETWEEN b.id - 1 AND b.id + 1 AND a.text < b.text";
    for (sql, rows) in [
        (format!("SELECT count(*) FROM a JOIN b ON {band}"), "44998"),
        (format!("SELECT count(*) FROM b LEFT JOIN a ON {band}"), "59997"),
        (format!("SELECT count(*) FROM b WHERE EXISTS (SELECT 1 FROM a WHERE {band})"), "15001"),
        (format!("SELECT count(*) FROM b WHERE NOT EXISTS (SELECT 1 FROM a WHERE {band})"), "14999"),
    ] {
        assert!(show(fixture.prepare(&sql).physical_plan()).contains("IndexJoinExec"), "{sql}");
        fixture.check(&sql, &[rows]);
    }
    fixture.check("SELECT count(text) FROM a WHERE id NOT IN (SELECT id FROM b)", &["14999"]);
    fixture.check("SELECT count(text) FROM a WHERE id * 2 NOT IN (SELECT id FROM b)", &["0"]);
    fixture.check("SELECT count(text) FROM b WHERE id NOT IN (SELECT id FROM a)", &["0"]);
    fixture.check("SELECT count(DISTINCT text), count(DISTINCT id) FROM a", &["30000 29999"]);
}

#[test]
fn not_in_on_rows_with_nulls_looks_its_partners_up() {
    let fixture = Fixture::new("CREATE TABLE r AS SELECT nullif(value, 5) AS x, nullif(value, 9) AS y FROM range(900)");
    let sql = "SELECT count(*) FROM r WHERE (x, y) NOT IN (SELECT x, y + 1 FROM r)";
    assert!(show(fixture.prepare(sql).physical_plan()).contains("IndexJoinExec"));
    // (NULL, 5), (6, 6) and (9, NULL) may equal a row of the subquery.
    fixture.check(sql, &["897"]);
}

#[test]
fn a_key_that_fails_is_an_error_just_where_its_guards_let_the_row_by() {
    let fixture = Fixture::new(
        "CREATE TABLE a AS SELECT value AS id FROM range(200);
         CREATE TABLE b AS SELECT value AS id, CASE WHEN value = 150 THEN 'n/a' ELSE '' || value END AS text FROM range(200);
         CREATE TABLE c AS SELECT value AS k FROM range(200)",
    );
    for from in [
        "a JOIN b ON a.id + @ = b.id JOIN c ON k = CAST(text AS INT)",
        "b, c, a WHERE a.id + @ = b.id AND k = CAST(text AS INT)",
        "b, c WHERE EXISTS (SELECT 1 FROM a WHERE a.id + @ = b.id) AND k = CAST(text AS INT)",
        "b JOIN c ON b.id <= k AND (k < 200 + @ OR b.id < 0) AND b.id <= 199 + @ + k - k AND k = CAST(text AS INT)",
        "c JOIN b ON b.id < 200 + @ + k - k AND k = CAST(text AS INT)",
    ] {
        let [guarded, unguarded] = ["-100", "0"].map(|it| format!("SELECT count(*) FROM {}", from.replace('@', it)));
        assert!(!show(fixture.prepare(&guarded).physical_plan()).contains("NestedLoop"), "{guarded}");
        fixture.check(&guarded, &["100"]);
        assert!(fixture.error(&unguarded).to_string().contains("n/a"), "{unguarded}");
    }
    for (from, rows) in [("b FULL JOIN c", "300"), ("b LEFT JOIN c", "200"), ("c LEFT JOIN b", "200")] {
        let sql = format!(
            "SELECT count(*) FROM {from} ON b.id < 200 - k AND b.id < k + 1 AND b.id < 100 + k - k AND k = CAST(text AS INT)"
        );
        assert!(!show(fixture.prepare(&sql).physical_plan()).contains("NestedLoop"), "{sql}");
        fixture.check(&sql, &[rows]);
    }
}

#[test]
fn a_shared_block_is_filtered_only_if_all_its_readers_are() {
    let fixture = analyzed(
        "CREATE TABLE sales AS SELECT value % 1000 AS item, value AS amount FROM range(200000);
         CREATE TABLE items AS SELECT value AS item, value % 100 AS brand FROM range(1000)",
    );
    let block = "WITH s AS MATERIALIZED (SELECT item, max(amount) AS most FROM sales GROUP BY item, amount % 7)";
    let of_brand =
        |brand| format!("SELECT count(*) FROM s JOIN items USING (item) WHERE brand = {brand} AND most > brand + item");
    for (other, readers, rows) in [(of_brand(4), 2, "70"), ("SELECT count(*) FROM s".to_owned(), 1, "7000")] {
        let sql = format!("{block} {} UNION ALL {other}", of_brand(3));
        let run = fixture.prepare(&sql);
        let operators = Arc::clone(run.physical_plan());
        assert_eq!(fixture.sorted_rows(run), ["70", rows]);
        let plan = show(&operators);
        assert!(plan.matches("BlockFilterExec").count() <= readers, "{plan}");
        assert_eq!(plan.contains(" OR "), readers == 2, "{plan}");
    }
}

#[test]
fn unused_fields_of_a_struct_are_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let fixture = Fixture::new("");
    let rows = "SELECT value AS id, CASE WHEN value > 0 THEN named_struct('a', value, 'b', 'x' || value) END AS s FROM range(4)";
    fixture.write_parquet(&folder.path().join("t.parquet"), rows);
    fixture.environment.register_folder(folder.path()).unwrap();
    let is_narrowed = |sql| show(fixture.prepare(sql).physical_plan()).contains("vaterite_struct");

    let fields = "SELECT sum(s['a']), count(s['a']) FROM t WHERE id < 3";
    fixture.check(fields, &["3 2"]);
    assert!(is_narrowed(fields));
    let whole = "SELECT s['a'], s FROM t WHERE id = 1";
    fixture.check(whole, &["1 {a: 1, b: x1}"]);
    assert!(!is_narrowed(whole));
    fixture.check("SELECT count(s['a']) FROM t WHERE s IS NULL", &["0"]);
}

#[test]
fn the_first_rows_of_few_groups_need_no_full_sort() {
    let fixture = analyzed(
        "CREATE TABLE r AS SELECT nullif(value % 3, 0) AS g, nullif(value * 7919 % 10007 / 4, 1) AS v FROM range(30000)",
    );
    for function in ["row_number", "rank"] {
        for (order, test) in [("v", "= 1"), ("v DESC", "<= 7"), ("v DESC NULLS LAST", "< 14"), ("v NULLS FIRST", "= 5")]
        {
            let ranked = format!("SELECT g, v, {function}() OVER (PARTITION BY g ORDER BY {order}) AS n FROM r");
            let [heaps, sort] =
                ["n", "abs(n)"].map(|n| fixture.prepare(&format!("SELECT * FROM ({ranked}) WHERE {n} {test}")));
            assert!(show(heaps.physical_plan()).contains("PartitionedTopKExec"), "{ranked} {test}");
            assert_eq!(fixture.sorted_rows(heaps), fixture.sorted_rows(sort), "{ranked} {test}");
        }
    }
}

#[test]
fn a_small_sort_fits_a_small_memory_limit() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(4 << 20, 1.0).build_arc().unwrap();
    let fixture = Fixture::with_options(Options::default().with_runtime(runtime), "");
    let rest = "SELECT value % 10 FROM range(100) EXCEPT ALL SELECT value FROM range(30)";
    fixture.check(&format!("SELECT count(*) FROM ({rest})"), &["90"]);
}

#[test]
fn an_aggregate_that_is_read_twice_is_moved_through_its_joins_once() {
    let folder = tempfile::tempdir().unwrap();
    let table = |name: &str, rows: &str| {
        let file = folder.path().join(format!("{name}.parquet"));
        format!(
            "COPY ({rows}) TO '{0}'; CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION '{0}';",
            file.display()
        )
    };
    let a = table("a", "SELECT nullif(value % 50, 1) AS k, value % 3 AS part FROM range(2500)");
    let b = table("b", "SELECT nullif(value % 50, 1) AS k, nullif(value % 700, 1) AS n FROM range(5000)");
    let none = "SELECT n FROM a JOIN b ON a.k = b.k WHERE part <= -2.5 GROUP BY n";
    Fixture::new(&(a + &b)).check(&format!("SELECT count(*) FROM b WHERE n < 0 OR k NOT IN ({none})"), &["5000"]);
}

/// Each of these has 10^10 pairs of equal keys.
#[test]
fn a_semi_join_does_not_visit_the_pairs_that_estimates_miss() {
    let setup =
        "CREATE TABLE l AS SELECT value AS id, CASE WHEN value >= 100 THEN 0 ELSE value END AS k FROM range(100100);
                 CREATE TABLE r AS SELECT value % 3 AS v, CASE WHEN value < 100000 THEN 0 ELSE value - 99950 END AS k
                 FROM range(100200)";
    let planner = Planner::new().without_rule("SemiJoinGroupRight").unwrap();
    for partitions in [1, 3] {
        let session = SessionConfig::new().with_target_partitions(partitions);
        let db = Fixture::with_options(Options::default().with_session(session).with_planner(planner.clone()), setup);
        for (condition, count) in [
            ("k IN (SELECT k FROM r)", "100051"),
            ("k NOT IN (SELECT k FROM r)", "49"),
            ("NOT EXISTS (SELECT 1 FROM r WHERE r.k = l.k AND v + id % 3 = 2)", "82"),
            ("id = 1 OR EXISTS (SELECT 1 FROM r WHERE r.k = l.k)", "100052"),
        ] {
            db.check(&format!("SELECT count(*) FROM l WHERE {condition}"), &[count]);
        }
        db.check("SELECT count(*) FROM r WHERE k IN (SELECT k FROM l)", &["100050"]);
        for data_type in ["Float64", "Utf8View", "Time64(Nanosecond)", "Dictionary(Int32, Int64)"] {
            let keys = |table| format!("SELECT arrow_cast(k, '{data_type}') AS k FROM {table}");
            db.check(&format!("SELECT count(*) FROM ({}) WHERE k IN ({})", keys("l"), keys("r")), &["100051"]);
        }
    }
}
