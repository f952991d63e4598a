//! Fixtures for the tests that cross crates.

pub mod engine;
pub mod fuzz;
pub mod huge;
pub mod live;
pub mod slt;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion::prelude::SessionConfig;
use tokio::runtime::Runtime;
use vaterite_algebra::{NodeId, Plan, Table};
use vaterite_datafusion::{Error, Explanation, Options, QueryResult, Run, Statement, TableEnvironment};

/// Two small tables with NULLs and duplicates.
pub const PETS: &str = "
    CREATE TABLE owners (id INT PRIMARY KEY, name TEXT, town TEXT);
    INSERT INTO owners VALUES (1, 'Ann', 'Oslo'), (2, 'Bo', 'Oslo'), (3, 'Cy', NULL);
    CREATE TABLE pets (pet TEXT NOT NULL, owner INT, age INT);
    INSERT INTO pets VALUES ('cat', 1, 3), ('dog', 1, 5), ('eel', 2, NULL), ('fox', NULL, 3), ('gnu', 9, 7);";

/// An environment with blocking methods, which panic where a test expects no error.
pub struct Fixture {
    /// What is tested.
    pub environment: TableEnvironment,
    runtime: Runtime,
}

impl Fixture {
    /// An environment after `setup`.
    #[track_caller]
    pub fn new(setup: &str) -> Self {
        Self::with_options(Options::default(), setup)
    }

    /// Likewise. Plans are made for four partitions on every machine.
    #[track_caller]
    pub fn with_options(options: Options, setup: &str) -> Self {
        let environment = TableEnvironment::new(options.with_session(SessionConfig::new().with_target_partitions(4)));
        let fixture = Self { environment, runtime: Runtime::new().expect("threads can be started") };
        fixture.execute(setup);
        fixture
    }

    /// Waits for `future`.
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// Runs a script.
    #[track_caller]
    pub fn execute(&self, script: &str) -> Vec<QueryResult> {
        succeed(self.wait(self.environment.run_script(script)), script)
    }

    /// The error that a script ends in.
    #[track_caller]
    pub fn error(&self, script: &str) -> Error {
        self.wait(self.environment.run_script(script)).expect_err(script)
    }

    /// The plan of the last query of a script.
    #[track_caller]
    pub fn explain(&self, script: &str) -> Explanation {
        succeed(self.wait(self.environment.explain_script(script)), script).pop().expect("there is a query")
    }

    /// A query that Vaterite planned.
    #[track_caller]
    pub fn prepare(&self, sql: &str) -> Run {
        let run = succeed(self.wait(self.environment.run(&Statement::split(sql)[0])), sql).expect("it is a query");
        assert_eq!(run.fallback(), None, "{sql}");
        run
    }

    /// A plan, handed to DataFusion as it stands.
    #[track_caller]
    pub fn prepare_plan(&self, plan: &Plan, root: NodeId) -> Run {
        succeed(self.wait(self.environment.run_plan(plan, root)), &plan.show_tree(root))
    }

    /// A query as it was written.
    #[track_caller]
    pub fn import(&self, plan: &Plan, sql: &str) -> NodeId {
        succeed(self.wait(self.environment.import(plan, &Statement::split(sql)[0])), sql)
    }

    /// A table, to build plans on.
    #[track_caller]
    pub fn table(&self, name: &str) -> Arc<Table> {
        succeed(self.wait(self.environment.describe(name)), name)
    }

    /// The rows of `run` in their order, each with spaces between its values.
    #[track_caller]
    pub fn rows(&self, run: Run) -> Vec<String> {
        let physical = show(run.physical_plan());
        rows(&succeed(self.wait(run.collect()), &physical))
    }

    /// The rows of `run`, sorted as text.
    #[track_caller]
    pub fn sorted_rows(&self, run: Run) -> Vec<String> {
        let mut rows = self.rows(run);
        rows.sort();
        rows
    }

    /// Asserts the rows of a query that Vaterite plans. Their order counts if the query ends in an `ORDER BY`.
    #[track_caller]
    pub fn check(&self, sql: &str, expected: &[&str]) {
        assert_eq!(self.rows_for(sql, self.prepare(sql)), expected, "{sql}");
    }

    /// Asserts that, and that the query gives the same rows when it is imported and exported without any rewriting.
    #[track_caller]
    pub fn check_round_trip(&self, sql: &str, expected: &[&str]) {
        self.check(sql, expected);
        let plan = Plan::new();
        let run = self.prepare_plan(&plan, self.import(&plan, sql));
        assert_eq!(self.rows_for(sql, run), expected, "as written: {sql}");
    }

    #[track_caller]
    fn rows_for(&self, sql: &str, run: Run) -> Vec<String> {
        let is_ordered = sql.rsplit_once("ORDER BY").is_some_and(|(_, keys)| !keys.contains(')'));
        if is_ordered { self.rows(run) } else { self.sorted_rows(run) }
    }

    /// Writes the rows of a query to a Parquet file, in row groups of a hundred.
    #[track_caller]
    pub fn write_parquet(&self, path: &Path, sql: &str) {
        let result = self.execute(sql).remove(0);
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(100)).build();
        let file = File::create(path).expect("the folder exists");
        let mut writer = ArrowWriter::try_new(file, result.schema, Some(properties)).expect("Parquet has these types");
        result.batches.iter().try_for_each(|batch| writer.write(batch)).expect("the disk has room");
        writer.close().expect("the disk has room");
    }
}

/// The rows of `result`, each with spaces between its values.
pub fn rows(result: &QueryResult) -> Vec<String> {
    result.batches.iter().flat_map(rows_of).collect()
}

/// The rows of `batch`, each with spaces between its values.
pub fn rows_of(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::default().with_null("NULL");
    let format = |array| ArrayFormatter::try_new(array, &options).expect("every type can be shown");
    let columns: Vec<_> = batch.columns().iter().map(|array| format(&**array)).collect();
    let row = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(" ");
    (0..batch.num_rows()).map(row).collect()
}

/// DataFusion's plan as indented text.
pub fn show(plan: &Arc<dyn ExecutionPlan>) -> String {
    displayable(&**plan).indent(false).to_string()
}

#[track_caller]
fn succeed<T>(outcome: Result<T, Error>, context: &str) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{error}\nin: {context}"),
    }
}
