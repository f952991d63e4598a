//! `GROUPING SETS` within `GROUPING SETS`, which the parser refuses. Its sets count as those of the outer one.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::words::{is_blank, is_word};

/// What a parenthesis has opened.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Opened {
    Sets,
    NestedSets,
    Other,
}

/// `tokens` without the words and the parentheses of each inner one.
pub(super) fn flatten(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|token| is_word(token, "SETS")) {
        return tokens;
    }
    let mut kept: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut open = Vec::new();
    for token in tokens {
        let keywords = if token.token == Token::LParen { keywords_at_end(&kept) } else { None };
        match (&token.token, keywords) {
            (Token::LParen, Some(start)) if matches!(open.last(), Some(Opened::Sets | Opened::NestedSets)) => {
                kept.truncate(start);
                open.push(Opened::NestedSets);
                continue;
            }
            (Token::LParen, Some(_)) => open.push(Opened::Sets),
            (Token::LParen, None) => open.push(Opened::Other),
            (Token::RParen, _) if open.pop() == Some(Opened::NestedSets) => continue,
            _ => {}
        }
        kept.push(token);
    }
    kept
}

/// Where `GROUPING SETS` starts, if `tokens` end in it.
fn keywords_at_end(tokens: &[TokenWithSpan]) -> Option<usize> {
    let mut words = tokens.iter().enumerate().rev().filter(|(_, token)| !is_blank(token));
    words.next().filter(|(_, token)| is_word(token, "SETS"))?;
    words.next().filter(|(_, token)| is_word(token, "GROUPING")).map(|(start, _)| start)
}
