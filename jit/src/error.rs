/// Why no code could be made or installed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Cranelift has no back end for this machine.
    #[error("Cranelift cannot generate code for this machine: {0}")]
    Unsupported(String),
    /// The system denies this process executable memory.
    #[error("the system denies executable memory: {0}")]
    Denied(String),
    /// Cranelift failed, or there is no memory for the code.
    #[error("cannot make executable code: {0}")]
    Codegen(String),
    /// A formula or a program is not well formed.
    #[error("malformed program: {0}")]
    Malformed(&'static str),
}

impl Error {
    /// Whether no code at all can be had in this process. That has been logged as a warning, once.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Unsupported(_) | Self::Denied(_))
    }
}
