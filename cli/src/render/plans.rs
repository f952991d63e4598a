//! The plans of one script, in the chosen format.

use std::io::{self, Write};

use vaterite_datafusion::{Explanation, Trace};

use super::{dot, html, json, text};
use crate::arguments::PlanFormat;

/// Prints the plans of a script, one after another.
pub struct PlanPrinter {
    format: PlanFormat,
    printed: usize,
}

impl PlanPrinter {
    /// A printer for `format`.
    pub fn new(format: PlanFormat) -> Self {
        Self { format, printed: 0 }
    }

    /// The trace that the format always shows, if any.
    pub fn needed_trace(&self) -> Option<Trace> {
        matches!(self.format, PlanFormat::Html).then_some(Trace::All)
    }

    /// Prints the plan of the statement that starts at `place`.
    pub fn print(&mut self, place: &str, explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
        self.printed += 1;
        match self.format {
            PlanFormat::Text => text::explanation(explanation, out),
            PlanFormat::Json => json::explanation(explanation, &json::Fields::new(), out),
            PlanFormat::Dot => dot::explanation(place, explanation, out),
            PlanFormat::Html => {
                if self.printed == 1 {
                    html::start(out)?;
                }
                html::explanation(place, explanation, out)
            }
        }
    }

    /// Ends the output, which for HTML closes the page.
    pub fn finish(self, out: &mut impl Write) -> io::Result<()> {
        match (self.format, self.printed) {
            (PlanFormat::Html, 0) => html::empty_page(out),
            (PlanFormat::Html, _) => html::end(out),
            (PlanFormat::Text | PlanFormat::Json | PlanFormat::Dot, _) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use vaterite_datafusion::{Options, Statement, TableEnvironment};
    use vaterite_metadata::{FormulaLoader, Providers};

    use super::{PlanFormat, PlanPrinter};

    #[tokio::test]
    async fn every_format_names_the_provider_of_an_override() {
        let file = "[[handler]]\nkind = 'row_count'\nclass = 'Filter'\nformula = '7'";
        let providers = Providers::built_in().with_first(FormulaLoader::new().parse("<a>&.toml", file).unwrap());
        let environment = TableEnvironment::new(Options::default().with_providers(providers));
        let query = Statement::split("SELECT * FROM range(100) WHERE value % 2 = 0").remove(0);
        let explanation = environment.explain(&query).await.unwrap().unwrap();
        for (format, expected) in [
            (PlanFormat::Text, "  [row_count by <a>&.toml]\n"),
            (PlanFormat::Json, r#""overrides":{"row_count":"<a>&.toml"}"#),
            (PlanFormat::Dot, r"\nrow_count by <a>&amp;.toml"),
            (PlanFormat::Html, ">row_count by &lt;a&gt;&amp;.toml</text>"),
            (PlanFormat::Html, "<dt>row_count</dt><dd>by &lt;a&gt;&amp;.toml</dd>"),
        ] {
            let mut out = Vec::new();
            PlanPrinter::new(format).print("<sql>:1:1", &explanation, &mut out).unwrap();
            assert!(String::from_utf8(out).unwrap().contains(expected), "{expected}");
        }
    }
}
