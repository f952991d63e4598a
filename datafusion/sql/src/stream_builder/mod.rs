//! From a plan in the stream convention to the operators of `vaterite-stream`.
//!
//! An operator has the columns of its node, in their order.

mod inputs;
mod join;

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, ident};
use datafusion::physical_expr::aggregate::{LoweredAggregate, LoweredAggregateBuilder};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use hashbrown::HashMap;
use vaterite_algebra::{
    Accepts, Aggregate, ChangeKind, ChangeKinds, ColumnId, DataType, Direction, Distribution, Exchange, ExprId, Hint,
    HoldError, Join, Need, NodeId, NullOrder, PROCESSING_TIME, Plan, Project, RaiseError, Ref, SetOperation, Sink,
    SortKey, StreamCalc, StreamGroupAggregate, StreamScan, StreamTopN, with_stack,
};
use vaterite_bridge::{Exporter, PendingError, convert, guarded_expr, schema_of};
use vaterite_metadata::{Query, TimeAttributes, TimeDomain, UniqueKeys};
use vaterite_planner::Optimized;
use vaterite_stream::{
    AggregateCall, AggregateSpec, Calc, Clock, Evaluation, Retractions, Routing, StreamExec, Ties, TimeSource,
    TopNSpec, WindowSpec,
};

use self::inputs::OpenInputs;
pub(crate) use self::inputs::StreamInputs;
use crate::time_functions::PROCESSING_TIME_TYPE;
use crate::{Error, Result};

/// No exported column has this name, as it lacks an id.
const CLOCK_COLUMN: &str = "processing time";

pub(crate) struct StreamBuilder<'a> {
    plan: &'a Plan,
    state: &'a SessionState,
    exporter: Exporter<'a>,
    query: &'a Query<'a>,
    optimized: &'a Optimized,
    clock: Arc<Clock>,
    inputs: OpenInputs,
    /// By their flags.
    pending_errors: HashMap<ColumnId, PendingError>,
    done: HashMap<NodeId, Arc<StreamExec>>,
}

impl<'a> StreamBuilder<'a> {
    pub(crate) fn new(
        query: &'a Query<'a>,
        optimized: &'a Optimized,
        state: &'a SessionState,
        clock: Arc<Clock>,
        inputs: OpenInputs,
        pending_errors: HashMap<ColumnId, PendingError>,
    ) -> Self {
        let plan = query.plan();
        Self {
            plan,
            state,
            exporter: Exporter::new(plan, state),
            query,
            optimized,
            clock,
            inputs,
            pending_errors,
            done: HashMap::new(),
        }
    }

    /// The operator of each node so far.
    pub(crate) fn into_operators(self) -> HashMap<NodeId, Arc<StreamExec>> {
        self.done
    }

    /// The sink for `output`, which is a [`Sink`] or the root of a query, with the column names of `names`.
    pub(crate) fn sink(&mut self, output: NodeId, names: &DFSchema) -> Result<Arc<StreamExec>> {
        let node = self.plan.node(output);
        let sink = node.operator::<Sink>();
        let (input, columns) = sink.map_or((output, node.columns()), |sink| (node.inputs()[0], &sink.columns));
        let rows = self.picked(input, columns, columns)?;
        let fields = self.exporter.fields(columns)?;
        let as_bound = |(field, bound): (&FieldRef, &FieldRef)| {
            Field::clone(field).with_name(bound.name()).with_metadata(bound.metadata().clone())
        };
        let fields: Vec<_> = fields.iter().zip(names.fields()).map(as_bound).collect();
        // A key that state has forgotten is inserted a second time.
        let kinds = self.kinds(output);
        let forgets = self.clock.control().time_to_live.is_some();
        let key = match sink.map(|sink| &sink.accepts) {
            Some(Accepts::Upserts(key))
                if (kinds.has_updates() && !kinds.contains(ChangeKind::UpdateBefore))
                    || (forgets && self.query.get(UniqueKeys, input)?.is_unique(&key[..].into())) =>
            {
                Some(positions(columns, key)?)
            }
            _ => None,
        };
        let exported = StreamExec::sink(rows, Arc::new(Schema::new(fields)), kinds, key);
        self.done.entry(output).or_insert_with(|| exported.clone());
        Ok(exported)
    }

    fn node(&mut self, id: NodeId) -> Result<Arc<StreamExec>> {
        if let Some(known) = self.done.get(&id) {
            return Ok(known.clone());
        }
        let exported = with_stack(|| self.operator(id))?;
        self.done.insert(id, exported.clone());
        Ok(exported)
    }

