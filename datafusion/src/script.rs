//! Splitting a script into statements.

use std::fmt;

use datafusion::config::ConfigOptions;
use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::{Error, Result};

/// Generated SQL nests deeper than DataFusion's default of 50 allows.
const DEEPEST_NESTING: usize = 500;

/// A position in a script. Both numbers count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The line.
    pub line: u64,
    /// The character in that line.
    pub column: u64,
}

impl Place {
    fn of(location: Location) -> Self {
        Self { line: location.line, column: location.column }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// One statement of a script. It is parsed when its turn comes, so a fault in it does not stop those before it.
#[derive(Clone, Debug)]
pub struct Statement {
    place: Place,
    /// Its tokens, or where and why the text is not made of tokens.
    tokens: Result<Vec<TokenWithSpan>, (Place, String)>,
}

impl Statement {
    /// The statements of `script`, which are separated by `;`. Empty ones are left out.
    pub fn split(script: &str) -> Vec<Statement> {
        let script = script.strip_prefix('\u{feff}').unwrap_or(script);
        let mut tokens = Vec::new();
        let outcome = Tokenizer::new(&GenericDialect, script).tokenize_with_location_into_buf(&mut tokens);
        // The tokenizer ends a line at a line feed only, so here a comment would hide the rest of the script.
        let hides_lines = |token: &TokenWithSpan| match &token.token {
            Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => comment.contains('\r'),
            _ => false,
        };
        if !script.contains('\n') && tokens.iter().any(hides_lines) {
            return Self::split(&script.replace('\r', "\n"));
        }
        let (mut statements, mut current) = (Vec::new(), Vec::new());
        for token in tokens {
            match token.token {
                Token::SemiColon => statements.extend(Self::of(std::mem::take(&mut current))),
                Token::Whitespace(_) if current.is_empty() => {}
                _ => current.push(token),
            }
        }
        match outcome {
            Ok(()) => statements.extend(Self::of(current)),
            Err(fault) => {
                let place = Place::of(current.first().map_or(fault.location, |first| first.span.start));
                statements.push(Self { place, tokens: Err((Place::of(fault.location), fault.message)) });
            }
        }
        statements
    }

    fn of(tokens: Vec<TokenWithSpan>) -> Option<Self> {
        Some(Self { place: Place::of(tokens.first()?.span.start), tokens: Ok(tokens) })
    }

    /// Where it starts.
    pub fn place(&self) -> Place {
        self.place
    }

    /// Its tokens, with spaces and comments. Text that is not made of tokens has none.
    pub(crate) fn tokens(&self) -> &[TokenWithSpan] {
        self.tokens.as_deref().unwrap_or_default()
    }

    pub(crate) fn parse(&self, config: &ConfigOptions) -> Result<parser::Statement> {
        let name = &config.sql_parser.dialect;
        let dialect = dialect_from_str(name).ok_or_else(|| Error::unsupported(format!("the dialect {name}")))?;
        let tokens = self
            .tokens
            .clone()
            .map_err(|(place, cause)| Error::Sql { place: Some(place), message: format!("syntax error: {cause}") })?;
        let mut parser =
            DFParserBuilder::new(tokens).with_dialect(&*dialect).with_recursion_limit(DEEPEST_NESTING).build()?;
        parser.parse_statements()?.pop_front().ok_or_else(|| Error::sql("the statement is empty"))
    }
}

#[cfg(test)]
mod tests {
    use super::Statement;

    #[test]
    fn a_comment_ends_with_its_line_whatever_ends_that() {
        for ending in ["\n", "\r\n", "\r"] {
            let statements = Statement::split(&["-- one", "SELECT 1; -- two", "SELECT 2"].join(ending));
            assert_eq!(statements.iter().map(|it| it.place().line).collect::<Vec<_>>(), [2, 3]);
        }
    }
}
