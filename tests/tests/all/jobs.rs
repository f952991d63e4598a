//! Statement sets and recorded sinks: all outputs change, or none does.

use std::fs;
use std::path::Path;

use datafusion::prelude::{col, lit};
use tempfile::TempDir;
use vaterite_datafusion::{FileFormat, Optimizer, Options, Result, Statement};
use vaterite_tests::{Fixture, PETS, rows};

fn set(folder: &TempDir, statements: &[&str]) -> String {
    format!("EXECUTE STATEMENT SET BEGIN {}; END", statements.join("; "))
        .replace('@', &folder.path().display().to_string())
}

/// Every file and folder below `path`, hidden ones too, with the text of each file.
fn contents(path: &Path) -> Vec<String> {
    let mut entries: Vec<_> = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    let describe = |entry: &Path| match fs::read(entry) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) => format!("{:?}", contents(entry)),
    };
    entries.iter().map(|entry| format!("{}: {}", entry.file_name().unwrap().display(), describe(entry))).collect()
}

#[test]
fn a_set_writes_every_format_with_either_optimizer() {
    for optimizer in [Optimizer::Vaterite, Optimizer::Stock] {
        let (folder, db) =
            (TempDir::new().unwrap(), Fixture::with_options(Options::default().with_optimizer(optimizer), PETS));
        db.execute("CREATE TABLE old (pet TEXT PRIMARY KEY)");
        let script = set(
            &folder,
            &[
                "COPY (SELECT pet FROM pets WHERE age = 3 ORDER BY pet DESC) TO '@/new/a [1].csv'",
                "COPY (SELECT id FROM owners WHERE id = 2) TO '@/b.json'",
                "COPY (SELECT id FROM owners WHERE id = 7) TO '@/none.csv'",
                "COPY owners TO '@/data/c.parquet'",
                "INSERT INTO old SELECT pet FROM pets WHERE age > 5",
                "INSERT INTO old VALUES ('yak')",
            ],
        );
        assert_eq!((db.explain(&script).blocks.len(), contents(folder.path()).len()), (6, 0));
        fs::write(folder.path().join("none.csv"), "id\n1\n").unwrap();

        let counts: Vec<String> =
            rows(&db.execute(&script)[0]).iter().map(|row| row[row.len() - 1..].to_owned()).collect();
        assert_eq!(counts, ["2", "1", "0", "3", "1", "1"]);
        let written = contents(folder.path());
        assert_eq!([&written[0], &written[2]], ["b.json: {\"id\":2}\n", r#"new: ["a [1].csv: pet\nfox\ncat\n"]"#]);
        assert!(!written[3].contains('1') && written.len() == 4, "{written:?}");
        db.environment.register_folder(folder.path().join("data")).unwrap();
        assert_eq!(rows(&db.execute("SELECT (SELECT count(*) FROM c) AS n, (SELECT count(*) FROM old)")[0]), ["3 2"]);
    }
}

#[test]
fn a_failed_job_leaves_every_output_as_it_was() {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new(PETS));
    db.execute("CREATE TABLE ids (id INT PRIMARY KEY); CREATE TABLE names (name TEXT)");
    fs::write(folder.path().join("a.csv"), "old").unwrap();
    fs::write(folder.path().join("plain"), "a file").unwrap();
    let before = contents(folder.path());
    for (failing, cause) in [
        ("COPY (SELECT 1 / (age - 7) FROM pets) TO '@/b.csv'", "b.csv' failed: Divide by zero"),
        ("INSERT INTO ids SELECT age FROM pets WHERE age = 3", "duplicate value"),
        ("COPY pets TO '@/plain' STORED AS CSV", "a file is in the way"),
    ] {
        let others =
            ["COPY owners TO '@/a.csv'", "COPY owners TO '@/new/c.jsonl'", "INSERT INTO names SELECT name FROM owners"];
        let error = db.error(&set(&folder, &[&others[..], &[failing]].concat()));
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(contents(folder.path()), before);
        db.check("SELECT count(*) FROM names", &["0"]);
    }
}

#[test]
fn clashing_sinks_are_refused_before_anything_runs() {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new(PETS));
    fs::create_dir_all(folder.path().join("in/parts")).unwrap();
    fs::write(folder.path().join("in/one.csv"), "a\n1\n").unwrap();
    fs::write(folder.path().join("in/parts/p.csv"), "a\n1\n").unwrap();
    db.environment.register_folder(folder.path().join("in")).unwrap();
    let before = contents(folder.path());
    for (statements, cause) in [
        (["COPY pets TO '@/a.csv'", "COPY owners TO '@/in/../a.csv'"], "write to the same place"),
        (["COPY pets TO '@/out/' STORED AS CSV", "COPY owners TO '@/out/a.csv'"], "write to the same place"),
        (["COPY pets TO '@/in/one.csv'", "COPY one TO '@/a.csv'"], "would change `one`, which the job reads"),
        (["COPY pets TO '@/in/parts/q.csv'", "COPY parts TO '@/a.csv'"], "would change `parts`"),
        (["COPY pets TO '@/a.csv'", "INSERT INTO pets VALUES ('yak', 1, 1)"], "would change `pets`"),
        (["COPY pets TO '@/a.csv'", "SELECT 1"], "holds only `COPY ... TO` and `INSERT INTO`"),
    ] {
        let error = db.error(&set(&folder, &statements));
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(db.error("EXECUTE STATEMENT SET BEGIN END").to_string().contains("no sink"));
    assert!(
        db.error("EXECUTE STATEMENT SET BEGIN INSERT INTO owners VALUES (4, '', '');")
            .to_string()
            .contains("lacks its END")
    );
    assert_eq!(contents(folder.path()), before);
}

#[test]
fn explain_analyze_writes_nothing() {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new(PETS));
    let copy = format!("COPY pets TO '{}/a.csv'", folder.path().display());
    for statement in [&copy, "INSERT INTO owners VALUES (1, 'Di', NULL)"] {
        let statement = format!("EXPLAIN ANALYZE {statement}");
        assert!(db.error(&statement).to_string().contains("a statement that writes"));
        assert!(db.wait(db.environment.sql(&statement)).is_err());
    }
    assert_eq!(contents(folder.path()), [""; 0]);
    db.check("SELECT count(*) FROM owners", &["3"]);
}

