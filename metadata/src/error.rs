//! Why a question has no answer. Not knowing is no error: unknown is a value.

use std::fmt;
use std::sync::Arc;

use vaterite_algebra::{ClassId, NodeId};

/// A failed question. Nothing is memoized for it, and the query stays usable.
#[derive(Clone, Debug)]
pub struct Error(Arc<ErrorKind>);

/// What went wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No provider in the chain has a handler for the class or an ancestor.
    #[error("no provider handles the metadata kind `{kind}` for the node class `{class}`")]
    NoHandler {
        /// The name of the kind.
        kind: &'static str,
        /// The class of the node.
        class: ClassId,
    },
    /// The host has no such node.
    #[error("the plan has no node {0}")]
    UnknownNode(NodeId),
    /// The host says that a node is of a class, but cannot show it as one.
    #[error("node {node} is said to be a `{class}`, but its operator is not one")]
    WrongClass {
        /// The node.
        node: NodeId,
        /// The class that the handler expects.
        class: &'static str,
    },
    /// A formula reads a field that its class does not declare.
    #[error("the node class `{class}` has no field `{name}`{}", .nearest.as_ref().map_or_else(String::new, |name| format!("; did you mean `{name}`?")))]
    UnknownField {
        /// The class that the formula is for.
        class: ClassId,
        /// The name asked for.
        name: String,
        /// The most similar name that exists.
        nearest: Option<String>,
    },
    /// A handler tried to invalidate a node, while answers that rest on it were being computed.
    #[error("node {0} cannot be invalidated while a question is being answered")]
    InvalidatedInHandler(NodeId),
    /// A formula or a plan is past a limit of the dispatcher.
    #[error("{0}")]
    Limit(String),
    /// A handler could not build a node.
    #[error(transparent)]
    Algebra(vaterite_algebra::Error),
    /// A handler failed for a reason of its own.
    #[error(transparent)]
    Handler(Box<dyn std::error::Error + Send + Sync>),
}

/// The result of a question.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of a handler's own, from a message or another error.
    pub fn handler(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        ErrorKind::Handler(cause.into()).into()
    }

    pub(crate) fn limit(cause: vaterite_jit::Error) -> Self {
        ErrorKind::Limit(cause.to_string()).into()
    }

    /// What went wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0
    }
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Arc::new(kind))
    }
}

impl From<vaterite_algebra::Error> for Error {
    fn from(error: vaterite_algebra::Error) -> Self {
        ErrorKind::Algebra(error).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}
