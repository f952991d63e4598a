//! `AS [NOT] MATERIALIZED`, which the parser takes only in PostgreSQL's dialect.
//!
//! The words change no answer: a volatile definition is computed once either way, and any other is shared by cost.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::words::{is_blank, is_word};

/// `tokens` without these words.
pub(super) fn remove(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut unwanted = Vec::new();
    for at in (0..tokens.len()).filter(|&at| is_word(&tokens[at], "MATERIALIZED")) {
        let mut before = (0..at).rev().filter(|&it| !is_blank(&tokens[it])).peekable();
        let not = before.next_if(|&it| is_word(&tokens[it], "NOT"));
        let mut after = tokens[at + 1..].iter().filter(|token| !is_blank(token));
        // In `t AS materialized (a, b)` it is an alias.
        if before.next().is_some_and(|it| is_word(&tokens[it], "AS"))
            && after.next().is_some_and(|token| token.token == Token::LParen)
            && after.next().is_some_and(starts_query)
        {
            unwanted.extend(not.into_iter().chain([at]));
        }
    }
    for at in unwanted.into_iter().rev() {
        tokens.remove(at);
    }
    tokens
}

fn starts_query(token: &TokenWithSpan) -> bool {
    token.token == Token::LParen || ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| is_word(token, word))
}
