//! `TUMBLE` and `HOP`: as tables with `DESCRIPTOR`, and as keys of a `GROUP BY`.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use vaterite_algebra::{WindowBound, with_stack};

use super::tokens::{Tokens, arguments, fault, filled, nanoseconds, nesting};
use crate::Result;
use crate::syntax::words::is_word;
use crate::time_functions::Windows;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Tumble,
    Hop,
}

/// The names that the arguments of a window table may be given by, in their order.
const PARAMETERS: [&str; 5] = ["DATA", "TIMECOL", "SLIDE", "SIZE", "OFFSET"];
const SUFFIXES: [(&str, WindowBound); 3] =
    [("START", WindowBound::Start), ("END", WindowBound::End), ("ROWTIME", WindowBound::Time)];
/// `HOP` adds four tokens for each window of a row, so a short statement could take gigabytes.
const MOST_ADDED_TOKENS: usize = 1_000_000;

pub(super) fn rewrite(tokens: &Tokens) -> Result<Vec<TokenWithSpan>> {
    let mut rewritten = Vec::new();
    let mut rest = tokens;
    while let Some((name, after)) = rest.split_first() {
        rest = match call(name, after, &mut rewritten)? {
            Some(_) if rewritten.len() > tokens.len() + MOST_ADDED_TOKENS => {
                let cause = format!("the windows add SQL past the limit of {MOST_ADDED_TOKENS} tokens");
                return Err(fault(name, cause));
            }
            Some(behind_call) => behind_call,
            None => {
                rewritten.push(name.clone());
                after
            }
        };
    }
    Ok(rewritten)
}

/// If `name` and the start of `after` are a call of a window function, rewrites it, and gives what follows.
fn call<'a>(name: &TokenWithSpan, after: &'a Tokens, rewritten: &mut Vec<TokenWithSpan>) -> Result<Option<&'a Tokens>> {
    let Token::Word(word) = &name.token else { return Ok(None) };
    let text = word.value.to_ascii_uppercase();
    let (family, suffix) = text.split_once('_').map_or((&*text, None), |(family, suffix)| (family, Some(suffix)));
    let shape = match family {
        "TUMBLE" => Some(Shape::Tumble),
        "HOP" => Some(Shape::Hop),
        "SESSION" | "CUMULATE" => None,
        _ => return Ok(None),
    };
    let Some((given, mut rest)) = arguments(after) else { return Ok(None) };
    let is_table = given.iter().any(|argument| descriptor(unnamed(argument).1).is_some());
    if !is_table && !matches!(given.get(1), Some([keyword, _, ..]) if is_word(keyword, "INTERVAL")) {
        return Ok(None);
    }
    let shape =
        shape.ok_or_else(|| fault(name, format!("not supported: {family} windows; there are TUMBLE and HOP")))?;
    match suffix.map(|suffix| SUFFIXES.iter().find(|(known, _)| *known == suffix)) {
        None if is_table => {
            if let ([.., keyword, open], [close, behind @ ..]) = (&rewritten[..], rest)
                && is_word(keyword, "TABLE")
                && (&open.token, &close.token) == (&Token::LParen, &Token::RParen)
            {
                rewritten.truncate(rewritten.len() - 2);
                rest = behind;
            }
            rewritten.extend(table(name, shape, given)?);
        }
        None => {
            let windows = Text::of(name, shape, &given)?;
            if shape == Shape::Hop {
                let end = end_of_tables(rewritten).ok_or_else(|| fault(name, "HOP stands directly in a GROUP BY"))?;
                rewritten.splice(end..end, filled(&windows.join(), &given, name));
            }
            rewritten.extend(filled(&windows.bounds(|call, _| call), &given, name));
        }
        Some(Some(&(_, bound))) => rewritten.extend(filled(&Text::of(name, shape, &given)?.bound(bound), &given, name)),
        Some(None) => return Ok(None),
    }
    Ok(Some(rest))
}

/// The position among [`PARAMETERS`] of the name that an argument is given by, and the argument without that.
fn unnamed(argument: &Tokens) -> (Option<usize>, &Tokens) {
    let [name, TokenWithSpan { token: Token::RArrow, .. }, value @ ..] = argument else { return (None, argument) };
    PARAMETERS.iter().position(|known| is_word(name, known)).map_or((None, argument), |at| (Some(at), value))
}

fn descriptor(argument: &Tokens) -> Option<&Tokens> {
    let (_, rest) = argument.split_first().filter(|(keyword, _)| is_word(keyword, "DESCRIPTOR"))?;
    match arguments(rest)? {
        (columns, []) if columns.len() == 1 => Some(columns[0]),
        _ => None,
    }
}

