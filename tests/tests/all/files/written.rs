//! What `COPY` writes reads back the same.

use fastrand::Rng;
use vaterite_tests::Fixture;

use super::{Folder, result};

const TEXTS: [&str; 22] = [
    "''",
    "' '",
    "'a'",
    "' a '",
    "'NULL'",
    r"'\N'",
    "'NA'",
    "'-'",
    "'Total'",
    "'c0'",
    "'c1'",
    "'1'",
    "'007'",
    "'a,b'",
    "'\"'",
    r#"'\"x'"#,
    "'a\nb'",
    "'\r\n'",
    "'a/b=c%20'",
    "'São +&'",
    "'..'",
    "'\u{feff}x'",
];
const TYPES: [(&str, &[&str]); 13] = [
    ("TEXT", &TEXTS),
    ("TEXT", &TEXTS),
    ("BOOLEAN", &["true", "false"]),
    ("INT", &["0", "-1", "2147483647"]),
    ("BIGINT", &["9007199254740993", "-9223372036854775807", "0"]),
    ("DOUBLE", &["'0.1'", "'1.234'", "'-1e300'", "'5e-324'", "'12345678901234567890'", "'NaN'", "'-inf'"]),
    ("REAL", &["'0.1'", "'16777216'"]),
    ("DECIMAL(30, 3)", &["'1.234'", "'-0.001'", "'123456789012345678901234.5'"]),
    ("DATE", &["'2024-01-02'", "'0001-01-01'", "'9999-12-31'"]),
    ("TIMESTAMP", &["'2024-01-02 03:04:05.123456789'", "'1969-12-31 00:00:00'"]),
    ("TIMESTAMP(3)", &["'2024-01-02 03:04:05.5'", "'1900-01-01 00:00:00'"]),
    ("TIME", &["'00:00:00'", "'23:59:59.999999999'"]),
    ("BYTEA", &["'ab'", "''", r"'\x61'"]),
];

/// Each row, with its NULLs told from any text.
fn contents(db: &Fixture, table: &str, columns: usize) -> Vec<String> {
    let each: Vec<_> = (0..columns).map(|at| format!("c{at} IS NULL, c{at}, '|' AS end{at}")).collect();
    let mut rows = result(db, &format!("SELECT {} FROM {table}", each.join(", ")));
    rows.sort();
    rows
}

fn check(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let types: Vec<_> = (0..random.usize(1..5)).map(|_| TYPES[random.usize(..TYPES.len())]).collect();
    let format = ["CSV", "CSV", "PARQUET", "JSON"][random.usize(..4)];
    let mut cell = |(data_type, values): &(&str, &[&str])| {
        let value = random.choice(*values).copied().filter(|it| format != "JSON" || !["'NaN'", "'-inf'"].contains(it));
        format!("CAST({} AS {data_type})", value.filter(|_| random.u8(..3) > 0).unwrap_or("NULL"))
    };
    let rows: Vec<_> = (0..seed % 7).map(|_| types.iter().map(&mut cell).collect::<Vec<_>>().join(", ")).collect();
    let columns: Vec<_> = types.iter().enumerate().map(|(at, (data_type, _))| format!("c{at} {data_type}")).collect();
    let columns = columns.join(", ");
    let keys: Vec<_> = (random.usize(1..=types.len())..types.len()).map(|at| format!("c{at}")).collect();
    let partitions = if keys.is_empty() { String::new() } else { format!("PARTITIONED BY ({})", keys.join(", ")) };

    let folder = Folder::of(&[]);
    let path = folder.path("t").display().to_string();
    let mut script = format!("CREATE TABLE s ({columns});");
    rows.iter().for_each(|row| script += &format!("INSERT INTO s VALUES ({row});"));
    let options = if format != "PARQUET" && random.u8(..3) == 0 { "OPTIONS (compression 'gzip')" } else { "" };
    script += &format!("COPY s TO '{path}' STORED AS {format} {partitions} {options};");
    script += &format!("CREATE EXTERNAL TABLE e ({columns}) STORED AS {format} {partitions} LOCATION '{path}/'");
    let db = Fixture::new(&script);
    let expected = contents(&db, "s", types.len());
    assert_eq!(contents(&db, "e", types.len()), expected, "seed {seed}, external: {script}");
    if format != "JSON" {
        let db = folder.open();
        let schema = if format == "CSV" { format!("CREATE TABLE t ({columns})") } else { String::new() };
        db.wait(db.environment.declare_script(&schema)).unwrap();
        assert_eq!(contents(&db, "t", types.len()), expected, "seed {seed}: {script}");
    }
}

