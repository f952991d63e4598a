use vaterite_datafusion::{AnalyzeOptions, Mode, Options};
use vaterite_tests::show;

use super::{Folder, result, stating};

const CLEAN: &str = "id,town,price,day\n1,Zürich,1234.5,2024-01-31\n2,Köln,,2024-02-01\n";
const COLUMNS: &str = "(id BIGINT, town TEXT, price DOUBLE, day DATE)";
const QUERY: &str = "SELECT id + 1, town, price * 2, day + 1 FROM t";
const ROWS: [&str; 2] = ["2 Zürich 2469.0 2024-02-01", "3 Köln NULL 2024-02-02"];

/// One stored block, which needs no compressor.
fn gzip(text: &[u8]) -> Vec<u8> {
    let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    let crc = !text.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
    let length = text.len() as u16;
    let header = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 1];
    [
        &header[..],
        &length.to_le_bytes(),
        &(!length).to_le_bytes(),
        text,
        &crc.to_le_bytes(),
        &length.to_le_bytes(),
        &[0; 2],
    ]
    .concat()
}

fn variants() -> Vec<Vec<u8>> {
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n,,,\n \n"),
        CLEAN.replace(",,", ",N/A,"),
        format!("Prices of 2024\n\n{CLEAN}"),
        format!("Prices,,,\n,,,\n{CLEAN}"),
        format!("Account:,DE12,since,\nBalance:,100 EUR,,\n\n{CLEAN}"),
        "\"id\",\"town\",\"price\",\"day\"\n\"1\",\"Zürich\",\"1234.5\",\"2024-01-31\"\n\"2\",\"Köln\",\"\",\"2024-02-01\"".to_owned(),
        format!("sep=|\n{}", CLEAN.replace(',', "|")),
        " id;town ;price;day\n1;Zürich;1.234,5;31.01.2024\n2;Köln;NULL;01.02.2024".to_owned(),
        "id,town,price,day\n1,Zürich,\"1,234.5\",1/31/2024\n2,Köln,\\N,2/1/2024\n".to_owned(),
        "id,town,price,day\n1,Zürich,1234.5,31-Jan-24\n2,Köln,,\"February 1, 2024\"\n".to_owned(),
    ];
    let marked = || "\u{feff}".encode_utf16().chain(CLEAN.encode_utf16());
    let encoded = [
        marked().flat_map(u16::to_le_bytes).collect(),
        marked().flat_map(u16::to_be_bytes).collect(),
        gzip(CLEAN.as_bytes()),
    ];
    texts.into_iter().map(String::into_bytes).chain(encoded).collect()
}

#[test]
fn every_way_of_saving_a_table_gives_its_rows_to_every_reader() {
    for bytes in variants() {
        let (folder, text) = (Folder::of(&[("t.csv", &bytes)]), String::from_utf8_lossy(&bytes));
        let db = folder.open();
        assert_eq!(result(&db, QUERY), ROWS, "{text}");
        assert!(db.table("t").statistics.rows.is_some_and(|rows| (2.0..=3.0).contains(&rows)), "{text}");
        let statistics = db.wait(db.environment.analyze(&AnalyzeOptions::default())).unwrap();
        assert_eq!(statistics.tables().next().unwrap().rows, Some(2), "{text}");

        let db = folder.open_with(Options::default().with_mode(Mode::Stream));
        db.wait(db.environment.declare_script(&format!("CREATE TABLE t {COLUMNS}"))).unwrap();
        assert_eq!(result(&db, QUERY), ROWS, "declared: {text}");

        let location = folder.path("t.csv");
        for (kind, columns) in [("", ""), ("", COLUMNS), ("UNBOUNDED", COLUMNS)] {
            let create = format!("EXTERNAL TABLE t {columns} STORED AS CSV LOCATION '{}'", location.display());
            assert_eq!(result(&db, &format!("DROP TABLE t; CREATE {kind} {create}; {QUERY}")), ROWS, "{kind} {text}");
        }
    }
}

#[track_caller]
fn read(text: &str, overrides: &[&str]) -> Vec<String> {
    result(&Folder::of(&[("t.csv", text.as_bytes())]).open_with(stating(overrides)), "SELECT * FROM t")
}

