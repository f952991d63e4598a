//! Keeps the first rows of each partition of an order up to date.

mod window;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::UInt64Array;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use hashbrown::HashMap;
use indexmap::IndexMap;
use vaterite_algebra::{ChangeKind, ChangeKinds};

use self::window::WindowTopN;
use crate::changes::{Changes, Round};
use crate::exec::{Operator, StreamExec, only};
use crate::state::{Bytes, Codec, Encoded, Expiry, heap_bytes};
use crate::windows::OpenWindows;
use crate::{Clock, Time, WindowSpec};

/// What a top-N keeps.
#[derive(Clone, Debug)]
pub struct TopNSpec {
    /// The positions of the columns on which rows that are ranked together agree.
    pub partition_by: Vec<usize>,
    /// Their order.
    pub order_by: Vec<(usize, SortOptions)>,
    /// Which of two rows that tie comes first, if rows are only inserted. If not, their values decide.
    pub ties: Ties,
    /// The ranks that are output, from 0.
    pub ranks: Range<u64>,
    /// The columns of the input, and then, if there is one more, the rank from 1.
    pub schema: SchemaRef,
    /// What it emits. If that is inserts alone, rows are ranked as they arrive.
    pub kinds: ChangeKinds,
    /// If a window is among the columns that it partitions by, a partition is instead emitted when that closes.
    pub window: Option<WindowSpec>,
}

/// Which of two rows that tie comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ties {
    /// The one that arrived first.
    Earliest,
    /// The one that arrived last.
    Latest,
}

impl StreamExec {
    /// A top-N within each partition of `input`.
    pub fn top_n(clock: &Clock, input: Arc<Self>, spec: TopNSpec) -> Result<Arc<Self>> {
        let (below, only_inserts, time_to_live) =
            (input.schema(), input.kinds.is_insert_only(), clock.control().time_to_live);
        if let Some(windows) = spec.window.map(|window| OpenWindows::new(clock, window)) {
            return Self::of_operator("StreamTopN", vec![input], spec.schema.clone(), spec.kinds, move || {
                Ok(WindowTopN {
                    top: TopN::new(&below, spec.clone(), true, Expiry::new(None))?,
                    windows: windows.clone(),
                })
            });
        }
        Self::of_operator("StreamTopN", vec![input], spec.schema.clone(), spec.kinds, move || {
            // A limit that started anew would pass more rows than it may.
            let expiry = Expiry::new(time_to_live.filter(|_| !spec.partition_by.is_empty()));
            TopN::new(&below, spec.clone(), only_inserts, expiry)
        })
    }
}

/// A row's sort key, what breaks a tie, and the row.
type Ranked = (Bytes, u64, Bytes);

#[derive(Default)]
struct Partition {
    /// Each row with its number of copies. If rows are only inserted, those past the last rank are dropped.
    rows: BTreeMap<Ranked, u64>,
    arrivals: u64,
    touched: i64,
}

struct TopN {
    spec: TopNSpec,
    only_inserts: bool,
    has_rank: bool,
    /// For the partition's key, the sort key, and the row.
    codecs: [Codec; 3],
    partitions: HashMap<Bytes, Partition>,
    heap: usize,
    expiry: Expiry,
}

type Touched<'k> = IndexMap<&'k [u8], Vec<Bytes>, foldhash::fast::RandomState>;

/// The changes of one round, each with its rank from 1.
#[derive(Default)]
struct Output(Vec<(ChangeKind, Bytes, u64)>);

fn weight((order, _, row): &Ranked) -> usize {
    // A node of a B-tree is about two thirds full.
    size_of::<(Ranked, u64)>() * 3 / 2 + heap_bytes(order) + heap_bytes(row)
}

impl Partition {
    fn rows_at(&self, ranks: &Range<u64>) -> Vec<Bytes> {
        let rows = self.rows.iter().flat_map(|((.., row), &copies)| (0..copies).map(move |_| row));
        let [start, end] = [ranks.start, ranks.end].map(|rank| usize::try_from(rank).unwrap_or(usize::MAX));
        rows.take(end).skip(start).cloned().collect()
    }
}

impl TopN {
    fn new(input: &Schema, spec: TopNSpec, only_inserts: bool, expiry: Expiry) -> Result<Self> {
        let codecs = [
            Codec::of(input, spec.partition_by.clone())?,
            Codec::sorted(input, spec.order_by.clone())?,
            Codec::all(input)?,
        ];
        let has_rank = spec.schema.fields().len() > input.fields().len();
        Ok(Self { spec, only_inserts, has_rank, codecs, partitions: HashMap::new(), heap: 0, expiry })
    }

    fn partition(&mut self, key: &[u8], now: Time) -> &mut Partition {
        let partition = self.partitions.entry(key.into()).or_insert_with(|| {
            self.heap += heap_bytes(key);
            Partition::default()
        });
        partition.touched = now.nanoseconds();
        partition
    }

    /// A later row displaces none, so a count is all the state.
    fn number(&mut self, changes: &Changes, now: Time) -> Result<Changes> {
        let (keys, mut kept, mut ranks) = (self.codecs[0].keys(&changes.columns)?, Vec::new(), Vec::new());
        for position in 0..changes.len() {
            let partition = self.partition(keys.row(position), now);
            partition.arrivals += 1;
            let rank = partition.arrivals;
            if self.spec.ranks.contains(&(rank - 1)) {
                kept.push(position as u32);
                ranks.push(rank);
            }
        }
        let mut output = changes.selected(kept)?;
        output.columns.extend(self.has_rank.then(|| Arc::new(UInt64Array::from(ranks)) as _));
        Ok(output)
    }

