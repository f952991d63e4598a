//! Most of DataFusion's aggregates refuse `DISTINCT`, and some ignore it. This one adds it to any other.
//!
//! It keeps the distinct rows of a group, and feeds them to that aggregate in the end. The planner's rewrite into two
//! groupings is faster, but fits only calls of the same arguments.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, LargeBinaryArray};
use datafusion::arrow::compute::{SortOptions, cast, filter};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, Signature, SortExpr, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{Column, Literal};
use vaterite_algebra::NullTreatment;

use super::intervals::{carried, is_interval};

/// Whether DataFusion's aggregate of this name is right with `DISTINCT` on one argument, in groups and in frames.
pub(crate) fn is_needless(name: &str) -> bool {
    matches!(name, "count" | "sum")
}

/// Whether the result of DataFusion's aggregate of this name is the same with and without repeated rows.
pub(crate) fn ignores_repeats(name: &str) -> bool {
    matches!(name, "min" | "max" | "bool_and" | "bool_or" | "bit_and" | "bit_or" | "approx_distinct")
}

/// The function and the arguments that stand for `inner(DISTINCT args ORDER BY order)`, over an `input`.
pub(crate) fn call(
    inner: Arc<AggregateUDF>,
    args: Vec<Expr>,
    order: Vec<SortExpr>,
    nulls: NullTreatment,
    input: &DFSchema,
) -> Result<(Arc<AggregateUDF>, Vec<Expr>)> {
    let mut fields = Vec::with_capacity(args.len());
    let mut values = Vec::<Arc<dyn PhysicalExpr>>::with_capacity(args.len());
    for (position, arg) in args.iter().enumerate() {
        let field = Field::new(position.to_string(), arg.get_type(input)?, true);
        let field = arg.metadata(input)?.add_to_field(field);
        // An aggregate may need a constant to be one.
        values.push(match arg {
            Expr::Literal(value, metadata) => Arc::new(Literal::new_with_metadata(value.clone(), metadata.clone())),
            _ => Arc::new(Column::new(field.name(), position)),
        });
        fields.push(field);
    }
    let mut layout = Vec::new();
    for key in &order {
        layout
            .push(SortField::new_with_options(key.expr.get_type(input)?, SortOptions::new(!key.asc, key.nulls_first)));
    }
    layout.extend(fields.iter().map(|field| SortField::new(field.data_type().clone())));

    let name = format!("distinct_{}", inner.name());
    let arguments = Arc::new(Schema::new(fields));
    let builder = AggregateExprBuilder::new(inner, values).schema(arguments.clone()).alias(&name);
    let inner = builder.with_ignore_nulls(nulls == NullTreatment::Ignore).build()?;
    let signature = Signature::variadic_any(Volatility::Immutable);
    let definition = Definition { name, signature, inner, arguments, converter: RowConverter::new(layout)? };
    let all = order.into_iter().map(|key| key.expr).chain(args).collect();
    Ok((Arc::new(Distinct(Arc::new(definition)).into()), all))
}

#[derive(Debug)]
struct Definition {
    name: String,
    signature: Signature,
    inner: AggregateFunctionExpr,
    arguments: Arc<Schema>,
    /// Encodes the sort keys and then the arguments, so that rows sort as their bytes do.
    converter: RowConverter,
}

#[derive(Debug)]
struct Distinct(Arc<Definition>);

impl PartialEq for Distinct {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Distinct {}

impl Hash for Distinct {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}

impl AggregateUDFImpl for Distinct {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn signature(&self) -> &Signature {
        &self.0.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.0.inner.field().data_type().clone())
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.0.inner.default_value(data_type)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let rows = Field::new_list_field(DataType::LargeBinary, true);
        Ok(vec![Field::new_list(format!("{}[rows]", call.name), rows, true).into()])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(DistinctRows { definition: self.0.clone(), copies: BTreeMap::new(), bytes: 0 }))
    }
}

#[derive(Debug)]
struct DistinctRows {
    definition: Arc<Definition>,
    /// How often each row has come and not left its frame.
    copies: BTreeMap<Box<[u8]>, usize>,
    bytes: usize,
}

impl DistinctRows {
    const BYTES_OF_AN_ENTRY: usize = 2 * size_of::<(Box<[u8]>, usize)>();

    fn insert(&mut self, row: &[u8]) {
        if let Some(copies) = self.copies.get_mut(row) {
            *copies += 1;
        } else {
            self.copies.insert(row.into(), 1);
            self.bytes += row.len() + Self::BYTES_OF_AN_ENTRY;
        }
    }
}

/// `columns` without the rows that differ from an earlier one only in the spelling of an interval.
fn without_equal_intervals(columns: Vec<ArrayRef>, converter: &RowConverter) -> Result<Vec<ArrayRef>> {
    if !columns.iter().any(|column| is_interval(column.data_type())) {
        return Ok(columns);
    }
    let by_length =
        |column: &ArrayRef| if is_interval(column.data_type()) { carried(column) } else { Ok(column.clone()) };
    let keys = converter.convert_columns(&columns.iter().map(by_length).collect::<Result<Vec<_>>>()?)?;
    let mut seen = hashbrown::HashSet::new();
    let is_first: BooleanArray = keys.iter().map(|key| Some(seen.insert(key))).collect();
    columns.iter().map(|column| Ok(filter(column, &is_first)?)).collect()
}

impl Accumulator for DistinctRows {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.definition.converter.convert_columns(values)?.iter().for_each(|row| self.insert(row.data()));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for row in &self.definition.converter.convert_columns(values)? {
            match self.copies.get_mut(row.data()) {
                Some(copies) if *copies > 1 => *copies -= 1,
                Some(_) => {
                    self.copies.remove(row.data());
                    self.bytes -= row.data().len() + Self::BYTES_OF_AN_ENTRY;
                }
                None => {}
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let rows = LargeBinaryArray::from_iter_values(self.copies.keys());
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(rows)).build_list_scalar()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for rows in states.iter().flat_map(|lists| lists.as_list::<i32>().iter().flatten()) {
            rows.as_binary::<i64>().iter().flatten().for_each(|row| self.insert(row));
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Definition { inner, arguments, converter, .. } = &*self.definition;
        let mut accumulator = inner.create_accumulator()?;
        if !self.copies.is_empty() {
            let parser = converter.parser();
            let columns = converter.convert_rows(self.copies.keys().map(|row| parser.parse(row)))?;
            let columns = without_equal_intervals(columns, converter)?;
            // A dictionary comes back as its values.
            let typed = columns[columns.len() - arguments.fields().len()..].iter().zip(arguments.fields());
            let values = typed.map(|(column, field)| cast(column, field.data_type())).collect::<Result<Vec<_>, _>>()?;
            accumulator.update_batch(&values)?;
        }
        accumulator.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes
    }
}
