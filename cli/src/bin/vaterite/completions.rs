//! `completions`.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;
use vaterite::failure::Failure;

use crate::arguments::Arguments;

pub(crate) fn print(shell: Shell, out: &mut impl Write) -> Result<(), Failure> {
    // The generator panics if a write fails, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), env!("CARGO_BIN_NAME"), &mut script);
    Ok(out.write_all(&script)?)
}
