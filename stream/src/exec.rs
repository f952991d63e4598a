//! Stream operators as nodes of a DataFusion plan.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, exec_err, resources_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use vaterite_algebra::{ChangeKind, ChangeKinds};

use crate::changes::{Changes, Round};
use crate::clock::Port;
use crate::exchange::{self, Routing};
use crate::held_error::{Catch, until_error};
use crate::sink::Delivery;
use crate::time::Time;

/// The rounds of one partition.
pub(crate) type Rounds = BoxStream<'static, Result<Round>>;

/// One partition of an operator, with its state.
pub(crate) trait Operator: Send {
    /// Takes the message of each input in one round. That of an input that has ended has no changes.
    fn step(&mut self, inputs: Vec<Round>) -> Result<Round>;

    fn state_bytes(&self) -> usize {
        0
    }

    /// Whether no more input could change its result.
    fn is_complete(&self) -> bool {
        false
    }
}

pub(crate) enum Behavior {
    Source(Port),
    Exchange(Routing),
    /// Each partition has that of each input, where the input has so many.
    Union,
    Operator(Box<dyn Fn() -> Result<Box<dyn Operator>> + Send + Sync>),
    HoldError(Catch),
    Sink(Delivery),
}

/// An operator of a stream plan. Only a [sink](Self::sink) can be executed, and that once: it runs all below it.
///
/// An operator that several others are built on runs once for all of them. Each of those must then be part of a
/// sink that runs.
pub struct StreamExec {
    name: &'static str,
    pub(crate) inputs: Vec<Arc<StreamExec>>,
    properties: Arc<PlanProperties>,
    pub(crate) kinds: ChangeKinds,
    pub(crate) behavior: Behavior,
    readers: Mutex<Readers>,
    counter: Arc<RowCounter>,
}

#[derive(Default)]
struct RowCounter {
    rows: AtomicI64,
    has_ended: AtomicBool,
}

enum Readers {
    /// The number of operators that read it.
    Counted(usize),
    /// The partitions for each reader that has not taken them yet.
    Opened(Vec<Vec<Rounds>>),
}

impl StreamExec {
    pub(crate) fn new(
        name: &'static str,
        inputs: Vec<Arc<Self>>,
        (schema, partitions): (SchemaRef, usize),
        kinds: ChangeKinds,
        behavior: Behavior,
    ) -> Arc<Self> {
        for input in &inputs {
            if let Readers::Counted(count) = &mut *input.readers.lock() {
                *count += 1;
            }
        }
        let is_unbounded = matches!(&behavior, Behavior::Source(port) if port.is_unbounded)
            || inputs.iter().any(|input| input.properties.boundedness.is_unbounded());
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            if is_unbounded {
                Boundedness::Unbounded { requires_infinite_memory: false }
            } else {
                Boundedness::Bounded
            },
        ));
        let readers = Mutex::new(Readers::Counted(usize::from(matches!(behavior, Behavior::Sink(_)))));
        Arc::new(Self { name, inputs, properties, kinds, behavior, readers, counter: Arc::default() })
    }

    /// An operator that works within each partition. Its inputs must have equally many.
    pub(crate) fn of_operator<O: Operator + 'static>(
        name: &'static str,
        inputs: Vec<Arc<Self>>,
        schema: SchemaRef,
        kinds: ChangeKinds,
        make: impl Fn() -> Result<O> + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let partitions = inputs[0].partitions();
        if inputs.iter().any(|input| input.partitions() != partitions) {
            return exec_err!("the inputs of {name} differ in their number of partitions");
        }
        // Building the operator once here reports its errors at planning time.
        make()?;
        let behavior = Behavior::Operator(Box::new(move || Ok(Box::new(make()?))));
        Ok(Self::new(name, inputs, (schema, partitions), kinds, behavior))
    }

    /// `UNION ALL` of inputs that all have the columns of `schema`.
    pub fn union(inputs: Vec<Arc<Self>>, schema: SchemaRef) -> Arc<Self> {
        let partitions = inputs.iter().map(|input| input.partitions()).max().unwrap_or(1);
        let kinds = inputs.iter().fold(ChangeKinds::INSERTS, |kinds, input| kinds.union(input.kinds));
        Self::new("StreamUnion", inputs, (schema, partitions), kinds, Behavior::Union)
    }

    /// The number of its partitions.
    pub fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// The kinds of changes that it may emit.
    pub fn kinds(&self) -> ChangeKinds {
        self.kinds
    }

    /// The number of rows that its changes so far add up to.
    pub fn row_count(&self) -> u64 {
        self.counter.rows.load(Ordering::Relaxed).max(0).unsigned_abs()
    }

    /// Whether it has seen the end of its input.
    pub fn has_ended(&self) -> bool {
        self.counter.has_ended.load(Ordering::Relaxed)
    }

    /// All its partitions, for one of its readers.
    pub(crate) fn open(&self, context: &Arc<TaskContext>) -> Result<Vec<Rounds>> {
        let mut readers = self.readers.lock();
        if let Readers::Counted(count) = *readers {
            let partitions = self.start(context)?.into_iter().map(|rounds| self.counted(rounds)).collect();
            *readers = Readers::Opened(exchange::share(partitions, count));
        }
        let partitions = if let Readers::Opened(unclaimed) = &mut *readers { unclaimed.pop() } else { None };
        partitions.map_or_else(|| exec_err!("a stream plan can run only once; plan it again"), Ok)
    }

    fn counted(&self, rounds: Rounds) -> Rounds {
        let counter = self.counter.clone();
        let count = move |round: &Round| {
            // Narrow counts let the loop take many kinds at a time.
            let within = |kinds: &[ChangeKind], wanted| kinds.iter().map(|&kind| u8::from(kind == wanted)).sum::<u8>();
            let of_kind = |wanted| round.changes.kinds.chunks(128).map(|it| i64::from(within(it, wanted))).sum::<i64>();
            counter.rows.fetch_add(of_kind(ChangeKind::Insert) - of_kind(ChangeKind::Delete), Ordering::Relaxed);
            if round.watermark == Time::END {
                counter.has_ended.store(true, Ordering::Relaxed);
            }
        };
        rounds.inspect_ok(count).boxed()
    }

    fn start(&self, context: &Arc<TaskContext>) -> Result<Vec<Rounds>> {
        let open = |input: &Arc<Self>| Ok(vaterite_algebra::with_stack(|| input.open(context))?.into_iter());
        let mut inputs = self.inputs.iter().map(open).collect::<Result<Vec<_>>>()?;
        let mut next_partition = || inputs.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>();
        match &self.behavior {
            Behavior::Source(port) => port.open(context),
            Behavior::Exchange(routing) => Ok(exchange::route(inputs.remove(0).collect(), routing, self.partitions())),
            Behavior::Sink(_) => Ok(exchange::route(inputs.remove(0).collect(), &Routing::Single, 1)),
            Behavior::Union => Ok((0..self.partitions()).map(|_| exchange::merge(next_partition())).collect()),
            Behavior::HoldError(catch) => {
                Ok(inputs.remove(0).map(|rounds| until_error(rounds, catch.clone())).collect())
            }
            Behavior::Operator(make) => (0..self.partitions())
                .map(|_| Ok(run(make()?, next_partition(), State::new(self.name, context), self.kinds)))
                .collect(),
        }
    }
}

