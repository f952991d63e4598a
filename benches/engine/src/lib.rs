//! What the benchmarks that run queries share.

use std::error::Error;
use std::path::PathBuf;
use std::{fs, thread};

/// The result of a step of a benchmark.
pub type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// Unoptimized builds of DataFusion have large frames.
const STACK_BYTES: usize = 64 << 20;

/// Runs a benchmark on a runtime with a thread for each core.
pub fn run_main<T: Send + 'static, F: Future<Output = Outcome<T>>>(
    main: impl FnOnce() -> F + Send + 'static,
) -> Outcome<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || runtime.block_on(main()))?;
    worker.join().map_err(|_| "the benchmark panicked")?
}

/// The files among `paths`, and the `.sql` files of the folders among them, sorted. It fails if there are none.
pub fn query_files(paths: &[PathBuf]) -> Outcome<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<_>>>()?;
            files.extend(entries.into_iter().filter(|file| file.extension().is_some_and(|it| it == "sql")));
        } else {
            files.push(path.clone());
        }
    }
    files.sort();
    if files.is_empty() { Err("there is no .sql file".into()) } else { Ok(files) }
}
