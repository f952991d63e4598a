//! Splitting a script into statements.

use std::io::{self, Read};

use datafusion::config::ConfigOptions;
use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};
use vaterite_bridge::StackSize;
use vaterite_planner::Cancellation;

use super::words::{is_blank, is_word};
use super::{materialized, nested_sets, size, streams};
use crate::{Error, Limit, Place, Result};

/// The parser counts a subquery twice, and a few levels around any statement.
const DEEPEST_RECURSION: usize = Limit::ExpressionDepth.most() + Limit::Nesting.most() + 10;

/// One statement of a script. It is parsed when its turn comes, so a fault in it does not stop those before it.
#[derive(Clone, Debug)]
pub struct Statement {
    place: Place,
    /// Its tokens, or where and why the text is not made of tokens.
    tokens: Result<Vec<TokenWithSpan>, (Place, String)>,
    /// If it is a statement set, the statements in it.
    pub(crate) members: Option<Vec<Statement>>,
    pub(crate) cancellation: Option<Cancellation>,
}

impl Statement {
    /// The statements of `script`, which are separated by `;`. Empty ones are left out.
    ///
    /// `EXECUTE STATEMENT SET BEGIN ...; ...; END` is one statement.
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
        let mut statements = Vec::new();
        let mut current = Vec::new();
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
                let place = Place::from(current.first().map_or(fault.location, |first| first.span.start));
                let tokens = Err((Place::from(fault.location), fault.message));
                statements.push(Self { place, tokens, members: None, cancellation: None });
            }
        }
        let mut rest = statements.into_iter();
        std::iter::from_fn(|| Some(rest.next()?.with_members_from(&mut rest))).collect()
    }

    /// The statements of a script file, which is in UTF-8 or has a byte-order mark.
    pub fn read(file: impl Read + Send + 'static) -> io::Result<Vec<Self>> {
        Ok(Self::split(&vaterite_files::read_text(file)?))
    }

    /// If this opens a statement set, the whole set.
    fn with_members_from(self, rest: &mut impl Iterator<Item = Self>) -> Self {
        let mut words = self.tokens().iter().enumerate().filter(|(_, token)| !is_blank(token));
        let mut opening = ["EXECUTE", "STATEMENT", "SET", "BEGIN"]
            .into_iter()
            .map(|word| words.next().filter(|(_, it)| is_word(it, word)));
        let Some((begin, _)) = opening.try_fold(None, |_, word| word.map(Some)).flatten() else { return self };
        let first = self.tokens()[begin + 1..].iter().skip_while(|token| is_blank(token)).cloned().collect();

        let mut members = Vec::new();
        for mut member in Self::of(first).into_iter().chain(rest) {
            let Ok(tokens) = &mut member.tokens else { return member };
            // The last statement may lack its semicolon, and may itself end in the `END` of a `CASE`.
            let count = |word| tokens.iter().filter(|token| is_word(token, word)).count();
            let last = tokens.iter().rposition(|token| !is_blank(token));
            let Some(end) = last.filter(|&last| is_word(&tokens[last], "END") && count("END") > count("CASE")) else {
                members.push(member);
                continue;
            };
            tokens.truncate(end);
            members.extend((end > 0).then_some(member));
            return Self { members: Some(members), ..self };
        }
        Self { tokens: Err((self.place, "the statement set lacks its END".to_owned())), ..self }
    }

    fn of(tokens: Vec<TokenWithSpan>) -> Option<Self> {
        Some(Self {
            place: Place::from(tokens.first()?.span.start),
            tokens: Ok(tokens),
            members: None,
            cancellation: None,
        })
    }

    /// Lets `cancellation` end the planning of this statement. To end its execution, drop the future or the stream.
    #[must_use]
    pub fn with_cancellation(self, cancellation: Cancellation) -> Self {
        Self { cancellation: Some(cancellation), ..self }
    }

    /// Stack for any tree that its tokens can make.
    pub(crate) fn stack_size(&self) -> StackSize {
        let all = std::iter::once(self).chain(self.members.iter().flatten());
        StackSize::for_levels(all.map(Self::token_count).max().unwrap_or(0))
    }

    fn token_count(&self) -> usize {
        self.tokens().iter().filter(|token| !is_blank(token)).count()
    }

    fn check_size(&self) -> Result<()> {
        Limit::Tokens.check(self.token_count())?;
        // At its own limit the parser takes a keyword for a name, and then reports a syntax error.
        let mut levels = Vec::new();
        let mut negations = 0;
        let mut previous = &Token::EOF;
        self.tokens().iter().filter(|token| !is_blank(token)).try_for_each(|token| {
            negations = if is_word(token, "NOT") { negations + 1 } else { 0 };
            let level = levels.last().copied().unwrap_or(0);
            match (std::mem::replace(&mut previous, &token.token), &token.token) {
                // As in `(((a OR b) OR c) OR d)`, which is how query builders write a list.
                (Token::LParen, Token::LParen) => levels.push(level),
                (_, Token::LParen | Token::LBracket | Token::LBrace) => levels.push(level + 1),
                (_, Token::RParen | Token::RBracket | Token::RBrace) => drop(levels.pop()),
                _ if is_word(token, "CASE") => levels.push(level + 1),
                _ if is_word(token, "END") => drop(levels.pop()),
                _ => {}
            }
            Limit::ExpressionDepth.check(levels.len())?;
            Ok(Limit::Nesting.check(level + negations)?)
        })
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
        self.check_size()?;
        let tokens = self
            .tokens
            .clone()
            .map_err(|(place, cause)| Error::Sql { place: Some(place), message: format!("syntax error: {cause}") })?;
        let tokens = streams::rewrite(nested_sets::flatten(materialized::remove(tokens)))?;
        let mut parser =
            DFParserBuilder::new(tokens).with_dialect(&*dialect).with_recursion_limit(DEEPEST_RECURSION).build()?;
        let mut parsed = parser.parse_statements()?.pop_front().ok_or_else(|| Error::sql("the statement is empty"))?;
        size::flatten(&mut parsed)?;
        Ok(parsed)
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
