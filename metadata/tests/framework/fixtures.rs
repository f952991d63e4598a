//! A foreign host, small plans, and a way to see which handlers ran.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, Mutex};

use vaterite_algebra::{Builder, ClassId, Comparison, DataType, ExprId, KeyKind, NodeId, Nullability, Plan, Table};
use vaterite_metadata::{Backend, Estimate, Formula, Host, Kind, Provider, Providers, Query, RowCount, Source};

pub const BACKENDS: [Backend; 2] = [Backend::Jit, Backend::Portable];

/// Runs `case` on each back end. The output of a failed test ends with the one that failed.
pub fn on_both_backends(mut case: impl FnMut(Backend)) {
    for backend in BACKENDS {
        println!("on the {backend} back end");
        case(backend);
    }
}

#[track_caller]
pub fn rows<H: Host>(query: &Query<'_, H>, node: NodeId) -> Option<f64> {
    query.get(RowCount, node).unwrap().value()
}

pub fn hint(value: f64) -> Estimate {
    Estimate::new(value, Source::Hint)
}

/// A table with the primary key `id` and the nullable column `dock`, so 16 bytes a row.
pub fn table(rows: Option<f64>) -> Arc<Table> {
    let table = Table::new("rides")
        .with_column("id", DataType::Int64, Nullability::NotNull)
        .with_column("dock", DataType::Int64, Nullability::Nullable)
        .with_key(KeyKind::Primary, &["id"])
        .unwrap();
    Arc::new(if let Some(rows) = rows { table.with_rows(rows) } else { table })
}

pub fn scan(plan: &Plan, rows: f64) -> Builder<'_> {
    plan.scan(&table(Some(rows))).unwrap()
}

/// `dock > least`
pub fn dock_above(plan: &Plan, input: Builder<'_>, least: i64) -> ExprId {
    plan.compare(Comparison::Gt, input.reference("dock").unwrap(), plan.literal(least))
}

/// The classes of a [`Graph`], all with the field `weight`.
pub struct Classes {
    pub weighted: ClassId,
    /// Has `weight` rows.
    pub read: ClassId,
    /// Has `weight` rows more than its inputs together.
    pub add: ClassId,
    /// Has the rows of its first input.
    pub pass: ClassId,
    /// Has no handler in [`arithmetic`].
    pub other: ClassId,
}

pub static CLASSES: LazyLock<Classes> = LazyLock::new(|| {
    let weighted = ClassId::register("Weighted", ClassId::ANY, &["weight"]);
    let [read, add, pass, other] = ["Read", "Add", "Pass", "Other"].map(|name| ClassId::register(name, weighted, &[]));
    Classes { weighted, read, add, pass, other }
});

/// Declares what [`Classes`] says, for the kind `K`. No Rust handler is involved.
pub fn arithmetic<K: Kind<Args = (), Value = Estimate>, H: Host>(kind: K) -> Provider<H> {
    Provider::for_host("arithmetic")
        .class_formula::<K>(CLASSES.read, Formula::field("weight"))
        .unwrap()
        .class_formula::<K>(CLASSES.add, Formula::sum_of_inputs(kind) + Formula::field("weight"))
        .unwrap()
        .class_same_as_input::<K>(CLASSES.pass)
}

/// A new chain of `first`, ahead of [`arithmetic`] for row counts.
pub fn ahead_of_arithmetic(first: impl IntoIterator<Item = Provider<Graph>>) -> Providers<Graph> {
    Providers::new(first.into_iter().chain([arithmetic(RowCount)]))
}

#[derive(Clone, Debug)]
pub struct Vertex {
    pub class: ClassId,
    pub inputs: Vec<NodeId>,
    pub weight: f64,
}

/// Another optimizer's nodes. Nothing about them is checked, and a handler can add more.
#[derive(Debug, Default)]
pub struct Graph(RefCell<Vec<Vertex>>);

impl Graph {
    pub fn add(&self, class: ClassId, inputs: &[NodeId], weight: f64) -> NodeId {
        self.0.borrow_mut().push(Vertex { class, inputs: inputs.to_vec(), weight });
        NodeId::new(self.node_count() as u32 - 1)
    }

    pub fn read(&self, rows: f64) -> NodeId {
        self.add(CLASSES.read, &[], rows)
    }

    /// Stacks `levels` nodes on `input`, each of which adds a row.
    pub fn tower(&self, input: NodeId, levels: usize) -> NodeId {
        (0..levels).fold(input, |below, _| self.add(CLASSES.add, &[below], 1.0))
    }

    pub fn vertex(&self, node: NodeId) -> Vertex {
        self.0.borrow()[node.index()].clone()
    }

    pub fn vertex_mut(&mut self, node: NodeId) -> &mut Vertex {
        &mut self.0.get_mut()[node.index()]
    }
}

impl Host for Graph {
    fn node_count(&self) -> usize {
        self.0.borrow().len()
    }

    fn class(&self, node: NodeId) -> ClassId {
        self.vertex(node).class
    }

    fn inputs(&self, node: NodeId) -> impl IntoIterator<Item = NodeId> {
        self.vertex(node).inputs
    }

    fn field(&self, node: NodeId, _: &str) -> Option<f64> {
        Some(self.vertex(node).weight)
    }
}

pub fn nodes(host: &impl Host) -> Vec<NodeId> {
    (0..host.node_count() as u32).map(NodeId::new).collect()
}

/// Records the nodes for which handlers run.
#[derive(Clone, Default)]
pub struct Spy(Arc<Mutex<Vec<NodeId>>>);

impl Spy {
    /// Notes each computation of `K`, other than for a group, and declines.
    pub fn on<K: Kind, H: Host>(&self, _: K) -> Provider<H> {
        let seen = self.0.clone();
        Provider::for_host("spy").on_class::<K>(ClassId::ANY, move |call| {
            seen.lock().unwrap().push(call.node());
            Ok(None)
        })
    }

    /// The nodes noted since the last call, in ascending order.
    pub fn take(&self) -> Vec<NodeId> {
        let mut seen = std::mem::take(&mut *self.0.lock().unwrap());
        seen.sort();
        seen
    }
}

/// Runs `case` on a thread with a stack of 2 MiB.
pub fn on_a_small_stack(case: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(case).unwrap().join().unwrap();
}
