//! The environment that the options describe.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use vaterite::failure::{Failure, warn};
use vaterite::interrupt::Interrupt;
use vaterite::setup::{load_tables, options};
use vaterite_datafusion::{Error, Feedback, Optimizer, TableEnvironment, Trace};
use vaterite_planner::{Budget, Planner};

use crate::arguments::LocalInput;
use crate::commands::Figures;

pub(crate) async fn environment(
    input: &LocalInput,
    figures: Figures,
    trace: Trace,
    feedback: Option<&Feedback>,
    interrupt: &Interrupt,
) -> Result<Arc<TableEnvironment>, Failure> {
    let shared = &input.shared;
    let mut options = options(shared, feedback, interrupt)?;
    options.planner = configure_planner(options.planner, input)?;
    options.optimizer = input.optimizer.into();
    options.backend = input.dispatch.into();
    options.mode = input.mode.into();
    options.state_ttl = input.state_ttl;
    options.idle_time = input.idle_time;
    options.trace = trace;
    if let Figures::Actual(counting) = figures {
        options.counting = counting;
    }
    if options.optimizer == Optimizer::Stock && (feedback.is_some() || !shared.provider.is_empty()) {
        warn("the stock optimizer uses neither providers nor feedback");
    }
    if let Some(bytes) = input.memory_limit {
        options.runtime =
            Some(RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).build_arc().map_err(Error::from)?);
    }
    let environment = Arc::new(TableEnvironment::new(options));
    interrupt.watch(&environment);
    load_tables(&environment, &shared.tables, shared.stats.as_deref()).await?;
    Ok(environment)
}

fn configure_planner(planner: Planner, input: &LocalInput) -> Result<Planner, Error> {
    let planner = input.disable_rule.iter().try_fold(planner, |planner, rule| planner.without_rule(rule))?;
    let mut budget = Budget::default();
    budget.search_steps = input.search_budget;
    budget.time = input.planning_budget;
    Ok(planner.with_cost_model(input.cost_model.into()).with_budget(budget).with_share(input.share.into()))
}

pub(crate) fn feedback(input: &LocalInput, figures: Figures) -> Result<Option<Feedback>, Failure> {
    let Some(path) = &input.feedback else { return Ok(None) };
    if matches!(figures, Figures::Estimated) && !path.exists() {
        warn(format_args!("there is no feedback in {} yet; `explain --analyze` writes it", path.display()));
    }
    Ok(Some(Feedback::open(path)?))
}
