//! A join by ranges, or by the parts of an `OR`. It sorts its left input, and looks each right row up in it.
//!
//! The look-ups only find candidates. The whole condition is tested on those.
//!
//! | File | Job |
//! |---|---|
//! | `load`, `passes` | loading the left input, and working in parts if it does not fit |
//! | `index`, `sorted` | finding the candidates for a row |
//! | `probe` | testing them, and making the result |

mod index;
mod load;
mod passes;
mod probe;
mod sorted;

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::{DataFusionError, JoinType, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties, execute_stream,
};
use futures::future::{BoxFuture, Shared, ready};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use vaterite_algebra::Comparison;

use self::load::{Loaded, load};
use self::probe::Probe;
use super::Operator;

pub(super) const NAME: &str = "IndexJoinExec";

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
    /// See [`vaterite_algebra::Lookup::without_failures`].
    pub(crate) safe: Option<Box<Self>>,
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

impl Definition {
    fn outputs_pairs(&self) -> bool {
        matches!(self.kind, JoinType::Inner | JoinType::Right)
    }
}

type Loading = Shared<BoxFuture<'static, Result<Loaded, Arc<DataFusionError>>>>;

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
        let start = || {
            let (input, join, task) = (self.inputs[0].clone(), self.definition.clone(), task.clone());
            async move { load(execute_stream(input, task.clone())?, &join, &task).await }.map(|it| it.map_err(Arc::new))
        };
        // Whichever partition polls it does the loading, so none waits for one that has been dropped.
        let loading = self.loading.get_or_init(|| start().boxed().shared()).clone();
        let join = self.definition.clone();
        let batch_size = task.session_config().batch_size();
        let probing = self.inputs[1].execute(partition, task.clone())?;
        let joined = async move {
            Result::<_>::Ok(match loading.await.map_err(DataFusionError::Shared)? {
                Loaded::Whole(part) => {
                    let probe =
                        move |batch| Probe::new(join.clone(), part.clone(), batch, batch_size).map(stream::iter);
                    probing.and_then(move |batch| ready(probe(batch))).try_flatten().boxed()
                }
                Loaded::InFile(parts) => passes::joined(join, &parts, probing, task).await?.boxed(),
            })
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
