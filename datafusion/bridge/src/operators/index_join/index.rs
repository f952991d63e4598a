//! The loaded rows for one look-up.
//!
//! A value that fails may be guarded by another part of the condition. So its row is a candidate wherever the
//! restrictions that cannot fail allow, and the whole condition then decides whether there is an error.

use std::sync::OnceLock;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::common::Result;

use super::sorted::{Found, Search, Sorted};
use super::{Lookup, Restriction, Value};

pub(super) struct Index {
    loaded: RecordBatch,
    /// The rows on which no value fails.
    sound: Sorted,
    /// The others, if there are any, for the safe look-up.
    failing: Option<Sorted>,
    /// All rows for the safe look-up, once a probing row has failed.
    all: OnceLock<Sorted>,
}

/// One batch of probing rows, against one index.
pub(super) struct Searches {
    is_sound: BooleanArray,
    among_sound: Search,
    among_failing: Option<Search>,
    among_all: Option<Search>,
}

type Operand = fn(&Restriction) -> &Value;
const SORTED: Operand = |it| &it.sorted;
const PROBING: Operand = |it| &it.probing;

impl Lookup {
    /// The `operand` of each restriction, and the rows on which none fails. On the others, they are NULL.
    fn values(&self, operand: Operand, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, BooleanArray)> {
        let operands: Vec<&Value> = self.all().map(operand).collect();
        let whole = evaluated(&operands, batch);
        if whole.is_ok() || self.safe.is_none() {
            return Ok((whole?, vec![true; batch.num_rows()].into()));
        }
        let mut is_sound = Vec::with_capacity(batch.num_rows());
        find_failures(&operands, batch, &mut is_sound);
        let is_sound = BooleanArray::from(is_sound);
        let on_sound = |operand: &&Value| operand.evaluate_selection(batch, &is_sound)?.into_array(batch.num_rows());
        Ok((operands.iter().map(on_sound).collect::<Result<_>>()?, is_sound))
    }

    fn sort(&self, loaded: &RecordBatch, rows: Vec<u32>) -> Result<Sorted> {
        Sorted::new(self, &self.values(SORTED, loaded)?.0, rows)
    }
}

fn evaluated(operands: &[&Value], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    operands.iter().map(|operand| operand.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

/// Appends for each row whether `operands` can be evaluated on it, by halving the rows as long as they cannot.
fn find_failures(operands: &[&Value], batch: &RecordBatch, is_sound: &mut Vec<bool>) {
    let rows = batch.num_rows();
    let are_all_sound = evaluated(operands, batch).is_ok();
    if are_all_sound || rows <= 1 {
        return is_sound.resize(is_sound.len() + rows, are_all_sound);
    }
    find_failures(operands, &batch.slice(0, rows / 2), is_sound);
    find_failures(operands, &batch.slice(rows / 2, rows - rows / 2), is_sound);
}

impl Index {
    pub(super) fn new(lookup: &Lookup, loaded: &RecordBatch) -> Result<Self> {
        let (values, is_sound) = lookup.values(SORTED, loaded)?;
        let (sound, failing): (_, Vec<_>) =
            (0..loaded.num_rows() as u32).partition(|&row| is_sound.value(row as usize));
        let safe = lookup.safe.as_ref().filter(|_| !failing.is_empty());
        Ok(Self {
            loaded: loaded.clone(),
            sound: Sorted::new(lookup, &values, sound)?,
            failing: safe.map(|safe| safe.sort(loaded, failing)).transpose()?,
            all: OnceLock::new(),
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.sound.bytes() + self.failing.as_ref().map_or(0, Sorted::bytes)
    }

    /// Prepares to look up the rows of `batch`.
    pub(super) fn search(&self, lookup: &Lookup, batch: &RecordBatch) -> Result<Searches> {
        let (values, is_sound) = lookup.values(PROBING, batch)?;
        let (mut among_failing, mut among_all) = (None, None);
        if let Some(safe) = &lookup.safe {
            if is_sound.false_count() > 0 && self.all.get().is_none() {
                let all = safe.sort(&self.loaded, (0..self.loaded.num_rows() as u32).collect())?;
                self.all.get_or_init(|| all);
            }
            let search = |sorted: &Sorted| sorted.search(&safe.values(PROBING, batch)?.0);
            among_failing = self.failing.as_ref().map(search).transpose()?;
            among_all = self.all.get().map(search).transpose()?;
        }
        Ok(Searches { is_sound, among_sound: self.sound.search(&values)?, among_failing, among_all })
    }

    /// Adds the candidates for the probing `row`.
    pub(super) fn find(&self, lookup: &Lookup, searches: &Searches, row: usize, found: &mut Found) {
        let others = if searches.is_sound.value(row) {
            self.sound.find(lookup, &searches.among_sound, row, found);
            self.failing.as_ref().zip(searches.among_failing.as_ref())
        } else {
            self.all.get().zip(searches.among_all.as_ref())
        };
        if let Some(((sorted, search), safe)) = others.zip(lookup.safe.as_ref()) {
            sorted.find(safe, search, row, found);
        }
    }
}
