//! Calls of scalar, aggregate and window functions.
//!
//! A function that came from DataFusion has its arguments coerced already. One that is only named is looked up in
//! the session, and coerced here.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::{self, AggregateFunction, ScalarFunction, WindowFunction};
use datafusion::logical_expr::registry::FunctionRegistry;
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use vaterite_algebra::{
    AggregateCall, ExprId, Frame, FrameBound, FrameUnit, Function, NullTreatment, Quantifier, Window, WindowCall,
};

use super::{Exporter, Target, convert, hooks};
use crate::functions::Implementation;
use crate::guards::float_keys::guard_floats;
use crate::guards::keys::guard_key;
use crate::guards::{distinct_aggregate, intervals};
use crate::{Error, Result, types};

impl Exporter<'_> {
    pub(super) fn scalar_call(&mut self, id: ExprId, function: &Function) -> Result<Expr> {
        let expr = self.plan.expr(id);
        let args = self.exprs(expr.args())?;
        let schema = self.schema(expr.columns().as_slice())?;
        let call = match implementation(function)? {
            Some(Implementation::Template(template)) => {
                return Ok(match template.fill(&args)? {
                    lambdas @ Expr::HigherOrderFunction(_) => hooks::runnable(lambdas, &schema, self.state)?,
                    other => hooks::with_plain_pattern(other),
                });
            }
            Some(Implementation::Scalar(udf, metadata)) => {
                Expr::ScalarFunction(ScalarFunction::new_udf(udf.clone(), metadata.restore(args)))
            }
            Some(Implementation::OverRows(..)) => return Err(misplaced(function)),
            None if function.name() == vaterite_planner::SINGLE_VALUE => {
                datafusion::logical_expr::ScalarUDF::from(super::single_value::SingleValue::new()).call(args)
            }
            None => {
                let call = Expr::ScalarFunction(ScalarFunction::new_udf(self.state.udf(function.name())?, args));
                coerce(call, &schema)?
            }
        };
        let call = match call {
            Expr::ScalarFunction(call) => hooks::simplified(call, &schema, self.state)?,
            other => other,
        };
        let actual = call.get_type(&schema)?;
        Ok(convert(call, &actual, &self.type_of(id)?))
    }

    /// The call, over an input with this schema.
    pub fn aggregate_call(&mut self, call: &AggregateCall, input: &DFSchemaRef) -> Result<Expr> {
        let udf = match implementation(&call.function)? {
            Some(Implementation::OverRows(WindowFunctionDefinition::AggregateUDF(udf), _)) => udf.clone(),
            Some(_) => return Err(misplaced(&call.function)),
            None => self.state.udaf(call.function.name())?,
        };
        let args = self.arguments(call)?;
        let filter = self.call_filter(call)?;
        let distinct = call.quantifier == Quantifier::Distinct;
        let order = self.sort_keys(&call.order_by)?;
        let mut expr =
            Expr::AggregateFunction(AggregateFunction::new_udf(udf, args, distinct, filter, order, nulls(call)));
        if call.function.implementation().is_none() {
            expr = coerce(expr, input)?;
        }
        // That of `percentile_cont` only saves time, and gives another type.
        if let Expr::AggregateFunction(own) = &expr
            && let Some(simplify) = own.func.simplify().filter(|_| call.function.name() != "percentile_cont")
        {
            expr = simplify(own.clone(), &hooks::context(input, self.state))?;
        }
        let Expr::AggregateFunction(AggregateFunction { func: udf, params }) = expr else {
            return Err(Error::unsupported(format!("`{}`, which simplifies to no aggregate", call.function.name())));
        };
        let parts = Parts { udf, args: params.args, order: params.order_by, is_distinct: params.distinct };
        let Parts { udf, args, order, is_distinct } = self.with_distinct(call, parts, input)?;
        let function = AggregateFunction::new_udf(udf, args, is_distinct, params.filter, order, params.null_treatment);
        Ok(Expr::AggregateFunction(function))
    }

    pub(crate) fn window_call(&mut self, window: &Window, call: &WindowCall, input: &DFSchemaRef) -> Result<Expr> {
        let WindowCall { call, frame, .. } = call;
        if !call.order_by.is_empty() {
            return Err(Error::unsupported("an ORDER BY among the arguments of a window function"));
        }
        let name = call.function.name();
        let definition = match implementation(&call.function)? {
            Some(Implementation::OverRows(definition, _)) => definition.clone(),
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
        let mut expr = Expr::from(function);
        if call.function.implementation().is_none() {
            expr = coerce(expr, input)?;
        }
        if let Expr::WindowFunction(own) = &expr
            && let Some(simplify) = own.simplify()
        {
            expr = simplify(WindowFunction::clone(own), &hooks::context(input, self.state))?;
        }
        if let Expr::WindowFunction(own) = &mut expr
            && let WindowFunctionDefinition::AggregateUDF(udf) = own.fun.clone()
        {
            let args = std::mem::take(&mut own.params.args);
            let parts = Parts { udf, args, order: Vec::new(), is_distinct: own.params.distinct };
            let parts = self.with_distinct(call, parts, input)?;
            own.fun = WindowFunctionDefinition::AggregateUDF(parts.udf);
            own.params.args = parts.args;
            own.params.distinct = parts.is_distinct;
        }
        Ok(expr)
    }

    fn arguments(&mut self, call: &AggregateCall) -> Result<Vec<Expr>> {
        let plan = self.plan;
        // DataFusion spells `count(*)` as `count(1)`.
        if call.function.name() == "count" && call.args.is_empty() {
            return self.exprs(&[plan.literal(1)]);
        }
        let mut args = Vec::with_capacity(call.args.len());
        for (position, &arg) in call.args.iter().enumerate() {
            let expr = plan.expr(arg);
            // A function may need a later argument, such as a separator, to stay a constant.
            let is_setting = position > 0 && expr.columns().is_empty() && !expr.is_volatile() && !expr.has_subquery();
            // DataFusion evaluates the arguments on the rows that the filter leaves out too.
            let guard = call.filter.filter(|_| expr.may_fail() && !is_setting);
            args.push(match guard {
                Some(filter) => self.only_if(filter, arg)?,
                None => self.expr(arg)?,
            });
        }
        Ok(match implementation(&call.function)? {
            Some(Implementation::OverRows(_, metadata)) => metadata.restore(args),
            _ => args,
        })
    }

    /// The `parts` of `call`, in a form in which DataFusion honours its `DISTINCT`.
    fn with_distinct(&mut self, call: &AggregateCall, parts: Parts, input: &DFSchemaRef) -> Result<Parts> {
        let Parts { mut udf, mut args, mut order, is_distinct } = parts;
        let name = call.function.name();
        if !is_distinct || distinct_aggregate::ignores_repeats(name) {
            return Ok(Parts { udf, args, order, is_distinct: false });
        }
        // Only a count can do with the form in which intervals are compared.
        let keeps_intervals =
            name != "count" && args.iter().any(|it| it.get_type(input).is_ok_and(|it| intervals::is_interval(&it)));
        let is_native = distinct_aggregate::is_needless(name) && args.len() == 1 && !keeps_intervals
            || udf.supports_within_group_clause() && !order.is_empty();
        let is_native_in_groups = matches!(name, "array_agg" | "string_agg") || name == "avg" && order.is_empty();
        if is_native || is_native_in_groups && self.target == Target::Cluster && !keeps_intervals {
            return Ok(Parts { udf, args, order, is_distinct: true });
        }
        if self.target == Target::Cluster {
            return Err(Error::unsupported(format!(
                "`{name}` with DISTINCT on a cluster, except as the only aggregate"
            )));
        }
        args.iter_mut().try_for_each(|argument| guard_floats(argument, input))?;
        order.iter_mut().try_for_each(|key| guard_key(&mut key.expr, input))?;
        intervals::guard(&mut udf, &args, input);
        let (udf, args) = distinct_aggregate::call(udf, args, order, call.null_treatment, input)?;
        Ok(Parts { udf, args, order: Vec::new(), is_distinct: false })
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
}

/// What `DISTINCT` changes of an aggregate's call.
struct Parts {
    udf: Arc<AggregateUDF>,
    args: Vec<Expr>,
    order: Vec<SortExpr>,
    is_distinct: bool,
}

fn coerce(call: Expr, input: &DFSchemaRef) -> Result<Expr> {
    Ok(call.rewrite(&mut TypeCoercionRewriter::new(input))?.data)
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
