//! Aggregates, `DISTINCT` and windows.

use datafusion::common::DFSchema;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::{self, WindowFunction};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    self as logical, DistinctOn, Expr, GroupingSet, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition,
};
use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, ColumnSet, ExprId, ExprKind, Frame, FrameBound, FrameUnit, Grouping,
    GroupingSets, NodeId, NullTreatment, Quantifier, Sort, Window, WindowCall,
};

use super::{Importer, Prelude, Scope, sort_key, without_repeats};
use crate::field_metadata::ArgumentMetadata;
use crate::{Error, Result, functions, types};

/// A cube has a set for each subset of its keys.
const WIDEST_CUBE: usize = 12;

impl Importer<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &logical::Aggregate) -> Result<(NodeId, Vec<ColumnId>)> {
        let input = self.relation(&aggregate.input)?;
        let scope = input.scope();
        let mut prelude = self.prelude(input.node);
        let (grouping, mut columns) = match &aggregate.group_expr[..] {
            all @ [Expr::GroupingSet(sets)] => {
                // Keys are in the order of first use, on which the bits of DataFusion's grouping id depend.
                let keys: Vec<Expr> = grouping_set_to_exprlist(all)?.into_iter().cloned().collect();
                let inputs = self.key_columns(&keys, &scope, &mut prelude)?;
                let pairs = inputs.into_iter().map(|input| (self.plan.new_column_like(input), input)).collect();
                let set_id = self.new_column_for(&aggregate.schema, keys.len())?;
                let grouping = Grouping::Sets(GroupingSets::new(pairs, enumerate(sets, &keys)?, set_id));
                let columns = grouping.output_columns();
                (grouping, columns)
            }
            keys => {
                let keys: Vec<Expr> = grouping_set_to_exprlist(keys)?.into_iter().cloned().collect();
                let columns = self.key_columns(&keys, &scope, &mut prelude)?;
                (Grouping::by(without_repeats(&columns)), columns)
            }
        };
        let mut calls = Vec::with_capacity(aggregate.aggr_expr.len());
        for expr in &aggregate.aggr_expr {
            let column = self.new_column_for(&aggregate.schema, columns.len())?;
            calls.push((column, self.aggregate_call(expr, &scope, &mut prelude)?));
            columns.push(column);
        }
        Ok((self.add(Aggregate::new(grouping, calls), prelude.finish()?)?, columns))
    }

    fn new_column_for(&self, schema: &DFSchema, position: usize) -> Result<ColumnId> {
        let missing = || Error::unsupported("an operator whose schema does not fit its expressions");
        let field = schema.fields().get(position).ok_or_else(missing)?;
        Ok(self.plan.new_column(self.aliases.of_result(field.name()), types::from_arrow(field.data_type())))
    }

    fn aggregate_call(&mut self, expr: &Expr, scope: &Scope, prelude: &mut Prelude<'_>) -> Result<AggregateCall> {
        let Expr::AggregateFunction(aggregate) = unaliased(expr) else {
            return Err(Error::unsupported(format!("`{expr}` as an aggregate")));
        };
        let params = &aggregate.params;
        let function = WindowFunctionDefinition::AggregateUDF(aggregate.func.clone());
        let mut call = self.call_over_rows(function, &params.args, scope)?;
        call.filter = self.call_filter(params.filter.as_deref(), scope, prelude)?;
        for key in &params.order_by {
            let mut value = self.expr(&key.expr, scope)?;
            if params.distinct && !call.args.iter().any(|&arg| self.uncast(arg) == self.uncast(value)) {
                return Err(Error::sql("the ORDER BY of a DISTINCT aggregate must be among its arguments"));
            }
            // A volatile filter is a column of the same projection, which a key cannot read.
            let is_plain = !params.filter.as_deref().is_some_and(Expr::is_volatile);
            if let Some(filter) = call.filter.filter(|_| is_plain && self.plan.expr(value).may_fail()) {
                value = self.plan.only_if(filter, value);
            }
            let key = sort_key(prelude.column(value), key);
            if call.order_by.iter().all(|earlier| earlier.column != key.column) {
                call.order_by.push(key);
            }
        }
        call.quantifier = quantifier(params.distinct);
        call.null_treatment = null_treatment(params.null_treatment);
        let read: ColumnSet = call.expressions().flat_map(|expr| self.plan.expr(expr).columns()).collect();
        if !read.is_empty() && read.iter().all(|column| self.outer.iter().any(|outer| outer.has(column))) {
            return Err(Error::unsupported(format!("`{expr}`, which aggregates the rows of an enclosing query")));
        }
        Ok(call)
    }

    fn call_over_rows(
        &mut self,
        function: WindowFunctionDefinition,
        args: &[Expr],
        scope: &Scope,
    ) -> Result<AggregateCall> {
        let metadata = match functions::is_built_in_over_rows(&function) {
            true => ArgumentMetadata::default(),
            false => ArgumentMetadata::of(args, scope)?,
        };
        Ok(AggregateCall::new(functions::over_rows(function, metadata), self.exprs(args, scope)?))
    }

    /// A volatile filter is drawn below, since it is evaluated again where it guards an argument.
    fn call_filter(
        &mut self,
        filter: Option<&Expr>,
        scope: &Scope,
        prelude: &mut Prelude<'_>,
    ) -> Result<Option<ExprId>> {
        let Some(filter) = filter else { return Ok(None) };
        let filter = self.expr(filter, scope)?;
        let is_volatile = self.plan.expr(filter).is_volatile();
        Ok(Some(if is_volatile { self.plan.reference(prelude.column(filter)) } else { filter }))
    }

    fn uncast(&self, mut expr: ExprId) -> ExprId {
        while let (ExprKind::Cast(_), &[operand]) = self.plan.expr(expr).parts() {
            expr = operand;
        }
        expr
    }

    pub(super) fn distinct(&mut self, input: &LogicalPlan) -> Result<(NodeId, Vec<ColumnId>)> {
        let (input, columns) = self.relation(input)?.into_parts();
        let node = match without_repeats(&columns) {
            keys if keys.is_empty() => self.limit(input, 0, Some(1))?,
            keys => self.add(Aggregate::new(Grouping::Keys(keys), Vec::new()), input)?,
        };
        Ok((node, columns))
    }

    /// Groups by the `ON` expressions, and takes the first value of everything else.
    pub(super) fn distinct_on(&mut self, distinct: &DistinctOn) -> Result<(NodeId, Vec<ColumnId>)> {
        let input = self.relation(&distinct.input)?;
        let scope = input.scope();
        let mut prelude = self.prelude(input.node);
        let key_columns = self.key_columns(&distinct.on_expr, &scope, &mut prelude)?;
        let keys = without_repeats(&key_columns);
        // The binder copies a key that is selected or sorted by, and a volatile one is to be drawn once.
        let key_for = |expr: &Expr| {
            let position = distinct.on_expr.iter().position(|key| unaliased(key) == unaliased(expr))?;
            Some(key_columns[position])
        };
        let sort_exprs = distinct.sort_expr.as_deref().unwrap_or_default();
        let mut order = Vec::with_capacity(sort_exprs.len());
        for sort_expr in sort_exprs {
            let own = self.sort_keys(std::slice::from_ref(sort_expr), &scope, &mut prelude)?;
            let as_key = |mut key: vaterite_algebra::SortKey| {
                key.column = key_for(&sort_expr.expr).unwrap_or(key.column);
                key
            };
            order.extend(own.into_iter().map(as_key));
        }
        let first_value =
            functions::over_rows(WindowFunctionDefinition::AggregateUDF(first_value_udaf()), Default::default());
        let mut columns = Vec::new();
        let mut calls = Vec::new();
        for selected in &distinct.select_expr {
            let expr = match key_for(selected).filter(|_| selected.is_volatile()) {
                Some(key) => self.plan.reference(key),
                None => self.expr(selected, &scope)?,
            };
            if let Some(key) = self.plan.expr(expr).as_column().filter(|column| keys.contains(column)) {
                columns.push(key);
                continue;
            }
            let mut call = AggregateCall::new(first_value.clone(), vec![expr]);
            call.order_by.clone_from(&order);
            let name = distinct.schema.field(columns.len()).name().as_str();
            let column = self.plan.new_column(name, self.plan.expr(expr).data_type().clone());
            calls.push((column, call));
            columns.push(column);
        }
        order.retain(|key| keys.contains(&key.column));
        let node = self.add(Aggregate::new(Grouping::by(keys), calls), prelude.finish()?)?;
        Ok((if order.is_empty() { node } else { self.add(Sort::new(order), node)? }, columns))
    }

    /// One node for each combination of partitioning and order.
    pub(super) fn window(&mut self, window: &logical::Window) -> Result<(NodeId, Vec<ColumnId>)> {
        let input = self.relation(&window.input)?;
        let scope = input.scope();
        let mut prelude = self.prelude(input.node);
        let mut columns = input.columns();
        let mut windows: Vec<Window> = Vec::new();
        for expr in &window.window_expr {
            let Expr::WindowFunction(function) = unaliased(expr) else {
                return Err(Error::unsupported(format!("`{expr}` as a window function")));
            };
            let partition = without_repeats(&self.key_columns(&function.params.partition_by, &scope, &mut prelude)?);
            let order = self.sort_keys(&function.params.order_by, &scope, &mut prelude)?;
            let column = self.new_column_for(&window.schema, columns.len())?;
            let call = (column, self.window_call(function, &scope, &mut prelude)?);
            columns.push(column);
            match windows.iter_mut().find(|known| known.partition_by == partition && known.order_by == order) {
                Some(known) => known.calls.push(call),
                None => windows.push(Window::new(partition, order, vec![call])),
            }
        }
        Ok((windows.into_iter().try_fold(prelude.finish()?, |input, window| self.add(window, input))?, columns))
    }

    fn window_call(
        &mut self,
        function: &WindowFunction,
        scope: &Scope,
        prelude: &mut Prelude<'_>,
    ) -> Result<WindowCall> {
        let params = &function.params;
        let mut call = self.call_over_rows(function.fun.clone(), &params.args, scope)?;
        call.filter = self.call_filter(params.filter.as_deref(), scope, prelude)?;
        call.quantifier = quantifier(params.distinct);
        call.null_treatment = null_treatment(params.null_treatment);
        Ok(WindowCall::new(call, self.frame(&params.window_frame)))
    }

    fn frame(&self, frame: &WindowFrame) -> Frame {
        let unit = match frame.units {
            WindowFrameUnits::Rows => FrameUnit::Rows,
            WindowFrameUnits::Range => FrameUnit::Range,
            WindowFrameUnits::Groups => FrameUnit::Groups,
        };
        let bound = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::Preceding(offset) => FrameBound::Preceding(self.literal(offset)),
            WindowFrameBound::CurrentRow => FrameBound::CurrentRow,
            WindowFrameBound::Following(offset) => FrameBound::Following(self.literal(offset)),
        };
        Frame::new(unit, bound(&frame.start_bound), bound(&frame.end_bound))
    }
}