    fn operator(&mut self, id: NodeId) -> Result<Arc<StreamExec>> {
        let node = self.plan.node(id);
        if let Some(table) = self.inputs.table(id) {
            let schema = self.schema(id)?;
            Ok(self.clock.table(table, schema))
        } else if let Some(scan) = node.operator::<StreamScan>() {
            self.scan(id, scan)
        } else if let Some(calc) = node.operator::<StreamCalc>() {
            self.project(id, calc.predicate, &calc.project)
        } else if let Some(reference) = node.operator::<Ref>() {
            self.project(id, None, &reference.project)
        } else if let Some(&HoldError { need: Need::Flag(flag), .. }) = node.operator() {
            let pending = self.pending_errors.entry(flag).or_default().clone();
            Ok(StreamExec::hold_error(self.node(node.inputs()[0])?, move |error| pending.hold(error)))
        } else if let Some(raise) = node.operator::<RaiseError>() {
            let pending = self.pending_errors.entry(raise.flag).or_default().clone();
            let position = positions(node.columns(), &[raise.flag])?[0];
            Ok(StreamExec::raise_error(self.node(node.inputs()[0])?, position, move |flags| pending.need_if(flags))?)
        } else if node.operator::<Hint>().is_some() {
            self.node(node.inputs()[0])
        } else if let Some(exchange) = node.operator::<Exchange>() {
            self.exchange(id, exchange, self.state.config().target_partitions())
        } else if let Some(aggregate) = node.operator::<Aggregate>() {
            self.aggregate(id, aggregate)
        } else if let Some(join) = node.operator::<Join>() {
            self.join(id, join)
        } else if let Some(top) = node.operator::<StreamTopN>() {
            self.top_n(id, top)
        } else if let Some(union) = node.operator::<SetOperation>() {
            let branches = node.inputs().iter().zip(&union.input_columns);
            let branches = branches.map(|(&input, columns)| self.picked(input, columns, &union.columns));
            Ok(StreamExec::union(branches.collect::<Result<_>>()?, self.schema(id)?))
        } else {
            Err(Error::unsupported(format!("running a node of class {} on a stream", node.class())))
        }
    }

