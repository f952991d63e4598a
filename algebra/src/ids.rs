//! Dense ids into a [`Plan`](crate::Plan).

use std::fmt;

/// Names a node of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    /// The id of the node at `index`, for hosts that number their own nodes.
    #[inline]
    pub const fn new(index: u32) -> Self {
        Self(index)
    }

    /// The number given to [`NodeId::new`].
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The position of the node, for indexing.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names an interned expression. Within one plan, equal ids mean equal expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExprId(pub(crate) u32);

impl ExprId {
    /// The inverse of [`ExprId::index`].
    #[inline]
    pub const fn new(index: u32) -> Self {
        Self(index)
    }

    /// The position of the expression in its plan.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names a column. It keeps its id in every node that passes it on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId(pub(crate) u32);

impl ColumnId {
    /// The inverse of [`ColumnId::index`].
    #[inline]
    pub const fn new(index: u32) -> Self {
        Self(index)
    }

    /// The position of the column in its plan.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}
