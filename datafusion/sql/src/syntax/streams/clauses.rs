//! `WATERMARK FOR` and `AS PROCTIME()` in the definition of a table.
//!
//! Both say something of one column, and stand where a constraint can. So each goes through the parser as a `UNIQUE`
//! constraint with a telling name.

use std::time::Duration;

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{Tokens, fault, filled, item, nanoseconds};
use crate::Result;
use crate::syntax::words::is_word;

const WATERMARK: &str = "#watermark ";
const PROCESSING_TIME: &str = "#proctime";

#[derive(Clone, Copy)]
pub(crate) enum TimeClause {
    /// With its delay.
    Watermark(Duration),
    ProcessingTime,
}

impl TimeClause {
    /// The clause that the constraint of this name stands for.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name.strip_prefix(WATERMARK) {
            Some(delay) => Some(Self::Watermark(Duration::from_nanos(delay.parse().ok()?))),
            None => (name == PROCESSING_TIME).then_some(Self::ProcessingTime),
        }
    }
}

pub(super) fn rewrite(tokens: &Tokens) -> Result<Vec<TokenWithSpan>> {
    if !tokens.first().is_some_and(|first| is_word(first, "CREATE") || is_word(first, "ALTER")) {
        return Ok(tokens.to_vec());
    }
    let mut rewritten = Vec::new();
    let mut rest = tokens;
    while let Some((first, after)) = rest.split_first() {
        let (column, name) = match rest {
            [_, second, column, ..] if is_word(first, "WATERMARK") && is_word(second, "FOR") => {
                (column, format!("{WATERMARK}{}", delay(item(rest))?))
            }
            [column, second, third, ..]
                if is_word(second, "AS") && is_word(third, "PROCTIME") && is_bare_call(rest) =>
            {
                (column, PROCESSING_TIME.to_owned())
            }
            _ => {
                rewritten.push(first.clone());
                rest = after;
                continue;
            }
        };
        rewritten.pop_if(|before| is_word(before, "COLUMN"));
        rewritten.extend(filled(&format!("CONSTRAINT \"{name}\" UNIQUE ($0)"), &[std::slice::from_ref(column)], first));
        rest = &rest[item(rest).len().max(1)..];
    }
    Ok(rewritten)
}

fn is_bare_call(tokens: &Tokens) -> bool {
    matches!(item(tokens), [_, _, _, open, close] if (&open.token, &close.token) == (&Token::LParen, &Token::RParen))
}

/// In nanoseconds.
fn delay(clause: &Tokens) -> Result<u64> {
    let is_same = |a: &TokenWithSpan, b: &TokenWithSpan| match (&a.token, &b.token) {
        (Token::Word(a), Token::Word(b)) => a.value.eq_ignore_ascii_case(&b.value),
        _ => false,
    };
    let expected = || fault(&clause[0], "a watermark has the form WATERMARK FOR ts AS ts - INTERVAL '5' SECOND");
    let [_, _, column, keyword, source, lag @ ..] = clause else { return Err(expected()) };
    match lag {
        _ if !is_word(keyword, "AS") || !is_same(column, source) => Err(expected()),
        [] => Ok(0),
        [minus, interval @ ..] if minus.token == Token::Minus => u64::try_from(nanoseconds(interval, minus)?)
            .map_err(|_| fault(minus, "the delay of a watermark must lie between 0 and 584 years")),
        _ => Err(expected()),
    }
}
