//! The environment that the options describe.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use vaterite_datafusion::{Error, Feedback, Optimizer, Options, Statistics, TableEnvironment, Trace};
use vaterite_metadata::{Provider, Providers};
use vaterite_planner::cost::formula_loader;
use vaterite_planner::{Budget, Planner};

use crate::arguments::Input;
use crate::commands::Figures;
use crate::failure::{Failure, warn};
use crate::interrupt::Interrupt;
use crate::script::Script;

pub(crate) async fn environment(
    input: &Input,
    trace: Trace,
    feedback: Option<&Feedback>,
    interrupt: &Interrupt,
) -> Result<Arc<TableEnvironment>, Failure> {
    let planner = input
        .disable_rule
        .iter()
        .try_fold(Planner::new(), |planner, rule| planner.without_rule(rule))
        .map_err(Error::from)?;
    let mut budget = Budget::default();
    (budget.search_steps, budget.time) = (input.search_budget, input.planning_budget);
    let planner = planner.with_cancellation(interrupt.cancellation());
    let planner = planner.with_cost_model(input.cost_model.into()).with_budget(budget).with_share(input.share.into());
    let mut options = Options::default().with_optimizer(input.optimizer.into()).with_backend(input.dispatch.into());
    if options.optimizer == Optimizer::Stock && (feedback.is_some() || !input.provider.is_empty()) {
        warn("the stock optimizer uses neither providers nor feedback");
    }
    options = options.with_csv_overrides(&input.csv)?;
    options.providers = providers(&input.provider, feedback)?;
    if let Some(partitions) = input.parallelism {
        options.session = options.session.with_target_partitions(partitions.into());
    }
    if let Some(bytes) = input.memory_limit {
        options.runtime =
            Some(RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).build_arc().map_err(Error::from)?);
    }
    (options.mode, options.state_ttl) = (input.mode.into(), input.state_ttl);
    let environment = Arc::new(TableEnvironment::new(options.with_planner(planner).with_trace(trace)));
    interrupt.watch(&environment);
    input.data.iter().try_for_each(|folder| environment.register_folder(folder))?;
    let Some(path) = &input.stats else {
        declare(&environment, &input.schema).await?;
        return Ok(environment);
    };
    let statistics = Statistics::read(path)?;
    environment.register_analyzed_tables(&statistics)?;
    declare(&environment, &input.schema).await?;
    for stale in environment.load_statistics(&statistics).await? {
        warn(format_args!("{}: {stale}; run `vaterite analyze` again", path.display()));
    }
    Ok(environment)
}

pub(crate) async fn declare(environment: &TableEnvironment, schemas: &[PathBuf]) -> Result<(), Failure> {
    for path in schemas {
        let schema = Script::read(path)?;
        for statement in &schema.statements {
            environment.declare(statement).await.map_err(schema.blame(statement))?;
        }
    }
    Ok(())
}

pub(crate) fn feedback(input: &Input, figures: Figures) -> Result<Option<Feedback>, Failure> {
    let Some(path) = &input.feedback else { return Ok(None) };
    if matches!(figures, Figures::Estimated) && !path.exists() {
        warn(format_args!("there is no feedback in {} yet; `explain --analyze` writes it", path.display()));
    }
    Ok(Some(Feedback::open(path)?))
}

fn providers(files: &[PathBuf], feedback: Option<&Feedback>) -> Result<Providers, Failure> {
    let stated = files.iter().map(|file| formula_loader().load(file)).collect::<Result<Vec<_>, _>>()?;
    Ok(Providers::new(stated.into_iter().chain(feedback.map(Feedback::provider)).chain([Provider::built_in()])))
}