    fn columns(&self, id: NodeId) -> &'a [ColumnId] {
        self.plan.node(id).columns()
    }

    fn first_input(&self, id: NodeId) -> NodeId {
        self.plan.node(id).inputs()[0]
    }

    fn schema(&mut self, id: NodeId) -> Result<SchemaRef> {
        Ok(self.exporter.schema(self.columns(id))?.inner().clone())
    }

    fn kinds(&self, id: NodeId) -> ChangeKinds {
        self.optimized.changes(id).unwrap_or(ChangeKinds::ALL)
    }

    fn physical(&self, expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        let properties = self.state.execution_props();
        let guarded = guarded_expr(expr.clone(), schema)?;
        Ok(create_physical_expr(&guarded, schema, properties, &PhysicalPlanningContext::default())?)
    }

    /// `sources` of the node `id`, with the types of `targets`.
    fn picked(&mut self, id: NodeId, sources: &[ColumnId], targets: &[ColumnId]) -> Result<Arc<StreamExec>> {
        let input = self.node(id)?;
        let from = self.exporter.fields(sources)?;
        let to = self.exporter.schema(targets)?;
        if sources == self.columns(id) && from.iter().zip(to.fields()).all(|(a, b)| a.data_type() == b.data_type()) {
            return Ok(input);
        }
        let outputs = from.iter().zip(to.fields()).map(|(a, b)| convert(ident(a.name()), a.data_type(), b.data_type()));
        let below = self.schema(id)?;
        let kinds = input.kinds();
        self.calc((input, below), None, outputs.collect(), to.inner().clone(), kinds)
    }

    fn project(&mut self, id: NodeId, predicate: Option<ExprId>, project: &Project) -> Result<Arc<StreamExec>> {
        let input = (self.node(self.first_input(id))?, self.schema(self.first_input(id))?);
        let predicate = predicate.map(|predicate| self.exporter.predicate(predicate)).transpose()?;
        let outputs = self.exporter.outputs(project)?;
        let schema = self.schema(id)?;
        self.calc(input, predicate, outputs, schema, self.kinds(id))
    }

    /// The input comes with the names that the expressions know its columns by.
    fn calc(
        &self,
        (input, below): (Arc<StreamExec>, SchemaRef),
        mut predicate: Option<Expr>,
        mut outputs: Vec<Expr>,
        schema: SchemaRef,
        kinds: ChangeKinds,
    ) -> Result<Arc<StreamExec>> {
        // Processing time is the clock of the round, by which windows close too.
        let mut reads_clock = false;
        for expr in outputs.iter_mut().chain(&mut predicate) {
            let to_column = |part: Expr| match &part {
                Expr::ScalarFunction(call) if call.name() == PROCESSING_TIME => {
                    Ok(Transformed::yes(ident(CLOCK_COLUMN)))
                }
                _ => Ok(Transformed::no(part)),
            };
            *expr = std::mem::take(expr).transform_up(to_column).inspect(|it| reads_clock |= it.transformed).data()?;
        }
        let clock = reads_clock.then(|| Arc::new(Field::new(CLOCK_COLUMN, PROCESSING_TIME_TYPE, true)));
        let below = schema_of(below.fields().iter().cloned().chain(clock).collect())?;
        let predicate = predicate.map(|predicate| self.physical(&predicate, &below)).transpose()?;
        let outputs = outputs.iter().map(|output| self.physical(output, &below)).collect::<Result<_>>()?;
        let calc = Calc::new(below.inner().clone(), predicate, outputs);
        Ok(StreamExec::calc(input, calc, Evaluation::BySize, schema, kinds)?)
    }

    fn exchange(&mut self, id: NodeId, exchange: &Exchange, partitions: usize) -> Result<Arc<StreamExec>> {
        let routing = match &exchange.distribution {
            Distribution::Single => Routing::Single,
            Distribution::Broadcast => Routing::Broadcast,
            Distribution::Hash(keys) => Routing::Hash(positions(self.columns(id), keys)?),
            other => return Err(Error::unsupported(format!("the distribution {other:?} of a stream"))),
        };
        Ok(StreamExec::exchange(self.node(self.first_input(id))?, routing, partitions, self.kinds(id)))
    }

    fn aggregate(&mut self, id: NodeId, aggregate: &Aggregate) -> Result<Arc<StreamExec>> {
        let below = self.first_input(id);
        let updating = self.plan.node(id).operator::<StreamGroupAggregate>();
        let input = self.node(below)?;
        let read = self.exporter.schema(self.columns(below))?;
        let mut calls = Vec::with_capacity(aggregate.calls.len());
        for (column, call) in &aggregate.calls {
            let exported = self.exporter.aggregate_call(call, &read)?;
            let call = if has_own_accumulator(self.plan, call) { exported } else { guarded_expr(exported, &read)? };
            let context = PhysicalPlanningContext::default();
            let properties = self.state.execution_props();
            let LoweredAggregate { aggregate: function, filter, .. } =
                LoweredAggregateBuilder::new(&call, &read, read.as_arrow(), properties, &context).build()?;
            let can_ignore =
                input.kinds().is_insert_only() || updating.is_some_and(|it| it.monotonic_calls.contains(column));
            let retractions = if can_ignore { Retractions::Ignored } else { Retractions::Applied };
            calls.push(AggregateCall { function, filter, retractions });
        }
        let keys = positions(self.columns(below), &aggregate.grouping.input_columns())?;
        let spec = AggregateSpec { keys, calls, schema: self.schema(id)? };
        Ok(match self.window(&aggregate.grouping.input_columns(), below)?.filter(|_| updating.is_none()) {
            Some(window) => StreamExec::window_aggregate(&self.clock, input, spec, window),
            None => StreamExec::group_aggregate(&self.clock, input, spec, self.kinds(id)),
        }?)
    }

    /// The window that completes the rows of `input` that agree on `keys`.
    fn window(&self, keys: &[ColumnId], input: NodeId) -> Result<Option<WindowSpec>> {
        let Some((key, window)) = self.query.closing_window(keys, input)? else { return Ok(None) };
        let bound = positions(self.columns(input), &[key])?[0];
        let until_end = window.bound.before_end(window.size);
        Ok(Some(WindowSpec { bound, until_end, time: time_source(window.domain) }))
    }

    fn top_n(&mut self, id: NodeId, top: &StreamTopN) -> Result<Arc<StreamExec>> {
        let below = self.first_input(id);
        let columns = self.columns(below);
        let times = self.query.get(TimeAttributes, below)?;
        let sort_key = |key: &SortKey| {
            let options = SortOptions::new(key.direction == Direction::Descending, key.nulls == NullOrder::First);
            Ok((positions(columns, &[key.column])?[0], options))
        };
        // To keep the latest row is to keep the last of those with one time.
        let is_latest =
            |key: &SortKey| key.direction == Direction::Descending && times.iter().any(|(it, _)| *it == key.column);
        let spec = TopNSpec {
            partition_by: positions(columns, &top.partition_by)?,
            order_by: top.order_by.iter().map(sort_key).collect::<Result<_>>()?,
            ties: if top.order_by.iter().any(is_latest) { Ties::Latest } else { Ties::Earliest },
            ranks: top.limit.offset..top.limit.fetch.map_or(u64::MAX, |fetch| fetch.saturating_add(top.limit.offset)),
            schema: self.schema(id)?,
            kinds: self.kinds(id),
            window: self.window(&top.partition_by, below)?,
        };
        let input = self.node(below)?;
        Ok(StreamExec::top_n(&self.clock, input, spec)?)
    }
}

/// Whether `vaterite-stream` computes the call itself, and so needs no guard against DataFusion's faults.
fn has_own_accumulator(plan: &Plan, call: &vaterite_algebra::AggregateCall) -> bool {
    matches!(call.function.name(), "count" | "sum" | "avg" | "min" | "max")
        && !call.args.iter().any(|&argument| matches!(plan.expr(argument).data_type(), DataType::Other(_)))
}

fn positions(columns: &[ColumnId], wanted: &[ColumnId]) -> Result<Vec<usize>> {
    let found = wanted.iter().map(|wanted| columns.iter().position(|column| column == wanted));
    found
        .collect::<Option<_>>()
        .ok_or_else(|| Error::unsupported("an operator that reads a column which its input lacks"))
}

fn time_source(domain: TimeDomain) -> TimeSource {
    if domain == TimeDomain::Processing { TimeSource::Processing } else { TimeSource::Event }
}
