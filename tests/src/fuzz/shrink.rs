//! Makes a disagreement as small as it will go.

use super::queries::Query;
use super::setup::Setup;
use super::{Answers, Harness};
use crate::engine::Failure;

/// How many simpler queries are tried for one finding.
const ATTEMPTS: usize = 300;

/// A query and a planner on which the engines disagree.
pub(super) struct Mismatch {
    pub(super) query: Query,
    pub(super) setup: Setup,
    pub(super) answers: Answers,
}

impl Mismatch {
    pub(super) fn shrink(&mut self, harness: &mut dyn Harness) {
        // Each step would take as long as the time-out.
        if self.answers.actual != Err(Failure::Timeout) {
            self.shrink_query(harness);
            self.restore_rules(harness);
        }
    }

    fn shrink_query(&mut self, harness: &mut dyn Harness) {
        let mut variants = self.query.sql.variants();
        let mut position = 0;
        let mut misses = 0;
        for _ in 0..ATTEMPTS {
            if misses >= variants.len() {
                break;
            }
            position %= variants.len();
            let query = Query { sql: variants[position].clone(), ..self.query.clone() };
            if let Some(answers) = self.same_fault(harness, &query) {
                variants = query.sql.variants();
                misses = 0;
                self.query = query;
                self.answers = answers;
            } else {
                position += 1;
                misses += 1;
            }
        }
    }

    /// Switches on again each rule that makes no difference.
    fn restore_rules(&mut self, harness: &mut dyn Harness) {
        for position in (0..self.setup.rules_off.len()).rev() {
            let rule = self.setup.rules_off.remove(position);
            match self.same_fault(harness, &self.query) {
                Some(answers) => self.answers = answers,
                None => self.setup.rules_off.insert(position, rule),
            }
        }
    }

    /// Shrinking must not slip from one fault to another. Names and numbers in a message may change, though.
    fn same_fault(&self, harness: &mut dyn Harness, query: &Query) -> Option<Answers> {
        let found = harness.answers(query, &self.setup).ok().filter(Answers::differ)?;
        let gist = |it: &Failure| it.to_string().chars().filter(|c| c.is_alphabetic()).take(30).collect::<String>();
        let is_same = found.actual.as_ref().err().map(gist) == self.answers.actual.as_ref().err().map(gist);
        is_same.then_some(found)
    }
}
