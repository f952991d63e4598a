use std::fs;

use vaterite_datafusion::Feedback;

use crate::{Outcome, file_of};

/// A feedback file that is accepted can be saved, and what is saved is read back unchanged.
pub fn feedback(input: &[u8]) -> Outcome {
    let file = file_of(input);
    Feedback::open(&file).map_err(|refusal| refusal.to_string())?;
    let [first, second] = [(); 2].map(|()| {
        Feedback::new().save(&file).unwrap();
        fs::read(&file).unwrap()
    });
    assert_eq!(first, second);
    Ok(())
}
