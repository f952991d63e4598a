//! Physical properties: what a search can require of a plan, and what an alternative delivers.

use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use vaterite_algebra::{Distribution, Exchange, Operator, Plan, Sort, SortKey};

/// The engine, or the way of running, that a node belongs to. Only a converter leads from one to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Convention(&'static str);

impl Convention {
    /// No algorithm is chosen yet.
    pub const LOGICAL: Self = Self("logical");
    /// The engine runs it on bounded input.
    pub const BATCH: Self = Self("batch");
    /// It turns changes of its input into changes of its result.
    pub const STREAM: Self = Self("stream");

    /// The convention of this name.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// Its name.
    pub const fn name(self) -> &'static str {
        self.0
    }
}

/// A physical property of your own. The type is the property, and a value is one way to have it.
///
/// No standard implementation delivers it, so give it an [enforcer](super::Implementation::enforcer).
pub trait Trait: Any + Debug + Eq + Send + Sync {
    /// Whether a plan with this value also serves where `required` is.
    fn satisfies(&self, required: &Self) -> bool {
        self == required
    }
}

trait ErasedTrait: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn ErasedTrait) -> bool;
    fn serves(&self, required: &dyn ErasedTrait) -> bool;
}

impl<T: Trait> ErasedTrait for T {
    fn equals(&self, other: &dyn ErasedTrait) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }

    fn serves(&self, required: &dyn ErasedTrait) -> bool {
        (required as &dyn Any).downcast_ref().is_some_and(|required| self.satisfies(required))
    }
}

/// At most one value of each type.
#[derive(Clone, Debug, Default)]
struct Custom(Vec<Arc<dyn ErasedTrait>>);

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().all(|own| other.0.iter().any(|theirs| own.equals(&**theirs)))
    }
}

impl Eq for Custom {}

impl Hash for Custom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
    }
}

/// A convention, a distribution, an order within each partition, and any [`Trait`]s of your own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Traits {
    convention: Convention,
    distribution: Distribution,
    collation: Vec<SortKey>,
    custom: Custom,
}

impl Traits {
    /// Nothing but `convention`.
    pub fn of(convention: Convention) -> Self {
        Self { convention, distribution: Distribution::Any, collation: Vec::new(), custom: Custom::default() }
    }

    /// Nothing but [`Convention::BATCH`].
    pub fn batch() -> Self {
        Self::of(Convention::BATCH)
    }

    /// The convention.
    pub fn convention(&self) -> Convention {
        self.convention
    }

    /// How rows are spread over partitions.
    pub fn distribution(&self) -> &Distribution {
        &self.distribution
    }

    /// The order within each partition.
    pub fn collation(&self) -> &[SortKey] {
        &self.collation
    }

    /// The value of your trait `T`, if there is one.
    pub fn get<T: Trait>(&self) -> Option<&T> {
        self.custom.0.iter().find_map(|value| (&**value as &dyn Any).downcast_ref())
    }

    /// The same in another convention.
    pub fn with_convention(self, convention: Convention) -> Self {
        Self { convention, ..self }
    }

    /// The same with another distribution.
    pub fn with_distribution(self, distribution: Distribution) -> Self {
        Self { distribution, ..self }
    }

    /// The same with another order.
    pub fn with_collation(self, collation: Vec<SortKey>) -> Self {
        Self { collation, ..self }
    }

    /// The same with `value` for your trait `T`.
    pub fn with<T: Trait>(self, value: T) -> Self {
        let mut traits = self.without::<T>();
        traits.custom.0.push(Arc::new(value));
        traits
    }

    /// The same without your trait `T`.
    pub fn without<T: Trait>(mut self) -> Self {
        self.custom.0.retain(|value| !(&**value as &dyn Any).is::<T>());
        self
    }

    /// Whether a plan with these traits serves where `required` are.
    pub fn satisfies(&self, required: &Self) -> bool {
        self.convention == required.convention
            && self.distribution.satisfies(&required.distribution)
            && self.collation.starts_with(&required.collation)
            && required.custom.0.iter().all(|wanted| self.custom.0.iter().any(|own| own.serves(&**wanted)))
    }

    pub(super) fn describe(&self, plan: &Plan) -> String {
        let mut parts = vec![format!("convention {}", self.convention.0)];
        if self.distribution != Distribution::Any {
            parts.push(format!("distribution {}", Exchange::new(self.distribution.clone()).describe(plan)));
        }
        if !self.collation.is_empty() {
            parts.push(format!("order [{}]", Sort::new(self.collation.clone()).describe(plan)));
        }
        parts.extend(self.custom.0.iter().map(|value| format!("{value:?}")));
        parts.join(", ")
    }
}
