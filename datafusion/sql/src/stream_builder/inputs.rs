//! What a stream plan reads: sources, and the results of its sub-plans over tables.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::SessionState;
use datafusion::logical_expr::ident;
use datafusion::physical_plan::ExecutionPlanProperties;
use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{
    ChangeKinds, Job, NodeId, Scan, StreamIntervalJoin, StreamScan, StreamTopN, StreamWindowAggregate, Table, Values,
    Watermark,
};
use vaterite_bridge::{Operator, convert, provider_of};
use vaterite_files::natural_order;
use vaterite_metadata::{IsStream, Query};
use vaterite_stream::{EventTime, StreamExec};

use super::StreamBuilder;
use crate::{Error, Result};

/// The changes of a round are in memory at once.
const MOST_ROWS_AFTER_FAN_OUT: usize = 1 << 18;

/// The inputs of a plan, before their operators are built.
#[derive(Default)]
pub(crate) struct StreamInputs {
    sources: Vec<Source>,
    /// The roots of the sub-plans over tables, which run as batch jobs.
    pub(crate) tables: Vec<NodeId>,
    /// The most rows of a `VALUES` among them. `HOP` pairs each row with all of one.
    fan_out: usize,
}

/// A provider is read once for all its scans, since a pipe cannot be read twice.
struct Source {
    provider: Arc<dyn TableProvider>,
    /// The columns that are read, in order.
    positions: Vec<usize>,
    watermark: Option<Watermark>,
}

pub(crate) struct OpenInputs {
    sources: Vec<OpenSource>,
    tables: HashMap<NodeId, Operator>,
}

struct OpenSource {
    source: Source,
    plan: Operator,
    /// Made for its first scan.
    operator: Option<Arc<StreamExec>>,
}

impl StreamInputs {
    pub(crate) fn of(query: &Query<'_>, root: NodeId) -> Result<Self> {
        let plan = query.plan();
        let mut inputs = Self::default();
        let mut is_timed = false;
        let mut pending = vec![root];
        let mut seen = HashSet::new();
        while let Some(id) = pending.pop() {
            let node = plan.node(id);
            if let Some(scan) = node.operator::<StreamScan>() {
                inputs.add(&scan.scan)?;
            } else if node.is_stream_operator() || node.operator::<Job>().is_some() || query.get(IsStream, id)? {
                is_timed |= node.operator::<StreamWindowAggregate>().is_some();
                is_timed |= node.operator::<StreamIntervalJoin>().is_some();
                if let Some(top) = node.operator::<StreamTopN>() {
                    is_timed |= query.closing_window(&top.partition_by, node.inputs()[0])?.is_some();
                }
                pending.extend(node.inputs().iter().rev().filter(|&&input| seen.insert(input)));
            } else {
                inputs.tables.push(id);
                inputs.fan_out = inputs.fan_out.max(node.operator::<Values>().map_or(0, |values| values.rows.len()));
            }
        }
        for source in &mut inputs.sources {
            // A source cuts its batches at late rows, which is only worth it if something waits for the watermark.
            source.watermark = source.watermark.filter(|_| is_timed);
            source.positions.extend(source.watermark.map(|watermark| watermark.column));
            source.positions.sort_unstable();
            source.positions.dedup();
        }
        Ok(inputs)
    }

    /// The most rows that a source should put into one round.
    pub(crate) fn rows_per_round(&self, state: &SessionState) -> usize {
        state.config().batch_size().min(MOST_ROWS_AFTER_FAN_OUT / self.fan_out.max(1))
    }

    fn add(&mut self, scan: &Scan) -> Result<()> {
        let provider = provider_of(&scan.table)?;
        let known = self.sources.iter().position(|source| Arc::ptr_eq(&source.provider, provider));
        let at = known.unwrap_or_else(|| {
            self.sources.push(Source {
                provider: provider.clone(),
                positions: Vec::new(),
                watermark: scan.table.watermark,
            });
            self.sources.len() - 1
        });
        self.sources[at].positions.extend(scan.columns.iter().map(|&(_, position)| position));
        Ok(())
    }

    /// Takes the operators of [`tables`](Self::tables).
    pub(crate) async fn open(self, tables: Vec<Operator>, state: &SessionState) -> Result<OpenInputs> {
        // Files are replayed in order, so they must not be split. No filter is handed down: it would hold the watermark back.
        let mut state = state.clone();
        state.config_mut().options_mut().execution.target_partitions = 1;
        let mut sources = Vec::with_capacity(self.sources.len());
        for source in self.sources {
            let plan = source.provider.scan(&state, Some(&source.positions), &[], None).await?;
            sources.push(OpenSource { source, plan: with_files_in_order(plan)?, operator: None });
        }
        Ok(OpenInputs { sources, tables: self.tables.into_iter().zip(tables).collect() })
    }
}

impl OpenInputs {
    pub(crate) fn is_unbounded(&self) -> bool {
        self.sources.iter().any(|open| open.plan.boundedness().is_unbounded())
    }

    pub(super) fn table(&self, id: NodeId) -> Option<Operator> {
        self.tables.get(&id).cloned()
    }
}

impl StreamBuilder<'_> {
    pub(super) fn scan(&mut self, id: NodeId, scan: &StreamScan) -> Result<Arc<StreamExec>> {
        let table = &scan.scan.table;
        let schema = self.schema(id)?;
        let provider = provider_of(table)?;
        let partitions = self.state.config().target_partitions();
        let found = self.inputs.sources.iter_mut().find(|open| Arc::ptr_eq(&open.source.provider, provider));
        let OpenSource { source, plan, operator } = found.ok_or_else(|| lacking(table))?;
        let stored = plan.schema();
        let read = |position| source.positions.binary_search(&position).ok().filter(|&at| at < stored.fields().len());
        let time = source.watermark.and_then(|it| Some(EventTime { column: read(it.column)?, delay: it.delay }));

        let mut outputs = Vec::with_capacity(scan.scan.columns.len());
        for (&(_, position), target) in scan.scan.columns.iter().zip(schema.fields()) {
            let field = stored.field(read(position).ok_or_else(|| lacking(table))?);
            outputs.push(convert(ident(field.name()), field.data_type(), target.data_type()));
        }
        let partitions = if scan.is_rebalanced { partitions } else { 1 };
        let rows = operator
            .get_or_insert_with(|| {
                self.clock.stream(table.name.clone(), plan.clone(), stored.clone(), time, partitions)
            })
            .clone();
        self.calc((rows, stored), None, outputs, schema, ChangeKinds::INSERTS)
    }
}

/// DataFusion reads `part-10` before `part-2`.
fn with_files_in_order(plan: Operator) -> Result<Operator> {
    let reorder = |operator: Operator| {
        let scan =
            operator.downcast_ref::<DataSourceExec>().and_then(|it| it.data_source().downcast_ref::<FileScanConfig>());
        let Some(scan) = scan.filter(|scan| scan.output_ordering.is_empty()) else {
            return Ok(Transformed::no(operator));
        };
        let mut files: Vec<_> = scan.file_groups.iter().flat_map(FileGroup::iter).cloned().collect();
        files.sort_by_cached_key(|file| natural_order(file.object_meta.location.as_ref()));
        let scan = FileScanConfigBuilder::from(scan.clone()).with_file_groups(vec![FileGroup::new(files)]).build();
        Ok(Transformed::yes(DataSourceExec::from_data_source(scan) as Operator))
    };
    Ok(plan.transform_up(reorder)?.data)
}

fn lacking(table: &Table) -> Error {
    Error::unsupported(format!("a scan of a column that `{}` lacks", table.name))
}