/// Each set, as positions in `keys`. Read in order, the sets first use the keys in their order too.
fn enumerate(sets: &GroupingSet, keys: &[Expr]) -> Result<Vec<Vec<usize>>> {
    let positions = || 0..keys.len();
    Ok(match sets {
        GroupingSet::GroupingSets(sets) => {
            sets.iter().map(|set| positions().filter(|&key| set.contains(&keys[key])).collect()).collect()
        }
        GroupingSet::Rollup(_) => (0..=keys.len()).map(|length| (0..length).collect()).collect(),
        GroupingSet::Cube(_) if keys.len() > WIDEST_CUBE => {
            return Err(Error::unsupported(format!("a CUBE of more than {WIDEST_CUBE} keys")));
        }
        GroupingSet::Cube(_) => {
            (0..1usize << keys.len()).map(|set| positions().filter(|key| set >> key & 1 == 1).collect()).collect()
        }
    })
}

fn unaliased(mut expr: &Expr) -> &Expr {
    while let Expr::Alias(alias) = expr {
        expr = &alias.expr;
    }
    expr
}

fn quantifier(distinct: bool) -> Quantifier {
    if distinct { Quantifier::Distinct } else { Quantifier::All }
}

fn null_treatment(treatment: Option<expr::NullTreatment>) -> NullTreatment {
    if treatment == Some(expr::NullTreatment::IgnoreNulls) { NullTreatment::Ignore } else { NullTreatment::Respect }
}