#[test]
fn random_tables_of_every_type_format_and_partitioning() {
    let count = std::env::var("TABLES").map_or(150, |count| count.parse().unwrap());
    (0..count).for_each(check);
}

#[test]
fn a_row_of_nulls_needs_no_declared_types() {
    for (rows, counts) in [("(1, 'a'), (NULL, NULL), (3, '')", "3 2 2"), ("('x', 'a'), (NULL, NULL)", "2 1 1")] {
        let folder = Folder::of(&[]);
        let path = folder.path("t.csv");
        Fixture::new(&format!("COPY (SELECT * FROM (VALUES {rows}) v (n, s)) TO '{}'", path.display()));
        folder.open().check("SELECT count(*), count(n), count(s) FROM t", &[counts]);
    }
}

#[test]
fn what_would_read_back_as_null_is_refused() {
    let folder = Folder::of(&[]);
    for (query, rest, cause) in [
        ("SELECT ['inf'::DOUBLE] AS x", "STORED AS JSON", "JSON has no inf"),
        ("SELECT '' AS x", "STORED AS CSV OPTIONS (compression 'zstd')", "only with gzip"),
        ("SELECT [arrow_cast(2000000000, 'Date32')] AS x", "STORED AS JSON", "JSON has no time so far out"),
        ("SELECT arrow_cast('NaN'::DOUBLE, 'Dictionary(Int8, Float64)') AS x", "STORED AS JSON", "JSON has no NaN"),
        ("SELECT 'NaN'::DOUBLE AS x", "STORED AS JSON", "JSON has no NaN"),
        ("SELECT 1, '__HIVE_DEFAULT_PARTITION__' AS k", "STORED AS CSV PARTITIONED BY (k)", "would read as NULL"),
    ] {
        let error = Fixture::new("").error(&format!("COPY ({query}) TO '{}' {rest}", folder.path("t").display()));
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn an_insert_into_a_folder_reads_back_the_same_too() {
    for format in ["CSV", "PARQUET"] {
        let folder = Folder::of(&[]);
        let location = folder.path("t/file").with_file_name("");
        let columns = "(v INT DEFAULT 7, s TEXT, k INT)";
        let db = Fixture::new(&format!(
            "CREATE EXTERNAL TABLE t {columns} STORED AS {format} PARTITIONED BY (k) LOCATION '{}';
             INSERT INTO t VALUES (1, '', NULL), (NULL, NULL, 0); INSERT INTO t (s, k) VALUES ('x', 0)",
            location.display()
        ));
        db.check("SELECT v, s IS NULL, k FROM t", &["1 false NULL", "7 false 0", "NULL true 0"]);
    }
}

#[test]
fn appending_neither_breaks_a_folder_nor_changes_a_key() {
    let folder = Folder::of(&[]);
    let copy = |key: &str, rest: &str| {
        format!(
            "COPY (SELECT 1 AS v, {key} AS k) TO '{}' STORED AS {rest} OPTIONS (append true)",
            folder.path("t").display()
        )
    };
    let db = Fixture::new(&copy("1", "PARQUET PARTITIONED BY (k)"));
    for other in ["PARQUET", "CSV PARTITIONED BY (k)"] {
        assert!(db.error(&copy("2", other)).to_string().contains("another format, or other partitions"));
    }
    db.execute(&copy("'007'", "PARQUET PARTITIONED BY (k)"));
    folder.open().check("SELECT k FROM t", &["007", "1"]);
}

#[test]
fn a_file_that_is_named_as_gzip_is_gzip() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("t.csv.gz");
    let fixture = Fixture::new(&format!("COPY (SELECT 7 AS n, 'a' AS s) TO '{}'", file.display()));
    assert_eq!(std::fs::read(&file).unwrap()[..2], [0x1f, 0x8b]);
    fixture.environment.register_folder(folder.path()).unwrap();
    fixture.check("SELECT * FROM t", &["7 a"]);
}

#[test]
fn a_file_of_each_format_is_read_back_by_its_path() {
    let folder = tempfile::tempdir().unwrap();
    let fixture = Fixture::with_options(vaterite_datafusion::Options::default().with_paths_as_tables(), "");
    for extension in ["parquet", "csv", "csv.gz", "json", "json.gz", "jsonl", "jsonl.gz", "arrow"] {
        let file = folder.path().join(format!("t.{extension}"));
        fixture
            .execute(&format!("COPY (SELECT 7 AS n, 'a' AS s, CAST(NULL AS INT) AS nothing) TO '{}'", file.display()));
        fixture.check(&format!("SELECT n, s, nothing FROM '{}'", file.display()), &["7 a NULL"]);
    }
    for format in ["parquet", "csv", "json", "arrow"] {
        let place = format!("{}/{format}/", folder.path().display());
        fixture.execute(&format!("COPY (SELECT 7 AS n, 'a,\"' AS s) TO '{place}' STORED AS {format}"));
        fixture.check(&format!("SELECT n, s FROM '{place}'"), &["7 a,\""]);
    }
}

#[test]
fn no_json_file_of_a_folder_is_left_out() {
    let folder = Folder::of(&[]);
    let db = Fixture::with_options(vaterite_datafusion::Options::default().with_paths_as_tables(), "");
    let path = |name: &str| folder.path(name).display().to_string();
    let write = |name: &str, rest: &str| drop(db.execute(&format!("COPY (SELECT 1 AS k) TO '{}' {rest}", path(name))));
    let count = |name: &str| format!("SELECT count(*) FROM '{}'", path(name));

    write("packed/", "STORED AS JSON OPTIONS (compression 'gzip')");
    db.execute(&format!("CREATE EXTERNAL TABLE t STORED AS JSON LOCATION '{}'", path("packed/")));
    db.execute("INSERT INTO t VALUES (2)");
    db.check("SELECT k FROM t", &["1", "2"]);
    write("packed/more.JSONL.GZ", "");
    write("packed/misnamed.json", "OPTIONS (compression 'gzip')");
    db.check("SELECT count(*) FROM t", &["4"]);
    db.check(&count("packed/misnamed.json"), &["1"]);

    ["plain/a.json", "plain/b.jsonl", "plain/c.ndjson"].into_iter().for_each(|name| write(name, ""));
    db.check(&count("plain/"), &["3"]);
    write("plain/a.json.old", "STORED AS JSON");
    assert!(db.error(&count("plain/")).to_string().contains("a.json.old: it may be a copy"));
    write("plain/d.json.gz", "");
    let message = db.error(&count("plain/")).to_string();
    assert!(message.contains("d.json.gz: it is compressed, and") && message.contains("a.json is not"), "{message}");

    write("csv/a.csv.gz", "");
    db.check(&count("csv/*.csv.gz"), &["1"]);
}

#[test]
fn a_line_that_is_no_json_is_reported_with_its_file() {
    let folder = Folder::of(&[("list.json", b"[\n{\"k\": 1}\n]\n")]);
    let db = Fixture::with_options(vaterite_datafusion::Options::default().with_paths_as_tables(), "");
    let message = db.error(&format!("SELECT * FROM '{}'", folder.path("list.json").display())).to_string();
    assert!(message.contains("list.json: each line must be one JSON object"), "{message}");
}
