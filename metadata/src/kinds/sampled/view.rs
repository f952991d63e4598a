//! A relation as a subset of one table's stored rows.

use std::sync::Arc;

use vaterite_algebra::{ColumnId, ColumnSet, ExprId, NO_ROW, Plan, RowSet, Sample, SampledColumn, Scan};

/// A relation with at most one row for each row of a root table, seen on that table's stored rows.
#[derive(Clone, Debug)]
pub(crate) struct View {
    /// The root first.
    members: Vec<Member>,
    /// Computed columns, in terms of the members' columns.
    computed: Vec<(ColumnId, ExprId)>,
    passing: Arc<RowSet>,
    /// The share of the root table that was sampled.
    coverage: f64,
    /// The rows that the built-in estimates give. A provider's say shows as the ratio to this.
    own_rows: f64,
}

/// One occurrence of a table.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) sample: Arc<dyn Sample>,
    columns: Arc<[(ColumnId, usize)]>,
    /// The partners that lead from a stored row of the root to one of this table.
    pub(super) path: Vec<Arc<[u32]>>,
}

impl Member {
    pub(super) fn position(&self, column: ColumnId) -> Option<usize> {
        self.columns.iter().find(|(id, _)| *id == column).map(|&(_, position)| position)
    }

    #[inline]
    pub(super) fn row(&self, root_row: u32) -> u32 {
        follow(&self.path, root_row)
    }
}

#[inline]
pub(super) fn follow(path: &[Arc<[u32]>], row: u32) -> u32 {
    path.iter().fold(row, |row, partners| partners.get(row as usize).copied().unwrap_or(NO_ROW))
}

impl View {
    pub(super) fn of_scan(scan: &Scan) -> Option<Self> {
        let statistics = &scan.table.statistics;
        let (sample, rows) = (statistics.sample.clone()?, statistics.rows?);
        let (passing, uniform) = (Arc::new(RowSet::all(sample.stored_rows())), sample.uniform_rows() as f64);
        let members = vec![Member { sample, columns: scan.columns[..].into(), path: Vec::new() }];
        (uniform > 0.0).then(|| Self {
            members,
            computed: Vec::new(),
            passing,
            coverage: (uniform / rows).min(1.0),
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

    /// How many of `rows` are in the uniform sample.
    pub(super) fn count(&self, rows: &RowSet) -> usize {
        rows.count_below(self.root().sample.uniform_rows())
    }

    /// Those of `rows` that are in the uniform sample.
    pub(super) fn sampled<'a>(&self, rows: &'a RowSet) -> impl Iterator<Item = u32> + use<'a> {
        let end = self.root().sample.uniform_rows() as u32;
        rows.iter().take_while(move |&row| row < end)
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
    pub(super) fn joined(&self, parent: &Self, path: &[Arc<[u32]>]) -> Self {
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

    /// Whether `predicate` has one value for each stored row, which the sample can tell.
    pub(super) fn can_evaluate(&self, plan: &Plan, predicate: ExprId) -> bool {
        self.expanded(plan, predicate).map(|expanded| plan.expr(expanded)).is_some_and(|expr| {
            !expr.is_volatile()
                && !expr.has_subquery()
                && expr.columns().iter().all(|column| self.find(column).is_some())
        })
    }

    /// Those of `rows` for which `predicate` is true.
    pub(super) fn select(&self, plan: &Plan, predicate: ExprId, rows: &RowSet) -> Option<RowSet> {
        let predicate = self.expanded(plan, predicate)?;
        let read: &ColumnSet = plan.expr(predicate).columns();
        let found: Vec<_> = read
            .iter()
            .map(|column| self.find(column).map(|(member, at)| (column, member, at)))
            .collect::<Option<_>>()?;
        let root = &*self.root().sample;
        if found.iter().all(|(_, member, _)| member.path.is_empty()) {
            // Reading columns whole is faster than gathering a part of them.
            let columns: Vec<_> = found.iter().map(|&(id, _, at)| SampledColumn::new(id, root, at, None)).collect();
            return Some(root.select(plan, predicate, &columns, root.stored_rows())?.intersection(rows));
        }
        let gathered: Vec<Vec<u32>> =
            found.iter().map(|(_, member, _)| rows.iter().map(|row| member.row(row)).collect()).collect();
        let columns = found
            .iter()
            .zip(&gathered)
            .map(|(&(id, member, at), rows)| SampledColumn::new(id, &*member.sample, at, Some(rows)));
        let selected =
            root.select(plan, predicate, &columns.collect::<Vec<_>>(), rows.count_below(root.stored_rows()))?;
        let mut tuples = 0..;
        Some(rows.filter(|_| tuples.next().is_some_and(|tuple| selected.contains(tuple))))
    }
}
