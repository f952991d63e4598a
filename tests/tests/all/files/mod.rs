//! Files as people save them.

mod changes;
mod csv;
mod large_csv;
mod names;
mod parquet;
mod written;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use vaterite_datafusion::{CsvOverride, Options};
use vaterite_tests::{Fixture, rows};

struct Folder(TempDir);

impl Folder {
    fn of(files: &[(&str, &[u8])]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, bytes)| fs::write(folder.path(name), bytes).unwrap());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn open_with(&self, options: Options) -> Fixture {
        let db = Fixture::with_options(options, "");
        db.environment.register_folder(self.0.path()).unwrap();
        db
    }

    fn open(&self) -> Fixture {
        self.open_with(Options::default())
    }
}

fn stating(overrides: &[&str]) -> Options {
    let overrides: Vec<CsvOverride> = overrides.iter().map(|text| text.parse().unwrap()).collect();
    Options::default().with_csv_overrides(&overrides).unwrap()
}

/// The rows of the last query, in the order in which they come.
#[track_caller]
fn result(db: &Fixture, script: &str) -> Vec<String> {
    rows(db.execute(script).last().unwrap())
}
