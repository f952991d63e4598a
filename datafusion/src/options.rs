//! How an environment plans.

use datafusion::prelude::SessionConfig;
use vaterite_metadata::{Backend, Providers};

/// The settings of a [`TableEnvironment`](crate::TableEnvironment).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Who plans.
    pub optimizer: Optimizer,
    /// How metadata calls are dispatched.
    pub backend: Backend,
    /// Who answers them.
    pub providers: Providers,
    /// DataFusion's own settings.
    pub session: SessionConfig,
}

/// Who plans queries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Optimizer {
    /// Vaterite's planner.
    #[default]
    Vaterite,
    /// DataFusion with its default rules, for comparison.
    Stock,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            optimizer: Optimizer::default(),
            backend: Backend::Jit,
            providers: Providers::built_in(),
            session: SessionConfig::new(),
        }
    }
}

impl Options {
    /// Chooses who plans.
    #[must_use]
    pub fn with_optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer, ..self }
    }

    /// Chooses how metadata calls are dispatched.
    #[must_use]
    pub fn with_backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Replaces the chain of metadata providers.
    #[must_use]
    pub fn with_providers(self, providers: Providers) -> Self {
        Self { providers, ..self }
    }

    /// Replaces DataFusion's settings.
    #[must_use]
    pub fn with_session(self, session: SessionConfig) -> Self {
        Self { session, ..self }
    }
}
