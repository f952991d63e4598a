//! The answers that a node's row count follows from.

use vaterite_algebra::{Aggregate, ColumnId, Comparison, ExprId, ExprKind, Filter, Grouping, Join, NodeId, Scan};
use vaterite_metadata::{ColumnStats, DistinctRowCount, Estimate, Kind, Query, Result, RowCount, Selectivity, Source};

/// One answer of the metadata query: a node's row count, or a figure that the built-in handlers derive that from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reason {
    /// The name of its kind, such as `selectivity`.
    pub kind: String,
    /// The predicate or the columns that were asked about. For the row count it is empty.
    pub subject: String,
    /// The answer, if it is known.
    pub value: Option<f64>,
    /// What that rests on.
    pub source: Source,
    /// The provider whose handler answered, and the class of that handler. None does if bounds leave no choice.
    pub handler: Option<(String, String)>,
    /// The statistics that a constant stands in for.
    pub missing: Vec<String>,
}

/// What a predicate or a grouping needs to know of its columns.
#[derive(Clone, Copy)]
enum Statistic {
    Distinct,
    Range,
    Sample,
}

pub(super) fn of_node(query: &Query<'_>, id: NodeId) -> Result<Vec<Reason>> {
    let plan = query.plan();
    let node = plan.node(id);
    let asker = Asker(query);
    let mut rows = asker.ask(RowCount, id, (), String::new())?;
    let mut parts = Vec::new();
    if let Some(scan) = node.operator::<Scan>().filter(|scan| scan.table.statistics.rows.is_none()) {
        rows.missing.push(format!("the rows of {}", scan.table.name));
    }
    if let Some(filter) = node.operator::<Filter>() {
        for conjunct in plan.conjuncts(filter.predicate) {
            parts.push(asker.selectivity(node.inputs()[0], conjunct)?);
        }
    }
    if let Some(Aggregate { grouping: Grouping::Keys(keys), .. }) = node.operator() {
        parts.push(asker.distinct(node.inputs()[0], keys)?);
    }
    for conjunct in node.operator::<Join>().into_iter().flat_map(|join| plan.conjuncts(join.condition)) {
        if !matches!(needed_by(query, conjunct), Statistic::Distinct) {
            let is_guessed = rows.source == Source::Default && !plan.expr(conjunct).columns().is_empty();
            rows.missing.extend(is_guessed.then(|| format!("sampled rows for {}", plan.show(conjunct))));
            continue;
        }
        for &input in node.inputs() {
            let is_own = |column: &ColumnId| plan.node(input).column_set().contains(*column);
            let keys: Vec<ColumnId> = plan.expr(conjunct).columns().iter().filter(is_own).collect();
            parts.extend((!keys.is_empty()).then(|| asker.distinct(input, &keys)).transpose()?);
        }
    }
    Ok(std::iter::once(rows).chain(parts).collect())
}

fn needed_by(query: &Query<'_>, predicate: ExprId) -> Statistic {
    match query.plan().expr(predicate).parts().0 {
        ExprKind::Compare(Comparison::Lt | Comparison::LtEq | Comparison::Gt | Comparison::GtEq) => Statistic::Range,
        ExprKind::Compare(_) | ExprKind::InList => Statistic::Distinct,
        _ => Statistic::Sample,
    }
}

struct Asker<'a>(&'a Query<'a>);

impl Asker<'_> {
    fn ask<K: Kind<Value = Estimate>>(&self, kind: K, node: NodeId, args: K::Args, subject: String) -> Result<Reason> {
        let estimate = self.0.ask(kind, node, args.clone())?;
        let handler =
            self.0.handler_of(kind, node, args)?.map(|(provider, class)| (provider.to_owned(), class.to_string()));
        let kind = K::NAME.to_owned();
        Ok(Reason { kind, subject, value: estimate.value(), source: estimate.source(), handler, missing: Vec::new() })
    }

    fn selectivity(&self, input: NodeId, predicate: ExprId) -> Result<Reason> {
        let plan = self.0.plan();
        let reason = self.ask(Selectivity, input, predicate, plan.show(predicate))?;
        self.with_missing(reason, input, plan.expr(predicate).columns().iter(), needed_by(self.0, predicate))
    }

    fn distinct(&self, input: NodeId, keys: &[ColumnId]) -> Result<Reason> {
        let subject = self.0.plan().show_columns(keys.iter().copied());
        let reason = self.ask(DistinctRowCount, input, keys.into(), subject)?;
        self.with_missing(reason, input, keys.iter().copied(), Statistic::Distinct)
    }

    fn with_missing(
        &self,
        mut reason: Reason,
        input: NodeId,
        columns: impl Iterator<Item = ColumnId>,
        needed: Statistic,
    ) -> Result<Reason> {
        let plan = self.0.plan();
        let is_guess = reason.source == Source::Default;
        for column in columns.filter(|&column| is_guess && plan.node(input).column_set().contains(column)) {
            let label = plan.label(column);
            reason.missing.extend(match (self.0.ask(ColumnStats, input, column)?, needed) {
                (Some(known), Statistic::Distinct) if known.distinct.is_some() => None,
                (Some(known), Statistic::Range) if known.min.is_some() && known.max.is_some() => None,
                (_, Statistic::Distinct) => Some(format!("the distinct values of {label}")),
                (_, Statistic::Range) => Some(format!("the range of {label}")),
                (_, Statistic::Sample) => Some(format!("sampled rows of {label}")),
            });
        }
        Ok(reason)
    }
}
