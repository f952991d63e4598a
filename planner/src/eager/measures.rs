//! An aggregate's calls as counts, sums and extremes, which can be computed in steps.

use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, ColumnSet, DataType, ExprId, Function, Grouping, NodeId, NullBehavior, Plan,
    Project, Quantifier, Test,
};

use super::arithmetic::{can_average, can_sum, cast, count_or, quotient, sum, times};
use crate::Result;
use crate::rewrite::extended;

/// An aggregate, taken apart.
pub(super) struct Measures<'a> {
    plan: &'a Plan,
    pub(super) aggregate: &'a Aggregate,
    /// The keys that a projection below the aggregate computes.
    computed_keys: Vec<(ColumnId, ExprId)>,
    measures: Vec<Measure>,
    /// For each call.
    results: Vec<Formula>,
}

#[derive(PartialEq)]
struct Measure {
    kind: MeasureKind,
    argument: ExprId,
    filter: Option<ExprId>,
}

#[derive(PartialEq)]
enum MeasureKind {
    Count,
    Sum,
    /// Such as `min`: repeats do not matter, and it merges its own results.
    Extreme(Function),
}

/// How a call follows from the measures at these positions.
enum Formula {
    Measure(usize),
    Average {
        sum: usize,
        count: usize,
    },
    /// A `DISTINCT` call waits for the last step, so the earlier ones group by what it reads.
    Distinct(AggregateCall),
}

/// Rows of which each stands for several.
pub(super) struct Weighted {
    pub(super) node: NodeId,
    /// For how many, unless that is one.
    pub(super) weight: Option<ExprId>,
    /// For each measure, its value over all of those, once it has been computed.
    pub(super) partials: Vec<Option<ExprId>>,
}

/// What becomes of a node's rows before the aggregate sees them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Unchanged,
    /// They are dropped and repeated.
    Joined,
    /// Rows of NULLs are added too.
    Padded,
}

impl Measure {
    fn columns<'p>(&self, plan: &'p Plan) -> impl Iterator<Item = ColumnId> + use<'p> {
        [self.argument].into_iter().chain(self.filter).flat_map(|expr| plan.expr(expr).columns())
    }

    /// Whether it may be computed on rows with `columns`. It must neither fail on a dropped row nor count a padded one.
    fn is_computable(&self, plan: &Plan, columns: &ColumnSet, fate: Fate) -> bool {
        let is_safe = || ![self.argument].into_iter().chain(self.filter).any(|expr| plan.expr(expr).may_fail());
        self.columns(plan).next().is_some()
            && self.columns(plan).all(|column| columns.contains(column))
            && (fate == Fate::Unchanged || is_safe())
            && (fate != Fate::Padded || plan.is_null_when(self.argument, columns))
    }

    /// The call that computes it, and the type of that.
    fn call(&self, plan: &Plan, weight: Option<ExprId>, partial: Option<ExprId>) -> (AggregateCall, DataType) {
        let value = partial.unwrap_or(self.argument);
        let mut filter = self.filter.filter(|_| partial.is_none());
        let (mut call, data_type) = match (&self.kind, partial, weight) {
            (MeasureKind::Extreme(function), ..) => {
                (AggregateCall::new(function.clone(), vec![value]), plan.expr(value).data_type().clone())
            }
            (_, Some(partial), _) => sum(plan, partial),
            (MeasureKind::Sum, ..) => sum(plan, times(plan, value, weight)),
            (MeasureKind::Count, _, None) => count(value),
            (MeasureKind::Count, _, Some(weight)) => {
                if !plan.is_never_null(value, &ColumnSet::new()) {
                    filter = Some(plan.and(filter.into_iter().chain([plan.is(Test::NotNull, value)])));
                }
                sum(plan, weight)
            }
        };
        call.filter = filter;
        (call, data_type)
    }
}

fn count(value: ExprId) -> (AggregateCall, DataType) {
    (AggregateCall::new(Function::new("count").with_nulls(NullBehavior::Never), vec![value]), DataType::Int64)
}

