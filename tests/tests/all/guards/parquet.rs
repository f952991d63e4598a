//! Guards of scans.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::execution::SessionStateBuilder;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::data_type::{Int96, Int96Type};
use datafusion::parquet::file::metadata::{ColumnChunkMetaDataBuilder, ParquetMetaDataWriter};
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::statistics::Statistics;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;
use vaterite_tests::engine::Engine;
use vaterite_tests::{Fixture, show};

use super::fallback::with_declined_table;
use super::{Engines, answer, context_of};

/// A column `x` in row groups of two. The statistics of the last are as `change` leaves them.
fn write_with_footer(
    path: &Path,
    values: &[Option<i64>],
    change: impl FnOnce(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder,
) {
    let batch = RecordBatch::try_from_iter([("x", Arc::new(Int64Array::from(values.to_vec())) as ArrayRef)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2)).build();
    let mut bytes = Vec::new();
    let mut writer = ArrowWriter::try_new(&mut bytes, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    let mut footer = writer.close().unwrap().into_builder().set_column_index(None).set_offset_index(None);
    let mut groups = footer.take_row_groups();
    let chunk = &mut groups.last_mut().unwrap().columns_mut()[0];
    *chunk = change(chunk.clone().into_builder()).build().unwrap();
    // A reader takes the last footer.
    ParquetMetaDataWriter::new(&mut bytes, &footer.set_row_groups(groups).build()).finish().unwrap();
    fs::write(path, bytes).unwrap();
}

/// A column `at`, from Julian days and their nanoseconds.
fn write_int96(path: &Path, values: &[(u32, u32)]) {
    let schema = Arc::new(parse_message_type("message m { required int96 at; }").unwrap());
    let mut file = SerializedFileWriter::new(File::create(path).unwrap(), schema, Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values: Vec<_> = values.iter().map(|&(day, nanoseconds)| Int96::from(vec![nanoseconds, 0, day])).collect();
    column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.close().unwrap();
}

const FIRST_DAY_OF_1970: u32 = 2_440_588;
const LAST_DAY_OF_9999: u32 = 5_373_484;

#[test]
fn parquet_bounds_of_floats() {
    let db = Engines::new();
    db.parquet("t", ["SELECT * FROM (VALUES (1, 4.0), (2, 'NaN'::DOUBLE), (3, 4.0)) v (id, x)"]);
    for pushes_filters in [false, true] {
        db.execute(&format!("SET datafusion.execution.parquet.pushdown_filters = {pushes_filters}"));
        db.check_fault("SELECT x FROM t", &["4.0", "4.0", "NaN"]);
        db.check_fault("SELECT max(x) FROM t", &["NaN"]);
        db.check_fault("SELECT id FROM t WHERE x = 4", &["1", "3"]);
        db.check_fault("SELECT id FROM t WHERE x > 5", &["2"]);
        db.check_fault("SELECT id FROM t WHERE x <> 4", &["2"]);
        db.check_fault("SELECT id FROM t WHERE x NOT IN (1, 2, 3, 4, 5)", &["2"]);
        db.check_fault("SELECT id FROM t ORDER BY x DESC, id LIMIT 1", &["2"]);
        db.check("SELECT id FROM t WHERE x < 5 AND x IN (1, 2, 3, 4, 5)", &["1", "3"]);
    }
}

#[test]
fn floats_still_skip_row_groups_where_nan_would_fail() {
    let folder = tempfile::tempdir().unwrap();
    let db = Fixture::new("");
    db.write_parquet(&folder.path().join("t.parquet"), "SELECT value * 0.5 AS x FROM range(1000)");
    db.environment.register_folder(folder.path()).unwrap();
    let plan = show(db.prepare("SELECT x FROM t WHERE x < 1").physical_plan());
    assert!(plan.contains("x_min@0 < 1"), "{plan}");
    db.check("SELECT x FROM t WHERE x < 1", &["0.0", "0.5"]);
}

#[test]
fn parquet_bounds_that_a_row_group_lacks() {
    let db = Engines::new();
    let without_bounds = Statistics::int64(None, None, None, Some(0), false);
    let values = [5, 5, 1, 9].map(Some);
    write_with_footer(&db.folder_of("t").join("t.parquet"), &values, |chunk| chunk.set_statistics(without_bounds));
    db.register("t", "");
    db.check_fault("SELECT min(x), max(x) FROM t", &["1 9"]);
    db.check_fault("SELECT x FROM t", &["1", "5", "5", "9"]);
    db.check_fault("SELECT x FROM t WHERE x > 5", &["9"]);

    let declined = with_declined_table();
    declined.environment.register_file("gaps", db.folder_of("t").join("t.parquet")).unwrap();
    assert!(declined.error("SELECT max(x) FROM t, gaps").to_string().contains("a row group of a Parquet file lacks"));

    let without_count = Statistics::int64(Some(5), Some(5), None, None, false);
    let values = [Some(5), Some(5), Some(5), None];
    write_with_footer(&db.folder_of("u").join("u.parquet"), &values, |chunk| chunk.set_statistics(without_count));
    db.register("u", "");
    db.check_fault("SELECT count(x) FROM u", &["3"]);
    db.check_fault("SELECT count(*) FROM u WHERE x IS NULL", &["1"]);
}

#[test]
fn int96() {
    let db = Engines::new();
    write_int96(&db.folder_of("far").join("far.parquet"), &[(FIRST_DAY_OF_1970, 0), (LAST_DAY_OF_9999, 0)]);
    db.register("far", "");
    db.check_fault("SELECT extract(year FROM at) FROM far", &["1970", "9999"]);

    // A table in nanoseconds keeps them, and cannot hold such a day.
    write_int96(&db.folder_of("fine").join("fine.parquet"), &[(FIRST_DAY_OF_1970, 7)]);
    db.register("fine", "(at TIMESTAMP)");
    db.check("SELECT at FROM fine", &["1970-01-01T00:00:00.000000007"]);
    write_int96(&db.folder_of("narrow").join("narrow.parquet"), &[(LAST_DAY_OF_9999, 0)]);
    db.register("narrow", "(at TIMESTAMP)");
    db.check_error("SELECT at FROM narrow", "");

    let files = Fixture::new("");
    files.environment.register_folder(db.folder.path()).unwrap();
    files.check("SELECT max(at) FROM far", &["9999-12-31T00:00:00"]);
    files.check("SELECT at FROM fine", &["1970-01-01T00:00:00.000000007"]);
}

#[test]
fn filter_bounds() {
    let db = Engines::new();
    db.parquet("t", ["SELECT unnest([4, 16, 5000000000]) AS big, unnest([4, 13, 16]) AS q, unnest([-1, 0, 0]) AS n"]);
    let smallest = "(SELECT * FROM t ORDER BY big LIMIT 2)";
    for (rows, test) in [
        ("t", "CAST(q AS TEXT) = CAST(big AS TEXT)"),
        ("t", "CAST(n AS BOOLEAN)"),
        (smallest, "CAST(big AS INT) = q"),
        (smallest, "CAST(big AS INT) / 2 = 2"),
    ] {
        db.check_fault(&format!("SELECT q FROM {rows} WHERE {test}"), &["4"]);
    }

    let declined = with_declined_table();
    declined.environment.register_file("u", db.folder_of("t")).unwrap();
    let result =
        declined.execute("SELECT q, (SELECT max(level) FROM t) FROM u WHERE CAST(q AS TEXT) = CAST(big AS TEXT)");
    assert_eq!((vaterite_tests::rows(&result[0]), result[0].fallback.is_some()), (vec!["4 7".to_owned()], true));
}

#[test]
fn casts() {
    let db = Engines::new();
    let columns = "CAST(value / 10.0 AS DECIMAL(5, 1)) AS d, value - 52 AS n, \
                   arrow_cast(value * 3600000000, 'Timestamp(us)') AS at";
    let rows = format!("SELECT {columns} FROM range(51, 55)");
    db.parquet("t", [&rows]);
    for (cast, test, count) in [
        ("CAST(d AS INT)", "= 5", "4"),
        ("CAST(n AS BOOLEAN)", "< true", "1"),
        ("TRY_CAST(n AS TINYINT UNSIGNED)", "< 1", "1"),
        ("CAST(at AS TIMESTAMP)", ">= TIMESTAMP '1970-01-03 06:00:00.000000001'", "0"),
    ] {
        db.check_fault(&format!("SELECT count(*) FROM (SELECT {cast} AS x FROM t) WHERE x {test}"), &[count]);
    }

    db.write("whole", [&rows]);
    db.register("whole", "(d INT)");
    db.check_fault("SELECT count(*) FROM whole WHERE d <= 5", &["4"]);

    db.execute("CREATE TABLE calls (at TIMESTAMP) AS VALUES (TIMESTAMP '2022-05-01 22:00:00'), (TIMESTAMP '2022-05-02 03:00:00')");
    db.check_fault(
        "SELECT CAST(at AS TIME) FROM (SELECT * FROM calls ORDER BY at LIMIT 2) ORDER BY 1 LIMIT 1",
        &["03:00:00"],
    );
}

#[test]
fn file_functions() {
    let db = Engines::new();
    db.four_files("t", "value AS id", 12);
    for pushes_filters in [false, true] {
        db.execute(&format!("SET datafusion.execution.parquet.pushdown_filters = {pushes_filters}"));
        db.check(
            "SELECT id, file_row_index() FROM t WHERE input_file_name() LIKE '%/1.parquet' AND id > 3",
            &["4 1", "5 2"],
        );
        db.check("SELECT sum(id) FROM t WHERE file_row_index() = 0", &["18"]);
        db.check("SELECT count(*) FROM (SELECT id FROM t) u GROUP BY input_file_name()", &["3"; 4]);
        db.check(
            "SELECT a.id FROM (SELECT id, file_row_index() AS i FROM t) a JOIN t b ON a.i = b.id + 2",
            &["11", "2", "5", "8"],
        );
    }
    // Stock has rules that move the calls. Without those, which are not run on our plans, they fail.
    let unmoved = SessionStateBuilder::new_from_existing(context_of(&db.stock).state());
    let unmoved = Engine::Session(unmoved.with_physical_optimizer_rules(Vec::new()).build().into());
    assert!(answer(&unmoved, "SELECT file_row_index() FROM t").is_err(), "stock is right");
}
