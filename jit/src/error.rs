/// Why no code could be made or installed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Cranelift has no back end for this machine.
    #[error("Cranelift cannot generate code for this machine: {0}")]
    Unsupported(String),
    /// Cranelift failed, or the system denied executable memory.
    #[error("cannot make executable code: {0}")]
    Codegen(String),
    /// A formula or a program is not well formed.
    #[error("malformed program: {0}")]
    Malformed(&'static str),
}
