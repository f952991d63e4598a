use std::sync::{Arc, Mutex};

use vaterite_algebra::Value;
use vaterite_datafusion::{AnalyzeStage, Samples};
use vaterite_tests::{Fixture, PETS};

use super::{LIBRARY, analyze, analyzed, loaded, sampling};

#[test]
fn a_small_column_is_measured_exactly() {
    let pets = analyzed(PETS, 100).table("pets");
    let age = &pets.statistics.columns[2];
    assert_eq!((pets.statistics.rows, age.null_fraction, age.distinct), (Some(5.0), Some(0.2), Some(3.0)));
    assert_eq!((&age.min, &age.max), (&Some(3.into()), &Some(7.into())));
    assert_eq!((&age.most_common[0], age.most_common.len()), (&(3.into(), 0.4), 3));
    assert_eq!(pets.statistics.columns[0].average_width, Some(3.0));
}

#[test]
fn a_rare_value_is_listed_though_the_sample_misses_it() {
    let setup = "CREATE TABLE t AS SELECT CASE WHEN value = 12345 THEN 'rare' ELSE 'usual' END FROM range(20000)";
    let table = analyzed(setup, 10).table("t");
    assert_eq!(table.statistics.columns[0].most_common, [("usual".into(), 0.99995), ("rare".into(), 0.00005)]);
}

#[test]
fn the_histogram_covers_what_is_not_common() {
    let setup = "CREATE TABLE t AS SELECT CASE WHEN value % 2 = 0 THEN -1 ELSE value END FROM range(10000)";
    let table = analyzed(setup, 4000).table("t");
    let column = &table.statistics.columns[0];
    assert_eq!((column.distinct, &column.most_common[..]), (Some(5001.0), &[((-1).into(), 0.5)][..]));
    let bounds: Vec<f64> = column.histogram.iter().filter_map(Value::as_f64).collect();
    assert_eq!((bounds.len(), bounds[100]), (101, 9999.0));
    assert!(bounds.is_sorted() && bounds[0] > 0.0 && (bounds[50] - 5000.0).abs() < 500.0, "{bounds:?}");
}

#[test]
fn many_distinct_values_are_sketched() {
    let setup =
        "CREATE TABLE t AS SELECT value, CASE WHEN value < 100000 THEN 0 ELSE value END AS b FROM range(400000)";
    let table = analyzed(setup, 2000).table("t");
    let [key, skewed] = &table.statistics.columns[..] else { panic!("there are two columns") };
    assert_eq!((key.distinct, &table.statistics.likely_keys[..]), (Some(400_000.0), &[vec![0]][..]));
    assert!((skewed.distinct.unwrap() / 300_001.0 - 1.0).abs() < 0.03, "{:?}", skewed.distinct);
    assert!(matches!(skewed.most_common[..], [(Value::Integer(0), 0.21..0.29)]), "{:?}", skewed.most_common);
}

#[test]
fn every_type_is_analyzed_and_stored() {
    let setup = "CREATE TABLE t AS SELECT value % 2 = 0 AS a, CAST(value % 2 AS DECIMAL(9, 2)) AS b,
        CASE WHEN value % 2 = 0 THEN CAST('NaN' AS DOUBLE) ELSE 1.5 END AS c, make_array(value % 2) AS d,
        named_struct('x', 'a text too long to be inlined ' || (value % 2)) AS e,
        arrow_cast('v' || (value % 2), 'Dictionary(Int32, Utf8)') AS f, arrow_cast(value % 2, 'Timestamp(Second, None)') AS g,
        arrow_cast(value % 2, 'Time64(Nanosecond)') AS h, arrow_cast('v' || (value % 2), 'Binary') AS i,
        arrow_cast('v' || (value % 2), 'LargeUtf8') AS j, arrow_cast(value % 2, 'UInt64') AS k, NULL AS nothing FROM range(90)";
    let table = analyzed(setup, 40).table("t");
    let sample = table.statistics.sample.as_ref().unwrap();
    for (position, column) in table.statistics.columns.iter().enumerate() {
        let name = &*table.columns[position].name;
        let distinct = if name == "nothing" { 0 } else { 2 };
        assert_eq!(column.distinct, Some(f64::from(distinct)), "{name}");
        assert_eq!(sample.codes(position).and_then(|codes| codes.iter().copied().max()), Some(distinct), "{name}");
    }
    assert_eq!((&table.statistics.columns[2].min, &table.statistics.columns[2].max), (&Some(1.5.into()), &None));
}

#[test]
fn an_empty_table_differs_from_one_without_data() {
    let fixture = Fixture::new("CREATE TABLE empty (a INT PRIMARY KEY, b TEXT); CREATE VIEW v AS SELECT 1");
    fixture.wait(fixture.environment.declare_script("CREATE TABLE unknown (a INT)")).unwrap();
    let fixture = loaded(&analyze(&fixture, &sampling(10)));
    assert_eq!((fixture.table("empty").statistics.rows, fixture.table("unknown").statistics.rows), (Some(0.0), None));
}

#[test]
fn keys_are_found_but_never_become_facts() {
    let fixture = analyzed(LIBRARY, 100);
    let loans = fixture.table("loans");
    assert_eq!(loans.statistics.likely_keys, [vec![0, 1]]);
    assert!(loans.statistics.combinations.contains(&(vec![0, 1], 9000.0)));
    assert!(loans.keys.is_empty() && loans.foreign_keys.is_empty());
    assert!(fixture.explain("SELECT id FROM books").plan.unique_keys.is_empty());
}

#[test]
fn a_key_of_three_columns_is_found_and_one_duplicate_refutes_it() {
    let rows = "SELECT value % 10 AS a, value / 10 % 10 AS b, value / 100 AS c FROM range(3000)";
    let setup = format!("CREATE TABLE t AS {rows}; CREATE TABLE u AS {rows} UNION ALL SELECT 1, 2, 3");
    let fixture = analyzed(&setup, 20);
    assert_eq!(fixture.table("t").statistics.likely_keys, [vec![0, 1, 2]]);
    assert_eq!(fixture.table("u").statistics.likely_keys.len(), 0);
}

#[test]
fn samples_can_be_left_out() {
    let statistics = analyze(&Fixture::new(LIBRARY), &sampling(100).with_samples(Samples::Omit));
    assert!(statistics.tables().all(|table| table.stored_rows == 0));
    let books = loaded(&statistics).table("books");
    assert!(books.statistics.sample.is_none() && !books.statistics.columns[0].histogram.is_empty());
}

#[test]
fn progress_goes_through_the_stages_in_order() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let note = move |it: vaterite_datafusion::Progress<'_>| {
        log.lock().unwrap().push((it.stage, it.rows_read, it.rows_expected))
    };
    analyze(&Fixture::new(LIBRARY), &sampling(100).with_progress(note));
    let seen = seen.lock().unwrap();
    assert!(seen.is_sorted() && seen.contains(&(AnalyzeStage::Columns, 14_907, 14_907)), "{seen:?}");
    assert_eq!(seen.last().unwrap().0, AnalyzeStage::Synopses);
}
