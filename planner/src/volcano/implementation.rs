//! How algorithms, enforcers and converters are offered to a search.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;
use vaterite_algebra::{NodeId, Operator};

use super::{Convention, Traits};
use crate::{Context, Result};

/// Offers ways to compute a group with the traits that are required of it.
///
/// ```
/// use vaterite_algebra::{AnyNode, DataType, Operator, Plan};
/// use vaterite_metadata::{Providers, Query};
/// use vaterite_planner::{Alternative, Implementation, Phase, Planner, Trait, Traits, Volcano};
///
/// #[derive(Debug, PartialEq, Eq)]
/// struct Compressed;
/// impl Trait for Compressed {}
///
/// #[derive(Debug, PartialEq, Eq, Hash)]
/// struct Compress;
/// impl Operator for Compress {
///     const NAME: &'static str = "Compress";
///     type Parent = AnyNode;
///     fn parent(&self) -> &AnyNode {
///         &AnyNode
///     }
/// }
///
/// let enforcer = Implementation::enforcer("Compress", |request| {
///     let (required, group) = (request.required(), request.node());
///     if required.get::<Compressed>().is_some() {
///         let needs = required.clone().without::<Compressed>();
///         request.offer(required, |plan| Ok(Alternative::new(plan.add(Compress, &[group])?).needing(0, needs)))?;
///     }
///     Ok(())
/// });
/// let search = Volcano::physical().with_implementations([enforcer]).requiring(Traits::batch().with(Compressed));
/// let planner = Planner::new().with_phase_replaced(Phase::new("physical").search(search))?;
///
/// let plan = Plan::new();
/// let root = plan.values(&[("n", DataType::Int64)], vec![vec![1.into()]])?.node();
/// let optimized = planner.optimize(&Query::new(&plan, &Providers::built_in()), root)?;
/// assert!(plan.show_tree(optimized.root).starts_with("Compress\n  Values"));
/// # Ok::<(), vaterite_planner::Error>(())
/// ```
#[derive(Clone)]
pub struct Implementation {
    name: Arc<str>,
    pub(super) subject: Subject,
    pub(super) offer: Arc<Offer>,
}

type Offer = dyn Fn(&mut Request<'_>) -> Result<()> + Send + Sync;

/// What an implementation is asked about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Member,
    Group,
}

/// A node to implement, the traits that are required of it, and the alternatives offered so far.
pub struct Request<'a> {
    context: &'a Context<'a>,
    node: NodeId,
    required: &'a Traits,
    home: Convention,
    /// Whether anything was offered in the search's own convention, with the required traits or not.
    pub(super) is_implemented: bool,
    pub(super) alternatives: Vec<Alternative>,
}

/// A node over groups, and what it needs of them. By default that is only the convention that it delivers.
#[derive(Clone, Debug)]
#[must_use]
pub struct Alternative {
    pub(super) node: NodeId,
    pub(super) needs: SmallVec<[Need; 2]>,
}

#[derive(Clone, Debug)]
pub(super) struct Need {
    pub(super) input: usize,
    pub(super) traits: Traits,
    pub(super) is_inherited: bool,
}

impl Implementation {
    /// Implements the nodes of the very class `C`. A sub-class has its algorithm already.
    pub fn of<C: Operator>(
        name: &str,
        offer: impl Fn(&C, &mut Request<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let offer = move |request: &mut Request<'_>| match request.plan().node(request.node).exact_operator() {
            Some(operator) => offer(operator, request),
            None => Ok(()),
        };
        Self { name: name.into(), subject: Subject::Member, offer: Arc::new(offer) }
    }

    /// Offers nodes over a group itself, which add a trait to it or convert it from another convention.
    pub fn enforcer(name: &str, offer: impl Fn(&mut Request<'_>) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { name: name.into(), subject: Subject::Group, offer: Arc::new(offer) }
    }

    /// Its name, by which it is reported and switched off.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<'a> Request<'a> {
    pub(crate) fn context(&self) -> &'a Context<'a> {
        self.context
    }

    pub(crate) fn strategies(&self) -> crate::Strategies {
        self.context.strategies
    }

    pub(super) fn new(context: &'a Context<'a>, node: NodeId, required: &'a Traits, home: Convention) -> Self {
        Self { context, node, required, home, is_implemented: false, alternatives: Vec::new() }
    }

    /// The node to implement, whose inputs are groups. For an enforcer, it is the group.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// That node's inputs.
    pub fn inputs(&self) -> &'a [NodeId] {
        self.context.plan().node(self.node).inputs()
    }

    /// The traits that are required of it.
    pub fn required(&self) -> &'a Traits {
        self.required
    }

    /// Offers an alternative that has the traits `delivered`. It is only made if those satisfy the required ones.
    pub fn offer(
        &mut self,
        delivered: &Traits,
        make: impl FnOnce(&'a vaterite_algebra::Plan) -> Result<Alternative>,
    ) -> Result<()> {
        self.is_implemented |= delivered.convention() == self.home;
        if delivered.satisfies(self.required) {
            self.alternatives.push(make(self.context.plan())?);
        }
        Ok(())
    }
}

impl Alternative {
    /// Computes the group by `node`.
    pub fn new(node: NodeId) -> Self {
        Self { node, needs: SmallVec::new() }
    }

    /// Needs `traits` of the input at `position`, with enforcers where that lacks them.
    pub fn needing(mut self, position: usize, traits: Traits) -> Self {
        self.needs.push(Need { input: position, traits, is_inherited: false });
        self
    }

    /// Passes on `traits` from the input at `position`, if that has them without an enforcer.
    ///
    /// An enforcer does as well above this node, so the search is spared trying it at every level.
    pub fn inheriting(mut self, position: usize, traits: Traits) -> Self {
        self.needs.push(Need { input: position, traits, is_inherited: true });
        self
    }
}

impl<'a> Deref for Request<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.context
    }
}

impl fmt::Debug for Implementation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
