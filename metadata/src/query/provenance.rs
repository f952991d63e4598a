//! Which provider is behind an answer.

use std::any::TypeId;

use vaterite_algebra::{ClassId, NodeId};
use vaterite_jit::{Question, Step, Word};

use crate::{Host, Kind, Query, Result};

impl<H: Host> Query<'_, H> {
    /// The name of the provider whose handler gives the answer for `node` and `args`.
    ///
    /// A Rust handler that only passes on the rest of the chain does not count. It is `None` if every handler declines,
    /// if proven bounds leave no choice, and for a group that goes by its members. The node's handlers run again.
    pub fn provider_of<K: Kind<Value: PartialEq>>(&self, kind: K, node: NodeId, args: K::Args) -> Result<Option<&str>> {
        Ok(self.handler_of(kind, node, args)?.map(|(provider, _)| provider))
    }

    /// Like [`provider_of`](Self::provider_of), with the class that the handler was added for.
    pub fn handler_of<K>(&self, kind: K, node: NodeId, args: K::Args) -> Result<Option<(&str, ClassId)>>
    where
        K: Kind<Value: PartialEq>,
    {
        self.ask(kind, node, args.clone())?;
        let chain = &self.memo.chain;
        let Some(table) = self.table_of(TypeId::of::<K>()) else { return Ok(None) };
        let question = Question { node: node.get(), argument: self.values(table).intern::<K>(args) };
        let Some(class) = self.machine().class(question.node) else { return Ok(None) };
        let program = self.program(table, class);

        let held = |value| program.bounds().apply(Word::new(value, 0), |bound| self.number(bound, node.get()));
        if held(0.0).value == held(f64::MAX).value {
            return Ok(None);
        }
        let origins = chain.dispatcher(table).origins(self.plan.class(node));
        for ((position, step), handler) in program.steps().iter().enumerate().zip(origins) {
            let rest = || self.run_steps(table, question, program.steps(), position + 1);
            let word = self.attempt(table, question, step, position, rest);
            if word.is_declined() {
                continue;
            }
            let answer = self.deliver::<K>(table, word)?;
            if !matches!(step, Step::Call(_)) || answer != self.deliver::<K>(table, rest())? {
                return Ok(Some(handler));
            }
        }
        Ok(None)
    }
}