fn table(name: &TokenWithSpan, shape: Shape, mut given: Vec<&Tokens>) -> Result<Vec<TokenWithSpan>> {
    given.sort_by_key(|argument| unnamed(argument).0);
    let mut given: Vec<&Tokens> = given.into_iter().map(|argument| unnamed(argument).1).collect();
    let Some(time) = given.get(1).and_then(|argument| descriptor(argument)) else {
        return Err(fault(name, "a window takes a table, and then DESCRIPTOR(column)"));
    };
    let input = match given.remove(0) {
        [keyword, input @ ..] if is_word(keyword, "TABLE") => input,
        input => input,
    };
    if WindowBound::ALL.iter().any(|bound| matches!(time, [column] if is_word(column, bound.name()))) {
        return Err(fault(
            name,
            "a window adds its own columns; rename those of the inner one, as in `window_time AS ts`",
        ));
    }
    given[0] = time;
    let windows = Text::of(name, shape, &given)?;
    let input = with_stack(|| rewrite(input))?;
    let columns = windows.bounds(|call, bound| format!("{call} AS {}", bound.name()));
    let join = if shape == Shape::Hop { windows.join() } else { String::new() };
    let alias = match input.last() {
        Some(table @ TokenWithSpan { token: Token::Word(_), .. }) => vec![table.clone()],
        _ => filled("windowed", &[], name),
    };
    let query = format!("(SELECT $2.*, {columns} FROM $1 AS $2 {join} WHERE $0 IS NOT NULL)");
    Ok(filled(&query, &[time, &input, &alias], name))
}

/// Where the `FROM` clause ends, of the query whose `GROUP BY` is open at the end of `tokens`.
fn end_of_tables(tokens: &Tokens) -> Option<usize> {
    let mut depth = 0;
    let mut end = None;
    for (position, token) in tokens.iter().enumerate().rev() {
        depth += nesting(token);
        match depth {
            1.. => return None,
            0 if is_word(token, "SELECT") => break,
            0 if is_word(token, "GROUP") && end.is_none() => end = Some(position),
            0 if is_word(token, "WHERE") => end = end.map(|_| position),
            _ => {}
        }
    }
    end
}

/// Writes the SQL for some windows, with `$0` for the time.
struct Text(Shape, Windows);

impl Text {
    /// `given` are the time, the slide of a hop, the size, and perhaps an offset.
    fn of(name: &TokenWithSpan, shape: Shape, given: &[&Tokens]) -> Result<Self> {
        if !given[0].iter().all(|token| matches!(token.token, Token::Word(_) | Token::Period)) || given[0].is_empty() {
            return Err(fault(name, "a window is over a column; give the time a name in a subquery or a view"));
        }
        let lengths = given[1..].iter().map(|interval| nanoseconds(interval, name)).collect::<Result<Vec<_>>>()?;
        let windows = match (shape, &lengths[..]) {
            (Shape::Tumble, &[size]) => Windows::new(size, size, 0),
            (Shape::Tumble, &[size, offset]) => Windows::new(size, size, offset),
            (Shape::Hop, &[slide, size]) => Windows::new(slide, size, 0),
            (Shape::Hop, &[slide, size, offset]) => Windows::new(slide, size, offset),
            (Shape::Tumble, _) => Err("after its time, TUMBLE takes a size and perhaps an offset".to_owned()),
            (Shape::Hop, _) => Err("after its time, HOP takes a slide, a size and perhaps an offset".to_owned()),
        };
        Ok(Self(shape, windows.map_err(|cause| fault(name, cause))?))
    }

    fn bound(&self, bound: WindowBound) -> String {
        let Windows { slide, size, offset } = self.1;
        let back = if self.0 == Shape::Hop { "\"#hop\".\"#back\"" } else { "0" };
        format!("{}($0, {slide}, {size}, {offset}, {back})", bound.name())
    }

    fn bounds(&self, item: impl Fn(String, WindowBound) -> String) -> String {
        WindowBound::ALL.iter().map(|&bound| item(self.bound(bound), bound)).collect::<Vec<_>>().join(", ")
    }

    /// Pairs each row with the numbers of its windows.
    fn join(&self) -> String {
        let numbers: Vec<String> = (0..self.1.most_per_row()).rev().map(|back| format!("({back})")).collect();
        let table = format!("(VALUES {}) AS \"#hop\" (\"#back\")", numbers.join(", "));
        match self.1.are_even() {
            true => format!("CROSS JOIN {table}"),
            false => format!("JOIN {table} ON $0 < {}", self.bound(WindowBound::End)),
        }
    }
}
