//! DataFusion's `+`, `-` and `*` wrap integers around. These functions raise an error instead.
//!
//! The calcs of streams know them by name, and compile them.

use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, internal_datafusion_err, internal_err};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;

/// An operation on integers of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Checked {
    Add,
    Subtract,
    Multiply,
    Negate,
}

impl Checked {
    pub(crate) const ALL: [Self; 4] = [Self::Add, Self::Subtract, Self::Multiply, Self::Negate];

    /// What stands for `op` on two values of this type, if it could wrap.
    pub(crate) fn of(op: Operator, operands: &DataType) -> Option<Self> {
        match op {
            _ if !operands.is_integer() => None,
            Operator::Plus => Some(Self::Add),
            Operator::Minus => Some(Self::Subtract),
            Operator::Multiply => Some(Self::Multiply),
            _ => None,
        }
    }

    pub(crate) fn function(self) -> ScalarUDF {
        let operands = if self == Self::Negate { 1 } else { 2 };
        CheckedFunction { operation: self, signature: Signature::any(operands, Volatility::Immutable) }.into()
    }
}

/// The root of `expr`, checked if it is arithmetic on integers. The planner knows better where that is needless.
pub(crate) fn checked(expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if let Ok(data_type) = left.get_type(schema)
                && right.get_type(schema).is_ok_and(|other| other == data_type)
                && let Some(operation) = Checked::of(op, &data_type) =>
        {
            Transformed::yes(operation.function().call(vec![*left, *right]))
        }
        other => Transformed::no(other),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedFunction {
    operation: Checked,
    signature: Signature,
}

impl ScalarUDFImpl for CheckedFunction {
    fn name(&self) -> &str {
        match self.operation {
            Checked::Add => "vaterite_add",
            Checked::Subtract => "vaterite_subtract",
            Checked::Multiply => "vaterite_multiply",
            Checked::Negate => "vaterite_negate",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        operands.first().cloned().ok_or_else(|| internal_datafusion_err!("{} has an operand", self.name()))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let is_nullable = call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Field::new(self.name(), self.return_type(&types)?, is_nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match (self.operation, &call.args[..]) {
            (Checked::Add, [left, right]) => apply(left, right, numeric::add),
            (Checked::Subtract, [left, right]) => apply(left, right, numeric::sub),
            (Checked::Multiply, [left, right]) => apply(left, right, numeric::mul),
            (Checked::Negate, [operand]) => {
                Ok(ColumnarValue::Array(numeric::neg(&operand.to_array(call.number_rows)?)?))
            }
            _ => internal_err!("{} cannot take {} operands", self.name(), call.args.len()),
        }
    }
}
