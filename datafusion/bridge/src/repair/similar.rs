//! `SIMILAR TO`. DataFusion takes its pattern for a regular expression as it stands, and looks for it anywhere.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, Like, LogicalPlan, Operator, ScalarUDF, Volatility, binary_expr, create_udf, lit,
};

use super::rewrite_exprs;

const NAME: &str = "similar_to_regex";
const DEFAULT_ESCAPE: char = '\\';

/// Turns each `SIMILAR TO` of `node` into a match with the regular expression that means the same.
pub(super) fn translate(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let rewrite = |part| match part {
        Expr::SimilarTo(like) => as_match(like).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    };
    rewrite_exprs(node, |part| matches!(part, Expr::SimilarTo(_)), |expr, _| expr.transform_up(rewrite))
}

fn as_match(like: Like) -> Result<Expr> {
    let escape = like.escape_char.unwrap_or(DEFAULT_ESCAPE);
    let regex = match like.pattern.as_literal().and_then(|pattern| pattern.try_as_str()?) {
        Some(pattern) => lit(regex_of(pattern, escape)?),
        None => similar_to_regex().call(vec![*like.pattern, lit(escape.to_string())]),
    };
    let op = match (like.negated, like.case_insensitive) {
        (false, false) => Operator::RegexMatch,
        (false, true) => Operator::RegexIMatch,
        (true, false) => Operator::RegexNotMatch,
        (true, true) => Operator::RegexNotIMatch,
    };
    Ok(binary_expr(*like.expr, op, regex))
}

/// From a pattern that is computed, and its escape character, to the regular expression.
pub(crate) fn similar_to_regex() -> ScalarUDF {
    let translate = |arguments: &[ColumnarValue]| {
        let [patterns, escapes] = take_function_args(NAME, ColumnarValue::values_to_arrays(arguments)?)?;
        let regex = |(pattern, escape): (Option<&str>, Option<&str>)| {
            let escape = escape.and_then(|escape| escape.chars().next()).unwrap_or(DEFAULT_ESCAPE);
            pattern.map(|pattern| regex_of(pattern, escape)).transpose()
        };
        let rows = patterns.as_string::<i32>().iter().zip(escapes.as_string::<i32>());
        Ok(ColumnarValue::Array(Arc::new(rows.map(regex).collect::<Result<StringArray>>()?)))
    };
    create_udf(NAME, vec![DataType::Utf8; 2], DataType::Utf8, Volatility::Immutable, Arc::new(translate))
}

fn regex_of(pattern: &str, escape: char) -> Result<String> {
    let mut regex = String::from("(?s)^(?:");
    let mut rest = pattern.chars();
    let mut open_groups = 0usize;
    while let Some(next) = rest.next() {
        match next {
            _ if next == escape => match rest.next() {
                // It marks what `SUBSTRING` would extract, and matches nothing.
                Some('"') => {}
                escaped => push_escaped(escaped, &mut regex)?,
            },
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '[' => push_class(&mut rest, escape, &mut regex)?,
            '(' => {
                open_groups += 1;
                regex.push_str("(?:");
            }
            ')' if open_groups == 0 => return plan_err!("a pattern of SIMILAR TO has a `)` too many"),
            ')' => {
                open_groups -= 1;
                regex.push(')');
            }
            '{' if !rest.as_str().starts_with(|it: char| it.is_ascii_digit()) => regex.push_str("\\{"),
            '\\' | '.' | '^' | '$' => regex.extend(['\\', next]),
            _ => regex.push(next),
        }
    }
    Ok(regex + ")$")
}

/// As in PostgreSQL, an escaped letter may name a class such as `\d`. All else stands for itself.
fn push_escaped(escaped: Option<char>, regex: &mut String) -> Result<()> {
    let Some(escaped) = escaped else { return plan_err!("a pattern of SIMILAR TO ends in its escape character") };
    if "dDsSwWnrt".contains(escaped) || (escaped.is_ascii_punctuation() && !"<>".contains(escaped)) {
        regex.push('\\');
    }
    regex.push(escaped);
    Ok(())
}

/// Copies a class such as `[^a-z_]`, whose `[` has been read.
fn push_class(rest: &mut std::str::Chars<'_>, escape: char, regex: &mut String) -> Result<()> {
    regex.push('[');
    if rest.as_str().starts_with('^') {
        regex.extend(rest.next());
    }
    let start = regex.len();
    while let Some(next) = rest.next() {
        match next {
            _ if next == escape => push_escaped(rest.next(), regex)?,
            ']' if regex.len() > start => {
                regex.push(']');
                return Ok(());
            }
            '[' if let Some((name, after)) = rest.as_str().strip_prefix(':').and_then(|it| it.split_once(":]")) => {
                regex.extend(["[:", name, ":]"]);
                *rest = after.chars();
            }
            '[' | ']' | '\\' | '&' | '~' => regex.extend(['\\', next]),
            _ => regex.push(next),
        }
    }
    plan_err!("a pattern of SIMILAR TO lacks a `]`")
}
