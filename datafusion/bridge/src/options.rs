//! How statements are planned.

use vaterite_metadata::{Backend, Providers};
use vaterite_planner::Planner;

use crate::Counting;

/// The settings of the plug-in.
#[derive(Clone, Debug)]
pub struct Options {
    /// Who plans.
    pub optimizer: Optimizer,
    /// How metadata calls are dispatched.
    pub backend: Backend,
    /// Who answers them.
    pub providers: Providers,
    /// The phases, the rules and the cost model. It plans for the target partitions of DataFusion's settings.
    pub planner: Planner,
    /// How much `explain` records.
    pub trace: Trace,
    /// Which plan `explain_analyze` counts rows in.
    pub counting: Counting,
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

/// How much `explain` records of the way to a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trace {
    /// Only the finished plan.
    #[default]
    Off,
    /// Also the plan after each phase, and the rules that fired.
    Phases,
    /// Also the [`Reason`](crate::Reason)s for each node's estimate.
    Estimates,
    /// Both.
    All,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            optimizer: Optimizer::default(),
            backend: Backend::default(),
            providers: Providers::built_in(),
            planner: Planner::new(),
            trace: Trace::default(),
            counting: Counting::default(),
        }
    }
}

crate::planning_setters!(Options);

/// The setters of the fields of [`Options`], which the options of the SQL environment have too.
#[doc(hidden)]
#[macro_export]
macro_rules! planning_setters {
    ($options:ty) => {
        impl $options {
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

            /// Replaces the phases and rules.
            #[must_use]
            pub fn with_planner(self, planner: Planner) -> Self {
                Self { planner, ..self }
            }

            /// Chooses how much `explain` records.
            #[must_use]
            pub fn with_trace(self, trace: Trace) -> Self {
                Self { trace, ..self }
            }

            /// Chooses which plan `explain_analyze` counts rows in.
            #[must_use]
            pub fn with_counting(self, counting: Counting) -> Self {
                Self { counting, ..self }
            }
        }
    };
}
