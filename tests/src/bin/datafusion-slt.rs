//! Runs DataFusion's sqllogictest files with Vaterite and without, and prints the records that only stock gets right.
//!
//! `scripts/datafusion-slt` fetches the files, and passes their folder.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

use clap::Parser;
use vaterite_tests::engine::DEFAULT_TIMEOUT;
use vaterite_tests::slt::suite::{Agreement, TestFile};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const STOCK_FAULTS: &str = include_str!("../../cases/stock-faults.txt");

/// Exits with 1 if a record is right under stock DataFusion alone, unless it is known to expect a fault of stock.
#[derive(Parser)]
struct Arguments {
    /// The folder `test_files` of the crate datafusion-sqllogictest
    folder: PathBuf,
    /// Run only the files whose path in that folder holds one of these
    filters: Vec<String>,
    /// The time that one record may take
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT.as_secs())]
    timeout: u64,
    /// Also run the files whose data is missing, for their other records
    #[arg(long)]
    all_files: bool,
    /// Also print the records with equivalent rows, and those that run where an error is expected
    #[arg(long)]
    verbose: bool,
}

impl Arguments {
    fn selects(&self, file: &Path) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| file.to_string_lossy().contains(filter))
    }

    fn prints(&self, agreement: Agreement) -> bool {
        agreement == Agreement::OnlyStock
            || (self.verbose && matches!(agreement, Agreement::Equivalent | Agreement::Accepted))
    }
}

fn main() -> ExitCode {
    run(&Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("datafusion-slt: {error}");
        ExitCode::from(2)
    })
}

fn run(arguments: &Arguments) -> Result<ExitCode, Box<dyn Error>> {
    // Records are then reported by short paths.
    env::set_current_dir(&arguments.folder).map_err(|error| format!("{}: {error}", arguments.folder.display()))?;
    let mut paths = slt_files(Path::new("."))?;
    paths.retain(|path| arguments.selects(path));
    paths.sort();

    let mut counts: BTreeMap<Agreement, usize> = BTreeMap::new();
    let mut left_out = 0;
    let mut recorded_faults = 0;
    for path in &paths {
        let file = TestFile::read(path)?;
        if file.lacks_data() && !arguments.all_files {
            left_out += 1;
            continue;
        }
        eprintln!("{}", path.display());
        for comparison in file.compare(Duration::from_secs(arguments.timeout))? {
            if comparison.agreement == Agreement::OnlyStock && expects_a_fault(&comparison.details) {
                recorded_faults += 1;
                continue;
            }
            *counts.entry(comparison.agreement).or_default() += 1;
            if arguments.prints(comparison.agreement) {
                println!("{}: {}\n", comparison.agreement, comparison.details.trim_end());
            }
        }
    }
    println!("{} files were run, and {left_out} left out for missing data", paths.len() - left_out);
    if paths.len() == left_out {
        return Err("there is no file to run".into());
    }
    for (agreement, count) in &counts {
        println!("{count:>6} {agreement}");
    }
    println!("{recorded_faults:>6} expect a fault of stock");
    Ok(if counts.contains_key(&Agreement::OnlyStock) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The `details` of a record start with its place.
fn expects_a_fault(details: &str) -> bool {
    let Some((file, line)) = details.lines().next().and_then(|place| place.trim_start_matches("./").split_once(':'))
    else {
        return false;
    };
    STOCK_FAULTS.lines().any(|entry| {
        let mut words = entry.split(' ');
        words.next() == Some(file) && words.next().is_some_and(|lines| lines.split(',').any(|it| it == line))
    })
}

fn slt_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(slt_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "slt") {
            files.push(path);
        }
    }
    Ok(files)
}
