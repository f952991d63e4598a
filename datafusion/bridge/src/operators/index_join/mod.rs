//! A join by ranges, or by the parts of an `OR`. It sorts its left input, and looks each right row up in it.
//!
//! The look-ups only find candidates. The whole condition is tested on those.

mod index;
mod probe;

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::common::{DataFusionError, JoinType, Result, internal_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties, execute_stream,
};
use futures::future::{BoxFuture, Shared, ready};
use futures::{FutureExt, TryStreamExt, stream};
use vaterite_algebra::Comparison;

use self::index::Index;
use self::probe::Probe;
use super::Operator;

const NAME: &str = "IndexJoinExec";

type Value = Arc<dyn PhysicalExpr>;

/// See [`vaterite_algebra::Restriction`]. Both values have one type, and are equal only if their bits are.
#[derive(Debug)]
pub(crate) struct Restriction {
    pub(crate) sorted: Value,
    pub(crate) comparison: Comparison,
    pub(crate) probing: Value,
}

#[derive(Debug)]
pub(crate) struct Lookup {
    /// Equalities, and then bounds on one value. The rows are sorted by their values.
    pub(crate) ordered: Vec<Restriction>,
    pub(crate) far: Option<Restriction>,
}

impl Lookup {
    fn all(&self) -> impl Iterator<Item = &Restriction> {
        self.ordered.iter().chain(&self.far)
    }
}

#[derive(Debug)]
struct Definition {
    /// One that has no row of the left input without a partner.
    kind: JoinType,
    lookups: Vec<Lookup>,
    condition: JoinFilter,
    schema: SchemaRef,
    columns: Vec<ColumnIndex>,
}

struct Loaded {
    rows: RecordBatch,
    /// For each look-up, unless a value fails.
    indexes: Option<Vec<Index>>,
    _reservation: MemoryReservation,
}

type Loading = Shared<BoxFuture<'static, Result<Arc<Loaded>, Arc<DataFusionError>>>>;

#[derive(Debug)]
pub(crate) struct IndexJoinExec {
    inputs: [Operator; 2],
    definition: Arc<Definition>,
    properties: Arc<PlanProperties>,
    loading: OnceLock<Loading>,
}

impl IndexJoinExec {
    /// It outputs the columns at the positions `kept`, or all.
    pub(crate) fn new(
        inputs: [Operator; 2],
        kind: JoinType,
        lookups: Vec<Lookup>,
        condition: JoinFilter,
        kept: Option<Vec<usize>>,
    ) -> Result<Self> {
        let (schema, columns) = build_join_schema(&inputs[0].schema(), &inputs[1].schema(), &kind);
        let kept = kept.unwrap_or_else(|| (0..columns.len()).collect());
        let schema = Arc::new(schema.project(&kept)?);
        let columns = kept.iter().map(|&position| columns[position].clone()).collect();
        Ok(Self::over(inputs, Arc::new(Definition { kind, lookups, condition, schema, columns })))
    }

    fn over(inputs: [Operator; 2], definition: Arc<Definition>) -> Self {
        let probing = &inputs[1];
        let properties = PlanProperties::new(
            EquivalenceProperties::new(definition.schema.clone()),
            Partitioning::UnknownPartitioning(probing.output_partitioning().partition_count()),
            probing.pipeline_behavior(),
            probing.boundedness(),
        );
        Self { inputs, definition, properties: Arc::new(properties), loading: OnceLock::new() }
    }
}

async fn load(input: Operator, definition: Arc<Definition>, task: Arc<TaskContext>) -> Result<Arc<Loaded>> {
    let reservation = MemoryConsumer::new(NAME).register(task.memory_pool());
    let mut batches = Vec::new();
    let mut stream = execute_stream(input.clone(), task)?;
    while let Some(batch) = stream.try_next().await? {
        reservation.try_grow(get_record_batch_memory_size(&batch))?;
        batches.push(batch);
    }
    let rows = concat_batches(&input.schema(), &batches)?;
    drop(batches);
    u32::try_from(rows.num_rows())
        .map_err(|_| DataFusionError::ResourcesExhausted(format!("{NAME} has too many rows")))?;
    let indexes: Option<Vec<Index>> = definition.lookups.iter().map(|lookup| Index::new(lookup, &rows).ok()).collect();
    reservation.try_grow(indexes.iter().flatten().map(Index::bytes).sum())?;
    Ok(Arc::new(Loaded { rows, indexes, _reservation: reservation }))
}

impl DisplayAs for IndexJoinExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{NAME}: join_type={:?}, filter={}", self.definition.kind, self.definition.condition.expression())
    }
}

impl ExecutionPlan for IndexJoinExec {
    fn name(&self) -> &str {
        NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Operator> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Value) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let restrictions = self.definition.lookups.iter().flat_map(Lookup::all);
        let values = restrictions.flat_map(|it| [&it.sorted, &it.probing]);
        values.chain([self.definition.condition.expression()]).apply_until_stop(visit)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Operator>) -> Result<Operator> {
        let inputs = inputs.try_into().map_err(|_| internal_datafusion_err!("{NAME} has two inputs"))?;
        Ok(Arc::new(Self::over(inputs, self.definition.clone())))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let start =
            || load(self.inputs[0].clone(), self.definition.clone(), task.clone()).map(|it| it.map_err(Arc::new));
        // Whichever partition polls it does the loading, so none waits for one that has been dropped.
        let loading = self.loading.get_or_init(|| start().boxed().shared()).clone();
        let definition = self.definition.clone();
        let batch_size = task.session_config().batch_size();
        let probing = self.inputs[1].execute(partition, task)?;
        let joined = async move {
            let loaded = loading.await.map_err(DataFusionError::Shared)?;
            let probe = move |batch| stream::iter(Probe::new(definition.clone(), loaded.clone(), batch, batch_size));
            Result::<_>::Ok(probing.map_ok(probe).try_flatten())
        };
        // Steps that find nothing yield to the scheduler too.
        let steps =
            cooperative(RecordBatchStreamAdapter::new(self.schema(), Box::pin(stream::once(joined).try_flatten())));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            steps.try_filter(|batch| ready(batch.num_rows() > 0)),
        )))
    }
}
