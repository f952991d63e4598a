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
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.chars().map(|character| character as u8).collect(),
    ];
    for encode in encodings {
        fs::write(folder.path().join("s.sql"), encode("/* one; */\r\nCREATE TABLE t (a TEXT) -- last")).unwrap();
        fs::write(folder.path().join("q.sql"), encode("INSERT INTO t VALUES ('Köln'); -- it's\r\nSELECT a FROM t"))
            .unwrap();
        let printed = vaterite(folder.path(), &["run", "--schema", "s.sql", "-f", "q.sql", "--format", "csv"]);
        assert_eq!(printed.unwrap(), "a\nKöln\n");
    }
}
