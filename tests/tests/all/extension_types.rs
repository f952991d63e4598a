//! The metadata of fields reaches functions and results as it does under stock DataFusion.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int32Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::prelude::{SessionConfig, SessionContext};
use vaterite_datafusion::{Mode, Options, WithVaterite};
use vaterite_tests::{Fixture, show};

/// The name of the extension type of its argument, as a scalar function and as an aggregate.
#[derive(Debug, PartialEq, Eq, Hash)]
struct UnitOf(&'static str, Signature);

fn unit_of(fields: &[FieldRef]) -> Result<ScalarValue> {
    fields[0].extension_type_name().map(Into::into).ok_or_else(|| plan_datafusion_err!("the argument has no unit"))
}

impl ScalarUDFImpl for UnitOf {
    fn name(&self) -> &str {
        self.0
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        unit_of(call.arg_fields).map(|_| Field::new(self.0, DataType::Utf8, true).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        unit_of(&call.arg_fields).map(ColumnarValue::Scalar)
    }
}

impl AggregateUDFImpl for UnitOf {
    fn name(&self) -> &str {
        self.0
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(call.name, DataType::Utf8, true).into()])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Constant(unit_of(call.expr_fields)?)))
    }
}

#[derive(Debug)]
struct Constant(ScalarValue);

impl Accumulator for Constant {
    fn update_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.0.clone()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.clone())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

fn measures() -> Result<RecordBatch> {
    let of_unit = |name, unit: &str| {
        let metadata = HashMap::from([("ARROW:extension:name".to_owned(), unit.to_owned())]);
        Field::new(name, DataType::Int32, true).with_metadata(metadata)
    };
    let schema =
        Schema::new(vec![of_unit("m", "metres"), of_unit("f", "feet"), Field::new("x", DataType::Float64, true)]);
    let numbers = |values: [Option<i32>; 4]| Arc::new(Int32Array::from(values.to_vec())) as ArrayRef;
    let metres = numbers([Some(0), Some(5), Some(5), None]);
    let feet = numbers([Some(5), Some(0), Some(7), Some(7)]);
    Ok(RecordBatch::try_new(schema.into(), vec![metres, feet, Arc::new(Float64Array::from(vec![0.5; 4]))])?)
}

/// A session in which `t` is in memory, and `p` has the same rows in a `file`.
async fn session(builder: SessionStateBuilder, file: &str) -> Result<SessionContext> {
    let context = SessionContext::new_with_state(builder.build());
    context.register_udf(UnitOf("unit", Signature::any(1, Volatility::Immutable)).into());
    context.register_udaf(UnitOf("unit_of_all", Signature::any(1, Volatility::Immutable)).into());
    context.register_batch("t", measures()?)?;
    let options = datafusion::prelude::ParquetReadOptions::default().skip_metadata(false);
    context.register_parquet("p", file, options).await?;
    Ok(context)
}

#[tokio::test]
async fn functions_and_results_have_the_metadata_that_they_were_bound_with() -> Result<()> {
    let file = tempfile::Builder::new().suffix(".parquet").tempfile()?;
    let mut writer = ArrowWriter::try_new(file.reopen()?, measures()?.schema(), None)?;
    writer.write(&measures()?)?;
    writer.close()?;
    let path = file.path().to_string_lossy();
    let builder = || {
        SessionStateBuilder::new().with_default_features().with_config(SessionConfig::new().with_target_partitions(4))
    };
    let [ours, stock] = [session(builder().with_vaterite(), &path).await?, session(builder(), &path).await?];

    for sql in [
        "SELECT * FROM p",
        "SELECT m, unit(m), unit(f) FROM p WHERE m = 5",
        "SELECT m FROM p WHERE unit(m) = 'metres' AND x < 1",
        "SELECT a.m, b.f, unit(a.m), unit(b.f) FROM t a JOIN p b ON a.m = b.f",
        "SELECT m, unit(m), unit_of_all(f), count(DISTINCT f) FROM t GROUP BY m",
        "SELECT m, unit(m), count(*) FROM t GROUP BY ROLLUP (m)",
        "SELECT unit_of_all(DISTINCT m), unit_of_all(f) FILTER (WHERE m > 0) FROM t",
        "SELECT unit_of_all(m) OVER (PARTITION BY f), lag(m) OVER (ORDER BY f, m) FROM t",
        "SELECT m, unit(m) FROM (SELECT m FROM t UNION ALL SELECT m FROM p)",
        "SELECT m FROM t EXCEPT SELECT m FROM p WHERE f = 0",
        "SELECT unit(first_value(m ORDER BY f)), max(f), min(m) FROM t",
        "SELECT m FROM t a WHERE EXISTS (SELECT 1 FROM p b WHERE b.f = a.m AND unit(b.f) = 'feet')",
        "SELECT struct(m, f), named_struct('a', m), [m, f], coalesce(m, f), arrow_metadata(m) FROM t",
        "SELECT array_agg(m ORDER BY m), array_agg(DISTINCT f ORDER BY f) FROM t",
        "SELECT m, unnest([1, 2]) AS n, unit(m) FROM t",
        "WITH RECURSIVE r AS (SELECT m, 0 AS n FROM t UNION ALL SELECT m, n + 1 FROM r WHERE n < 1) SELECT m, n FROM r",
        "WITH s AS (SELECT m, count(*) AS c FROM p GROUP BY m) SELECT a.m, unit(b.m) FROM s a JOIN s b ON a.c < b.c",
    ] {
        let mut answers = Vec::new();
        for context in [&ours, &stock] {
            let batches = context.sql(sql).await?.collect().await.map_err(|error| error.context(sql))?;
            let schema = batches.first().expect(sql).schema();
            let metadata: Vec<_> = schema.fields().iter().map(|it| it.metadata().clone()).collect();
            let mut lines: Vec<_> = pretty_format_batches(&batches)?.to_string().lines().map(str::to_owned).collect();
            lines.sort();
            answers.push((lines, metadata));
        }
        assert_eq!(answers[0], answers[1], "{sql}");
        assert!(
            show(&ours.sql(sql).await?.create_physical_plan().await?).contains('#'),
            "left to stock planning: {sql}"
        );
    }

    let guarded = ours.sql("SELECT m FROM p WHERE m <> 0 AND 10 / m > 1 AND unit(f) = 'feet'").await?;
    assert_eq!(guarded.count().await?, 2);
    let padded =
        "SELECT m FROM (SELECT m FROM t) LEFT JOIN (SELECT f FROM t WHERE false) ON m = f WHERE unit(f) = 'feet'";
    assert_eq!(ours.sql(padded).await?.count().await?, 4);
    // Stock planning has no rows, as it tests the equal column of the other table too.
    let sql = "SELECT f FROM (SELECT m FROM t) JOIN (SELECT f FROM p) ON m = f WHERE unit(m) = 'metres'";
    assert_eq!([ours.sql(sql).await?.count().await?, stock.sql(sql).await?.count().await?], [3, 0]);
    Ok(())
}

#[test]
fn a_merged_key_and_the_result_of_a_stream_keep_their_type() {
    for (mode, sql) in [(Mode::Batch, "SELECT m FROM t a FULL JOIN t b USING (m)"), (Mode::Stream, "SELECT m FROM t")] {
        let db = Fixture::with_options(Options::default().with_mode(mode), "");
        let rows = measures().unwrap();
        db.environment.register_batches("t", rows.schema(), vec![rows]).unwrap();
        let result = db.execute(sql).remove(0);
        assert_eq!(result.schema.field_with_name("m").unwrap().extension_type_name(), Some("metres"), "{sql}");
    }
}
