//! Times eight sinks over one costly join: one by one, and as one job.

use std::process::ExitCode;
use std::time::Instant;

use vaterite_datafusion::{Options, TableEnvironment};
use vaterite_engine_benches::{Outcome, run_main};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;
const SINKS: usize = 8;

/// Eight million rows find their partners among four million, in no helpful order.
const TABLES: &str = "
    CREATE TABLE rides AS SELECT value * 7919 % 4000000 * 1009 AS rider, value % 97 AS minutes FROM range(8000000);
    CREATE TABLE riders AS SELECT value * 1009 AS id, value % 83 AS age, value % 1000 AS town FROM range(4000000);
    CREATE VIEW trips AS SELECT minutes, age, town FROM rides JOIN riders ON rider = id";

fn main() -> Outcome<ExitCode> {
    run_main(|| async {
        let (environment, folder) = (TableEnvironment::new(Options::default()), tempfile::tempdir()?);
        environment.run_script(TABLES).await?;
        let copy = |sink| {
            let query = format!(
                "SELECT town, count(*), sum(minutes) FROM trips WHERE (minutes + age) % {SINKS} = {sink} GROUP BY town"
            );
            format!("COPY ({query}) TO '{}/{sink}.parquet';", folder.path().display())
        };
        let one_by_one: String = (0..SINKS).map(copy).collect();
        let scripts = [format!("EXECUTE STATEMENT SET BEGIN {one_by_one} END"), one_by_one];

        let mut best = [f64::INFINITY; 2];
        for _ in 0..ROUNDS {
            for (script, best) in scripts.iter().zip(&mut best) {
                let start = Instant::now();
                environment.run_script(script).await?;
                *best = best.min(start.elapsed().as_secs_f64());
            }
        }
        println!("One job {:.2} s, one by one {:.2} s: {:.1}x", best[0], best[1], best[1] / best[0]);
        Ok(ExitCode::SUCCESS)
    })
}
