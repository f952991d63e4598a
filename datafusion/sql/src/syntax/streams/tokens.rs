//! Reading and writing runs of tokens without spaces.

use datafusion::arrow::compute::kernels::cast_utils::parse_interval_month_day_nano;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::syntax::words::is_word;
use crate::{Error, Place, Result};

pub(super) type Tokens = [TokenWithSpan];

const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;

pub(super) fn fault(at: &TokenWithSpan, message: impl Into<String>) -> Error {
    Error::Sql { place: Some(Place::from(at.span.start)), message: message.into() }
}

/// How many parentheses or brackets `token` opens.
pub(super) fn nesting(token: &TokenWithSpan) -> i64 {
    match token.token {
        Token::LParen | Token::LBracket => 1,
        Token::RParen | Token::RBracket => -1,
        _ => 0,
    }
}

/// The first item of a list: up to its comma, or to the parenthesis that closes the list.
pub(super) fn item(tokens: &Tokens) -> &Tokens {
    let mut depth = 0;
    let ends = |token: &TokenWithSpan| {
        depth += nesting(token);
        depth < 0 || (depth == 0 && token.token == Token::Comma)
    };
    &tokens[..tokens.iter().position(ends).unwrap_or(tokens.len())]
}

/// The items of the parentheses that `tokens` start with, and what follows those.
pub(super) fn arguments(tokens: &Tokens) -> Option<(Vec<&Tokens>, &Tokens)> {
    let mut found = Vec::new();
    let mut rest = tokens.split_first().filter(|(first, _)| first.token == Token::LParen)?.1;
    loop {
        let argument = item(rest);
        let (separator, after) = rest[argument.len()..].split_first()?;
        found.push(argument);
        if separator.token != Token::Comma {
            return Some((found, after));
        }
        rest = after;
    }
}

/// The tokens of `template`, placed `at` what they stand for, with `parts` in the places of `$0`, `$1` and so on.
pub(super) fn filled(template: &str, parts: &[&Tokens], at: &TokenWithSpan) -> Vec<TokenWithSpan> {
    let tokens = Tokenizer::new(&GenericDialect, template).tokenize().expect("our templates are made of tokens");
    let fill = |token: Token| match &token {
        Token::Whitespace(_) => Vec::new(),
        Token::Placeholder(name) if let Ok(position) = name[1..].parse::<usize>() => parts[position].to_vec(),
        _ => vec![TokenWithSpan::new(token, at.span)],
    };
    tokens.into_iter().flat_map(fill).collect()
}

/// The length of `INTERVAL '5' SECOND`, `INTERVAL 5 SECONDS` or `INTERVAL '5 seconds'`, which is part of `whole`.
pub(super) fn nanoseconds(interval: &Tokens, whole: &TokenWithSpan) -> Result<i128> {
    let at = interval.first().unwrap_or(whole);
    let expected = || fault(at, "expected a constant interval, as in INTERVAL '5' SECOND");
    let (amount, unit) = match interval {
        [keyword, amount] if is_word(keyword, "INTERVAL") => (amount, None),
        [keyword, amount, unit] if is_word(keyword, "INTERVAL") => (amount, Some(unit.token.to_string())),
        _ => return Err(expected()),
    };
    let (Token::SingleQuotedString(amount) | Token::Number(amount, _)) = &amount.token else { return Err(expected()) };
    let unit = unit.unwrap_or_else(|| if amount.parse::<f64>().is_ok() { "seconds" } else { "" }.to_owned());
    let parsed = parse_interval_month_day_nano(format!("{amount} {unit}").trim()).map_err(|_| expected())?;
    if parsed.months != 0 {
        return Err(fault(at, "months and years differ in length; give this interval in days"));
    }
    Ok(i128::from(parsed.days) * NANOSECONDS_PER_DAY + i128::from(parsed.nanoseconds))
}
