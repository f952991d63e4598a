//! Four tables with every kind of constraint, and random rows for them.

use fastrand::Rng;

use super::sql::Dialect;
use super::values::{Type, Value};

pub(super) type Row = Vec<Value>;

/// The columns that every table ends with.
const COMMON_COLUMNS: [(&str, Type); 5] =
    [("m", Type::Decimal), ("f", Type::Double), ("d", Type::Date), ("t", Type::Timestamp), ("b", Type::Boolean)];

pub(super) struct Table {
    pub(super) name: &'static str,
    own_columns: &'static [(&'static str, Type)],
    /// Those columns in SQL.
    declaration: &'static str,
    pub(super) keys: &'static [&'static str],
    pub(super) foreign_keys: &'static [&'static str],
}

/// A parent, a child, a loose child whose foreign key is violated, and a heap without constraints.
pub(super) static TABLES: [Table; 4] = [
    Table {
        name: "p",
        own_columns: &[("id", Type::Int), ("u", Type::Int), ("n", Type::Int), ("s", Type::Text)],
        declaration: "id INT NOT NULL, u INT, n INT NOT NULL, s TEXT",
        keys: &["PRIMARY KEY (id)", "UNIQUE (u)"],
        foreign_keys: &[],
    },
    Table {
        name: "c",
        own_columns: &[("id", Type::Int), ("p", Type::Int), ("q", Type::Int), ("s", Type::Text)],
        declaration: "id INT NOT NULL, p INT NOT NULL, q INT, s TEXT NOT NULL",
        keys: &["PRIMARY KEY (id)"],
        foreign_keys: &["FOREIGN KEY (p) REFERENCES p (id)", "FOREIGN KEY (q) REFERENCES p (id)"],
    },
    Table {
        name: "l",
        own_columns: &[("p", Type::Int), ("x", Type::Int), ("y", Type::Int)],
        declaration: "p INT NOT NULL, x INT, y INT",
        keys: &["UNIQUE (x, y)"],
        foreign_keys: &["FOREIGN KEY (p) REFERENCES p (id) NOT ENFORCED"],
    },
    Table {
        name: "h",
        own_columns: &[("x", Type::Int), ("y", Type::Int), ("s", Type::Text)],
        declaration: "x INT, y BIGINT, s TEXT",
        keys: &[],
        foreign_keys: &[],
    },
];

impl Table {
    pub(super) fn columns(&self) -> impl Iterator<Item = (&'static str, Type)> + use<> {
        self.own_columns.iter().copied().chain(COMMON_COLUMNS)
    }

    /// Its columns and keys, in parentheses.
    pub(super) fn definition(&self) -> String {
        let mut parts = vec![self.declaration.to_owned()];
        parts.extend(COMMON_COLUMNS.map(|(name, data_type)| format!("{name} {}", data_type.name())));
        parts.extend(self.keys.iter().map(|&key| key.to_owned()));
        format!("({})", parts.join(", "))
    }

    pub(super) fn create(&self) -> String {
        format!("CREATE TABLE {} {}", self.name, self.definition())
    }
}

/// How large the tables are.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    max_rows: u8,
    /// How many values a column has at most, unless it is a key.
    pub(super) distinct: u8,
}

impl Scale {
    pub(super) const TINY: Self = Self { max_rows: 5, distinct: 5 };
    pub(super) const SMALL: Self = Self { max_rows: 16, distinct: 7 };
    pub(super) const LARGE: Self = Self { max_rows: 80, distinct: 12 };

    fn row_count(self, rng: &mut Rng) -> usize {
        match rng.u8(..12) {
            0 => 0,
            1..4 => rng.usize(1..=3),
            _ => rng.u8(self.max_rows / 2 + 1..=self.max_rows).into(),
        }
    }

    /// All values of a key, in order or not.
    fn key_values(self, rng: &mut Rng) -> Vec<Value> {
        let mut values: Vec<_> = (0..=self.max_rows).map(|value| Value::Int(value.into())).collect();
        if rng.u8(..4) > 0 {
            rng.shuffle(&mut values);
        }
        values
    }
}

