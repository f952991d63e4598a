//! Reads only those fields of a struct that the query uses. The column keeps its type, with blanks in the others.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray};
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::{Result as EngineResult, ScalarValue};
use datafusion::functions::core::get_field;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::projection::ProjectionExec;
use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{
    Aggregate, ColumnId, ColumnSet, Exchange, ExprKind, Filter, Join, Limit, Node, NodeId, Plan, Project, Ref, Scan,
    Sort, Value,
};

use super::Builder;
use super::subplan::{PhysicalValue, Subplan};
use crate::Result;

/// For each column of which a query reads nothing but fields, their names.
#[derive(Default)]
pub(super) struct UsedFields(HashMap<ColumnId, HashSet<Arc<str>>>);

impl UsedFields {
    pub(super) fn of(plan: &Plan, root: NodeId) -> Self {
        let mut fields = HashMap::<_, HashSet<_>>::new();
        let mut whole: HashSet<ColumnId> = plan.node(root).columns().iter().copied().collect();
        let mut seen = HashSet::new();
        let mut pending = vec![root];
        let mut exprs = Vec::new();
        while let Some(id) = pending.pop() {
            let node = plan.node(id);
            whole.extend(&read_directly(plan, node));
            node.for_each_expr(|expr| exprs.push(expr));
            let is_block = node.operator::<Ref>().is_some();
            pending.extend(node.inputs().iter().filter(|&&input| !is_block && seen.insert(input)));
        }
        let mut seen = HashSet::new();
        while let Some(id) = exprs.pop() {
            match plan.expr(id).parts() {
                (ExprKind::Call { function, .. }, &[base, key, ref path @ ..])
                    if function.name() == get_field().name()
                        && let Some(column) = plan.expr(base).as_column()
                        && let Some(Value::Text(name)) = plan.expr(key).as_literal() =>
                {
                    fields.entry(column).or_default().insert(name.clone());
                    exprs.extend(path);
                }
                (ExprKind::Column(_) | ExprKind::Subquery { .. }, _) => whole.extend(plan.expr(id).columns()),
                (_, operands) => exprs.extend(operands.iter().filter(|&&operand| seen.insert(operand))),
            }
        }
        fields.retain(|column, _| !whole.contains(column));
        Self(fields)
    }
}

/// The columns that `node` may look into, other than by its expressions.
fn read_directly(plan: &Plan, node: &Node) -> ColumnSet {
    let only_passes = node.operator::<Filter>().is_some()
        || node.operator::<Project>().is_some()
        || node.operator::<Join>().is_some()
        || node.operator::<Limit>().is_some()
        || node.operator::<Scan>().is_some();
    if only_passes {
        ColumnSet::new()
    } else if let Some(exchange) = node.operator::<Exchange>() {
        exchange.distribution.columns().iter().copied().collect()
    } else if let Some(sort) = node.operator::<Sort>() {
        sort.keys.iter().map(|key| key.column).collect()
    } else if let Some(aggregate) = node.operator::<Aggregate>() {
        let orders = aggregate.calls.iter().flat_map(|(_, call)| &call.order_by);
        orders.map(|key| key.column).chain(aggregate.grouping.input_columns()).collect()
    } else {
        node.inputs().iter().flat_map(|&input| plan.node(input).column_set()).collect()
    }
}

impl Builder<'_> {
    /// Offers the operator of `scan` to read just the used fields.
    pub(super) fn offer_fields(&self, scan: &Scan, rows: &mut Subplan) -> Result<()> {
        // Two columns of the scan may share a field of the batches.
        let has_copies = || scan.columns.iter().any(|&(column, position)| scan.column_at(position) != Some(column));
        if !rows.columns.iter().any(|column| self.used_fields.0.contains_key(column)) || has_copies() {
            return Ok(());
        }
        let schema = rows.operator.schema();
        let mut values = Vec::with_capacity(rows.columns.len());
        for (position, (column, field)) in rows.columns.iter().zip(schema.fields()).enumerate() {
            let whole = rows.field(position)?;
            let call = |function: Arc<ScalarUDF>, args| {
                let options = self.state.config_options().clone();
                EngineResult::<PhysicalValue>::Ok(Arc::new(ScalarFunctionExpr::try_new(
                    function, args, &schema, options,
                )?))
            };
            let narrowed = match (field.data_type(), self.used_fields.0.get(column)) {
                // A field that cannot be NULL would not show that its struct is.
                (DataType::Struct(fields), Some(used))
                    if fields
                        .iter()
                        .all(|it| it.is_nullable() || !(field.is_nullable() && used.contains(&**it.name()))) =>
                {
                    let value = |part: &datafusion::arrow::datatypes::FieldRef| match used.contains(&**part.name()) {
                        true => call(get_field(), vec![whole.clone(), lit(part.name().as_str())]),
                        false if part.is_nullable() => ScalarValue::try_new_null(part.data_type()).map(lit),
                        false => ScalarValue::new_default(part.data_type()).map(lit),
                    };
                    let parts = fields.iter().map(value).collect::<EngineResult<_>>();
                    parts.and_then(|parts| call(Arc::new(StructOf::new(fields.clone()).into()), parts)).ok()
                }
                _ => None,
            };
            values.push((narrowed.unwrap_or(whole), field.name().clone()));
        }
        let projection = ProjectionExec::try_new(values, rows.operator.clone())?;
        if let Some(scan) = rows.operator.try_swapping_with_projection(&projection)? {
            rows.operator = scan;
        }
        Ok(())
    }
}

/// Makes a struct of just this type.
#[derive(Debug, PartialEq, Eq, Hash)]
struct StructOf {
    fields: Fields,
    signature: Signature,
}

impl StructOf {
    fn new(fields: Fields) -> Self {
        Self { fields, signature: Signature::variadic_any(Volatility::Immutable) }
    }
}

impl ScalarUDFImpl for StructOf {
    fn name(&self) -> &str {
        "vaterite_struct"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(DataType::Struct(self.fields.clone()))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        let columns = call.args.iter().map(|it| it.to_array(call.number_rows)).collect::<EngineResult<_>>()?;
        Ok(ColumnarValue::Array(Arc::new(StructArray::try_new(self.fields.clone(), columns, None)?) as ArrayRef))
    }
}