#[test]
fn no_rows_make_a_file_without_any() {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new(PETS));
    db.execute(&set(
        &folder,
        &["COPY (SELECT * FROM pets WHERE age > 9) TO '@/out/' STORED AS CSV PARTITIONED BY (age)"],
    ));
    assert_eq!(contents(folder.path()), [r#"out: ["age=__HIVE_DEFAULT_PARTITION__: [\"empty.csv: pet,owner\\n\"]"]"#]);
}

#[test]
fn a_hidden_folder_is_removed_once_its_job_has_let_go_of_it() {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new(PETS));
    let [dead, alive] = [".vaterite-dead", ".vaterite-alive"].map(|name| folder.path().join(name));
    [&dead, &alive].iter().for_each(|hidden| fs::create_dir_all(hidden.join("new")).unwrap());
    let lock = fs::File::open(&alive).unwrap();
    lock.lock().unwrap();
    db.execute(&set(&folder, &["COPY pets TO '@/a.csv'"]));
    assert_eq!([dead.exists(), alive.exists()], [false, true]);
}

#[test]
fn a_failed_overwrite_leaves_the_old_files() {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new(PETS));
    db.execute(&set(&folder, &["COPY pets TO '@/t' STORED AS CSV PARTITIONED BY (age)"]));
    fs::write(folder.path().join("plain"), "a file").unwrap();
    let before = contents(folder.path());
    db.error(&set(
        &folder,
        &["COPY owners TO '@/t' STORED AS CSV OPTIONS (overwrite true)", "COPY pets TO '@/plain' STORED AS CSV"],
    ));
    assert_eq!(contents(folder.path()), before);
}

#[test]
fn a_stream_keeps_the_rows_ahead_of_a_bad_line_but_not_in_the_place_of_a_file() {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new(""));
    let input = TempDir::new().unwrap();
    let lines = input.path().join("lines");
    fs::write(&lines, "1\n2\nx\n4\n").unwrap();
    fs::write(folder.path().join("old.csv"), "old").unwrap();
    db.execute(&format!("CREATE UNBOUNDED EXTERNAL TABLE e (k INT) STORED AS CSV LOCATION '{}'", lines.display()));
    let error = db.error(&set(&folder, &["COPY e TO '@/new.csv'", "COPY e TO '@/old.csv'"]));
    assert!(error.to_string().contains("line 3"), "{error}");
    assert_eq!(contents(folder.path()), ["new.csv: k\n1\n2\n", "old-partial-1.csv: k\n1\n2\n", "old.csv: old"]);
}

#[test]
fn a_set_is_one_statement_however_it_ends() {
    for last in ["SELECT 1; END", "SELECT 1 END", "SELECT CASE WHEN true THEN 1 END;\n-- done\nend"] {
        let script = format!("SELECT 0; execute statement set /* all */ begin INSERT INTO t {last}; SELECT 2");
        assert_eq!(Statement::split(&script).len(), 3, "{script}");
        assert_eq!(rows(&Fixture::new("CREATE TABLE t (a INT)").execute(&script)[1]), ["t 1"]);
    }
}

#[test]
fn the_table_api_records_sinks_until_they_are_executed() -> Result<()> {
    let (folder, db) = (TempDir::new().unwrap(), Fixture::new(PETS));
    db.execute("CREATE TABLE ages (age BIGINT)");
    let (environment, pets) = (&db.environment, db.wait(db.environment.table("pets"))?);
    let old = pets.filter(col("age").gt(lit(5)))?;
    old.select([col("pet")])?.write_to(folder.path().join("old.json"), FileFormat::JsonLines)?;
    db.wait(old.select([col("age")])?.insert_into("ages"))?;
    assert!(db.wait(old.insert_into("ages")).unwrap_err().to_string().contains("has 1 columns"));
    assert_eq!((db.wait(environment.explain_job())?.plan.op.as_str(), contents(folder.path()).len()), ("Job", 0));

    assert_eq!(db.wait(environment.execute())?.row_count(), 2);
    assert_eq!(contents(folder.path()), ["old.json: {\"pet\":\"gnu\"}\n"]);
    db.check("SELECT * FROM ages", &["7"]);
    assert!(db.wait(environment.execute()).is_err());
    Ok(())
}
