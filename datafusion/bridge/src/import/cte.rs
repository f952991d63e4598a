//! Volatile common table expressions, whose readers must all get the same rows.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, Materialize, NodeId, Project};

use super::Importer;
use crate::volatile_cte::CteId;
use crate::{Result, VolatileCte};

pub(super) struct VolatileCtes {
    /// How often the query names each.
    readers: HashMap<CteId, usize>,
    /// Whether some part of the query runs more than once.
    has_repeated_part: bool,
    imported: HashMap<CteId, (NodeId, Vec<ColumnId>)>,
}

impl VolatileCtes {
    pub(super) fn of(query: &LogicalPlan) -> Result<Self> {
        let mut readers = HashMap::<CteId, usize>::new();
        let mut has_repeated_part = false;
        query.apply_with_subqueries(|node| {
            VolatileCte::of(node).inspect(|cte| *readers.entry(cte.id).or_default() += 1);
            has_repeated_part |= match node {
                LogicalPlan::Subquery(subquery) => !subquery.outer_ref_columns.is_empty(),
                other => matches!(other, LogicalPlan::RecursiveQuery(_)),
            };
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self { readers, has_repeated_part, imported: HashMap::new() })
    }
}

impl Importer<'_> {
    pub(super) fn volatile_cte(&mut self, cte: &VolatileCte) -> Result<(NodeId, Vec<ColumnId>)> {
        let plan = self.plan;
        if self.ctes.readers.get(&cte.id) == Some(&1) && !self.ctes.has_repeated_part {
            return Ok(self.relation(&cte.input)?.into_parts());
        }
        // Two uses of a view have the same definition, but other outer columns.
        let is_in_sight = |column| self.outer.iter().any(|scope| scope.has(column));
        let known = self.ctes.imported.get(&cte.id);
        let known = known.filter(|(node, _)| plan.node(*node).outer_columns().iter().all(is_in_sight));
        let (node, sources) = match known.cloned() {
            Some(known) => known,
            None => {
                let (input, columns) = self.relation(&cte.input)?.into_parts();
                let imported = (self.add(Materialize, input)?, columns);
                self.ctes.imported.insert(cte.id, imported.clone());
                imported
            }
        };
        let columns = self.new_columns(cte.input.schema());
        let copy = |(&column, source): (&ColumnId, ColumnId)| {
            (column, self.converted(plan.reference(source), plan.column(column).data_type()))
        };
        let copies = columns.iter().zip(sources).map(copy).collect();
        Ok((self.add(Project::new(columns.clone(), copies), node)?, columns))
    }
}