#[test]
fn a_clean_file_is_left_to_datafusion_with_its_types() {
    let text = "a,b,c,d,e,f,g\n1,1.234,true,2024-01-02,2024-01-02T03:04:05.678, NA ,\n-2,3,FALSE,,2024-01-02,x;y,\n";
    let folder = Folder::of(&[("t.csv", text.as_bytes())]);
    let run = folder.open().prepare("SELECT * FROM t");
    let types: Vec<_> = run.schema().fields().iter().map(|field| field.data_type().to_string()).collect();
    assert_eq!(types, ["Int64", "Float64", "Boolean", "Date32", "Timestamp(ms)", "Utf8", "Null"]);
    let plan = run.physical_plan();
    assert!(show(plan).contains("file_type=csv"), "{}", show(plan));
}

#[test]
fn text_that_looks_like_something_else_stays_text() {
    assert_eq!(
        read("zip,land,version\n01067,NA,1.2.24\n80331,DE,1.10.11\n", &[]),
        ["01067 NA 1.2.24", "80331 DE 1.10.11"]
    );
    assert_eq!(read("name\nSmith; John\nDoe; Jane\n", &[]), ["Smith; John", "Doe; Jane"]);
    assert_eq!(read("id,tags\n1,a|b\n2,c|d\n", &[]), ["1 a|b", "2 c|d"]);
}

#[test]
fn what_would_lose_a_header_or_a_quote_is_refused() {
    let escaped = "a,b\n1,\"say \\\"hi\\\"\"\n";
    for (text, advice) in
        [("name\nSmith, John\nDoe, Jane\nLee, Al\n", "skip="), (escaped, "line 2: a quote is escaped")]
    {
        let error = Folder::of(&[("t.csv", text.as_bytes())]).open().error("SELECT * FROM t").to_string();
        assert!(error.contains(advice), "{error}");
    }
    assert_eq!(read(escaped, &["escape=\\"]), ["1 say \"hi\""]);
    assert_eq!(read("a,b\n\"C:\\\",x\\\"y\n", &[]), ["C:\\ x\\\"y"]);
}

#[test]
fn a_late_cell_widens_its_column() {
    for (late, first) in [("2.5", "1.0"), ("x", "1"), ("007", "1"), ("12E3", "1"), ("99999999999999999999", "1")] {
        let rows = read(&format!("a\n{}{late}\n", "1\n".repeat(5000)), &[]);
        assert_eq!((rows.len(), &*rows[0], &*rows[5000]), (5001, first, late));
    }
}

#[test]
fn an_ambiguous_cell_is_refused_with_the_option_that_settles_it() {
    for (text, cell, option, last) in [
        ("a,b\n1,01/01/2024\n2,01/02/2024\n", "01/02/2024", "dates=dmy", "2 2024-02-01"),
        ("a,b\n1,01/01/2024\n2,01/02/2024\n", "01/02/2024", "dates=mdy", "2 2024-01-02"),
        ("a,b\n1,01/01/2024\n2,01/02/2024\n", "01/02/2024", "dates=iso", "2 01/02/2024"),
        ("a;b\n1;2,5\n2;1.234\n", "1.234", "decimal=comma", "2 1234.0"),
        ("a,b\n1,7\n2,\"1,234\"\n", "1,234", "decimal=point", "2 1234"),
        ("a,b\n1,7\n2,\"1,2\"\n", "1,2", "decimal=point", "2 1,2"),
        ("a,b\nNA,DE\n2,NA\n", "NA", "null=NA", "2 NULL"),
        ("a,b\nNA,DE\n2,NA\n", "NA", "null=", "2 NA"),
    ] {
        let folder = Folder::of(&[("t.csv", text.as_bytes())]);
        let message = folder.open().error("SELECT * FROM t").to_string();
        assert!(
            message.contains(&format!("t.csv: line 3: `{cell}` in column `b`")) && message.contains(option),
            "{message}"
        );
        folder.open().check("SELECT max(a) FROM t", &["2"]);
        assert_eq!(read(text, &[&format!("t.{option}")])[1], last);
    }
}

