//! Untidy files and `--csv`, through the binary.

use std::fs;
use std::path::Path;
use std::process::Command;

/// What it prints, or else its complaint.
fn vaterite(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_vaterite")).current_dir(folder).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn an_option_settles_a_date_for_run_and_analyze() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.csv"), "Day;Price\n01/02/2024;2,5\n").unwrap();
    let run = ["run", "--data", ".", "--format", "csv", "SELECT day, price FROM t"];
    let analyze = ["analyze", "--data", ".", "--out", "t.stats"];
    for (command, printed) in [(&analyze[..], ""), (&run, "Day,Price\n2024-02-01,2.5\n")] {
        let complaint = vaterite(folder.path(), command).unwrap_err();
        assert!(
            complaint.contains("t.csv: line 2: `01/02/2024`") && complaint.contains("--csv dates=dmy"),
            "{complaint}"
        );
        let settled = [command, &["--csv", "t.dates=dmy", "--csv", "dates=mdy"]].concat();
        assert_eq!(vaterite(folder.path(), &settled).unwrap(), printed);
    }
    assert!(
        vaterite(folder.path(), &[&run[..], &["--csv", "dates=ymd"]].concat()).unwrap_err().contains("'dmy', 'mdy'")
    );
}

#[test]
fn scripts_and_schemas_are_read_as_editors_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        fs::write(folder.path().join("s.sql"), encode("/* one; */\r\nCREATE TABLE t (a TEXT) -- last")).unwrap();
        fs::write(folder.path().join("q.sql"), encode("INSERT INTO t VALUES ('Köln'); -- it's\r\nSELECT a FROM t"))
            .unwrap();
        let printed = vaterite(folder.path(), &["run", "--schema", "s.sql", "-f", "q.sql", "--format", "csv"]);
        assert_eq!(printed.unwrap(), "a\nKöln\n");
    }
    fs::write(folder.path().join("q.sql"), b"SELECT 1;\nSELECT 'K\xf6ln'").unwrap();
    assert!(
        vaterite(folder.path(), &["run", "-f", "q.sql"]).unwrap_err().contains("line 2: the text is not valid UTF-8")
    );
}

#[test]
fn what_may_be_misread_or_is_left_out_gets_a_warning() {
    for (name, text, warning) in [
        ("t/a.csv", "alice,30\nbob,40\n", "line 1 is taken for the header, though it has `30`"),
        ("t/a.csv", "alice,NY\nbob,NY\n", "though it has `NY`"),
        ("t/a.csv", "id,due date\n1,45322\n", "column `due date` holds numbers"),
        ("t/b.csv.zst", "", "b.csv.zst is left out of table `t`"),
        ("t.tsv", "a\n2\n", "t.tsv is left out of table `t`"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("t")).unwrap();
        fs::write(folder.path().join("t/a.csv"), "a\n1\n").unwrap();
        fs::write(folder.path().join(name), text).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_vaterite"));
        let output = command.current_dir(&folder).args(["run", "--data", ".", "SELECT * FROM t"]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && said.starts_with("warning: ") && said.contains(warning), "{said}");
    }
}

#[cfg(unix)]
#[test]
fn many_files_are_written_and_read_with_few_open_at_once() {
    let folder = tempfile::tempdir().unwrap();
    vaterite(folder.path(), &["run", "COPY (SELECT 1 AS a) TO 'one.parquet'"]).unwrap();
    fs::create_dir_all(folder.path().join("data/t")).unwrap();
    for number in 0..600 {
        fs::hard_link(folder.path().join("one.parquet"), folder.path().join(format!("data/t/{number}.parquet")))
            .unwrap();
    }
    let script = "COPY (SELECT 1 AS a, value FROM range(300)) TO 'data/u' STORED AS CSV PARTITIONED BY (value);
                  SELECT sum(a) AS n FROM (SELECT a FROM t UNION ALL SELECT a FROM u)";
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -n 96; exec "$@""#, "sh", env!("CARGO_BIN_EXE_vaterite")]).current_dir(&folder);
    let output =
        shell.args(["run", "--parallelism", "4", "--data", "data", "--format", "csv", script]).output().unwrap();
    assert_eq!(output.stdout, b"n\n900\n", "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn stats_prints_what_analyze_has_found() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("docks.csv"), "id,town\n1,Oslo\n2,Oslo\n3,\n").unwrap();
    fs::write(folder.path().join("rides.csv"), "dock,day\n1,2024-01-31\n1,2024-02-01\n").unwrap();
    let keys = "ALTER TABLE docks ADD PRIMARY KEY (id); ALTER TABLE rides ADD FOREIGN KEY (dock) REFERENCES docks";
    fs::write(folder.path().join("keys.sql"), keys).unwrap();
    vaterite(folder.path(), &["analyze", "--data", ".", "--schema", "keys.sql", "--out", "s"]).unwrap();
    let all = vaterite(folder.path(), &["stats", "s"]).unwrap();
    for part in
        ["docks: 3 rows", "33.3 %", "primary key (id)\n", "2024-02-01", "foreign key (dock) references docks (id)\n"]
    {
        assert!(all.contains(part), "{part} in\n{all}");
    }
    assert!(all.ends_with(&vaterite(folder.path(), &["stats", "s", "rides"]).unwrap()));
    assert!(vaterite(folder.path(), &["stats", "s", "ride"]).unwrap_err().contains("did you mean `rides`?"));
}
