//! The plans of one script, in the chosen format.

use std::io::{self, Write};

use vaterite_datafusion::{Explanation, Trace};

use super::{dot, html, json, text};
use crate::arguments::PlanFormat;

pub(crate) struct PlanPrinter {
    format: PlanFormat,
    printed: usize,
}

impl PlanPrinter {
    pub(crate) fn new(format: PlanFormat) -> Self {
        Self { format, printed: 0 }
    }

    /// What the format shows, whatever was asked for.
    pub(crate) fn needed_trace(&self) -> Option<Trace> {
        matches!(self.format, PlanFormat::Html).then_some(Trace::Phases)
    }

    /// `place` says where the statement starts.
    pub(crate) fn print(&mut self, place: &str, explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
        self.printed += 1;
        match self.format {
            PlanFormat::Text => text::explanation(explanation, out),
            PlanFormat::Json => json::explanation(explanation, out),
            PlanFormat::Dot => dot::explanation(place, explanation, out),
            PlanFormat::Html => {
                if self.printed == 1 {
                    html::start(out)?;
                }
                html::explanation(place, explanation, out)
            }
        }
    }

    pub(crate) fn finish(self, out: &mut impl Write) -> io::Result<()> {
        match (self.format, self.printed) {
            (PlanFormat::Html, 0) => html::empty_page(out),
            (PlanFormat::Html, _) => html::end(out),
            (PlanFormat::Text | PlanFormat::Json | PlanFormat::Dot, _) => Ok(()),
        }
    }
}