#[test]
fn options_override_the_guess() {
    assert_eq!(read("a,b\n1,2\nTotal,2\n", &["keep_totals=false"]), ["1 2"]);
    assert_eq!(read("a,b\n1,2\nTotal,2\n", &["keep_totals=true"]), ["1 2", "Total 2"]);
    assert_eq!(read("x\ny\n1:2\n", &["skip=2", "header=false", "delimiter=:"]), ["1 2"]);
    assert_eq!(read("a,b\nkg,cm\n1,2\n3,4\n", &["keep_units=false"]), ["1 2", "3 4"]);
    assert_eq!(read("a,b\n,\n1,2\n", &["keep_empty_rows=true"]), ["NULL NULL", "1 2"]);
    let folder =
        Folder::of(&[("t.csv", b"town\n\xcc\xee\xf1\xea\xe2\xe0 \xe8 \xef\xf0\xe8\xe3\xee\xf0\xee\xe4\xfb\n")]);
    assert!(folder.open().error("SELECT * FROM t").to_string().contains("--csv encoding="));
    folder.open_with(stating(&["encoding=windows-1251"])).check("SELECT * FROM t", &["Москва и пригороды"]);
}

#[test]
fn the_options_of_an_external_table_keep_their_meaning() {
    let folder = Folder::of(&[("t.csv", b"a;b\n1;2\n")]);
    for (options, expected) in [
        ("'format.delimiter' ','", &["1;2"][..]),
        ("'format.delimiter' ';'", &["1 2"]),
        ("'format.delimiter' ';', 'format.has_header' 'false'", &["a b", "1 2"]),
    ] {
        let create = format!("STORED AS CSV LOCATION '{}' OPTIONS ({options})", folder.path("t.csv").display());
        assert_eq!(result(&folder.open(), &format!("CREATE EXTERNAL TABLE e {create}; SELECT * FROM e")), expected);
    }
}

#[test]
fn a_broken_file_is_refused_with_its_line() {
    for (text, cause) in [
        (&b"a,b\r\n1,2\r\n3,4,5\r\n6,7\r\n"[..], "line 3: the number of fields is 3, not 2"),
        (b"a,b\n1,2\n3,\"x\n4,y\n", "line 3: the input ends inside quotes"),
        (
            b"a,b\n1,\xc3\xa9\n3,\xe9\n",
            "line 3: the text is not valid UTF-8; name its encoding, as in --csv encoding=windows-1252",
        ),
        (b"a\0,\0b\0\n\0", "line 1: the text has zero bytes; name its encoding, as in --csv encoding=utf-16le"),
        (b"a,b\nkg,cm\n1,2\n3,4\n", "line 2: the row below the header looks like one of units"),
        (b"a,b\n1,2\nTotal,2\n", "line 3: the last row looks like one of totals"),
        (&gzip(b"a,b\n1,2\n3,4\n")[..24], "line 3: "),
    ] {
        let message = Folder::of(&[("t.csv", text)]).open().error("SELECT * FROM t").to_string();
        assert!(message.contains(&format!("t.csv: {cause}")), "{message}");
    }
}

#[test]
fn a_compressed_file_is_a_table_unless_it_is_a_copy() {
    let packed = gzip(b"a\n1\n");
    let folder =
        Folder::of(&[("p.csv.gz", &packed), ("t.csv.gz", &packed), ("t.csv", b"a\n2\n"), ("s.tsv", b"a\tb\n3\t4\n")]);
    folder.open().check("SELECT * FROM p, t, s", &["1 2 3 4"]);
}

#[test]
fn folders_give_columns_to_tidy_and_untidy_files() {
    for (one, other) in [("a,b\n1,x\n", "a,b\n2,y\n"), ("a;b\n1;x\n", "a,b\n2,y\n")] {
        let folder = Folder::of(&[("t/year=2023/p.csv", one.as_bytes()), ("t/year=2024/p.csv", other.as_bytes())]);
        let db = folder.open();
        db.check("SELECT year + 1, a, b FROM t ORDER BY a", &["2024 1 x", "2025 2 y"]);
        std::fs::write(folder.path("t/year=2023/p.csv"), "a,b\n1,2\n\"open").unwrap();
        db.check("SELECT a FROM t WHERE year = 2024", &["2"]);
        assert!(db.error("SELECT a FROM t").to_string().contains("line 3: the input ends inside quotes"));
    }
}

