//! Row values in comparisons. The binder makes structs of them, in which NULL equals NULL.
//!
//! Here each becomes a call of a function that stands for it, and a subquery beside one selects such a call. In the
//! bound plan, where aggregates and windows have become columns, `expand` compares them field by field.

mod expand;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr as Bound, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Query, SelectItem, SetExpr, TableAliasColumnDef};

pub(super) use self::expand::expand;
use super::tree;

/// `(a, b)`, which the binder would name as a struct.
const LIST: &str = "#struct";
/// `ROW(a, b)`.
const ROW: &str = "#row";

/// Stands for a row. Its type is one that every comparison takes.
#[derive(Debug, PartialEq, Eq, Hash)]
struct RowFunction {
    name: &'static str,
    signature: Signature,
}

pub(super) fn functions() -> [ScalarUDF; 2] {
    [LIST, ROW].map(|name| RowFunction { name, signature: Signature::variadic_any(Volatility::Immutable) }.into())
}

/// `name` without our marks. The name of an aggregate spells out its `FILTER`, and the functions in that.
pub(super) fn unmarked_name(name: &str) -> String {
    [LIST, ROW]
        .iter()
        .fold(name.to_owned(), |name, mark| name.replace(&format!("{mark}("), &format!("{}(", &mark[1..])))
}

impl ScalarUDFImpl for RowFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn schema_name(&self, fields: &[Bound]) -> Result<String> {
        let fields: Vec<String> = fields.iter().map(|field| field.schema_name().to_string()).collect();
        Ok(format!("{}({})", self.name.trim_start_matches('#'), fields.join(",")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("a row value was left in the plan")
    }
}

/// The function for `expr` and its fields, if it is a row.
fn as_row(expr: &Expr) -> Option<(&'static str, Vec<&Expr>)> {
    let row = match tree::unnested(expr) {
        Expr::Tuple(fields) => (LIST, fields.iter().collect()),
        Expr::Function(function) if tree::name_of(function) == "row" => (ROW, tree::arguments(function)?),
        _ => return None,
    };
    (!row.1.is_empty()).then_some(row)
}

fn mark_row(expr: &mut Expr) {
    let Some((function, fields)) = as_row(expr) else { return };
    let mut fields: Vec<Expr> = fields.into_iter().cloned().collect();
    fields.iter_mut().for_each(mark_row);
    *expr = tree::call(function, fields);
}

fn is_comparison(op: &BinaryOperator) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship)
}

/// Marks the rows that `expr` compares, and says whether it does. A row beside a struct stays a struct.
pub(super) fn mark(expr: &mut Expr) -> bool {
    let mut operands: Vec<&mut Expr> = match expr {
        Expr::BinaryOp { left, op, right } if is_comparison(op) => match (&mut **left, &mut **right) {
            (row, Expr::Subquery(query)) | (Expr::Subquery(query), row) => {
                return *op != BinaryOperator::Spaceship && mark_with_subquery(row, query);
            }
            (left, right) => vec![left, right],
        },
        Expr::InSubquery { expr, subquery, .. } => return mark_with_subquery(expr, subquery),
        Expr::AnyOp { left, right, .. } | Expr::AllOp { left, right, .. } => {
            let Expr::Subquery(query) = &mut **right else { return false };
            return mark_with_subquery(left, query);
        }
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => vec![left, right],
        Expr::IsNull(operand) | Expr::IsNotNull(operand) => vec![operand],
        Expr::Between { expr, low, high, .. } => vec![expr, low, high],
        Expr::InList { expr, list, .. } => std::iter::once(&mut **expr).chain(list).collect(),
        Expr::Case { operand: Some(operand), conditions, .. } => {
            std::iter::once(&mut **operand).chain(conditions.iter_mut().map(|it| &mut it.condition)).collect()
        }
        _ => return false,
    };
    let are_rows = operands.iter().all(|operand| as_row(operand).is_some());
    if are_rows {
        operands.iter_mut().for_each(|operand| mark_row(operand));
    }
    are_rows
}

fn mark_with_subquery(row: &mut Expr, query: &mut Query) -> bool {
    let Some(width) = as_row(row).map(|(_, fields)| fields.len()) else { return false };
    let is_one_block = matches!(*query.body, SetExpr::Select(_));
    if let Some(block) = tree::first_block(&mut query.body)
        && let [only] = &block.projection[..]
        && let Some(only) = tree::expr_of(only)
    {
        match as_row(only) {
            Some((_, fields)) if is_one_block && query.order_by.is_none() => {
                block.projection = fields.into_iter().cloned().map(SelectItem::UnnamedExpr).collect();
            }
            None if width == 1 => {}
            _ => return false,
        }
    }
    let names: Vec<_> = (1..=width).map(|position| tree::quoted(format!("#{position}"))).collect();
    let mut alias = tree::alias(ROW);
    alias.columns = names.iter().map(|name| TableAliasColumnDef { name: name.clone(), data_type: None }).collect();
    let item = SelectItem::UnnamedExpr(tree::call(LIST, names.into_iter().map(Expr::Identifier).collect()));
    let rows = tree::derived(tree::take_query(query), Some(alias));
    *query.body = SetExpr::Select(tree::select(item, rows));
    mark_row(row);
    true
}
