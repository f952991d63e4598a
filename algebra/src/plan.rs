//! The arena of one planning run.

use std::any::Any;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use smallvec::SmallVec;

use crate::aliases::Relations;
use crate::arena::Arena;
use crate::operator::ErasedOperator;
use crate::{
    ClassId, ColumnId, ColumnSet, DataType, Error, Expr, ExprId, ExprKind, Materialize, Node, NodeId, Operator,
    RaiseError, Result, Scan,
};

/// Holds the nodes, expressions and columns of one planning run, each named by a dense id.
///
/// Nothing in it changes or goes away, except the members of a [`Group`](crate::Group). So it grows
/// through a shared reference, while queries read it from any thread.
///
/// # Panics
///
/// Like indexing a slice, reading an id that another plan issued may panic.
#[derive(Default)]
pub struct Plan {
    id: PlanId,
    nodes: Arena<Node>,
    pub(crate) exprs: Arena<Expr>,
    columns: Arena<Column>,
    occurrences: AtomicU32,
    has_samples: AtomicBool,
    pub(crate) relations: Relations,
}

/// Differs from that of every other plan of the process, also of one that is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlanId(u64);

impl Default for PlanId {
    /// A new one.
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A column's name and type.
#[derive(Debug)]
pub struct Column {
    name: Arc<str>,
    data_type: DataType,
    pub(crate) reference: ExprId,
    /// The column that it was made like, if any.
    pub(crate) model: Option<ColumnId>,
    pub(crate) qualifier: OnceLock<Arc<str>>,
}

impl Column {
    /// The name, for people. Several columns may share one.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type.
    #[inline]
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }
}

impl Plan {
    /// An empty plan.
    pub fn new() -> Self {
        Self::default()
    }

    /// What tells it from other plans.
    #[inline]
    pub fn id(&self) -> PlanId {
        self.id
    }

