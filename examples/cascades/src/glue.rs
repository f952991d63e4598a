//! All that ties the memo to Vaterite: a class for each operator, the host trait, and handlers.

use std::sync::LazyLock;

use vaterite_metadata::algebra::{ClassId, NodeId};
use vaterite_metadata::estimation::{defaults, equal_fraction, join_key_domain};
use vaterite_metadata::{Answer, Call, Estimate, Formula, FormulaLoader, Host, Provider, Result, RowCount, Source};

use crate::memo::{Entry, Id, Memo};

struct Classes {
    read: ClassId,
    select: ClassId,
    project: ClassId,
    top: ClassId,
    join: ClassId,
}

static CLASSES: LazyLock<Classes> = LazyLock::new(|| Classes {
    read: ClassId::register("Read", ClassId::ANY, &["table_rows"]),
    select: ClassId::register("Select", ClassId::ANY, &[]),
    project: ClassId::register("Project", ClassId::ANY, &[]),
    top: ClassId::register("Top", ClassId::ANY, &["count"]),
    join: ClassId::register("Join", ClassId::ANY, &[]),
});

impl From<Id> for NodeId {
    fn from(id: Id) -> Self {
        Self::new(id.0)
    }
}

fn entry(memo: &Memo, node: NodeId) -> &Entry {
    memo.entry(Id(node.get()))
}

impl Host for Memo {
    fn node_count(&self) -> usize {
        self.entries().len()
    }

    fn class(&self, node: NodeId) -> ClassId {
        match entry(self, node) {
            Entry::Group(_) => ClassId::GROUP,
            Entry::Read(..) => CLASSES.read,
            Entry::Select(..) => CLASSES.select,
            Entry::Project(_) => CLASSES.project,
            Entry::Top(..) => CLASSES.top,
            Entry::Join(..) => CLASSES.join,
        }
    }

    fn inputs(&self, node: NodeId) -> impl IntoIterator<Item = NodeId> {
        entry(self, node).below().iter().map(|&id| id.into())
    }

    fn field(&self, node: NodeId, name: &str) -> Option<f64> {
        match (entry(self, node), name) {
            (Entry::Read(_, rows), "table_rows") => Some(*rows),
            (Entry::Top(_, count), "count") => Some(f64::from(*count)),
            _ => None,
        }
    }

    fn table(&self, node: NodeId) -> Option<&str> {
        if let Entry::Read(table, _) = entry(self, node) { Some(table) } else { None }
    }
}

/// Reads formula files that name the memo's classes.
pub fn formula_loader() -> FormulaLoader<Memo> {
    FormulaLoader::for_host([CLASSES.read, CLASSES.select, CLASSES.project, CLASSES.top, CLASSES.join])
}

/// Row counts for every class. The first three handlers are compiled into the dispatcher.
pub fn provider() -> Result<Provider<Memo>> {
    Ok(Provider::for_host("cascades")
        .class_formula::<RowCount>(CLASSES.read, Formula::field("table_rows").with_source(Source::Statistics))?
        .class_formula::<RowCount>(CLASSES.top, Formula::input(RowCount).min(Formula::field("count")))?
        .class_same_as_input::<RowCount>(CLASSES.project)
        .on_class::<RowCount>(CLASSES.select, select)
        .on_class::<RowCount>(CLASSES.join, join))
}

fn select(call: &Call<'_, RowCount, Memo>) -> Answer<RowCount> {
    let Entry::Select(_, column, value) = entry(call.plan(), call.node()) else { return Ok(None) };
    let share = equal_fraction(&column.statistics, column.statistics.distinct, &(*value).into());
    Ok(Some(call.forward(call.input(0))? * Estimate::measured(share).or(Estimate::guess(defaults::EQUAL))))
}

fn join(call: &Call<'_, RowCount, Memo>) -> Answer<RowCount> {
    let Entry::Join(_, [a, b]) = entry(call.plan(), call.node()) else { return Ok(None) };
    let pairs =
        |left, right| left * right / join_key_domain((a.statistics.distinct, left), (b.statistics.distinct, right));
    Ok(Some(call.forward(call.input(0))?.zip(call.forward(call.input(1))?, pairs)))
}
