//! Stored rows, as the estimator uses them. Everything is decoded or computed on first use, and kept.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use hashbrown::HashMap;
use parking_lot::RwLock;
use vaterite_algebra::{ExprId, ExprKind, NO_ROW, Plan, RowSet, Sample, SampledColumn, Selection, with_stack};

use super::dense::Dense;
use super::file::arrays;
use super::hashing::{self, Family, NULL};
use super::record::{Link, Record};
use crate::evaluate::{self, Functions};

/// Texts that repeat so often on average are tested once each.
const LEAST_REPEATS: usize = 4;

pub(super) struct StoredSample {
    pub(super) record: Arc<Record>,
    /// For each column that the table has now, its position in the record.
    recorded: Vec<Option<usize>>,
    /// One for all samples that were loaded together. Links hold only among those.
    functions: Arc<Arc<dyn Functions>>,
    selection: Selection,
    columns: Vec<Column>,
    partners: RwLock<HashMap<Link, Option<Arc<[u32]>>>>,
}

#[derive(Default)]
struct Column {
    values: OnceLock<Option<ArrayRef>>,
    codes: OnceLock<Option<Arc<[u32]>>>,
    /// The text that each code stands for, if there are few.
    texts: OnceLock<Option<ArrayRef>>,
}

impl StoredSample {
    pub(super) fn new(record: Arc<Record>, recorded: Vec<Option<usize>>, functions: Arc<Arc<dyn Functions>>) -> Self {
        let columns = record.rows.iter().map(|_| Column::default()).collect();
        let selection = if record.is_stored_whole() { Selection::Whole } else { Selection::Random };
        Self { record, recorded, functions, selection, columns, partners: RwLock::default() }
    }

    /// One whose rows were never encoded. `record` has only their layout.
    pub(super) fn with_decoded(self, arrays: Vec<ArrayRef>, selection: Selection) -> Self {
        let column = |array| Column { values: OnceLock::from(Some(array)), ..Column::default() };
        Self { columns: arrays.into_iter().map(column).collect(), selection, ..self }
    }

