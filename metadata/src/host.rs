//! What the framework needs to know about somebody's plan.

use vaterite_algebra::{ClassId, Group, NodeId, Operator, Plan, PlanId, Scan};

/// A graph of nodes that metadata can be asked about. [`Plan`] is one; another optimizer's memo can be too.
///
/// Ids are dense, and the graph may have cycles. A node of class [`ClassId::GROUP`] stands for its
/// inputs, which are equivalent, the oldest first. A query reads a node when it first needs it, and only once: after a node changes,
/// call [`Query::invalidate`](crate::Query::invalidate). Wrong ids or classes give errors, and nothing worse.
///
/// A host may borrow. Its [`Providers`](crate::Providers) then live no longer than what it borrows.
///
/// ```
/// use vaterite_algebra::{ClassId, NodeId};
/// use vaterite_metadata::{Formula, Host, Provider, Providers, Query, RowCount};
///
/// struct Steps<'a>(&'a [(ClassId, Option<NodeId>, f64)]);
///
/// impl Host for Steps<'_> {
///     fn node_count(&self) -> usize {
///         self.0.len()
///     }
///     fn class(&self, node: NodeId) -> ClassId {
///         self.0[node.index()].0
///     }
///     fn inputs(&self, node: NodeId) -> impl IntoIterator<Item = NodeId> {
///         self.0[node.index()].1
///     }
///     fn field(&self, node: NodeId, _name: &str) -> Option<f64> {
///         Some(self.0[node.index()].2)
///     }
/// }
///
/// let read = ClassId::register("Read", ClassId::ANY, &["rows"]);
/// let thin = ClassId::register("Thin", ClassId::ANY, &["share"]);
/// let list = vec![(read, None, 800.0), (thin, Some(NodeId::new(0)), 0.25)];
/// let provider = Provider::for_host("steps")
///     .class_formula::<RowCount>(read, Formula::field("rows"))?
///     .class_formula::<RowCount>(thin, Formula::input(RowCount) * Formula::field("share"))?;
/// let providers = Providers::new([provider]);
///
/// let steps = Steps(&list);
/// let rows = Query::new(&steps, &providers).get(RowCount, NodeId::new(1))?;
/// assert_eq!(rows.value(), Some(200.0));
/// # Ok::<(), vaterite_metadata::Error>(())
/// ```
pub trait Host {
    /// The number of nodes, whose ids are the numbers below it. It may grow at any time.
    fn node_count(&self) -> usize;

    /// The class of a node.
    fn class(&self, node: NodeId) -> ClassId;

    /// The inputs of a node.
    fn inputs(&self, node: NodeId) -> impl IntoIterator<Item = NodeId>;

    /// The value of a numeric field that the node's class declares, for formulas to read.
    fn field(&self, _node: NodeId, _name: &str) -> Option<f64> {
        None
    }

    /// The name of the table that the node scans, for the `table` guard of formula files.
    fn table(&self, _node: NodeId) -> Option<&str> {
        None
    }

    /// The node's operator as a `C`, for handlers that are registered by type.
    fn operator<C: Operator>(&self, _node: NodeId) -> Option<&C> {
        None
    }

    /// If no node but a group ever changes, what tells this graph from all others.
    ///
    /// A new query then need not read the nodes again that an earlier one has read.
    fn identity(&self) -> Option<PlanId> {
        None
    }

    /// Itself, if it is a [`Plan`], whose built-in formulas read more than fields.
    #[doc(hidden)]
    fn as_plan(&self) -> Option<&Plan> {
        None
    }
}

impl Host for Plan {
    #[inline]
    fn identity(&self) -> Option<PlanId> {
        Some(self.id())
    }

    fn as_plan(&self) -> Option<&Plan> {
        Some(self)
    }

    fn node_count(&self) -> usize {
        self.node_count()
    }

    fn class(&self, node: NodeId) -> ClassId {
        self.node(node).class()
    }

    fn inputs(&self, node: NodeId) -> impl IntoIterator<Item = NodeId> {
        let node = self.node(node);
        // A fused operator is a group with an input, which its member reads too.
        let group = node.operator::<Group>();
        let inputs = if group.is_some() { &[] } else { node.inputs() };
        inputs.iter().copied().chain(group.into_iter().flat_map(Group::members))
    }

    fn field(&self, node: NodeId, name: &str) -> Option<f64> {
        self.node(node).field(name, self)
    }

    fn table(&self, node: NodeId) -> Option<&str> {
        Some(&self.node(node).operator::<Scan>()?.table.name)
    }

    #[inline]
    fn operator<C: Operator>(&self, node: NodeId) -> Option<&C> {
        self.try_node(node).ok()?.operator()
    }
}
