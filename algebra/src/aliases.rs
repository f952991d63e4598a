//! The names that a query gives its relations. They are for people, and no rewrite looks at them.

use std::borrow::Cow;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::{ColumnId, Plan};

/// Each name, with its columns. An inner one comes before those around it.
#[derive(Default)]
pub(crate) struct Relations(Mutex<Vec<(Arc<str>, Vec<ColumnId>)>>);

impl Plan {
    /// Records that the query calls the relation of these `columns` so, as in `FROM flights AS f`.
    pub fn name_relation(&self, name: impl Into<Arc<str>>, columns: Vec<ColumnId>) {
        self.relations.0.lock().push((name.into(), columns));
    }

    /// From now on, columns that share a name are shown with the name of their relation, as in `a.alt < b.alt`.
    pub fn qualify_columns(&self) {
        let relations = self.relations.0.lock();
        let mut by_name: HashMap<&str, HashMap<ColumnId, Vec<&Arc<str>>>> = HashMap::new();
        for (name, columns) in relations.iter() {
            for &column in columns {
                by_name.entry(self.column(column).name()).or_default().entry(column).or_default().push(name);
            }
        }
        for namesakes in by_name.values() {
            let mut uses: HashMap<&str, usize> = HashMap::new();
            namesakes.values().flatten().for_each(|name| *uses.entry(name).or_default() += 1);
            for (&column, names) in namesakes {
                // Of equally telling names, the first is the one closest to the table.
                let best =
                    names.iter().min_by_key(|name| uses[&****name]).filter(|name| uses[&****name] < namesakes.len());
                best.inspect(|&&name| _ = self.column(column).qualifier.set(name.clone()));
            }
        }
    }

    /// The name of `column`, and that of its relation if it needs one. A copy that a rewrite made has a prime: `a.alt'`.
    pub fn label(&self, column: ColumnId) -> Cow<'_, str> {
        let own = self.column(column);
        let name = own.name();
        match (own.qualifier.get(), own.model.and_then(|model| self.column(model).qualifier.get())) {
            (Some(qualifier), _) => format!("{qualifier}.{name}").into(),
            (None, Some(qualifier)) => format!("{qualifier}.{name}'").into(),
            (None, None) => name.into(),
        }
    }

    /// The name closest to the table that the query gives `column`'s relation.
    pub(crate) fn relation_of(&self, column: ColumnId) -> Option<Arc<str>> {
        let relations = self.relations.0.lock();
        let column = self.column(column).model.unwrap_or(column);
        relations.iter().find(|(_, columns)| columns.contains(&column)).map(|(name, _)| name.clone())
    }
}
