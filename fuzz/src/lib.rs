//! What must hold of each parser, whatever its input. A function panics where that is broken, and otherwise gives the
//! parser's outcome. `scripts/fuzz` runs them under libFuzzer, and the tests replay `inputs/`.

mod feedback;
mod formulas;
mod sql;
mod statistics;

pub use self::feedback::feedback;
pub use self::formulas::formulas;
pub use self::sql::sql;
pub use self::statistics::statistics;

/// That an input was accepted, or the message with which it was refused.
pub type Outcome = Result<(), String>;

fn file_of(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}
