//! The feedback file: JSON, with a line for each entry, the oldest first. `docs/providers.md` has the layout.

use std::io;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use vaterite_bridge::fingerprint::{Digest, Fingerprint};
use vaterite_statistics::atomic;

use super::Observation;
use crate::{Error, Result};

const FORMAT: &str = "vaterite-feedback";
const VERSION: u32 = 1;

#[derive(Deserialize)]
struct File<Entries> {
    format: String,
    version: u32,
    entries: Entries,
}

#[derive(Deserialize)]
struct Entry {
    digest: String,
    rows: u64,
    table_rows: f64,
}

/// A file that does not exist yet has no entries.
pub(super) fn read(path: &Path) -> Result<Vec<Observation>> {
    match std::fs::read(path) {
        Ok(bytes) => decode(&bytes).map_err(|cause| Error::file(path, cause)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(cause) => Err(Error::file(path, cause)),
    }
}

fn decode(bytes: &[u8]) -> Result<Vec<Observation>, String> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let foreign = |cause: serde_json::Error| format!("it is not a whole feedback file: {cause}");
    match serde_json::from_str::<File<Option<IgnoredAny>>>(&text).map_err(foreign)? {
        File { format, .. } if format != FORMAT => return Err("it is not a feedback file".to_owned()),
        File { version: VERSION, .. } => {}
        File { version, .. } => return Err(format!("it has format version {version}; this Vaterite reads {VERSION}")),
    }
    let observation = |Entry { digest, rows, table_rows }| match u64::from_str_radix(&digest, 16) {
        Ok(bits) => Ok(Observation { key: Fingerprint { digest: Digest(bits), table_rows }, rows }),
        Err(_) => Err(format!("`{digest}` is not a digest")),
    };
    serde_json::from_str::<File<Vec<Entry>>>(&text).map_err(foreign)?.entries.into_iter().map(observation).collect()
}

pub(super) fn write<'a>(path: &Path, observations: impl Iterator<Item = &'a Observation>) -> Result<()> {
    let line = |Observation { key: Fingerprint { digest: Digest(bits), table_rows }, rows }: &Observation| {
        format!("\n{{\"digest\": \"{bits:016x}\", \"rows\": {rows}, \"table_rows\": {table_rows}}}")
    };
    // JSON has no infinity, and one such number would cost the whole file.
    let entries = observations.filter(|it| it.key.table_rows.is_finite()).map(line).collect::<Vec<_>>().join(",");
    let text = format!("{{\"format\": \"{FORMAT}\", \"version\": {VERSION}, \"entries\": [{entries}\n]}}\n");
    atomic::replace(path, &[text.as_bytes()]).map_err(|cause| Error::write(path, cause))
}