/// The rows of each of [`TABLES`].
pub(super) struct Data {
    pub(super) scale: Scale,
    pub(super) rows: [Vec<Row>; 4],
}

impl Data {
    pub(super) fn random(rng: &mut Rng, scale: Scale) -> Self {
        let null_percent = [5, 30, 30, 60][rng.usize(..4)];
        let mut maker = RowMaker { rng, scale, null_percent };
        let parents = maker.parents();
        let children = maker.children(&parents);
        Self { scale, rows: [parents, children, maker.loose_children(), maker.heap()] }
    }
}

struct RowMaker<'a> {
    rng: &'a mut Rng,
    scale: Scale,
    null_percent: u8,
}

impl RowMaker<'_> {
    fn parents(&mut self) -> Vec<Row> {
        let keys = self.primary_keys().into_iter().zip(self.scale.key_values(self.rng));
        let row = |(id, unique)| {
            let own = vec![id, self.or_null(unique), self.value(Type::Int), self.nullable(Type::Text)];
            self.complete(own)
        };
        keys.map(row).collect()
    }

    fn children(&mut self, parents: &[Row]) -> Vec<Row> {
        let keys = if parents.is_empty() { Vec::new() } else { self.primary_keys() };
        let row = |id| {
            let [first, second] = [(); 2].map(|()| parents[self.rng.usize(..parents.len())][0]);
            let own = vec![id, first, self.or_null(second), self.value(Type::Text)];
            self.complete(own)
        };
        keys.into_iter().map(row).collect()
    }

    fn loose_children(&mut self) -> Vec<Row> {
        // Each column repeats its values, but no pair does.
        let side = i64::from(self.scale.max_rows.isqrt()) + 1;
        let mut pairs: Vec<_> = (1..=side).flat_map(|x| (0..side).map(move |y| [x, y].map(Value::Int))).collect();
        self.rng.shuffle(&mut pairs);
        pairs.truncate(self.scale.row_count(self.rng));
        let row = |[x, y]: [Value; 2]| {
            let own = vec![self.value(Type::Int), self.or_null(x), self.or_null(y)];
            self.complete(own)
        };
        pairs.into_iter().map(row).collect()
    }

    fn heap(&mut self) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        for _ in 0..self.scale.row_count(self.rng) {
            let own = vec![self.nullable(Type::Int), self.nullable(Type::Int), self.nullable(Type::Text)];
            let copy = rows.last().filter(|_| self.rng.u8(..3) == 0).cloned();
            rows.push(copy.unwrap_or_else(|| self.complete(own)));
        }
        rows
    }

    fn primary_keys(&mut self) -> Vec<Value> {
        let mut keys = self.scale.key_values(self.rng);
        keys.truncate(self.scale.row_count(self.rng));
        keys
    }

    /// Adds the values of the common columns.
    fn complete(&mut self, mut row: Row) -> Row {
        row.extend(COMMON_COLUMNS.map(|(_, data_type)| self.nullable(data_type)));
        row
    }

    fn value(&mut self, data_type: Type) -> Value {
        data_type.random(self.rng, self.scale.distinct)
    }

    fn nullable(&mut self, data_type: Type) -> Value {
        let value = self.value(data_type);
        self.or_null(value)
    }

    fn or_null(&mut self, value: Value) -> Value {
        if self.rng.u8(..100) < self.null_percent { Value::Null } else { value }
    }
}

/// The values of `row`, with commas between them.
pub(super) fn show_row(row: &[Value], dialect: Dialect) -> String {
    row.iter().map(|value| value.text(dialect)).collect::<Vec<_>>().join(", ")
}

/// The statement that adds `rows`, if there are any.
pub(super) fn insert(table: &str, rows: &[Row], dialect: Dialect) -> Option<String> {
    let rows: Vec<_> = rows.iter().map(|row| show_row(row, dialect)).collect();
    (!rows.is_empty()).then(|| format!("INSERT INTO {table} VALUES ({})", rows.join("), (")))
}
