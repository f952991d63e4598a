//! Functions that the core calls but cannot evaluate.

use std::sync::Arc;

use crate::Handle;

/// A scalar, aggregate or window function. The core knows only what is declared here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function(Arc<Declaration>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Declaration {
    name: Box<str>,
    volatility: Volatility,
    nulls: NullBehavior,
    failure: Failure,
    implementation: Option<Handle>,
}

/// Whether equal arguments give equal results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Volatility {
    /// Always.
    Immutable,
    /// Within one query, as with `now()`.
    Stable,
    /// Not even then, as with `random()`.
    Volatile,
}

/// When a function returns NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NullBehavior {
    /// Nothing is promised.
    Unknown,
    /// Never, as with `count`.
    Never,
    /// Whenever an argument is NULL, and maybe at other times.
    Propagates,
    /// Exactly when all its arguments are NULL, as with `coalesce`.
    WhenAllNull,
}

/// Whether a function can raise an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Failure {
    /// It can, so it is kept from the rows that the query as written keeps from it.
    Possible,
    /// On no row, so a filter that calls it is pushed down freely.
    Never,
}

impl Function {
    /// An immutable function that promises nothing about NULLs or errors.
    pub fn new(name: &str) -> Self {
        Self(Arc::new(Declaration {
            name: name.into(),
            volatility: Volatility::Immutable,
            nulls: NullBehavior::Unknown,
            failure: Failure::Possible,
            implementation: None,
        }))
    }

    /// Declares its volatility.
    #[must_use]
    pub fn with_volatility(mut self, volatility: Volatility) -> Self {
        Arc::make_mut(&mut self.0).volatility = volatility;
        self
    }

    /// Declares when it returns NULL.
    #[must_use]
    pub fn with_nulls(mut self, nulls: NullBehavior) -> Self {
        Arc::make_mut(&mut self.0).nulls = nulls;
        self
    }

    /// Declares whether it can raise an error.
    #[must_use]
    pub fn with_failure(mut self, failure: Failure) -> Self {
        Arc::make_mut(&mut self.0).failure = failure;
        self
    }

    /// Attaches what the engine needs in order to call it.
    #[must_use]
    pub fn with_implementation(mut self, implementation: Handle) -> Self {
        Arc::make_mut(&mut self.0).implementation = Some(implementation);
        self
    }

    /// Its name. `count`, `sum`, `avg`, `min`, `max` and `row_number` must mean what SQL means by them.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether equal arguments give equal results.
    pub fn volatility(&self) -> Volatility {
        self.0.volatility
    }

    /// When it returns NULL.
    pub fn nulls(&self) -> NullBehavior {
        self.0.nulls
    }

    /// Whether it can raise an error.
    pub fn failure(&self) -> Failure {
        self.0.failure
    }

    /// What the engine attached. Without it, the engine finds the function by name.
    pub fn implementation(&self) -> Option<&Handle> {
        self.0.implementation.as_ref()
    }
}