/// The memory of one partition of an operator.
pub(crate) struct State(MemoryReservation);

impl State {
    pub(crate) fn new(name: &str, context: &TaskContext) -> Self {
        Self(MemoryConsumer::new(name).register(context.memory_pool()))
    }

    pub(crate) fn resize(&self, bytes: usize) -> Result<()> {
        self.0.try_resize(bytes).map_err(|_| {
            resources_datafusion_err!(
                "the state of {} has grown to {:.1} MiB in one partition, which is past the memory limit; \
                 raise the limit, give state a time to live, or bound it by a window",
                self.0.consumer().name(),
                bytes as f64 / f64::from(1 << 20)
            )
        })
    }
}

fn run(operator: Box<dyn Operator>, inputs: Vec<Rounds>, state: State, kinds: ChangeKinds) -> Rounds {
    let rounds = exchange::in_step(inputs);
    futures::stream::try_unfold(Some((operator, rounds, state)), move |running| async move {
        let Some((mut operator, mut rounds, state)) = running else { return Ok(None) };
        let Some(inputs) = rounds.try_next().await? else { return Ok(None) };
        let mut round = operator.step(inputs)?;
        state.resize(operator.state_bytes())?;
        // The planner may know that no reader needs the old row of an update, or that it equals the new.
        if !kinds.contains(ChangeKind::UpdateBefore) {
            round.changes = round.changes.keeping(|kind| kind == ChangeKind::Delete || kinds.contains(kind))?;
        }
        Ok(Some((round, (!operator.is_complete()).then_some((operator, rounds, state)))))
    })
    .boxed()
}

/// The one input of an operator.
pub(crate) fn only(mut inputs: Vec<Round>) -> (Changes, Round) {
    let mut round = inputs.swap_remove(0);
    (std::mem::take(&mut round.changes), round)
}

impl fmt::Debug for StreamExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: changes=[{}], partitions={}", self.name, self.kinds, self.partitions())
    }
}

impl DisplayAs for StreamExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_tree(f, 0)
    }
}

impl StreamExec {
    /// Its inputs are no children to DataFusion, which could not run them.
    fn write_tree(&self, f: &mut fmt::Formatter<'_>, depth: usize) -> fmt::Result {
        fmt::Debug::fmt(self, f)?;
        for input in &self.inputs {
            write!(f, "\n{}", "  ".repeat(depth + 1))?;
            input.write_tree(f, depth + 1)?;
        }
        Ok(())
    }
}

/// A leaf to DataFusion, whose rules and exchanges know nothing of changes and watermarks.
impl ExecutionPlan for StreamExec {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.rows(&context)
    }
}
