//! Files as streams, and jobs with several sinks.

use std::fs;

use vaterite_datafusion::{Mode, Options};
use vaterite_tests::{Fixture, PETS, rows};

fn replaying(setup: &str) -> Fixture {
    Fixture::with_options(Options::default().with_mode(Mode::Stream), setup)
}

/// The rows of a stream with this text, or why it cannot be read.
fn read(format: &str, text: &[u8]) -> Result<Vec<String>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let (fixture, path) = (Fixture::new("SET datafusion.execution.batch_size = 2"), file.path().display());
    let script = format!(
        "CREATE UNBOUNDED EXTERNAL TABLE t (a INT, b TEXT) LOCATION '{path}' STORED AS {format}; SELECT * FROM t"
    );
    let results = fixture.wait(fixture.environment.run_script(&script));
    results.map(|results| rows(&results[0])).map_err(|error| error.to_string().replace(&path.to_string(), "FILE"))
}

#[test]
fn lines_are_read_as_people_write_them() {
    let with_header = "CSV OPTIONS ('format.has_header' 'true', 'format.delimiter' ';')";
    for (format, text) in [
        ("CSV", "1,x\n2,\n3,\"y\nz\"\n"),
        ("CSV", "\u{feff}1,x\r\n\r\n2,\r\n3,\"y\nz\""),
        ("CSV", "1,x\r2,\r3,\"y\nz\"\r"),
        (with_header, "a;b\n1;x\n2;\n3;\"y\nz\"\n\n"),
        ("JSON", "\u{feff}{\"a\": 1, \"b\": \"x\"}\r\n\n{\"a\": 2}\n{\"b\": \"y\\nz\", \"a\": 3, \"c\": []}"),
    ] {
        assert_eq!(read(format, text.as_bytes()).unwrap(), ["1 x", "2 NULL", "3 y\nz"], "{text:?}");
    }
    assert_eq!((read(with_header, b"a;b\n"), read("JSON", b"")), (Ok(vec![]), Ok(vec![])));
}

#[test]
fn a_faulty_line_is_an_error_that_names_the_file() {
    for (format, text, cause) in [
        ("CSV", &b"1,\"x\ny\"\nz,y\n4,w\n"[..], "'z'"),
        ("CSV", b"1,x\r\n\r\n2\r\n", "number of fields"),
        ("CSV", b"\n\n1,\"x\n", "inside quotes"),
        ("CSV", b"1,x\n1,\xc3\xa9\n1,\xff\n", "UTF-8"),
        ("JSON", b"{}\n{}\n{\"a\": 1\n{}", "Truncated"),
        ("JSON", b"{}\n\n{} {}", "one row on each line"),
        ("JSON", b"\n{}\n{\"a\": \"z\"}", "\"z\""),
    ] {
        let message = read(format, text).unwrap_err();
        assert!(message.starts_with("cannot read FILE: line 3: ") && message.contains(cause), "{message}");
    }
    assert!(read("PARQUET", b"").unwrap_err().contains("CSV or JSON"));
    assert!(read("CSV OPTIONS ('format.heading' 'true')", b"").unwrap_err().contains("format.has_header"));
}

#[test]
fn a_file_is_replayed_in_order() {
    let folder = tempfile::tempdir().unwrap();
    Fixture::new("")
        .write_parquet(&folder.path().join("t.parquet"), "SELECT value FROM range(1000) ORDER BY value DESC");
    let fixture =
        replaying("SET datafusion.execution.batch_size = 64; SET datafusion.optimizer.repartition_file_min_size = 1");
    fixture.environment.register_folder(folder.path()).unwrap();
    let run = fixture.prepare("SELECT value FROM t WHERE value % 2 = 0");
    assert!(run.is_stream());
    assert_eq!(fixture.rows(run), (0..500).rev().map(|half| (2 * half).to_string()).collect::<Vec<_>>());
}

#[test]
fn the_sinks_of_a_stream_share_their_blocks() {
    let folder = tempfile::tempdir().unwrap();
    let [copy, pipe] = ["copy.csv", "pipe.json"].map(|name| folder.path().join(name));
    let fixture = replaying(&format!(
        "{PETS} CREATE VIEW kept AS SELECT name, pet FROM pets JOIN owners ON owner = id;
         CREATE TABLE counts (name TEXT PRIMARY KEY, pets BIGINT);
         CREATE UNBOUNDED EXTERNAL TABLE out (pet TEXT) STORED AS JSON LOCATION '{}';
         SET datafusion.execution.batch_size = 1",
        pipe.display()
    ));
    let job = format!(
        "EXECUTE STATEMENT SET BEGIN
            INSERT INTO counts SELECT name, count(*) FROM kept GROUP BY name;
            INSERT INTO out SELECT pet FROM kept WHERE pet > 'dog';
            COPY (SELECT * FROM kept) TO '{}';
         END",
        copy.display()
    );
    let explained = fixture.explain(&job);
    let joins = explained.plan.walk().filter(|(_, node)| node.op == "StreamJoin" && !node.inputs.is_empty());
    assert_eq!((joins.count(), explained.blocks.len()), (1, 4), "{:?}", explained.plan);

    let written = rows(&fixture.execute(&job)[0]);
    assert_eq!(written, ["counts 2".to_owned(), "out 1".to_owned(), format!("{} 3", copy.display())]);
    fixture.check("SELECT * FROM counts", &["Ann 2", "Bo 1"]);
    assert_eq!(fs::read_to_string(pipe).unwrap(), "{\"pet\":\"eel\"}\n");
    assert_eq!(fs::read_to_string(copy).unwrap().lines().count(), 4);
}

#[test]
fn a_sink_of_json_lines_refuses_what_it_would_write_as_null() {
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().join("out.json");
    let fixture = replaying(&format!(
        "CREATE UNBOUNDED EXTERNAL TABLE out (x DOUBLE) STORED AS JSON LOCATION '{}'",
        place.display()
    ));
    let message = fixture.error("INSERT INTO out VALUES ('NaN'::DOUBLE)").to_string();
    assert!(message.contains("JSON has no NaN"), "{message}");
}
