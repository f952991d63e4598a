//! Reading `/*+ ... */` comments.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace};
use vaterite_algebra::{Hints, nearest_name};
use vaterite_bridge::BlockHints;

use crate::{Error, Place, Result};

struct Figure {
    name: &'static str,
    field: fn(&mut Hints) -> &mut Option<f64>,
    greatest: f64,
    /// Completes "takes ...".
    takes: &'static str,
}

static FIGURES: [Figure; 4] = [
    Figure { name: "ROWS", field: |it| &mut it.rows, greatest: f64::MAX, takes: "a number of rows, as in ROWS(1000)" },
    Figure {
        name: "BYTES",
        field: |it| &mut it.bytes,
        greatest: f64::MAX,
        takes: "a number of bytes, as in BYTES(1e6)",
    },
    Figure {
        name: "WIDTH",
        field: |it| &mut it.width,
        greatest: f64::MAX,
        takes: "the bytes of a row, as in WIDTH(40)",
    },
    Figure {
        name: "FILTER_FACTOR",
        field: |it| &mut it.filter_factor,
        greatest: 1.0,
        takes: "a number from 0 to 1, as in FILTER_FACTOR(0.25)",
    },
];

/// The hints of a statement, by the start of the `SELECT` keyword that they follow.
pub(super) fn find(tokens: &[TokenWithSpan]) -> Result<BTreeMap<Location, BlockHints>> {
    let mut found = BTreeMap::<Location, BlockHints>::new();
    let mut select = None;
    for TokenWithSpan { token, span } in tokens {
        match token {
            Token::Whitespace(Whitespace::MultiLineComment(comment)) if comment.starts_with('+') => {
                let fault = |at, message| Error::Sql { place: Some(place_in(comment, span.start, at)), message };
                for (at, name, argument) in items(comment) {
                    if name.eq_ignore_ascii_case("LEADING") {
                        // As pg_hint_plan has it.
                        if argument.is_some_and(|it| it.contains('(')) {
                            tracing::warn!("a hint LEADING with inner parentheses is ignored");
                            continue;
                        }
                        let select =
                            select.ok_or_else(|| fault(at, "the hint LEADING goes right after SELECT".into()))?;
                        let names = relations(argument).map_err(|cause| fault(at, cause))?;
                        if !std::mem::replace(&mut found.entry(select).or_default().leading, names).is_empty() {
                            return Err(fault(at, "the hint LEADING is given twice".into()));
                        }
                        continue;
                    }
                    let Some((figure, value)) = read(name, argument).map_err(|cause| fault(at, cause))? else {
                        continue;
                    };
                    let name = figure.name;
                    let select = select.ok_or_else(|| fault(at, format!("the hint {name} goes right after SELECT")))?;
                    if (figure.field)(&mut found.entry(select).or_default().figures).replace(value).is_some() {
                        return Err(fault(at, format!("the hint {name} is given twice")));
                    }
                }
            }
            Token::Whitespace(_) => {}
            Token::Word(word) if word.keyword == Keyword::SELECT => select = Some(span.start),
            Token::Word(word) if matches!(word.keyword, Keyword::DISTINCT | Keyword::ALL) => {}
            _ => select = None,
        }
    }
    Ok(found)
}

/// Each word outside parentheses, with its offset and the text of the closed parentheses that follow it.
fn items(comment: &str) -> Vec<(usize, &str, Option<&str>)> {
    let is_in_word = |it: char| it.is_alphanumeric() || it == '_';
    let closings = closings(comment);
    let mut items = Vec::new();
    let mut rest = comment;
    while let Some(start) = rest.find(is_in_word) {
        rest = &rest[start..];
        let at = comment.len() - rest.len();
        let (name, after) = rest.split_at(rest.find(|it| !is_in_word(it)).unwrap_or(rest.len()));
        let open = comment.len() - after.trim_start().len();
        let close = closings.get(&open);
        items.push((at, name, close.map(|&close| &comment[open + 1..close])));
        rest = close.map_or(after, |&close| &comment[close + 1..]);
    }
    items
}

/// For the offset of each parenthesis that is closed, the offset of the one that closes it.
fn closings(comment: &str) -> BTreeMap<usize, usize> {
    let mut open = Vec::new();
    let pair = |(at, byte)| {
        open.extend((byte == b'(').then_some(at));
        Some((open.pop_if(|_| byte == b')')?, at))
    };
    comment.bytes().enumerate().filter_map(pair).collect()
}

/// One of our hints, or nothing for another system's.
fn read(name: &str, argument: Option<&str>) -> Result<Option<(&'static Figure, f64)>, String> {
    let number = argument.and_then(|text| text.trim().replace('_', "").parse::<f64>().ok());
    let Some(figure) = FIGURES.iter().find(|figure| figure.name.eq_ignore_ascii_case(name)) else {
        // Only what has both the shape of ours and nearly its name is taken for a slip.
        return match number.and_then(|_| nearest_name(name, FIGURES.iter().map(|figure| figure.name))) {
            Some(nearest) => Err(format!("unknown hint `{name}`; did you mean `{nearest}`?")),
            None => Ok(None),
        };
    };
    match number {
        Some(value) if (0.0..=figure.greatest).contains(&value) => Ok(Some((figure, value.abs()))),
        None if figure.name == "ROWS" && argument.is_some_and(corrects_a_join) => Ok(None),
        _ => Err(format!("the hint {} takes {}", figure.name, figure.takes)),
    }
}

/// The names in `LEADING(a b c)`, which may have commas between them, and double quotes.
fn relations(argument: Option<&str>) -> Result<Vec<String>, String> {
    let tokens = Tokenizer::new(&GenericDialect, argument.unwrap_or_default()).tokenize().unwrap_or_default();
    let name = |token: Token| match token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_lowercase()),
        Token::Word(word) => Some(word.value),
        _ => None,
    };
    let words = tokens.into_iter().filter(|token| !matches!(token, Token::Whitespace(_) | Token::Comma));
    let names: Vec<String> = words.map(name).collect::<Option<_>>().unwrap_or_default();
    match (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
        Some(at) => Err(format!("the hint LEADING names `{}` twice", names[at])),
        None if names.len() < 2 => Err("the hint LEADING takes two or more tables, as in LEADING(a b c)".to_owned()),
        None => Ok(names),
    }
}

/// Whether this is the argument of pg_hint_plan's `Rows(a b #10)`.
fn corrects_a_join(argument: &str) -> bool {
    let words: Vec<&str> = argument.split_whitespace().collect();
    matches!(words[..], [_, _, .., correction] if correction.starts_with(['#', '+', '-', '*']))
}

/// The place of the byte `at` of a comment whose `/*` is at `start`.
fn place_in(comment: &str, start: Location, at: usize) -> Place {
    comment[..at].chars().fold(Place { line: start.line, column: start.column + 2 }, |place, it| match it {
        '\n' => Place { line: place.line + 1, column: 1 },
        _ => Place { column: place.column + 1, ..place },
    })
}
