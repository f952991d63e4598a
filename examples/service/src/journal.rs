//! What the parts of the service were asked to do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

/// A log and a count of billed rows, which all its clones share.
#[derive(Clone, Debug, Default)]
pub struct Journal {
    lines: Arc<Mutex<Vec<String>>>,
    billed_rows: Arc<AtomicUsize>,
}

impl Journal {
    pub fn note(&self, line: String) {
        self.lines.lock().push(line);
    }

    pub fn bill(&self, rows: usize) {
        self.billed_rows.fetch_add(rows, Ordering::Relaxed);
    }

    /// What happened since the last call.
    pub fn take(&self) -> Vec<String> {
        let mut lines = std::mem::take(&mut *self.lines.lock());
        let billed = self.billed_rows.swap(0, Ordering::Relaxed);
        lines.extend((billed > 0).then(|| format!("billed {billed} rows")));
        lines
    }
}
