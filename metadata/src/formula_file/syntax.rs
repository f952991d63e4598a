//! The text of one formula.
//!
//! ```text
//! conditional = comparison ["?" conditional ":" conditional]
//! comparison  = sum [("<" | "<=" | ">" | ">=" | "==" | "!=") sum]
//! sum         = product {("+" | "-") product}
//! product     = factor {("*" | "/") factor}
//! factor      = "-" factor | number | name | name "(" conditional {"," conditional} ")" | "(" conditional ")"
//! ```

use super::error::{SpannedError, unknown};
use crate::Formula;

const MOST_BYTES: usize = 16 * 1024;
/// Each level holds at most a few numbers, and generated code has room for 64.
const DEEPEST: usize = 48;
const FUNCTIONS: [&str; 5] = ["if", "log", "max", "min", "pow"];

/// Resolves a name, or gives an error message.
pub(super) type Names<'a> = &'a dyn Fn(&str) -> Result<Formula, String>;

pub(super) fn parse(text: &str, names: Names<'_>) -> Result<Formula, SpannedError> {
    if text.len() > MOST_BYTES {
        return Err(SpannedError::at(
            0,
            format!("the formula has {} bytes, past the limit of {MOST_BYTES}", text.len()),
        ));
    }
    let mut parser = Parser { text, rest: text, names, depth: 0 };
    let formula = parser.conditional()?;
    if parser.skip_spaces().is_empty() { Ok(formula) } else { Err(parser.expected("an operator")) }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    names: Names<'a>,
    depth: usize,
}

type Parsed = Result<Formula, SpannedError>;
type Combine = fn(Formula, Formula) -> Formula;

impl<'a> Parser<'a> {
    fn skip_spaces(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        self.rest
    }

    fn offset(&mut self) -> usize {
        self.text.len() - self.skip_spaces().len()
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.skip_spaces().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, symbol: &str) -> Result<(), SpannedError> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expected(&mut self, what: &str) -> SpannedError {
        let found = match self.skip_spaces().lines().next() {
            Some(line) => format!("found `{}`", &line[..line.floor_char_boundary(16)]),
            None => "but the formula ends".to_owned(),
        };
        SpannedError::at(self.offset(), format!("expected {what}, {found}"))
    }

    fn nested(&mut self, part: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth > DEEPEST {
            return Err(SpannedError::at(
                self.offset(),
                format!("the formula is nested past the limit of {DEEPEST} levels"),
            ));
        }
        self.depth += 1;
        let parsed = part(self);
        self.depth -= 1;
        parsed
    }

    fn operator(&mut self, operators: &[(&str, Combine)]) -> Option<Combine> {
        operators.iter().find(|(symbol, _)| self.eat(symbol)).map(|&(_, combine)| combine)
    }

    fn conditional(&mut self) -> Parsed {
        self.nested(|parser| {
            let condition = parser.comparison()?;
            if !parser.eat("?") {
                return Ok(condition);
            }
            let then = parser.conditional()?;
            parser.require(":")?;
            Ok(Formula::choose(condition, then, parser.conditional()?))
        })
    }

    fn comparison(&mut self) -> Parsed {
        let left = self.sum()?;
        let comparisons: [(&str, Combine); 6] = [
            ("<=", |a, b| a.less_or_equal(b)),
            (">=", |a, b| b.less_or_equal(a)),
            ("<", |a, b| a.less(b)),
            (">", |a, b| b.less(a)),
            ("==", |a, b| a.equals(b)),
            ("!=", |a, b| a.equals(b).equals(0.0)),
        ];
        match self.operator(&comparisons) {
            Some(compare) => Ok(compare(left, self.sum()?)),
            None => Ok(left),
        }
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&[("+", |a, b| a + b), ("-", |a, b| a - b)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.chain(&[("*", |a, b| a * b), ("/", |a, b| a / b)], Self::factor)
    }

    fn chain(&mut self, operators: &[(&str, Combine)], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(combine) = self.operator(operators) {
            left = combine(left, operand(self)?);
        }
        Ok(left)
    }

    fn factor(&mut self) -> Parsed {
        if self.eat("-") {
            return self.nested(Self::factor).map(|operand| -operand);
        }
        if self.eat("(") {
            let inner = self.conditional()?;
            return self.require(")").map(|()| inner);
        }
        let start = self.offset();
        let word = self.word();
        match word.chars().next() {
            None => Err(self.expected("a number, a name or `(`")),
            Some('0'..='9' | '.') => match word.replace('_', "").parse::<f64>() {
                Ok(number) if number.is_finite() => Ok(number.into()),
                _ => Err(SpannedError::at(start, format!("`{word}` is not a finite number"))),
            },
            Some(_) if self.eat("(") => call(word, self.arguments()?).map_err(|cause| SpannedError::at(start, cause)),
            Some(_) => (self.names)(word).map_err(|cause| SpannedError::at(start, cause)),
        }
    }

    /// A name with its dots, or a number with the sign of its exponent.
    fn word(&mut self) -> &'a str {
        let rest = self.skip_spaces();
        let is_number = rest.starts_with(|first: char| first.is_ascii_digit() || first == '.');
        let belongs = |&(at, next): &(usize, char)| match next {
            '+' | '-' => is_number && rest[..at].ends_with(['e', 'E']),
            _ => next.is_alphanumeric() || matches!(next, '_' | '.'),
        };
        let (word, after) = rest.split_at(rest.char_indices().find(|it| !belongs(it)).map_or(rest.len(), |it| it.0));
        self.rest = after;
        word
    }

    fn arguments(&mut self) -> Result<Vec<Formula>, SpannedError> {
        let mut arguments = vec![self.conditional()?];
        while self.eat(",") {
            arguments.push(self.conditional()?);
        }
        self.require(")").map(|()| arguments)
    }
}

fn call(function: &str, arguments: Vec<Formula>) -> Result<Formula, String> {
    let count = arguments.len();
    let mut arguments = arguments.into_iter();
    let mut next = || arguments.next().expect("the arguments are counted");
    Ok(match (function, count) {
        ("if", 3) => Formula::choose(next(), next(), next()),
        ("log", 1) => next().ln(),
        ("log", 2) => next().ln() / next().ln(),
        ("pow", 2) => next().pow(next()),
        ("min", 2..) => (1..count).fold(next(), |least, _| least.min(next())),
        ("max", 2..) => (1..count).fold(next(), |most, _| most.max(next())),
        ("if", _) => return Err("`if` takes a condition and two numbers".to_owned()),
        ("log", _) => return Err("`log` takes a number, and a base if it is not e".to_owned()),
        ("pow", _) => return Err("`pow` takes a base and an exponent".to_owned()),
        ("min" | "max", _) => return Err(format!("`{function}` takes two numbers or more")),
        _ => return Err(unknown("function", function, FUNCTIONS)),
    })
}
