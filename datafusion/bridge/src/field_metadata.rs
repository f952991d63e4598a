//! The metadata of fields, where Arrow keeps extension types. The algebra knows only the type that values are stored in.
//!
//! So each reader gets the metadata that it was bound with: a call from here, and a result or an extension node from
//! its schema. That holds wherever a rewrite takes the values from.

use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{ExprSchema, Result};
use datafusion::functions::core::with_metadata;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

/// The metadata of each argument of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ArgumentMetadata(Vec<FieldMetadata>);

impl ArgumentMetadata {
    pub(crate) fn of(args: &[Expr], schema: &dyn ExprSchema) -> Result<Self> {
        args.iter().map(|arg| arg.metadata(schema)).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn restore(&self, mut args: Vec<Expr>) -> Vec<Expr> {
        for (arg, metadata) in args.iter_mut().zip(&self.0) {
            *arg = described(std::mem::take(arg), metadata);
        }
        args
    }
}

/// `value`, in a field with this `metadata`.
pub(crate) fn described(value: Expr, metadata: &FieldMetadata) -> Expr {
    match value {
        _ if metadata.is_empty() => value,
        Expr::Literal(constant, _) => Expr::Literal(constant, Some(metadata.clone())),
        _ => {
            // That function refuses an empty key.
            let entries = metadata.inner().iter().filter(|(key, _)| !key.is_empty());
            let mut args = vec![value];
            args.extend(entries.flat_map(|(key, text)| [lit(key), lit(text)]));
            if args.len() == 1 { args.remove(0) } else { with_metadata().call(args) }
        }
    }
}

/// The column that `expr` describes just as `schema` does. A provider knows a filter by its bare columns.
pub(crate) fn needlessly_described<'e>(expr: &'e Expr, schema: &dyn ExprSchema) -> Option<&'e Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let column @ Expr::Column(_) = call.args.first().filter(|_| call.func == with_metadata())? else { return None };
    (described(column.clone(), &column.metadata(schema).ok()?) == *expr).then_some(column)
}
