//! What a table keeps when its files are opened again.

use vaterite_algebra::{DataType, Enforcement, ForeignKey, Nullability, Table, TableKey};

use super::CatalogTable;

/// Why a table takes the place of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Succession {
    /// More is known of its files.
    SameFiles,
    /// Its files have changed.
    OtherFiles,
}

/// The constraints from a statistics file. They are facts only for as long as the files are those that were analyzed.
#[derive(Clone, Debug, Default)]
pub(super) struct Recorded {
    keys: Vec<TableKey>,
    foreign_keys: Vec<ForeignKey>,
}

impl CatalogTable {
    /// Lets `add` give it the constraints from a statistics file.
    pub(crate) fn add_recorded(&self, add: impl FnOnce(&mut Table)) {
        let before = self.description();
        self.update(add);
        let after = self.description();
        let mut state = self.state.lock();
        let recorded = state.recorded.get_or_insert_default();
        recorded.keys.extend(after.keys.iter().filter(|key| !before.keys.contains(key)).cloned());
        recorded
            .foreign_keys
            .extend(after.foreign_keys.iter().filter(|key| !before.foreign_keys.contains(key)).cloned());
    }

    /// Makes estimates of the recorded constraints that rest on the files of the table `changed`.
    pub fn doubt_recorded(&self, changed: &str) {
        let Some(recorded) = self.state.lock().recorded.clone() else { return };
        self.update(|table| {
            let is_own = *table.name == *changed;
            for key in table.keys.iter_mut().filter(|key| is_own && recorded.keys.contains(key)) {
                key.enforcement = Enforcement::NotEnforced;
            }
            let rests_on_it =
                |key: &ForeignKey| (is_own || *key.parent == *changed) && recorded.foreign_keys.contains(key);
            for key in table.foreign_keys.iter_mut().filter(|key| rests_on_it(key)) {
                key.enforcement = Enforcement::NotEnforced;
            }
        });
    }

    /// Takes the constraints of `old` on the columns that are still in their place, and what holds of its statistics.
    pub fn inherit(&self, old: &Self, succession: Succession) {
        if succession == Succession::OtherFiles {
            old.doubt_recorded(&old.description().name);
        }
        let known = old.description();
        let own = self.description();
        let is_in_place =
            |position: usize| own.columns.get(position).is_some_and(|it| it.name == known.columns[position].name);
        let is_time = |position: usize| {
            is_in_place(position) && matches!(own.columns[position].data_type, DataType::Timestamp(..))
        };
        let recorded = old.state.lock().recorded.clone();
        let is_trusted = succession == Succession::SameFiles || recorded.is_none();
        self.update(|table| {
            let are_in_place = |columns: &[usize]| columns.iter().all(|&position| is_in_place(position));
            table.keys = known.keys.iter().filter(|key| are_in_place(&key.columns)).cloned().collect();
            table.foreign_keys = known.foreign_keys.iter().filter(|key| are_in_place(&key.columns)).cloned().collect();
            table.watermark = known.watermark.filter(|watermark| is_time(watermark.column));
            // A footer's word on NULLs goes with its file, and a schema's stays.
            let schema = old.arrow_schema();
            for (position, (column, field)) in known.columns.iter().zip(schema.fields()).enumerate() {
                if is_trusted
                    && column.nullability == Nullability::NotNull
                    && field.is_nullable()
                    && is_in_place(position)
                {
                    table.columns[position].nullability = Nullability::NotNull;
                }
            }
        });
        self.set_processing_time(old.processing_time());
        if recorded.is_some() && succession == Succession::SameFiles && self.arrow_schema() == old.arrow_schema() {
            self.set_statistics(known.statistics.clone());
        }
        self.state.lock().recorded = recorded;
    }
}
