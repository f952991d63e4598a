//! The TOML of a formula file.

use std::borrow::Cow;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{SpannedError, unknown};

const VERSION: u64 = 1;

/// One `[[handler]]`.
pub(super) struct Declaration {
    pub(super) kind: Spanned<String>,
    pub(super) class: Spanned<String>,
    pub(super) table: Option<Spanned<String>>,
    pub(super) column: Option<Spanned<String>>,
    pub(super) formula: Spanned<String>,
}

pub(super) fn declarations(text: &str) -> Result<Vec<Declaration>, SpannedError> {
    let document = DeTable::parse(text)
        .map_err(|error| SpannedError::at(error.span().map_or(0, |span| span.start), error.message().trim_end()))?;
    let document = document.get_ref();
    // A newer file may well have keys that are unknown here.
    document.get("version").map(check_version).transpose()?;
    check_keys(document, &["version", "handler"])?;
    let Some(handlers) = document.get("handler") else { return Ok(Vec::new()) };
    let misshapen =
        |value: &Spanned<_>| SpannedError::at(value.span().start, "start each handler with the line [[handler]]");
    let handlers = handlers.get_ref().as_array().ok_or_else(|| misshapen(handlers))?;
    let declaration = |handler: &Spanned<DeValue<'_>>| match handler.get_ref().as_table() {
        Some(keys) => declaration(keys, handler.span().start),
        None => Err(SpannedError::at(handler.span().start, "a handler has the keys kind, class and formula")),
    };
    handlers.iter().map(declaration).collect()
}

fn check_version(version: &Spanned<DeValue<'_>>) -> Result<(), SpannedError> {
    let cause = match version.get_ref().as_integer().and_then(|it| u64::from_str_radix(it.as_str(), it.radix()).ok()) {
        Some(VERSION) => return Ok(()),
        Some(0) | None => "`version` must be a whole number from 1 up".to_owned(),
        Some(newer) => format!("the file has format version {newer}, which is newer than this Vaterite's {VERSION}"),
    };
    Err(SpannedError::at(version.span().start, cause))
}

fn check_keys(table: &DeTable<'_>, known: &[&str]) -> Result<(), SpannedError> {
    match table.keys().filter(|key| !known.contains(&&**key.get_ref())).min_by_key(|key| key.span().start) {
        Some(key) => Err(SpannedError::at(key.span().start, unknown("key", key.get_ref(), known.iter().copied()))),
        None => Ok(()),
    }
}

fn declaration(keys: &DeTable<'_>, start: usize) -> Result<Declaration, SpannedError> {
    check_keys(keys, &["kind", "class", "table", "column", "formula"])?;
    let optional = |key: &str| keys.get(key).map(|value| text_of(key, value)).transpose();
    let required =
        |key| optional(key)?.ok_or_else(|| SpannedError::at(start, format!("this handler lacks the key `{key}`")));
    let kind = required("kind")?;
    let class = required("class")?;
    Ok(Declaration {
        kind,
        class,
        table: optional("table")?,
        column: optional("column")?,
        formula: required("formula")?,
    })
}

fn text_of(key: &str, value: &Spanned<DeValue<'_>>) -> Result<Spanned<String>, SpannedError> {
    let text = match value.get_ref() {
        DeValue::String(text) => text.clone(),
        DeValue::Integer(number) if key == "formula" => Cow::Owned(number.to_string()),
        DeValue::Float(number) if key == "formula" => Cow::Owned(number.to_string()),
        _ => return Err(SpannedError::at(value.span().start, format!("`{key}` must be text in quotes"))),
    };
    Ok(Spanned::new(value.span(), text.into_owned()))
}
