//! Calls of scalar, aggregate and window functions.
//!
//! A function that came from DataFusion has its arguments coerced already. One that is only named is looked up in
//! the session, and coerced here.

use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::common::{DFSchemaRef, ScalarValue};
use datafusion::logical_expr::expr::{self, AggregateFunction, ScalarFunction, WindowFunction};
use datafusion::logical_expr::registry::FunctionRegistry;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    Expr, ExprSchemable, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use vaterite_algebra::{
    AggregateCall, ExprId, Frame, FrameBound, FrameUnit, Function, NullTreatment, Quantifier, Window, WindowCall,
};

use super::{Exporter, convert};
use crate::functions::Implementation;
use crate::{Error, Result, types};

impl Exporter<'_> {
    pub(super) fn scalar_call(&mut self, id: ExprId, function: &Function) -> Result<Expr> {
        let expr = self.plan.expr(id);
        let args = self.exprs(expr.args())?;
        let schema = self.schema(expr.columns().as_slice())?;
        let context = self.context(&schema);
        let call = match implementation(function)? {
            Some(Implementation::Template(template)) => return template.fill(&args),
            Some(Implementation::Scalar(udf)) => Expr::ScalarFunction(ScalarFunction::new_udf(udf.clone(), args)),
            Some(Implementation::OverRows(_)) => return Err(misplaced(function)),
            None if function.name() == vaterite_planner::SINGLE_VALUE => {
                datafusion::logical_expr::ScalarUDF::from(super::single_value::SingleValue::new()).call(args)
            }
            None => {
                let call = Expr::ScalarFunction(ScalarFunction::new_udf(self.state.udf(function.name())?, args));
                self.coerce(call, &schema)?
            }
        };
        // Some functions, such as `coalesce` and `now`, run only as what they simplify to.
        let call = match &call {
            Expr::ScalarFunction(inner) => match inner.func.simplify(inner.args.clone(), &context)? {
                ExprSimplifyResult::Simplified(simpler) => ExprSimplifier::new(context).simplify(simpler)?,
                ExprSimplifyResult::Original(_) => call,
            },
            _ => call,
        };
        let actual = call.get_type(&schema)?;
        Ok(convert(call, &actual, &self.type_of(id)?))
    }

    /// The call, over an input with this schema.
    pub fn aggregate_call(&mut self, call: &AggregateCall, input: &DFSchemaRef) -> Result<Expr> {
        let udf = match implementation(&call.function)? {
            Some(Implementation::OverRows(WindowFunctionDefinition::AggregateUDF(udf))) => udf.clone(),
            Some(_) => return Err(misplaced(&call.function)),
            None => self.state.udaf(call.function.name())?,
        };
        let args = self.arguments(call)?;
        let filter = self.call_filter(call)?;
        let distinct = call.quantifier == Quantifier::Distinct;
        let order = self.sort_keys(&call.order_by)?;
        let expr = Expr::AggregateFunction(AggregateFunction::new_udf(udf, args, distinct, filter, order, nulls(call)));
        if call.function.implementation().is_some() { Ok(expr) } else { self.coerce(expr, input) }
    }

    pub(crate) fn window_call(&mut self, window: &Window, call: &WindowCall, input: &DFSchemaRef) -> Result<Expr> {
        let WindowCall { call, frame, .. } = call;
        if !call.order_by.is_empty() {
            return Err(Error::unsupported("an ORDER BY among the arguments of a window function"));
        }
        let name = call.function.name();
        let definition = match implementation(&call.function)? {
            Some(Implementation::OverRows(definition)) => definition.clone(),
            Some(_) => return Err(misplaced(&call.function)),
            None => match self.state.udwf(name) {
                Ok(udf) => WindowFunctionDefinition::WindowUDF(udf),
                Err(_) => WindowFunctionDefinition::AggregateUDF(self.state.udaf(name)?),
            },
        };
        let mut function = WindowFunction::new(definition, self.arguments(call)?);
        let params = &mut function.params;
        params.partition_by = self.columns(&window.partition_by)?;
        params.order_by = self.sort_keys(&window.order_by)?;
        params.window_frame = self.frame(frame)?;
        params.window_frame.regularize_order_bys(&mut params.order_by)?;
        params.filter = self.call_filter(call)?;
        params.distinct = call.quantifier == Quantifier::Distinct;
        params.null_treatment = nulls(call);
        let expr = Expr::from(function);
        if call.function.implementation().is_some() { Ok(expr) } else { self.coerce(expr, input) }
    }

    fn arguments(&mut self, call: &AggregateCall) -> Result<Vec<Expr>> {
        match (call.function.name(), &call.args[..]) {
            // DataFusion spells `count(*)` as `count(1)`.
            ("count", []) => self.exprs(&[self.plan.literal(1)]),
            // DataFusion's accumulators tell -0 from 0, though its grouping does not. Adding 0 makes them one.
            (_, &[only]) if call.quantifier == Quantifier::Distinct && self.type_of(only)?.is_floating() => {
                Ok(vec![self.expr(only)? + lit(ScalarValue::new_zero(&self.type_of(only)?)?)])
            }
            (_, args) => self.exprs(args),
        }
    }

    fn call_filter(&mut self, call: &AggregateCall) -> Result<Option<Box<Expr>>> {
        call.filter.map(|filter| self.predicate(filter).map(Box::new)).transpose()
    }

    fn frame(&self, frame: &Frame) -> Result<WindowFrame> {
        let unsupported = || Error::unsupported(format!("the window frame {frame:?}"));
        let units = match frame.unit {
            FrameUnit::Rows => WindowFrameUnits::Rows,
            FrameUnit::Range => WindowFrameUnits::Range,
            FrameUnit::Groups => WindowFrameUnits::Groups,
            _ => return Err(unsupported()),
        };
        let offset = |id: ExprId| -> Result<_> {
            let expr = self.plan.expr(id);
            let value = types::to_scalar(expr.as_literal().ok_or_else(unsupported)?, expr.data_type())?;
            Ok(if units == WindowFrameUnits::Range { value } else { value.cast_to(&ArrowType::UInt64)? })
        };
        let bound = |bound: FrameBound| match bound {
            FrameBound::Preceding(id) => offset(id).map(WindowFrameBound::Preceding),
            FrameBound::CurrentRow => Ok(WindowFrameBound::CurrentRow),
            FrameBound::Following(id) => offset(id).map(WindowFrameBound::Following),
            _ => Err(unsupported()),
        };
        Ok(WindowFrame::new_bounds(units, bound(frame.start)?, bound(frame.end)?))
    }

    fn context(&self, schema: &DFSchemaRef) -> SimplifyContext {
        SimplifyContext::builder()
            .with_schema(schema.clone())
            .with_config_options(self.state.config().options().clone())
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time)
            .build()
    }

    fn coerce(&self, call: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        Ok(ExprSimplifier::new(self.context(schema)).coerce(call, schema)?)
    }
}

fn implementation(function: &Function) -> Result<Option<&Implementation>> {
    let foreign = || Error::unsupported(format!("calling `{}`, which is not DataFusion's", function.name()));
    function.implementation().map(|handle| handle.get().ok_or_else(foreign)).transpose()
}

fn misplaced(function: &Function) -> Error {
    Error::unsupported(format!("calling `{}` in this position", function.name()))
}

fn nulls(call: &AggregateCall) -> Option<expr::NullTreatment> {
    (call.null_treatment == NullTreatment::Ignore).then_some(expr::NullTreatment::IgnoreNulls)
}
