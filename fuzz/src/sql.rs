use vaterite_datafusion::{Place, Statement};

use crate::Outcome;

/// A script splits into statements in their order, and the place of a fault lies within the script. Nothing runs.
pub fn sql(input: &[u8]) -> Outcome {
    let script = String::from_utf8_lossy(input);
    let (lines, characters) = (script.split(['\n', '\r']).count() as u64, script.chars().count() as u64);
    let is_inside = |place: Place| (1..=lines).contains(&place.line) && (1..=characters + 1).contains(&place.column);
    let statements = Statement::split(&script);
    assert!(statements.is_sorted_by(|a, b| a.place() < b.place()));
    let mut outcome = Ok(());
    for statement in &statements {
        assert!(is_inside(statement.place()));
        if let Err(fault) = statement.check_syntax() {
            assert!(fault.place().is_none_or(is_inside), "{fault:?}");
            outcome = outcome.and(Err(fault.to_string()));
        }
    }
    outcome
}
