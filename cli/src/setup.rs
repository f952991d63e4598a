//! From the shared arguments to an environment's options and tables.

use std::path::{Path, PathBuf};

use vaterite_datafusion::{Feedback, Options, Statistics, TableEnvironment};
use vaterite_metadata::{Provider, Providers};
use vaterite_planner::cost::formula_loader;

use crate::arguments::{Input, Tables};
use crate::failure::{Failure, warn};
use crate::interrupt::Interrupt;
use crate::script::Script;

/// The options that `input` states, with a planner that a signal cancels.
pub fn options(input: &Input, feedback: Option<&Feedback>, interrupt: &Interrupt) -> Result<Options, Failure> {
    let mut options = Options::default().with_paths_as_tables().with_csv_overrides(&input.tables.csv)?;
    options.planner = options.planner.with_cancellation(interrupt.cancellation());
    options.providers = providers(&input.provider, feedback)?;
    if let Some(partitions) = input.parallelism {
        options.session = options.session.with_target_partitions(partitions.into());
    }
    Ok(options)
}

/// Registers `tables`, and loads the statistics file at `stats`.
pub async fn load_tables(environment: &TableEnvironment, tables: &Tables, stats: Option<&Path>) -> Result<(), Failure> {
    tables.data.iter().try_for_each(|folder| environment.register_folder(folder))?;
    let Some(path) = stats else { return declare(environment, &tables.schema).await };
    let statistics = Statistics::read(path)?;
    environment.register_analyzed_tables(&statistics)?;
    declare(environment, &tables.schema).await?;
    for stale in environment.load_statistics(&statistics).await? {
        warn(format_args!("{}: {stale}; run `vaterite analyze` again", path.display()));
    }
    Ok(())
}

async fn declare(environment: &TableEnvironment, schemas: &[PathBuf]) -> Result<(), Failure> {
    for path in schemas {
        let schema = Script::read(path)?;
        for statement in &schema.statements {
            environment.declare(statement).await.map_err(schema.blame(statement))?;
        }
    }
    Ok(())
}

fn providers(files: &[PathBuf], feedback: Option<&Feedback>) -> Result<Providers, Failure> {
    let stated = files.iter().map(|file| formula_loader().load(file)).collect::<Result<Vec<_>, _>>()?;
    Ok(Providers::new(stated.into_iter().chain(feedback.map(Feedback::provider)).chain([Provider::built_in()])))
}
