//! A relation as a subset of one table's stored rows.

use std::sync::Arc;

use vaterite_algebra::{ColumnId, ColumnSet, ExprId, NO_ROW, Plan, RowSet, Sample, SampledColumn, Scan, Selection};

use super::cache::{ColumnPath, Path, PerRow};
use crate::Query;
use crate::estimation::defaults;

/// A relation with at most one row for each row of a root table, seen on that table's stored rows.
#[derive(Clone, Debug)]
pub(crate) struct View {
    /// The root first.
    members: Vec<Member>,
    /// Computed columns, in terms of the members' columns.
    computed: Vec<(ColumnId, ExprId)>,
    passing: Arc<RowSet>,
    /// How many of the first stored rows are counted: all if the table is stored whole, and else the uniform sample.
    counted_rows: usize,
    /// The share of the root table that those are.
    coverage: f64,
    /// The rows that the built-in estimates give. A provider's say shows as the ratio to this.
    own_rows: f64,
}

/// The lowest `count` of some rows, which stand for the share `coverage` of their relation.
#[derive(Clone, Copy)]
pub(super) struct Uniform {
    pub(super) count: usize,
    pub(super) coverage: f64,
}

/// One occurrence of a table.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) sample: Arc<dyn Sample>,
    columns: Arc<[(ColumnId, usize)]>,
    /// The partners that lead from a stored row of the root to one of this table.
    pub(super) path: Path,
}

impl Member {
    pub(super) fn position(&self, column: ColumnId) -> Option<usize> {
        self.columns
            .iter()
            .find(|(id, _)| *id == column)
            .map(|&(_, position)| position)
            .filter(|&at| self.sample.has_column(at))
    }
}

#[inline]
pub(super) fn follow(path: &[PerRow], row: u32) -> u32 {
    path.iter().fold(row, |row, partners| partners.0.get(row as usize).copied().unwrap_or(NO_ROW))
}

/// One past the last partner, unless a row has none.
fn reach(partners: &[u32]) -> Option<usize> {
    Some(partners.iter().copied().fold(0, u32::max).checked_add(1)? as usize)
}

/// Step by step for all rows, so that their loads overlap.
pub(super) fn follow_all(path: &[PerRow], mut rows: Vec<u32>) -> Vec<u32> {
    for PerRow(partners) in path {
        rows.iter_mut().for_each(|row| *row = partners.get(*row as usize).copied().unwrap_or(NO_ROW));
    }
    rows
}

impl View {
    pub(super) fn of_scan(scan: &Scan) -> Option<Self> {
        let statistics = &scan.table.statistics;
        let sample = statistics.sample.clone()?;
        let rows = statistics.rows.unwrap_or(defaults::TABLE_ROWS);
        let passing = Arc::new(RowSet::all(sample.stored_rows()));
        let counted_rows =
            if sample.selection() == Selection::Whole { sample.stored_rows() } else { sample.uniform_rows() };
        let members = vec![Member { sample, columns: scan.columns[..].into(), path: Vec::new() }];
        (counted_rows > 0).then(|| Self {
            members,
            computed: Vec::new(),
            passing,
            counted_rows,
            coverage: (counted_rows as f64 / rows).min(1.0),
            own_rows: rows,
        })
    }

    pub(super) fn root(&self) -> &Member {
        &self.members[0]
    }

    pub(super) fn members(&self) -> &[Member] {
        &self.members
    }

    /// The stored rows of the root that are in the relation.
    pub(super) fn passing(&self) -> &Arc<RowSet> {
        &self.passing
    }

    pub(super) fn coverage(&self) -> f64 {
        self.coverage
    }

    pub(super) fn own_rows(&self) -> f64 {
        self.own_rows
    }

    /// Whether the sample may have missed what is common.
    pub(super) fn is_of_blocks(&self) -> bool {
        self.root().sample.selection() == Selection::Blocks
    }

    /// How many of `rows` are counted.
    pub(super) fn count(&self, rows: &RowSet) -> usize {
        rows.count_below(self.counted_rows)
    }

    /// The uniform sample among `rows`, or all that are counted if those are no more than it could have.
    pub(super) fn uniform(&self, rows: &RowSet) -> Uniform {
        let uniform_rows = self.root().sample.uniform_rows();
        match self.count(rows) {
            counted if counted <= uniform_rows => Uniform { count: counted, coverage: self.coverage },
            _ => Uniform {
                count: rows.count_below(uniform_rows),
                coverage: self.coverage * uniform_rows as f64 / self.counted_rows as f64,
            },
        }
    }