impl<'a> Measures<'a> {
    /// `aggregate` over a projection of `computed`, if all its calls can be computed in steps.
    pub(super) fn of(plan: &'a Plan, aggregate: &'a Aggregate, computed: &[(ColumnId, ExprId)]) -> Option<Self> {
        let keys = aggregate.grouping.input_columns();
        let computed_keys = computed.iter().copied().filter(|(column, _)| keys.contains(column)).collect();
        let mut this = Self { plan, aggregate, computed_keys, measures: Vec::new(), results: Vec::new() };
        let mut exprs = aggregate.calls.iter().flat_map(|(_, call)| call.expressions());
        if exprs.any(|it| plan.expr(it).is_volatile()) || computed.iter().any(|&(_, it)| plan.expr(it).is_volatile()) {
            return None;
        }
        for (output, call) in &aggregate.calls {
            let mut call = call.clone();
            let definition = |column| computed.iter().find(|(id, _)| *id == column).map(|&(_, expr)| expr);
            for expr in call.args.iter_mut().chain(&mut call.filter) {
                *expr = plan.substitute(*expr, definition)?;
            }
            let result = this.formula(call, plan.column(*output).data_type())?;
            this.results.push(result);
        }
        Some(this)
    }

    fn formula(&mut self, call: AggregateCall, result: &DataType) -> Option<Formula> {
        let plan = self.plan;
        let argument = match call.args[..] {
            _ if !call.order_by.is_empty() => return None,
            _ if call.quantifier == Quantifier::Distinct => return Some(Formula::Distinct(call)),
            [] => plan.literal(1),
            [only] => only,
            _ => return None,
        };
        let data_type = plan.expr(argument).data_type();
        let mut add = |kind| {
            let measure = Measure { kind, argument, filter: call.filter };
            self.measures.iter().position(|known| *known == measure).unwrap_or_else(|| {
                self.measures.push(measure);
                self.measures.len() - 1
            })
        };
        Some(match call.function.name() {
            "count" => Formula::Measure(add(MeasureKind::Count)),
            "sum" if can_sum(data_type) => Formula::Measure(add(MeasureKind::Sum)),
            "avg" if can_average(data_type, result) => {
                Formula::Average { sum: add(MeasureKind::Sum), count: add(MeasureKind::Count) }
            }
            "min" | "max" | "bool_and" | "bool_or" | "bit_and" | "bit_or" if data_type == result => {
                Formula::Measure(add(MeasureKind::Extreme(call.function.clone())))
            }
            _ => return None,
        })
    }

    fn distinct_calls(&self) -> impl Iterator<Item = &AggregateCall> {
        self.results.iter().filter_map(|it| if let Formula::Distinct(call) = it { Some(call) } else { None })
    }

    /// Replaces each `DISTINCT` call.
    pub(super) fn map_distinct_calls(&mut self, mut map: impl FnMut(&mut AggregateCall)) {
        for result in &mut self.results {
            if let Formula::Distinct(call) = result {
                map(call);
            }
        }
    }

    /// The columns that must reach the last step as they are.
    pub(super) fn key_columns(&self) -> ColumnSet {
        let plan = self.plan;
        let definition = |key| self.computed_keys.iter().find(|(id, _)| *id == key).map(|&(_, expr)| expr);
        let keys = self.aggregate.grouping.input_columns().into_iter();
        let keys = keys.map(|key| definition(key).unwrap_or(plan.reference(key)));
        let exprs = keys.chain(self.distinct_calls().flat_map(AggregateCall::expressions));
        exprs.flat_map(|expr| plan.expr(expr).columns()).collect()
    }

    pub(super) fn all_columns(&self) -> ColumnSet {
        self.measures.iter().flat_map(|measure| measure.columns(self.plan)).chain(&self.key_columns()).collect()
    }

    /// Those of `columns` that are read by measures which cannot be computed on them yet.
    pub(super) fn waiting_columns(&self, columns: &ColumnSet, fate: Fate) -> ColumnSet {
        let waiting = self.measures.iter().filter(|measure| !measure.is_computable(self.plan, columns, fate));
        waiting.flat_map(|measure| measure.columns(self.plan)).filter(|&column| columns.contains(column)).collect()
    }

