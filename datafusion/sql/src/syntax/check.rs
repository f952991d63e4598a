//! Parsing a statement without a catalog.

use datafusion::config::ConfigOptions;

use super::Marks;
use crate::{Result, Statement};

impl Statement {
    /// Parses it in the default dialect, with its hints and the members of a statement set. Nothing is looked up or run.
    pub fn check_syntax(&self) -> Result<()> {
        let config = ConfigOptions::new();
        let check = |statement: &Statement| Marks::put(statement, &mut statement.parse(&config)?).map(drop);
        let statements = self.members.as_deref().unwrap_or(std::slice::from_ref(self));
        self.stack_size()
            .run(|| statements.iter().try_for_each(|it| check(it).map_err(|fault| fault.or_at(it.place()))))
    }
}
