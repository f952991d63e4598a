//! DataFusion's errors about types name no column. These remarks name those that may be meant.

use datafusion::sql::sqlparser::tokenizer::Token;
use hashbrown::HashSet;
use vaterite_files::Origin;

use super::Interpreter;
use crate::{Error, Statement};

const MOST_COLUMNS_NAMED: usize = 3;

impl Interpreter<'_> {
    /// Of the columns of text that `statement` names, those that have numbers, dates or truth values too.
    pub(crate) fn remark_on_misfits(&self, statement: &Statement) -> Option<String> {
        self.remark(statement, |name, misfit| Some(format!("column `{name}` is text because of {}", misfit?)))
    }

    /// `error`, with such a remark if it is about text, or else with the names of the other columns of text.
    pub(crate) fn with_text_columns(&self, error: Error, statement: &Statement) -> Error {
        let plain = || self.remark(statement, |name, _| Some(format!("column `{name}` is text")));
        error.about_text(|| self.remark_on_misfits(statement).or_else(plain))
    }

    fn remark(&self, statement: &Statement, describe: fn(&str, Option<String>) -> Option<String>) -> Option<String> {
        let mut remarks = Vec::new();
        for table in self.opened.lock().iter() {
            for field in table.arrow_schema().fields().iter().filter(|field| field.data_type().is_string()) {
                let misfit = Origin::of(table).and_then(|origin| origin.misfit_in(field.name()));
                remarks.extend(describe(field.name(), misfit).map(|remark| (field.name().to_lowercase(), remark)));
            }
        }
        if remarks.is_empty() {
            return None;
        }
        let all = std::iter::once(statement).chain(statement.members.iter().flatten());
        let word = |token: &Token| if let Token::Word(word) = token { Some(word.value.to_lowercase()) } else { None };
        let words: HashSet<String> = all.flat_map(Statement::tokens).filter_map(|it| word(&it.token)).collect();
        let named = remarks.into_iter().filter(|(name, _)| words.contains(name)).map(|(_, remark)| remark);
        let named: Vec<_> = named.take(MOST_COLUMNS_NAMED).collect();
        (!named.is_empty()).then(|| named.join("; "))
    }
}
