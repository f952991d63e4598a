//! Calls of scalar functions. Some of DataFusion's own are expressions of the algebra.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs};
use vaterite_algebra::{DataType, ExprId, ExprKind, OnFailure, Test};

use super::{Importer, Scope};
use crate::field_metadata::ArgumentMetadata;
use crate::functions::{self, is_built_in};
use crate::{Result, types};

impl Importer<'_> {
    pub(super) fn call(&mut self, whole: &Expr, call: &ScalarFunction, scope: &Scope) -> Result<ExprId> {
        let plan = self.plan;
        let data_type = types::from_arrow(&whole.get_type(scope)?);
        let name = if is_built_in(&call.func) { call.name() } else { "" };
        Ok(match (name, &call.args[..]) {
            ("coalesce" | "nvl", operands) => {
                let operands = self.exprs_as(operands, &data_type, scope)?;
                plan.make_expr(ExprKind::Coalesce, &operands, data_type)
            }
            ("nvl2", [tested, results @ ..]) => {
                let mut args = vec![plan.is(Test::NotNull, self.expr(tested, scope)?)];
                args.extend(self.exprs_as(results, &data_type, scope)?);
                plan.make_expr(ExprKind::Case, &args, data_type)
            }
            ("arrow_cast" | "cast_to_type", [operand, _]) => {
                let operand = self.expr(operand, scope)?;
                self.converted(operand, &data_type)
            }
            ("arrow_try_cast" | "try_cast_to_type", [operand, _]) => {
                plan.make_expr(ExprKind::Cast(OnFailure::Null), &[self.expr(operand, scope)?], data_type)
            }
            ("arrow_field" | "arrow_metadata", [described, rest @ ..])
                if described.any_column_refs() && rest.iter().all(|key| matches!(key, Expr::Literal(..))) =>
            {
                self.literal(&self.description(whole, call, scope)?)
            }
            (_, args) => {
                // DataFusion's own functions do not compute by metadata.
                let metadata = if name.is_empty() { ArgumentMetadata::of(args, scope)? } else { Default::default() };
                let args = self.exprs(args, scope)?;
                let operands: Vec<_> = args.iter().map(|&arg| plan.expr(arg)).collect();
                plan.call(&functions::scalar(&call.func, &operands, metadata), &args, data_type)
            }
        })
    }

    fn exprs_as(&mut self, exprs: &[Expr], data_type: &DataType, scope: &Scope) -> Result<Vec<ExprId>> {
        Ok(self.exprs(exprs, scope)?.into_iter().map(|expr| self.converted(expr, data_type)).collect())
    }

    /// The value of a call that describes the field of its argument, which has other names and flags once it is planned.
    fn description(&self, whole: &Expr, call: &ScalarFunction, scope: &Scope) -> Result<ScalarValue> {
        let mut args = Vec::new();
        let mut arg_fields = Vec::new();
        for arg in &call.args {
            let (_, field) = arg.to_field(scope)?;
            args.push(ColumnarValue::Scalar(match arg {
                Expr::Literal(value, _) => value.clone(),
                _ => ScalarValue::try_new_null(field.data_type())?,
            }));
            arg_fields.push(field);
        }
        let (_, return_field) = whole.to_field(scope)?;
        let config_options = self.state.config_options().clone();
        let call_once = ScalarFunctionArgs { args, arg_fields, number_rows: 1, return_field, config_options };
        Ok(ScalarValue::try_from_array(&call.func.invoke_with_args(call_once)?.into_array(1)?, 0)?)
    }
}