    fn remove(&mut self, key: &[u8]) -> Option<Partition> {
        let partition = self.partitions.remove(key)?;
        self.heap -= heap_bytes(key) + partition.rows.keys().map(weight).sum::<usize>();
        Some(partition)
    }

    /// Takes in `changes`, and gives what each partition that they may have changed had output before.
    fn absorb<'k>(&mut self, changes: &Changes, keys: &'k Encoded, now: Time) -> Result<Touched<'k>> {
        let orders = self.codecs[1].keys(&changes.columns)?;
        let (rows, ranks, ties, only_inserts) =
            (self.codecs[2].rows(&changes.columns)?, self.spec.ranks.clone(), self.spec.ties, self.only_inserts);
        let mut before = Touched::default();
        let (mut added, mut freed) = (0, 0);
        for (position, kind) in changes.kinds.iter().enumerate() {
            let partition = self.partition(keys.row(position), now);
            partition.arrivals += u64::from(only_inserts);
            let tie = if ties == Ties::Latest { !partition.arrivals } else { partition.arrivals };
            let ranked: Ranked = (orders.row(position).into(), tie, rows.row(position).into());
            let is_full = only_inserts && partition.rows.len() as u64 >= ranks.end;
            if is_full && partition.rows.last_key_value().is_none_or(|(last, _)| *last < ranked) {
                continue;
            }
            before.entry(keys.row(position)).or_insert_with(|| partition.rows_at(&ranks));
            let copies = partition.rows.remove(&ranked).inspect(|_| freed += weight(&ranked)).unwrap_or(0);
            let copies = if kind.retracts() { copies.saturating_sub(1) } else { copies + 1 };
            if copies > 0 {
                added += weight(&ranked);
                partition.rows.insert(ranked, copies);
            }
            if is_full {
                freed += partition.rows.pop_last().map_or(0, |(last, _)| weight(&last));
            }
        }
        self.heap = self.heap + added - freed;
        Ok(before)
    }

    fn rank(&mut self, changes: &Changes, now: Time) -> Result<Changes> {
        let (keys, ranks, mut output) =
            (self.codecs[0].keys(&changes.columns)?, self.spec.ranks.clone(), Output::default());
        for (key, before) in self.absorb(changes, &keys, now)? {
            let partition = &self.partitions[key];
            let after = partition.rows_at(&ranks);
            if partition.rows.is_empty() {
                self.remove(key);
            }
            match self.has_rank || (self.spec.kinds.has_updates() && ranks.end - ranks.start == 1) {
                true => output.by_rank(before, after, ranks.start + 1),
                false => output.by_value(before, after),
            }
        }
        self.decoded(&output)
    }

    fn decoded(&self, output: &Output) -> Result<Changes> {
        let mut columns = self.codecs[2].decode(output.0.iter().map(|(_, row, _)| &**row))?;
        columns.extend(
            self.has_rank.then(|| Arc::new(UInt64Array::from_iter_values(output.0.iter().map(|it| it.2))) as _),
        );
        Ok(Changes { kinds: output.0.iter().map(|&(kind, ..)| kind).collect(), columns })
    }
}

impl Output {
    /// Updates each rank that has another row now.
    fn by_rank(&mut self, before: Vec<Bytes>, after: Vec<Bytes>, first: u64) {
        let (mut before, mut after) = (before.into_iter(), after.into_iter());
        for rank in first.. {
            match (before.next(), after.next()) {
                (Some(old), Some(new)) if old == new => {}
                (Some(old), Some(new)) => {
                    self.0.extend([(ChangeKind::UpdateBefore, old, rank), (ChangeKind::UpdateAfter, new, rank)])
                }
                (Some(old), None) => self.0.push((ChangeKind::Delete, old, rank)),
                (None, Some(new)) => self.0.push((ChangeKind::Insert, new, rank)),
                (None, None) => return,
            }
        }
    }

    /// Deletes the rows that have left, and inserts those that have come.
    fn by_value(&mut self, before: Vec<Bytes>, after: Vec<Bytes>) {
        for (kind, rows, others) in [(ChangeKind::Delete, &before, &after), (ChangeKind::Insert, &after, &before)] {
            let mut unmatched = HashMap::<&[u8], i64>::new();
            others.iter().for_each(|row| *unmatched.entry(row).or_default() += 1);
            for row in rows {
                let copies = unmatched.entry(row).or_default();
                *copies -= 1;
                self.0.extend((*copies < 0).then(|| (kind, row.clone(), 0)));
            }
        }
    }
}

impl Operator for TopN {
    fn step(&mut self, inputs: Vec<Round>) -> Result<Round> {
        let (changes, mut round) = only(inputs);
        if let Some(cutoff) = self.expiry.due(round.clock) {
            for (key, partition) in self.partitions.extract_if(|_, partition| partition.touched <= cutoff) {
                self.heap -= heap_bytes(&key) + partition.rows.keys().map(weight).sum::<usize>();
            }
        }
        round.changes = match self.spec.kinds.is_insert_only() {
            _ if changes.is_empty() => changes,
            true => self.number(&changes, round.clock)?,
            false => self.rank(&changes, round.clock)?,
        };
        if self.is_complete() {
            round.watermark = Time::END;
        }
        Ok(round)
    }

    fn state_bytes(&self) -> usize {
        self.heap + self.partitions.allocation_size()
    }

    fn is_complete(&self) -> bool {
        self.spec.kinds.is_insert_only()
            && self.spec.partition_by.is_empty()
            && self.partitions.values().any(|only| only.arrivals >= self.spec.ranks.end)
    }
}
