//! Deep plans are sent in chunks. Protobuf decodes 100 nested messages at most, which is a join of some 20 tables.
//!
//! A sub-plan is wrapped in a leaf that is encoded on its own, and the scheduler unwraps it before anything else.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchemaRef, TableReference, not_impl_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::optimizer::AnalyzerRule;
use datafusion_proto::bytes::{
    logical_plan_from_bytes_with_extension_codec, logical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::logical_plan::LogicalExtensionCodec;

/// A node takes two levels of messages, and the remaining levels are left for its expressions.
const MOST_LEVELS: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Chunk(LogicalPlan);

impl Chunk {
    fn around(plan: LogicalPlan) -> Extension {
        Extension { node: Arc::new(Self(plan)) }
    }

    fn contents(extension: &Extension) -> Option<&LogicalPlan> {
        extension.node.as_any().downcast_ref().map(|Self(plan)| plan)
    }
}

impl UserDefinedLogicalNodeCore for Chunk {
    fn name(&self) -> &str {
        "VateriteChunk"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Chunk")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}

/// `plan`, with no chunk deeper than [`MOST_LEVELS`].
pub(crate) fn in_chunks(plan: LogicalPlan) -> Result<LogicalPlan> {
    let wrap = |node: LogicalPlan| match levels(&node) {
        MOST_LEVELS.. => Transformed::yes(LogicalPlan::Extension(Chunk::around(node))),
        _ => Transformed::no(node),
    };
    plan.transform_up(|node| Ok(wrap(node))).data()
}

fn levels(plan: &LogicalPlan) -> usize {
    1 + plan.inputs().into_iter().map(levels).max().unwrap_or(0)
}

#[derive(Debug)]
pub(crate) struct UnwrapChunks;

impl AnalyzerRule for UnwrapChunks {
    fn name(&self) -> &str {
        "unwrap_chunks"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let contents = |node: &LogicalPlan| match node {
            LogicalPlan::Extension(extension) => Chunk::contents(extension).cloned(),
            _ => None,
        };
        plan.transform_down(|node| Ok(contents(&node).map_or(Transformed::no(node), Transformed::yes))).data()
    }
}

#[derive(Debug)]
pub(crate) struct ChunkCodec;

impl LogicalExtensionCodec for ChunkCodec {
    fn try_decode(&self, bytes: &[u8], _: &[LogicalPlan], context: &TaskContext) -> Result<Extension> {
        logical_plan_from_bytes_with_extension_codec(bytes, context, self).map(Chunk::around)
    }

    fn try_encode(&self, extension: &Extension, bytes: &mut Vec<u8>) -> Result<()> {
        let Some(plan) = Chunk::contents(extension) else { return not_impl_err!("{}", extension.node.name()) };
        bytes.extend_from_slice(&logical_plan_to_bytes_with_extension_codec(plan, self)?);
        Ok(())
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        table: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        not_impl_err!("the provider of `{table}`")
    }

    fn try_encode_table_provider(
        &self,
        table: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        not_impl_err!("the provider of `{table}`")
    }
}
