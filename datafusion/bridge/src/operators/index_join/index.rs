//! The loaded rows for one look-up.
//!
//! A value that fails may be guarded by another part of the condition. So its row is a candidate wherever the
//! restrictions that cannot fail allow, and the whole condition then decides whether there is an error.

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::common::Result;

use super::sorted::{Found, Restrictions, Search, Sorted};
use super::{Lookup, Restriction, Value};

pub(super) struct Index {
    /// The rows on which no value fails, by all restrictions.
    sound: Sorted,
    /// The others, by the restrictions that cannot fail.
    failing: Sorted,
}

/// One batch of probing rows, against one index.
pub(super) struct Searches {
    is_sound: BooleanArray,
    /// Of sound rows among sound ones.
    by_all: Search,
    /// Of failing rows among sound ones.
    of_failing: Search,
    among_failing: Search,
}

impl Lookup {
    fn whole(&self) -> Restrictions<'_> {
        (&self.ordered, self.far.as_ref())
    }

    fn safe(&self) -> Restrictions<'_> {
        (&self.ordered[..self.infallible], None)
    }

    /// The `operand` of each restriction, and the rows on which none fails. On the others, those that may are NULL.
    fn values(
        &self,
        operand: fn(&Restriction) -> &Value,
        batch: &RecordBatch,
    ) -> Result<(Vec<ArrayRef>, BooleanArray)> {
        let operands: Vec<&Value> = self.all().map(operand).collect();
        if let Ok(values) = evaluated(&operands, batch) {
            return Ok((values, vec![true; batch.num_rows()].into()));
        }
        let (safe, risky) = operands.split_at(self.infallible);
        let mut is_sound = Vec::with_capacity(batch.num_rows());
        find_failures(risky, batch, &mut is_sound);
        let is_sound = BooleanArray::from(is_sound);
        let mut values = evaluated(safe, batch)?;
        for operand in risky {
            values.push(operand.evaluate_selection(batch, &is_sound)?.into_array(batch.num_rows())?);
        }
        Ok((values, is_sound))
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
        let (values, is_sound) = lookup.values(|it| &it.sorted, loaded)?;
        let (sound, failing) = (0..loaded.num_rows() as u32).partition(|&row| is_sound.value(row as usize));
        Ok(Self {
            sound: Sorted::new(lookup.whole(), &values, sound)?,
            failing: Sorted::new(lookup.safe(), &values[..lookup.infallible], failing)?,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.sound.bytes() + self.failing.bytes()
    }

    /// Prepares to look up the rows of `batch`.
    pub(super) fn search(&self, lookup: &Lookup, batch: &RecordBatch) -> Result<Searches> {
        let (values, is_sound) = lookup.values(|it| &it.probing, batch)?;
        let safe = &values[..lookup.infallible];
        Ok(Searches {
            is_sound,
            by_all: self.sound.search(&values)?,
            of_failing: self.sound.search(safe)?,
            among_failing: self.failing.search(safe)?,
        })
    }

    /// Adds the candidates for the probing `row`.
    pub(super) fn find(&self, lookup: &Lookup, searches: &Searches, row: usize, found: &mut Found) {
        match searches.is_sound.value(row) {
            true => self.sound.find(lookup.whole(), &searches.by_all, row, found),
            false => self.sound.find(lookup.safe(), &searches.of_failing, row, found),
        }
        self.failing.find(lookup.safe(), &searches.among_failing, row, found);
    }
}
