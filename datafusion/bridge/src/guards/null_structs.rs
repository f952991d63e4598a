//! A NULL struct may have anything in its fields, and a NULL map any entries. DataFusion reads them all the same, in
//! `s['field']` and in `UNNEST`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::functions::core::get_field;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::unary::Unary;

pub(super) const NULL_FIELDS: Unary = Unary { name: "null_fields", kernel: with_null_fields };

/// Guards `expr` itself, if it reads a field.
pub(super) fn guard_access(expr: &mut Expr) -> Result<()> {
    if let Expr::ScalarFunction(call) = expr
        && call.func == get_field()
        && let [base, path @ ..] = &mut call.args[..]
    {
        let mut value = std::mem::take(base);
        for key in path {
            NULL_FIELDS.wrap(&mut value)?;
            value = get_field().call(vec![value, std::mem::take(key)]);
        }
        *expr = value;
    }
    Ok(())
}

/// Guards `node` itself, if it unnests a struct.
pub(super) fn guard_unnest(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Unnest(mut unnest) if !unnest.struct_type_columns.is_empty() => {
            let schema = unnest.input.schema().clone();
            let mut outputs: Vec<Expr> = schema.iter().map(Expr::from).collect();
            for &position in &unnest.struct_type_columns {
                let (qualifier, field) = schema.qualified_field(position);
                let guarded = NULL_FIELDS.function().call(vec![outputs[position].clone()]);
                outputs[position] = guarded.alias_qualified(qualifier.cloned(), field.name());
            }
            let projection = Projection::try_new_with_schema(outputs, unnest.input, schema)?;
            unnest.input = Arc::new(LogicalPlan::Projection(projection));
            Ok(Transformed::yes(LogicalPlan::Unnest(unnest)))
        }
        other => Ok(Transformed::no(other)),
    }
}

fn with_null_fields(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Dictionary(..) => {
            let dictionary = values.as_any_dictionary();
            dictionary.with_values(with_null_fields(dictionary.values())?)
        }
        _ if values.null_count() == 0 => values.clone(),
        DataType::Struct(fields) => {
            let absent = is_null(values)?;
            let masked = |field: &ArrayRef| match field.data_type() {
                // These have no bitmap.
                DataType::Null | DataType::Union(..) | DataType::RunEndEncoded(..) => Ok(field.clone()),
                _ => nullif(field, &absent),
            };
            let columns = values.as_struct().columns().iter().map(masked).collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, values.nulls().cloned(), values.len())?)
        }
        DataType::Map(..) => zip(&is_null(values)?, &new_null_array(values.data_type(), values.len()), values)?,
        _ => values.clone(),
    })
}
