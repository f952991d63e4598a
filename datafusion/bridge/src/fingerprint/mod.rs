//! Digests of what decides a node's rows, under which feedback keeps its counts.
//!
//! | File | Job |
//! |---|---|
//! | `signature` | the tables and predicates of a node |
//! | `label` | columns and expressions |
//! | `digest` | the hash |

mod digest;
mod label;
mod signature;

use vaterite_algebra::NodeId;
use vaterite_metadata::{ErrorKind, Provider, Providers, Query, Result};

pub use self::digest::Digest;
use self::signature::Signed;

const PROVIDER: &str = "feedback";

/// What a node's count is kept under.
#[derive(Clone, Copy, Debug)]
pub struct Fingerprint {
    /// Of its tables and predicates.
    pub digest: Digest,
    /// The rows of all its tables together, as far as their statistics say.
    pub table_rows: f64,
}

impl Fingerprint {
    /// It is `None` without the [`provider`] in the chain, too.
    pub fn of(query: &Query<'_>, node: NodeId) -> Result<Option<Self>> {
        match query.get(Signed, node) {
            Err(error) if matches!(error.kind(), ErrorKind::NoHandler { .. }) => Ok(None),
            signature => Ok(signature?.map(|it| Self { digest: it.digest(), table_rows: it.table_rows })),
        }
    }
}

/// The provider `feedback`, as far as it computes fingerprints.
pub fn provider() -> Provider {
    label::register(signature::register(Provider::new(PROVIDER)))
}

pub(crate) fn is_provided_by(providers: &Providers) -> bool {
    providers.names().any(|name| name == PROVIDER)
}