    /// The number of nodes. Their ids are the numbers below it.
    #[inline]
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The node with this id.
    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        self.nodes.get(id.index()).expect("the node belongs to another plan")
    }

    /// The node with this id, or an error if there is none.
    #[inline]
    pub fn try_node(&self, id: NodeId) -> Result<&Node> {
        self.nodes.get(id.index()).ok_or(Error::UnknownNode(id))
    }

    /// The expression with this id.
    #[inline]
    pub fn expr(&self, id: ExprId) -> &Expr {
        self.exprs.get(id.index()).expect("the expression belongs to another plan")
    }

    /// The column with this id.
    #[inline]
    pub fn column(&self, id: ColumnId) -> &Column {
        self.columns.get(id.index()).expect("the column belongs to another plan")
    }

    /// A column that differs from every other.
    pub fn new_column(&self, name: impl Into<Arc<str>>, data_type: DataType) -> ColumnId {
        self.push_column(name.into(), data_type, None)
    }

    fn push_column(&self, name: Arc<str>, data_type: DataType, model: Option<ColumnId>) -> ColumnId {
        ColumnId(self.columns.push(|index| {
            let reads_it = |_| self.derive(ExprKind::Column(ColumnId(index)), &[], data_type.clone());
            Column { name, reference: ExprId(self.exprs.push(reads_it)), data_type, model, qualifier: OnceLock::new() }
        }))
    }

    /// A new column with the name and type of `column`.
    pub fn new_column_like(&self, column: ColumnId) -> ColumnId {
        let model = self.column(column);
        self.push_column(model.name.clone(), model.data_type.clone(), model.model.or(Some(column)))
    }

    /// The node that applies `operator` to `inputs`. An equal node is not added twice.
    pub fn add<C: Operator>(&self, operator: C, inputs: &[NodeId]) -> Result<NodeId> {
        let operator_hash = self.hash(&(C::NAME, &operator));
        self.intern(ClassId::of::<C>(), Arc::new(operator), operator_hash, inputs)
    }

    /// Whether any scan reads a table with sampled rows or key frequencies. If none does, estimates need not look for them.
    #[inline]
    pub fn has_samples(&self) -> bool {
        self.has_samples.load(Ordering::Acquire)
    }

    /// The node with the operator of `node` and other inputs.
    pub fn with_inputs(&self, node: NodeId, inputs: &[NodeId]) -> Result<NodeId> {
        let old = self.try_node(node)?;
        if old.inputs() == inputs {
            return Ok(node);
        }
        self.intern(old.class, old.operator.clone(), old.operator_hash, inputs)
    }

    /// The node with each of its expressions replaced by what `map` gives, which must mean the same.
    ///
    /// It is returned as it is if its class does not implement [`Operator::map_expressions`].
    pub fn map_expressions(&self, node: NodeId, map: &mut dyn FnMut(ExprId) -> ExprId) -> Result<NodeId> {
        let old = self.try_node(node)?;
        old.operator.erased_map_expressions(self, old.inputs(), map).unwrap_or(Ok(node))
    }

    fn intern(
        &self,
        class: ClassId,
        operator: Arc<dyn ErasedOperator>,
        operator_hash: u64,
        inputs: &[NodeId],
    ) -> Result<NodeId> {
        let hash = self.hash(&(operator_hash, inputs));
        let is_same = |known: &Node| {
            known.inputs() == inputs
                && (Arc::ptr_eq(&known.operator, &operator) || known.operator.erased_eq(&*operator as &dyn Any))
        };
        if let Some(index) = self.nodes.find(hash, is_same) {
            return Ok(NodeId::new(index));
        }
        let node = self.assemble(class, operator.clone(), operator_hash, inputs)?;
        let is_sampled =
            |scan: &Scan| scan.table.statistics.sample.is_some() || scan.table.statistics.frequencies.is_some();
        if inputs.is_empty() && node.operator::<Scan>().is_some_and(is_sampled) {
            self.has_samples.store(true, Ordering::Release);
        }
        Ok(NodeId::new(self.nodes.intern(hash, is_same, || node)))
    }

    fn assemble(
        &self,
        class: ClassId,
        operator: Arc<dyn ErasedOperator>,
        operator_hash: u64,
        inputs: &[NodeId],
    ) -> Result<Node> {
        let invalid = |reason| Error::InvalidNode { class: class.to_string(), reason };
        if class == ClassId::GROUP {
            return Err(invalid("it has members, not inputs".into()));
        }
        let below: SmallVec<[&Node; 2]> = inputs.iter().map(|&input| self.try_node(input)).collect::<Result<_>>()?;
        let columns = operator.erased_output(&below).map_err(invalid)?;
        let column_set = ColumnSet::from(&columns[..]);
        if column_set.len() < columns.len() {
            return Err(invalid("a column would occur twice; each use of a table needs its own scan".into()));
        }

        let mut free: Vec<ColumnId> = below.iter().flat_map(|input| input.outer_columns()).collect();
        let mut volatile = below.iter().any(|input| input.is_volatile());
        let mut may_fail = below.iter().any(|input| input.may_fail()) || (&*operator as &dyn Any).is::<RaiseError>();
        operator.erased_expressions(&mut |expr| {
            let expr = self.expr(expr);
            may_fail |= expr.may_fail();
            volatile |= expr.is_volatile();
            free.extend(expr.columns());
        });
        // A lateral join's right input reads columns of the left, which are bound here.
        free.retain(|&column| !below.iter().any(|input| input.column_set().contains(column)));
        let outer_columns = ColumnSet::from(&free[..]);
        volatile &= !(outer_columns.is_empty() && (&*operator as &dyn Any).is::<Materialize>());
        let inputs = SmallVec::from_slice(inputs);
        let height = below.iter().map(|input| input.height + 1).max().unwrap_or(0);
        let class_filter = operator.erased_class_filter();
        Ok(Node {
            class,
            operator,
            operator_hash,
            class_filter,
            inputs,
            columns,
            column_set,
            outer_columns,
            volatile,
            may_fail,
            height,
            derived: OnceLock::new(),
        })
    }

    /// Adds a node without inputs that stands for `model`, and is never interned.
    pub(crate) fn add_stand_in<C: Operator>(&self, operator: C, model: &Node) -> NodeId {
        NodeId::new(self.nodes.push(|_| Node {
            class: ClassId::of::<C>(),
            class_filter: operator.erased_class_filter(),
            operator: Arc::new(operator),
            operator_hash: 0,
            inputs: SmallVec::new(),
            columns: model.columns.clone(),
            column_set: model.column_set.clone(),
            outer_columns: model.outer_columns.clone(),
            volatile: model.volatile,
            may_fail: model.may_fail,
            height: model.height,
            derived: OnceLock::new(),
        }))
    }

    pub(crate) fn hash(&self, value: &impl Hash) -> u64 {
        FixedState::default().hash_one(value)
    }

    pub(crate) fn next_occurrence(&self) -> u32 {
        self.occurrences.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// The tree below `root` as indented text, a line for each node. Subqueries follow a node's inputs.
    ///
    /// The inputs of a node that is reached twice are shown the first time only.
    pub fn show_tree(&self, root: NodeId) -> String {
        let mut text = String::new();
        let mut shown = hashbrown::HashSet::new();
        let mut pending = vec![(root, 0)];
        while let Some((id, depth)) = pending.pop() {
            let node = self.node(id);
            let line = format!("{}{} {}", "  ".repeat(depth), node.class(), node.describe(self));
            text.push_str(line.trim_end());
            text.push('\n');
            if shown.insert(id) {
                let children = node.inputs().iter().copied().chain(self.subqueries(id));
                pending.extend(children.rev().map(|child| (child, depth + 1)));
            }
        }
        text
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("nodes", &self.node_count()).finish_non_exhaustive()
    }
}
