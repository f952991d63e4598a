//! The `simplify` hooks of functions. Some, such as `now` and many of a user's, run only as what those give.

use std::sync::Arc;

use datafusion::arrow::array::Array;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator, ident, lit};
use vaterite_algebra::with_stack;

use super::lazy::{self, Evaluation};
use crate::functions::is_built_in;
use crate::guards::wrapping_arithmetic::checked;

pub(super) fn context(schema: &DFSchemaRef, state: &SessionState) -> SimplifyContext {
    SimplifyContext::builder()
        .with_schema(schema.clone())
        .with_config_options(state.config().options().clone())
        .with_query_execution_start_time(state.execution_props().query_execution_start_time)
        .build()
}

/// `call` over an `input`, as its function's hook has it. No argument is evaluated twice.
pub(super) fn simplified(call: ScalarFunction, input: &DFSchemaRef, state: &SessionState) -> Result<Expr> {
    if is_built_in(&call.func) && !has_sound_hook(&call) {
        return Ok(Expr::ScalarFunction(call));
    }
    let simpler = match call.func.simplify(call.args.clone(), &context(input, state))? {
        ExprSimplifyResult::Simplified(simpler) => simpler,
        ExprSimplifyResult::Original(_) => return Ok(Expr::ScalarFunction(call)),
    };
    let is_plain = |arg: &Expr| matches!(arg, Expr::Column(_) | Expr::Literal(..));
    let copies_in_call = |arg: &Expr| call.args.iter().map(|other| copies(arg, other)).sum::<usize>();
    if call.args.iter().all(|arg| is_plain(arg) || copies(arg, &simpler) <= copies_in_call(arg)) {
        return match simpler {
            Expr::ScalarFunction(same) if same.func == call.func => Ok(Expr::ScalarFunction(same)),
            other => with_stack(|| runnable(with_plain_pattern(other), input, state)),
        };
    }
    let as_parameter = |(position, arg): (usize, &Expr)| match arg {
        Expr::Literal(..) => arg.clone(),
        _ => ident(lazy::parameter(position)),
    };
    let over_parameters = ScalarFunction::new_udf(call.func, call.args.iter().enumerate().map(as_parameter).collect());
    let body = simplified(over_parameters, &Arc::new(lazy::parameters(&call.args, input)?), state)?;
    lazy::call_with(Evaluation::Let, vec![body], call.args, input, state)
}

/// The other hooks of DataFusion's functions save little, and several lose NULLs or errors.
fn has_sound_hook(call: &ScalarFunction) -> bool {
    match (call.name(), &call.args[..]) {
        ("now" | "current_date" | "current_time" | "starts_with" | "regexp_like", _) => true,
        ("coalesce" | "nvl" | "nvl2" | "arrow_cast" | "arrow_try_cast" | "cast_to_type" | "try_cast_to_type", _) => {
            true
        }
        // It becomes `IN`, which differs for NULLs, for no items and for -0.
        ("array_has", [Expr::Literal(ScalarValue::List(list), _), _]) => {
            let items = list.values();
            let is_plain = !items.data_type().is_floating() && !items.data_type().is_nested();
            is_plain && list.null_count() == 0 && !items.is_empty() && items.logical_null_count() == 0
        }
        _ => false,
    }
}

fn copies(part: &Expr, whole: &Expr) -> usize {
    let mut count = 0;
    let search = whole.apply(|other| {
        count += usize::from(other == part);
        Ok(TreeNodeRecursion::Continue)
    });
    search.map_or(usize::MAX, |_| count)
}

/// An expression that the algebra has not seen into, with its hooks applied and its integers checked.
pub(super) fn runnable(expr: Expr, input: &DFSchemaRef, state: &SessionState) -> Result<Expr> {
    let rewrite = |part: Expr| match part {
        Expr::ScalarFunction(call) => simplified(call, input, state).map(Transformed::yes),
        other => Ok(checked(other, input)),
    };
    expr.transform_up(rewrite).data()
}

/// A match of a regular expression that is plain words, as `LIKE`, which is faster and can skip files.
pub(super) fn with_plain_pattern(expr: Expr) -> Expr {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::RegexMatch | Operator::RegexNotMatch), right }) = &expr
    else {
        return expr;
    };
    let Expr::Literal(regex, _) = &**right else { return expr };
    let Some(Some(text)) = regex.try_as_str() else { return expr };
    let (start, text) = text.strip_prefix('^').map_or(("%", text), |rest| ("", rest));
    let (end, text) = text.strip_suffix('$').map_or(("%", text), |rest| ("", rest));
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || " -/:@,=".contains(letter));
    match ScalarValue::from(format!("{start}{text}{end}")).cast_to(&regex.data_type()) {
        Ok(pattern) if is_plain => {
            Expr::Like(Like::new(*op == Operator::RegexNotMatch, left.clone(), Box::new(lit(pattern)), None, false))
        }
        _ => expr,
    }
}
