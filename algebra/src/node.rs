//! An operator applied to its inputs.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::class_filter::ClassFilter;
use crate::operator::ErasedOperator;
use crate::{ClassId, ColumnId, ColumnSet, ExprId, NodeId, Operator, Plan};

/// An immutable node of a [`Plan`].
#[derive(Debug)]
pub struct Node {
    pub(crate) class: ClassId,
    pub(crate) operator: Arc<dyn ErasedOperator>,
    pub(crate) operator_hash: u64,
    pub(crate) class_filter: ClassFilter,
    pub(crate) inputs: SmallVec<[NodeId; 4]>,
    pub(crate) columns: Vec<ColumnId>,
    pub(crate) column_set: ColumnSet,
    pub(crate) outer_columns: ColumnSet,
    pub(crate) volatile: bool,
    pub(crate) may_fail: bool,
    pub(crate) height: u32,
    pub(crate) derived: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Node {
    /// The class of its operator.
    #[inline]
    pub fn class(&self) -> ClassId {
        self.class
    }

    /// Its operator as a `C`, if that is its class or an ancestor.
    #[inline]
    pub fn operator<C: Operator>(&self) -> Option<&C> {
        if !self.class_filter.may_include::<C>() {
            return None;
        }
        let mut operator = &*self.operator;
        loop {
            if let Some(found) = (operator as &dyn Any).downcast_ref() {
                return Some(found);
            }
            operator = operator.erased_parent()?;
        }
    }

    /// Its operator as a `C`, if that is its very class. Whatever rebuilds a `C` would lose a sub-class.
    #[inline]
    pub fn exact_operator<C: Operator>(&self) -> Option<&C> {
        self.class_filter.may_include::<C>().then(|| (&*self.operator as &dyn Any).downcast_ref())?
    }

    /// Its inputs. A [`Group`](crate::Group) has members instead.
    #[inline]
    pub fn inputs(&self) -> &[NodeId] {
        &self.inputs
    }

    /// The columns of its result, in order. None occurs twice.
    #[inline]
    pub fn columns(&self) -> &[ColumnId] {
        &self.columns
    }

    /// The columns of its result, as a set.
    #[inline]
    pub fn column_set(&self) -> &ColumnSet {
        &self.column_set
    }

    /// The columns of enclosing queries that it, or a node below it, reads.
    #[inline]
    pub fn outer_columns(&self) -> &ColumnSet {
        &self.outer_columns
    }

    /// Whether it, or a node below it, calls a volatile function.
    #[inline]
    pub fn is_volatile(&self) -> bool {
        self.volatile
    }

    /// Whether some row could make an expression of it, or of a node below it, an error.
    #[inline]
    pub fn may_fail(&self) -> bool {
        self.may_fail
    }

    /// The number of steps from it down to its furthest leaf. A group has that of its first member.
    #[inline]
    pub fn height(&self) -> u32 {
        self.height
    }

    /// What `derive` makes of the node and those below it, which is made once. It is `None` if another type was first.
    #[doc(hidden)]
    #[inline]
    pub fn derived<T: Any + Send + Sync>(&self, derive: impl FnOnce() -> T) -> Option<&T> {
        self.derived.get_or_init(|| Box::new(derive())).downcast_ref()
    }

    /// Calls `visit` on each expression that its operator evaluates.
    pub fn for_each_expr(&self, mut visit: impl FnMut(ExprId)) {
        self.operator.erased_expressions(&mut visit);
    }

    /// The value of one of its class's numeric fields.
    pub fn field(&self, name: &str, plan: &Plan) -> Option<f64> {
        self.operator.erased_field(name, plan)
    }

    /// Its operator's arguments, as text for people.
    pub fn describe(&self, plan: &Plan) -> String {
        self.operator.erased_describe(plan)
    }
}