    pub(super) fn unweighted(&self, node: NodeId) -> Weighted {
        Weighted { node, weight: None, partials: vec![None; self.measures.len()] }
    }

    /// The pairs of `sides` in the join `node`.
    pub(super) fn multiplied(&self, node: NodeId, [left, right]: [Weighted; 2]) -> Weighted {
        let plan = self.plan;
        let partial = |(position, measure): (usize, &Measure)| {
            let of_left = left.partials[position].map(|partial| (partial, right.weight));
            let (partial, weight) = of_left.or(right.partials[position].map(|partial| (partial, left.weight)))?;
            Some(times(plan, partial, weight.filter(|_| !matches!(measure.kind, MeasureKind::Extreme(_)))))
        };
        let weight = left.weight.map(|own| times(plan, own, right.weight)).or(right.weight);
        Weighted { node, weight, partials: self.measures.iter().enumerate().map(partial).collect() }
    }

    /// One row for each group of `rows`.
    pub(super) fn grouped(&self, rows: &Weighted, grouping: Grouping, fate: Fate) -> Result<Weighted> {
        let plan = self.plan;
        let columns = plan.node(rows.node).column_set();
        let mut calls = Vec::new();
        let mut partials = Vec::with_capacity(self.measures.len());
        for (measure, &partial) in self.measures.iter().zip(&rows.partials) {
            let is_computed = partial.is_some() || measure.is_computable(plan, columns, fate);
            partials.push(is_computed.then(|| add(plan, &mut calls, measure.call(plan, rows.weight, partial))));
        }
        let has_weight = self.measures.iter().any(|measure| !matches!(measure.kind, MeasureKind::Extreme(_)));
        let counted = || rows.weight.map_or_else(|| count(plan.literal(1)), |weight| sum(plan, weight));
        let weight = has_weight.then(|| add(plan, &mut calls, counted()));
        Ok(Weighted { node: plan.add(Aggregate::new(grouping, calls), &[rows.node])?, weight, partials })
    }

    /// The aggregate's result.
    pub(super) fn finished(&self, rows: &Weighted) -> Result<NodeId> {
        let plan = self.plan;
        let mut calls = Vec::new();
        let totals = self.measures.iter().zip(&rows.partials);
        let totals: Vec<ExprId> =
            totals.map(|(measure, &partial)| add(plan, &mut calls, measure.call(plan, rows.weight, partial))).collect();
        let mut computed = Vec::new();
        for (&(output, _), result) in self.aggregate.calls.iter().zip(&self.results) {
            let value = match *result {
                Formula::Measure(it) if self.measures[it].kind == MeasureKind::Count => count_or(plan, totals[it], 0),
                Formula::Measure(it) => totals[it],
                Formula::Average { sum, count } => quotient(plan, totals[sum], totals[count]),
                Formula::Distinct(ref call) => {
                    calls.push((output, call.clone()));
                    continue;
                }
            };
            computed.push((output, cast(plan, value, plan.column(output).data_type())));
        }
        let input = extended(plan, rows.node, self.computed_keys.clone())?;
        let last = plan.add(Aggregate::new(self.aggregate.grouping.clone(), calls), &[input])?;
        let mut columns = self.aggregate.grouping.output_columns();
        columns.extend(self.aggregate.calls.iter().map(|&(output, _)| output));
        Ok(plan.add(Project::new(columns, computed), &[last])?)
    }
}

/// Adds a call to `calls` unless it is there, and gives its result.
fn add(
    plan: &Plan,
    calls: &mut Vec<(ColumnId, AggregateCall)>,
    (call, data_type): (AggregateCall, DataType),
) -> ExprId {
    let known = calls.iter().find(|(_, known)| *known == call).map(|&(column, _)| column);
    plan.reference(known.unwrap_or_else(|| {
        let column = plan.new_column(call.function.name(), data_type);
        calls.push((column, call));
        column
    }))
}
