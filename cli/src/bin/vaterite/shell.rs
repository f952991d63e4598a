//! `shell`: a prompt, whose statements share one environment.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use vaterite::arguments::RowFormat;
use vaterite::failure::{Failure, note, report, warn};
use vaterite::interrupt::Interrupt;
use vaterite::script::Script;
use vaterite::signals::Signal;
use vaterite_datafusion::{Place, Statement, TableEnvironment, Trace};

use crate::arguments::LocalInput;
use crate::commands::{Figures, run_statement, warn_of_idle_handlers};
use crate::setup;

const PROMPT: &str = "vaterite> ";
const CONTINUATION: &str = "     ...> ";
const FAREWELLS: [&str; 5] = ["exit", "quit", "\\q", ".exit", ".quit"];

pub(crate) async fn shell(
    input: &LocalInput,
    format: RowFormat,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let mut script = Script::of(&input.shared)?;
    let feedback = setup::feedback(input, Figures::Estimated)?;
    let environment = setup::environment(input, Figures::Estimated, Trace::Off, feedback.as_ref(), interrupt).await?;
    let mut prompt = Prompt::new()?;
    loop {
        run_all(&environment, &script, format, interrupt, out).await?;
        if interrupt.has_stopped_streams() {
            break;
        }
        // Reading blocks, and a signal must still be able to end the command.
        let reading = tokio::task::spawn_blocking(move || (prompt.read(), prompt));
        let text;
        (text, prompt) = reading.await.map_err(Failure::other)?;
        let Some(text) = text.map_err(Failure::other)? else { break };
        script = Script::inline(&text);
    }
    warn_of_idle_handlers(input, &environment);
    Ok(())
}

/// Goes on after a statement that fails.
async fn run_all(
    environment: &TableEnvironment,
    script: &Script,
    format: RowFormat,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    for statement in script.statements.iter().take_while(|_| !interrupt.has_stopped_streams()) {
        let work = async |cancellation| {
            run_statement(environment, script, &statement.clone().with_cancellation(cancellation), format, out).await
        };
        let outcome = interrupt.around_statement(work).await;
        out.flush()?;
        match outcome {
            Ok(()) => {}
            Err(Failure::Interrupted(Signal::Interrupt)) => {
                note("the statement was cancelled");
                break;
            }
            Err(failure @ (Failure::ClosedPipe | Failure::Output(_) | Failure::Interrupted(_))) => return Err(failure),
            Err(failure) => report(failure),
        }
    }
    Ok(())
}

struct Prompt {
    editor: DefaultEditor,
    /// Only what a person types is kept.
    history: Option<PathBuf>,
}

impl Prompt {
    fn new() -> Result<Self, Failure> {
        let mut editor = DefaultEditor::new().map_err(Failure::other)?;
        let home = std::env::home_dir().filter(|_| io::stdin().is_terminal());
        let history = home.map(|home| home.join(".vaterite_history"));
        // The first time there is none.
        let _ = history.as_ref().map(|path| editor.load_history(path));
        if io::stdin().is_terminal() {
            note("end a statement with `;`, and the shell with Ctrl-D");
        }
        Ok(Self { editor, history })
    }

    /// The lines up to the end of a statement, unless the input has ended.
    fn read(&mut self) -> Result<Option<String>, ReadlineError> {
        let mut text = String::new();
        loop {
            let prompt = if text.is_empty() { PROMPT } else { CONTINUATION };
            match self.editor.readline(if io::stdin().is_terminal() { prompt } else { "" }) {
                Ok(line) if text.is_empty() && FAREWELLS.contains(&line.trim().trim_end_matches(';')) => {
                    return Ok(None);
                }
                Ok(line) => text += &(line + "\n"),
                Err(ReadlineError::Interrupted) => text.clear(),
                Err(ReadlineError::Eof) => return Ok(Some(text).filter(|text| !text.is_empty())),
                Err(other) => return Err(other),
            }
            if is_complete(&text) {
                self.remember(text.trim_end());
                return Ok(Some(text));
            }
        }
    }

    fn remember(&mut self, text: &str) {
        let Some(path) = self.history.as_ref().filter(|_| !text.is_empty()) else { return };
        if let Err(cause) = self.editor.add_history_entry(text).and_then(|_| self.editor.append_history(path)) {
            warn(format_args!("cannot write {}: {cause}", path.display()));
            self.history = None;
        }
    }
}

/// Whether a word on the next line would start a statement of its own.
fn is_complete(lines: &str) -> bool {
    let last = Statement::split(&format!("{lines}next")).pop();
    last.is_some_and(|it| it.place() == Place { line: lines.matches('\n').count() as u64 + 1, column: 1 })
}
