//! The open, process-wide set of node classes.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use hashbrown::HashMap;
use once_cell::sync::Lazy;
use parking_lot::RwLock;

use crate::{AnyNode, Operator, operators};

/// Names a class of nodes. A class has one parent, and is never removed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassId(u32);

struct Class {
    name: Arc<str>,
    parent: Option<ClassId>,
    /// The parent's fields come first, so a field has one position in all sub-classes.
    fields: Arc<[Arc<str>]>,
}

#[derive(Default)]
pub(crate) struct Registry {
    classes: Vec<Class>,
    by_type: HashMap<TypeId, ClassId>,
}

static REGISTRY: Lazy<RwLock<Registry>> = Lazy::new(|| {
    let mut registry = Registry::default();
    let any = registry.push(AnyNode::NAME, None, &[]);
    registry.by_type.insert(TypeId::of::<AnyNode>(), any);
    // Known from the start, so that a dispatcher is compiled once for all of them.
    operators::register_built_in(&mut registry);
    RwLock::new(registry)
});

impl Registry {
    pub(crate) fn register<C: Operator>(&mut self) -> ClassId {
        if let Some(&class) = self.by_type.get(&TypeId::of::<C>()) {
            return class;
        }
        // A type that is its own ancestor then ends at the root instead of recursing for ever.
        self.by_type.insert(TypeId::of::<C>(), ClassId::ANY);
        let parent = self.register::<C::Parent>();
        let class = self.push(C::NAME, Some(parent), C::FIELDS);
        self.by_type.insert(TypeId::of::<C>(), class);
        class
    }

    fn push(&mut self, name: &str, parent: Option<ClassId>, own_fields: &[&str]) -> ClassId {
        let inherited = parent.map_or(&[][..], |parent| &self.classes[parent.index()].fields);
        let own = own_fields.iter().map(|&field| Arc::from(field));
        let fields = inherited.iter().cloned().chain(own).collect();
        self.classes.push(Class { name: name.into(), parent, fields });
        ClassId(self.classes.len() as u32 - 1)
    }
}

impl ClassId {
    /// The root class, of which every other is a sub-class.
    pub const ANY: Self = Self(0);
    /// The class of [`Group`](crate::Group): a set of equivalent nodes.
    pub const GROUP: Self = Self(1);

    /// The class of an operator type, which is registered on first use.
    pub fn of<C: Operator>() -> Self {
        let known = REGISTRY.read().by_type.get(&TypeId::of::<C>()).copied();
        known.unwrap_or_else(|| REGISTRY.write().register::<C>())
    }

    /// Adds a class that no Rust type stands for. Each call makes a new class.
    ///
    /// `fields` names the numbers that formulas may read, beyond those of `parent`.
    pub fn register(name: &str, parent: ClassId, fields: &[&str]) -> Self {
        REGISTRY.write().push(name, Some(parent), fields)
    }

    /// Every class registered so far, parents before their sub-classes.
    pub fn all() -> impl ExactSizeIterator<Item = ClassId> {
        (0..REGISTRY.read().classes.len() as u32).map(ClassId)
    }

    /// The position of the class in [`ClassId::all`].
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The name of the class.
    pub fn name(self) -> Arc<str> {
        REGISTRY.read().classes[self.index()].name.clone()
    }

    /// The parent, which only [`ClassId::ANY`] lacks.
    pub fn parent(self) -> Option<ClassId> {
        REGISTRY.read().classes[self.index()].parent
    }

    /// This class, then its ancestors from the nearest on.
    pub fn ancestry(self) -> impl Iterator<Item = ClassId> {
        std::iter::successors(Some(self), |class| class.parent())
    }

    /// Whether this is `ancestor` or one of its sub-classes.
    pub fn is_a(self, ancestor: ClassId) -> bool {
        self.ancestry().any(|class| class == ancestor)
    }

    /// The names of the numeric fields, the inherited ones first.
    pub fn fields(self) -> Arc<[Arc<str>]> {
        REGISTRY.read().classes[self.index()].fields.clone()
    }
}

impl fmt::Display for ClassId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name())
    }
}

impl fmt::Debug for ClassId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}#{}", self.0)
    }
}
