//! What the algebra carries of DataFusion's functions and operators.

use std::any::{Any, TypeId};
use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::SessionStateDefaults;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{
    self as logical, AggregateUDF, Expr, Operator, ScalarUDF, WindowFunctionDefinition, WindowUDF,
};
use hashbrown::HashMap;
use vaterite_algebra::{
    Arithmetic, Comparison, DataType, ExprId, ExprKind, Failure, Function, Handle, NullBehavior, Plan, Value,
    Volatility,
};

use crate::Result;
use crate::field_metadata::ArgumentMetadata;

pub(crate) const COMPARISONS: [(Operator, Comparison); 8] = [
    (Operator::Eq, Comparison::Eq),
    (Operator::NotEq, Comparison::NotEq),
    (Operator::Lt, Comparison::Lt),
    (Operator::LtEq, Comparison::LtEq),
    (Operator::Gt, Comparison::Gt),
    (Operator::GtEq, Comparison::GtEq),
    (Operator::IsDistinctFrom, Comparison::Distinct),
    (Operator::IsNotDistinctFrom, Comparison::NotDistinct),
];

pub(crate) const ARITHMETIC: [(Operator, Arithmetic); 5] = [
    (Operator::Plus, Arithmetic::Add),
    (Operator::Minus, Arithmetic::Subtract),
    (Operator::Multiply, Arithmetic::Multiply),
    (Operator::Divide, Arithmetic::Divide),
    (Operator::Modulo, Arithmetic::Modulo),
];

pub(crate) fn is_regex(op: Operator) -> bool {
    matches!(op, Operator::RegexMatch | Operator::RegexIMatch | Operator::RegexNotMatch | Operator::RegexNotIMatch)
}

/// Built-in scalar functions that return NULL whenever an argument is NULL.
#[rustfmt::skip]
const STRICT: &[&str] = &[
    "abs", "ascii", "bit_length", "btrim", "ceil", "character_length", "chr", "date_part", "date_trunc", "ends_with",
    "exp", "floor", "initcap", "left", "ln", "log10", "log2", "lower", "lpad", "ltrim", "octet_length", "power",
    "repeat", "replace", "reverse", "right", "round", "rpad", "rtrim", "signum", "split_part", "sqrt", "starts_with",
    "strpos", "substr", "upper", "window_end", "window_start", "window_time",
];

/// Built-in scalar functions that have a result for all arguments.
#[rustfmt::skip]
const TOTAL: &[&str] = &[
    "array_has", "array_has_all", "array_has_any", "ascii", "atan", "atan2", "bit_length", "btrim", "cardinality", "cbrt",
    "character_length", "concat", "concat_ws", "contains", "cos", "current_date", "current_time", "degrees", "empty",
    "ends_with", "exp", "find_in_set", "get_field", "greatest", "initcap", "isnan", "iszero", "least", "left",
    "levenshtein", "lower", "ltrim", "make_array", "named_struct", "nanvl", "now", "nullif", "octet_length", "pi",
    "proctime", "radians", "random", "replace", "reverse", "right", "rtrim", "signum", "sin", "starts_with", "strpos",
    "struct", "substr_index", "tan", "translate", "upper", "uuid", "vaterite_between", "window_end", "window_start",
    "window_time",
];

/// How to call a [`Function`] in DataFusion.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Implementation {
    Scalar(Arc<ScalarUDF>, ArgumentMetadata),
    /// An aggregate or a window function.
    OverRows(WindowFunctionDefinition, ArgumentMetadata),
    Template(Template),
}

/// An expression that the algebra has no form for, with numbered holes in place of its arguments.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Template(pub(crate) Expr);

impl Template {
    /// No parameter in SQL starts with this.
    const HOLE: char = '#';

    pub(crate) fn hole(position: usize) -> Expr {
        Expr::Placeholder(Placeholder { id: format!("{}{position}", Self::HOLE), field: None })
    }

    pub(crate) fn fill(&self, args: &[Expr]) -> Result<Expr> {
        let argument = |expr: &Expr| match expr {
            Expr::Placeholder(hole) => args.get(hole.id.strip_prefix(Self::HOLE)?.parse::<usize>().ok()?).cloned(),
            _ => None,
        };
        let fill = |expr: Expr| Ok(argument(&expr).map_or(Transformed::no(expr), Transformed::yes));
        Ok(self.0.clone().transform_up(fill).data()?)
    }
}

/// Whether `function` is DataFusion's own of its name, and not one that a user has registered.
pub(crate) fn is_built_in(function: &ScalarUDF) -> bool {
    built_in_type(function.name()) == Some(type_of(function))
}

fn type_of(function: &ScalarUDF) -> TypeId {
    (&**function.inner() as &dyn Any).type_id()
}

fn built_in_type(name: &str) -> Option<TypeId> {
    static TYPES: LazyLock<HashMap<String, TypeId>> = LazyLock::new(|| {
        let all = SessionStateDefaults::default_scalar_functions();
        all.iter().map(|function| (function.name().to_owned(), type_of(function))).collect()
    });
    TYPES.get(name).copied()
}