    fn evaluate(&self, plan: &Plan, id: ExprId, columns: &[SampledColumn<'_>], count: usize) -> Option<ArrayRef> {
        let expr = plan.expr(id);
        if expr.is_volatile() || expr.has_subquery() {
            return None;
        }
        let read = expr.columns().as_slice().iter().map(|&id| gather(columns.iter().find(|it| it.id == id)?, count));
        evaluate::evaluate(&**self.functions, plan, id, read.collect::<Option<_>>()?, count)
    }

    fn true_rows(&self, plan: &Plan, id: ExprId, columns: &[SampledColumn<'_>], count: usize) -> Option<BooleanBuffer> {
        let expr = plan.expr(id);
        if let &[only] = expr.columns().as_slice()
            && let Some(rows) = true_texts(plan, id, columns.iter().find(|it| it.id == only)?, count)
        {
            return Some(rows);
        }
        let of_part = |&part: &ExprId| with_stack(|| self.true_rows(plan, part, columns, count));
        let by_parts = match expr.parts() {
            (ExprKind::And, parts) => parts.iter().map(of_part).reduce(|all, next| Some(&all? & &next?)).flatten(),
            (ExprKind::Or, parts) => parts.iter().map(of_part).reduce(|any, next| Some(&any? | &next?)).flatten(),
            _ => None,
        };
        // One part may fail on the rows that another keeps from it.
        by_parts.or_else(|| Some(evaluate::true_rows(self.evaluate(plan, id, columns, count)?.as_boolean_opt()?)))
    }

    fn texts(&self, column: usize) -> Option<&ArrayRef> {
        let recorded = self.recorded(column)?;
        let collect = || {
            let values = self.values(recorded).filter(|values| values.data_type().is_string())?;
            let codes = self.codes(column)?;
            let distinct = *codes.iter().max()? as usize + 1;
            let mut rows = (distinct * LEAST_REPEATS <= codes.len()).then(|| vec![None; distinct])?;
            codes.iter().zip(0..).for_each(|(&code, row)| rows[code as usize] = Some(row));
            take(values, &UInt32Array::from(rows), None).ok()
        };
        self.columns.get(recorded)?.texts.get_or_init(collect).as_ref()
    }

    fn of(sample: &dyn Sample) -> Option<&Self> {
        (sample as &dyn Any).downcast_ref()
    }

    pub(super) fn recorded(&self, position: usize) -> Option<usize> {
        *self.recorded.get(position)?
    }

    pub(super) fn values(&self, recorded: usize) -> Option<&ArrayRef> {
        let decode = || {
            let table = &self.record.entry.name;
            let field = self.record.schema.field(recorded);
            let decoded = arrays::decode(&self.record.rows[recorded]).ok();
            let fitting = decoded.filter(|it| it.len() == self.stored_rows() && it.data_type() == field.data_type());
            if fitting.is_none() {
                tracing::warn!(table, column = field.name(), "the sampled rows cannot be decoded");
            }
            fitting
        };
        self.columns.get(recorded)?.values.get_or_init(decode).as_ref()
    }

    fn stored_hashes(&self, recorded: &[usize]) -> Option<Vec<u64>> {
        hashing::of_columns(recorded.iter().map(|&column| self.values(column)).collect::<Option<Vec<_>>>()?).ok()
    }

    fn follow(&self, link: &Link, parent: &Self) -> Option<Arc<[u32]>> {
        let is_closed = parent.record.is_stored_whole() || self.record.entry.sample.as_ref()?.links.contains(link);
        let family = |sample: &Self, column: usize| Family::of(sample.record.schema.field(column).data_type());
        let mut pairs = link.columns.iter().zip(&link.parent_columns);
        if !is_closed || pairs.any(|(&own, &other)| family(self, own) != family(parent, other)) {
            return None;
        }
        if let (&[own], &[key]) = (&link.columns[..], &link.parent_columns[..])
            && let Some(partners) = Dense::of(parent.values(key)?).and_then(|keys| keys.partners(self.values(own)?))
        {
            return Some(partners);
        }
        let mut rows = HashMap::with_capacity(parent.stored_rows());
        for (hash, row) in parent.stored_hashes(&link.parent_columns)?.into_iter().zip(0u32..) {
            if hash != NULL && rows.insert(hash, row).is_some() {
                return None;
            }
        }
        Some(self.stored_hashes(&link.columns)?.iter().map(|hash| rows.get(hash).copied().unwrap_or(NO_ROW)).collect())
    }
}

impl Sample for StoredSample {
    fn stored_rows(&self) -> usize {
        self.record.entry.sample.as_ref().map_or(0, |layout| layout.stored_rows)
    }

    fn uniform_rows(&self) -> usize {
        self.record.entry.sample.as_ref().map_or(0, |layout| layout.uniform_rows)
    }

    fn selection(&self) -> Selection {
        self.selection
    }

    fn has_column(&self, column: usize) -> bool {
        self.recorded(column).is_some()
    }

    fn partners(&self, columns: &[usize], parent: &dyn Sample, parent_columns: &[usize]) -> Option<Arc<[u32]>> {
        let parent = Self::of(parent).filter(|parent| Arc::ptr_eq(&parent.functions, &self.functions))?;
        if columns.is_empty() || columns.len() != parent_columns.len() {
            return None;
        }
        let recorded =
            |sample: &Self, all: &[usize]| all.iter().map(|&it| sample.recorded(it)).collect::<Option<Vec<_>>>();
        let columns = recorded(self, columns)?;
        let parent_columns = recorded(parent, parent_columns)?;
        let link = Link::normalized(&columns, &parent.record.entry.name, &parent_columns);
        if let Some(known) = self.partners.read().get(&link) {
            return known.clone();
        }
        let found = self.follow(&link, parent);
        self.partners.write().entry(link).or_insert(found).clone()
    }

    fn codes(&self, column: usize) -> Option<Arc<[u32]>> {
        let recorded = self.recorded(column)?;
        let number = || {
            if let Some(dense) = Dense::of(self.values(recorded)?) {
                return Some(dense.codes());
            }
            let mut codes: HashMap<u64, u32> = HashMap::from_iter([(NULL, 0)]);
            let code = |hash| {
                let next = codes.len() as u32;
                *codes.entry(hash).or_insert(next)
            };
            Some(self.stored_hashes(&[recorded])?.into_iter().map(code).collect())
        };
        self.columns.get(recorded)?.codes.get_or_init(number).clone()
    }

    fn select(&self, plan: &Plan, predicate: ExprId, columns: &[SampledColumn<'_>], count: usize) -> Option<RowSet> {
        let selected = self.true_rows(plan, predicate, columns, count)?;
        Some(RowSet::from_words(selected.bit_chunks().iter_padded().take(count.div_ceil(64)).collect()))
    }

    fn hashes(&self, plan: &Plan, expr: ExprId, columns: &[SampledColumn<'_>], count: usize) -> Option<Vec<u64>> {
        hashing::of_column(&self.evaluate(plan, expr, columns, count)?).ok()
    }

    fn numbers(&self, plan: &Plan, expr: ExprId, columns: &[SampledColumn<'_>], count: usize) -> Option<Vec<f64>> {
        evaluate::numbers(&self.evaluate(plan, expr, columns, count)?)
    }
}

/// Tests each text of `column` once, and not once for each of `count` tuples.
fn true_texts(plan: &Plan, predicate: ExprId, column: &SampledColumn<'_>, count: usize) -> Option<BooleanBuffer> {
    let sample = StoredSample::of(column.sample)?;
    let expr = plan.expr(predicate);
    let texts = sample.texts(column.position).filter(|_| !expr.is_volatile() && !expr.has_subquery())?;
    let truths = evaluate::evaluate(&**sample.functions, plan, predicate, vec![texts.clone()], texts.len())?;
    let passes: Vec<bool> = evaluate::true_rows(truths.as_boolean_opt()?).iter().collect();
    let codes = sample.codes(column.position)?;
    // A missing row is NULL, whose code is 0.
    let is_passed = |row: usize| passes[codes.get(row).map_or(0, |&code| code as usize)];
    Some(match column.rows {
        Some(rows) => {
            let rows = rows.get(..count)?;
            BooleanBuffer::collect_bool(count, |tuple| is_passed(rows[tuple] as usize))
        }
        None => BooleanBuffer::collect_bool(count, is_passed),
    })
}

/// The column's value in each of `count` tuples.
fn gather(column: &SampledColumn<'_>, count: usize) -> Option<ArrayRef> {
    let sample = StoredSample::of(column.sample)?;
    let values = sample.values(sample.recorded(column.position)?)?;
    let Some(rows) = column.rows else {
        return (count <= values.len()).then(|| values.slice(0, count));
    };
    let rows = rows.get(..count)?;
    if rows.iter().any(|&row| row != NO_ROW && row as usize >= values.len()) {
        return None;
    }
    let present = || NullBuffer::new(BooleanBuffer::collect_bool(count, |tuple| rows[tuple] != NO_ROW));
    take(values, &UInt32Array::new(rows.to_vec().into(), rows.contains(&NO_ROW).then(present)), None).ok()
}

impl fmt::Debug for StoredSample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredSample")
            .field("table", &self.record.entry.name)
            .field("stored_rows", &self.stored_rows())
            .finish_non_exhaustive()
    }
}
