/// Why a plan could not be optimized.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A metadata question failed.
    #[error(transparent)]
    Metadata(#[from] vaterite_metadata::Error),
    /// A node is not well formed.
    #[error(transparent)]
    Algebra(#[from] vaterite_algebra::Error),
}

/// The result of planning.
pub type Result<T, E = Error> = std::result::Result<T, E>;