    /// What `evaluate` makes of `expr`, in terms of the members' columns, on the stored `rows` of the root.
    pub(super) fn on_rows<T>(
        &self,
        plan: &Plan,
        expr: ExprId,
        rows: &[u32],
        evaluate: impl FnOnce(&dyn Sample, ExprId, &[SampledColumn<'_>]) -> Option<T>,
    ) -> Option<T> {
        let expr = self.expanded(plan, expr)?;
        let mut gathered: Vec<(&Path, Vec<u32>)> = Vec::new();
        let mut found = Vec::new();
        for column in plan.expr(expr).columns() {
            let (member, position) = self.find(column)?;
            let step = gathered.iter().position(|(path, _)| **path == member.path).unwrap_or_else(|| {
                gathered.push((&member.path, follow_all(&member.path, rows.to_vec())));
                gathered.len() - 1
            });
            found.push((column, member, position, step));
        }
        let columns = found
            .iter()
            .map(|&(id, member, at, step)| SampledColumn::new(id, &*member.sample, at, Some(&gathered[step].1)));
        evaluate(&*self.root().sample, expr, &columns.collect::<Vec<_>>())
    }

    /// The part of the relation that `passing` stands for, which is estimated at `share` of it.
    pub(super) fn narrowed(&self, passing: Arc<RowSet>, share: f64) -> Self {
        Self { passing, own_rows: (self.own_rows * share).max(self.own_rows.min(1.0)), ..self.clone() }
    }

    pub(super) fn with_computed(&self, plan: &Plan, computed: &[(ColumnId, ExprId)]) -> Self {
        let mut view = self.clone();
        view.computed.extend(computed.iter().filter_map(|&(column, expr)| Some((column, self.expanded(plan, expr)?))));
        view
    }

    pub(super) fn without_computed(&self) -> Self {
        Self { computed: Vec::new(), ..self.clone() }
    }

    /// With the columns of `parent`, to whose root `path` leads from this one's.
    pub(super) fn joined(&self, parent: &Self, path: &[PerRow]) -> Self {
        let mut view = self.clone();
        view.members.extend(
            parent.members.iter().map(|member| Member { path: [path, &member.path].concat(), ..member.clone() }),
        );
        view.computed.extend(&parent.computed);
        view
    }

    /// `expr` in terms of the members' columns.
    pub(super) fn expanded(&self, plan: &Plan, expr: ExprId) -> Option<ExprId> {
        plan.substitute(expr, |column| self.computed.iter().find(|(id, _)| *id == column).map(|&(_, expr)| expr))
    }

    pub(super) fn find(&self, column: ColumnId) -> Option<(&Member, usize)> {
        self.members.iter().find_map(|member| Some((member, member.position(column)?)))
    }

    /// Where each of the members' `columns` is stored.
    pub(super) fn column_paths(&self, columns: &ColumnSet) -> Option<Vec<ColumnPath>> {
        let path = |(member, position): (&Member, usize)| ColumnPath {
            path: member.path.clone(),
            address: Arc::as_ptr(&member.sample).addr(),
            position,
        };
        columns.iter().map(|column| self.find(column).map(path)).collect()
    }

    /// Whether `predicate` has one value for each stored row, which the sample can tell.
    pub(super) fn can_evaluate(&self, plan: &Plan, predicate: ExprId) -> bool {
        self.expanded(plan, predicate).map(|expanded| plan.expr(expanded)).is_some_and(|expr| {
            !expr.is_volatile()
                && !expr.has_subquery()
                && expr.columns().iter().all(|column| self.find(column).is_some())
        })
    }

    /// Those of `rows` for which `predicate` is true.
    pub(super) fn select(&self, query: &Query<'_>, predicate: ExprId, rows: &Arc<RowSet>) -> Option<Arc<RowSet>> {
        let plan = query.plan();
        let root = &*self.root().sample;
        let predicate = self.expanded(plan, predicate)?;
        let read: &ColumnSet = plan.expr(predicate).columns();
        let found: Vec<_> = read
            .iter()
            .map(|column| self.find(column).map(|(member, at)| (column, member, at)))
            .collect::<Option<_>>()?;
        let column_paths = self.column_paths(read)?;
        let selected = &query.sample_cache().selected;
        if !found.is_empty() && found.iter().all(|(_, member, _)| member.path.is_empty()) {
            // Reading columns whole is faster than gathering a part of them.
            let columns: Vec<_> = found.iter().map(|&(id, _, at)| SampledColumn::new(id, root, at, None)).collect();
            let select = |_: &_| root.select(plan, predicate, &columns, root.stored_rows()).map(Arc::new);
            return Some(Arc::new(selected.get_or((predicate, column_paths, None), select)?.intersection(rows)));
        }
        selected.get_or((predicate, column_paths, Some(rows.clone())), |_| {
            let listed = rows.first(rows.count_below(root.stored_rows()));
            let selected = self.on_rows(plan, predicate, &listed, |sample, expr, columns| {
                sample.select(plan, expr, columns, listed.len())
            })?;
            let mut tuples = 0..;
            Some(Arc::new(rows.filter(|_| tuples.next().is_some_and(|tuple| selected.contains(tuple)))))
        })
    }

    /// Its rows from which `path` leads to one of `targets`.
    pub(super) fn leading_to(&self, query: &Query<'_>, path: &[PerRow], targets: &Arc<RowSet>) -> RowSet {
        /// Below this share of the stored rows, following just those is faster than a pass that others can use too.
        const SPARSE: usize = 16;
        let stored = self.root().sample.stored_rows();
        // Most joins are to a parent without a filter, along a key that does not dangle.
        let reached = path.iter().map(|step| query.sample_cache().reach.get_or(step.clone(), |it| reach(&it.0)));
        if reached
            .reduce(|before, rows| before.and(rows))
            .flatten()
            .is_some_and(|rows| targets.count_below(rows) == rows)
        {
            return RowSet::clone(&self.passing);
        }
        if self.passing.count_below(stored) * SPARSE < stored {
            return self.passing.filter(|row| targets.contains(follow(path, row)));
        }
        let all = query.sample_cache().leading_to.get_or((path.to_vec(), targets.clone()), |_| {
            let (first, rest) = path.split_first().expect("a link has a step");
            let further = (!rest.is_empty()).then(|| follow_all(rest, first.0.to_vec()));
            let reached = further.as_deref().unwrap_or(&first.0);
            let word = |rows: &[u32]| rows.iter().rfold(0, |word, &row| word << 1 | u64::from(targets.contains(row)));
            Arc::new(RowSet::from_words(reached.chunks(64).map(word).collect()))
        });
        self.passing.intersection(&all)
    }
}
