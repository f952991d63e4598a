//! Flink's syntax for time, which DataFusion's parser lacks. Its tokens are replaced by plain SQL before parsing.

mod clauses;
mod tokens;
mod windows;

use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

pub(crate) use self::clauses::TimeClause;
use crate::Result;
use crate::syntax::words::{is_blank, is_word};

pub(crate) fn rewrite(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let telltales = ["INTERVAL", "DESCRIPTOR", "WATERMARK", "PROCTIME"];
    if !tokens.iter().any(|token| telltales.iter().any(|word| is_word(token, word))) {
        return Ok(tokens);
    }
    let written: Vec<_> = tokens.iter().filter(|token| !is_blank(token)).cloned().collect();
    let rewritten = windows::rewrite(&clauses::rewrite(&written)?)?;
    Ok(if rewritten == written { tokens } else { rewritten })
}