/// `function`, as it is called with `args`.
pub(crate) fn scalar(
    function: &Arc<ScalarUDF>,
    args: &[&vaterite_algebra::Expr],
    metadata: ArgumentMetadata,
) -> Function {
    let is_redefined = built_in_type(function.name()).is_some() && !is_built_in(function);
    let nulls = match function.name() {
        _ if is_redefined => NullBehavior::Unknown,
        "greatest" | "least" => NullBehavior::WhenAllNull,
        "random" | "now" | "current_date" | "pi" | "proctime" | "uuid" => NullBehavior::Never,
        name if STRICT.contains(&name) => NullBehavior::Propagates,
        _ => NullBehavior::Unknown,
    };
    let failure = if !is_redefined && never_fails(function.name(), args) { Failure::Never } else { Failure::Possible };
    let implementation = Implementation::Scalar(function.clone(), metadata);
    declare(function.name(), function.signature().volatility, nulls, implementation).with_failure(failure)
}

/// An error that is the same for all rows does not count, as no other row could have raised it.
fn never_fails(name: &str, args: &[&vaterite_algebra::Expr]) -> bool {
    let is_constant = |arg: &&vaterite_algebra::Expr| arg.as_literal().is_some();
    match (name, args) {
        ("substr", [_, _, length]) => matches!(length.as_literal(), Some(Value::Integer(0..))),
        ("substr", _) => true,
        ("abs", [number]) => number.data_type().integer_range().is_none(),
        ("ceil" | "floor" | "round" | "trunc", [number, rest @ ..]) => {
            number.data_type().is_float() && rest.iter().all(is_constant)
        }
        ("date_part", [part, time]) => {
            is_constant(part) && matches!(time.data_type(), DataType::Date | DataType::Timestamp(..))
        }
        ("regexp_like" | "regexp_replace" | "split_part", [_, rest @ ..]) => rest.iter().all(is_constant),
        _ => TOTAL.contains(&name),
    }
}

/// Whether `expr` calls a function that must be awaited. Only an operator of its own can evaluate one.
pub(crate) fn has_async_call(plan: &Plan, expr: ExprId) -> bool {
    let is_async = |function: &Function| {
        let implementation = function.implementation().and_then(Handle::get);
        matches!(implementation, Some(Implementation::Scalar(udf, _)) if udf.as_async().is_some())
    };
    let mut pending = vec![expr];
    while let Some(part) = pending.pop() {
        match plan.expr(part).parts() {
            (ExprKind::Call { function, .. }, _) if is_async(function) => return true,
            (_, args) => pending.extend(args),
        }
    }
    false
}

pub(crate) fn over_rows(function: WindowFunctionDefinition, metadata: ArgumentMetadata) -> Function {
    // Rules know the built-in aggregates by name, so one that a user has put in the place of such goes by another.
    let name = if is_redefined(&function) { format!("user_{}", function.name()) } else { function.name().to_owned() };
    let nulls = match name.as_str() {
        "count" | "row_number" | "rank" | "dense_rank" | "percent_rank" | "cume_dist" => NullBehavior::Never,
        _ => NullBehavior::Unknown,
    };
    declare(&name, function.signature().volatility, nulls, Implementation::OverRows(function, metadata))
}

fn is_redefined(function: &WindowFunctionDefinition) -> bool {
    let WindowFunctionDefinition::AggregateUDF(own) = function else { return false };
    built_in_aggregate(own.name()).is_some_and(|built_in| built_in != own)
}

/// As [`is_built_in`], for an aggregate or a window function.
pub(crate) fn is_built_in_over_rows(function: &WindowFunctionDefinition) -> bool {
    static WINDOWS: LazyLock<Vec<Arc<WindowUDF>>> = LazyLock::new(SessionStateDefaults::default_window_functions);
    match function {
        WindowFunctionDefinition::AggregateUDF(own) => built_in_aggregate(own.name()) == Some(own),
        WindowFunctionDefinition::WindowUDF(own) => WINDOWS.contains(own),
    }
}

fn built_in_aggregate(name: &str) -> Option<&'static Arc<AggregateUDF>> {
    static ALL: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(all_default_aggregate_functions);
    ALL.iter().find(|function| function.name() == name)
}

pub(crate) fn template(name: &str, nulls: NullBehavior, template: Template) -> Function {
    // A template may hide calls, in the body of a lambda, and so is at best stable.
    let volatility = match &template.0 {
        expr if expr.is_volatile() => logical::Volatility::Volatile,
        Expr::BinaryExpr(_) | Expr::SimilarTo(_) => logical::Volatility::Immutable,
        _ => logical::Volatility::Stable,
    };
    declare(name, volatility, nulls, Implementation::Template(template))
}

fn declare(name: &str, volatility: logical::Volatility, nulls: NullBehavior, how: Implementation) -> Function {
    let volatility = match volatility {
        logical::Volatility::Immutable => Volatility::Immutable,
        logical::Volatility::Stable => Volatility::Stable,
        logical::Volatility::Volatile => Volatility::Volatile,
    };
    Function::new(name).with_volatility(volatility).with_nulls(nulls).with_implementation(Handle::new(how))
}
