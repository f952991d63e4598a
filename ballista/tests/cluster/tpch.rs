//! TPC-H on two executors, against stock DataFusion in this process.

use datafusion::prelude::{ParquetReadOptions, SessionContext};
use vaterite_datafusion::AnalyzeOptions;

use crate::processes::Processes;
use crate::{block_on, join_tree, lines, tpch_data};

/// Each joins at least three tables, and has no subquery for two planners to rewrite differently.
const PLAIN_JOINS: [i32; 6] = [3, 5, 7, 8, 9, 10];

/// The rows of the one query in `script`, and its joins.
async fn stock(context: &SessionContext, script: &str) -> (Vec<String>, String) {
    let mut found = None;
    for statement in script.split(';').map(str::trim).filter(|it| !it.is_empty()) {
        let frame = context.sql(statement).await.unwrap();
        if statement.starts_with("select") {
            let joins = join_tree::written(&frame.clone().into_optimized_plan().unwrap());
            found = Some((lines(&frame.collect().await.unwrap()), joins));
        }
    }
    found.unwrap()
}

#[test]
#[ignore = "starts a scheduler and two executors, and takes about a minute"]
fn all_queries_return_the_right_rows_by_our_order_of_joins() {
    block_on(async || {
        let data = tempfile::tempdir().unwrap();
        tpch_data::generate(data.path());
        let oracle = SessionContext::new();
        for table in tpch_data::TABLES {
            let path = data.path().join(table);
            oracle.register_parquet(table, path.to_str().unwrap(), ParquetReadOptions::default()).await.unwrap();
        }
        let processes = Processes::start(2);
        let cluster = processes.connect().await;
        let environment = cluster.environment();
        environment.register_folder(data.path()).unwrap();
        environment.declare_script(tpch_data::KEYS).await.unwrap();
        let statistics = environment.analyze(&AnalyzeOptions::default()).await.unwrap();
        assert!(environment.load_statistics(&statistics).await.unwrap().is_empty());

        let mut faults = Vec::new();
        let mut reordered = Vec::new();
        let mut on_both = 0;
        for (number, script) in tpch_data::queries() {
            let job = match cluster.run_script(&script).await {
                Ok(mut jobs) => jobs.remove(0),
                Err(error) => {
                    faults.push(format!("q{number}: {error}"));
                    continue;
                }
            };
            let rows = lines(&job.batches);
            let (expected, written) = stock(&oracle, &script).await;
            if rows != expected || expected.first().is_none_or(|row| row == "NULL") {
                faults.push(format!("q{number} gave {rows:?}\n  for {expected:?}, which must not be empty"));
            }

            let stages = cluster.stages(&job.id).await.unwrap();
            let executors = processes.executors_of(&job.id);
            let (ran, planned) = (join_tree::ran(&stages), join_tree::planned(&job.explanation.plan));
            if ran != planned {
                let record: String = stages.iter().map(|stage| format!("\n{stage}")).collect();
                faults.push(format!("q{number} ran as {ran}\n  and not as {planned}{record}"));
            }
            println!("q{number}: {} rows, {} stages, {executors} executors: {ran}", expected.len(), stages.len());
            reordered.extend((PLAIN_JOINS.contains(&number) && ran != written).then_some(number));
            on_both += usize::from(executors == 2);
        }
        println!("not in the written order: {reordered:?}; on both executors: {on_both}");
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        assert!(reordered.len() >= 3, "only {reordered:?} left the written order");
        assert!(on_both > 11, "only {on_both} queries ran on both executors");
    });
}