#[test]
fn no_digit_and_no_year_is_lost() {
    assert_eq!(read("n\n9007199254740993\n0.5\n", &[]), ["9007199254740993", "0.5"]);
    assert_eq!(read("n\n9007199254740992\n1.5e3\n", &[]), ["9007199254740992.0", "1500.0"]);
    assert_eq!(
        read("ends\n2022-06-01 10:00:00.1234567\n9999-12-31 23:59:59.9999999\n", &[]),
        ["2022-06-01T10:00:00.123456", "9999-12-31T23:59:59.999999"]
    );
}

#[test]
fn every_documented_spelling_of_a_date_is_read() {
    let dates = ["2024/1/31", "31.01.2024", "31/01/2024", "1/31/2024", "31-Jan-24", "January 31, 2024", "31 jan 2024"];
    for date in dates {
        for (time, read_as) in
            [("", ""), (" 9:30 PM", "T21:30:00"), (" 12:05:07 am", "T00:05:07"), (" 9:30", "T09:30:00")]
        {
            assert_eq!(
                read(&format!("a\tb\n{date}{time}\t1\n"), &[]),
                [format!("2024-01-31{read_as} 1")],
                "{date}{time}"
            );
        }
    }
    assert_eq!(read("a\n1/2/69\n1/2/68\n", &["dates=mdy"]), ["1969-01-02", "2068-01-02"]);
    assert_eq!(read("a\n2024-02-30\n2024.1.2\n", &[]), ["2024-02-30", "2024.1.2"]);
}

#[test]
fn an_error_about_text_names_the_column_and_its_cell() {
    for text in ["id,amount\n1,2.5\n2,#DIV/0!\n", "id,amount\n2,7\n1,#DIV/0!\n3,2.5\n"] {
        let folder = Folder::of(&[("t.csv", text.as_bytes())]);
        for query in ["SELECT sum(amount) FROM t", "SELECT amount * 2 FROM t", "SELECT amount::DOUBLE FROM t"] {
            let message = folder.open().error(query).to_string();
            assert!(message.contains("column `amount` is text because of `#DIV/0!` in line 3 of"), "{message}");
            assert!(!message.contains("bug") && !message.contains("Internal"), "{message}");
        }
    }
}

#[test]
fn the_files_of_a_folder_are_matched_by_the_names_of_their_columns() {
    let files: [(&str, &[u8]); 3] =
        [("t/a.csv", b"kg,cm\n1,20\n"), ("t/b.csv", b"CM;kg;n\n30;2;x\n"), ("t/c.csv", b"kg\n3\n")];
    let folder = Folder::of(&files);
    folder.open().check("SELECT * FROM t", &["1 20 NULL", "2 30 x", "3 NULL NULL"]);
    let db = folder.open();
    db.wait(db.environment.declare_script("CREATE TABLE t (cm INT, kg INT)")).unwrap();
    db.check("SELECT * FROM t", &["20 1", "30 2", "NULL 3"]);

    for (name, bytes, cause) in
        [("t/d.csv", b"x,y\n5,6\n".to_vec(), "nothing in common"), ("t/a.csv.gz", gzip(b"kg,cm\n3,4\n"), "a copy of")]
    {
        let message = Folder::of(&[files[0], (name, &bytes)]).open().error("SELECT * FROM t").to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
}

#[test]
fn files_are_replayed_in_the_order_of_their_numbers() {
    for delimiter in [',', ';'] {
        let folder = Folder::of(&[]);
        for part in 1..=12 {
            std::fs::write(folder.path(&format!("t/part-{part}.csv")), format!("a{delimiter}b\n{part}{delimiter}0"))
                .unwrap();
        }
        let rows = result(&folder.open_with(Options::default().with_mode(Mode::Stream)), "SELECT a FROM t");
        assert_eq!(rows, Vec::from_iter((1..=12).map(|part| part.to_string())));
    }
}

#[test]
fn different_columns_are_neither_merged_nor_swapped() {
    let folder = Folder::of(&[("t/a.csv", b"id,price $,qty\n1,2,3\n"), ("t/b.csv", b"qty,id,price %\n4,5,6\n")]);
    folder.open().check("SELECT * FROM t", &["1 2 3 NULL", "5 NULL 4 6"]);
    let create = format!("e (id INT, cost INT, qty INT) STORED AS CSV LOCATION '{}/'", folder.path("t").display());
    let message = folder.open().error(&format!("CREATE EXTERNAL TABLE {create}")).to_string();
    assert!(message.contains("b.csv: line 1: the header `qty, id, price %` differs"), "{message}");
}
