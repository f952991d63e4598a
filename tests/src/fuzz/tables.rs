//! Four tables with every kind of constraint, and random rows for them.

use fastrand::Rng;

use super::sql::Dialect;

/// The types on which both engines agree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Int,
    Text,
}

impl Type {
    /// One of so few values that they often meet.
    pub(super) fn literal(self, rng: &mut Rng) -> String {
        match self {
            Self::Int => rng.u8(..5).to_string(),
            Self::Text => format!("'{}'", rng.char('a'..='c')),
        }
    }

    pub(super) fn null(self) -> &'static str {
        match self {
            Self::Int => "CAST(NULL AS INT)",
            Self::Text => "CAST(NULL AS TEXT)",
        }
    }
}

/// The names and columns of the tables in [`schema`].
pub(super) const TABLES: [(&str, &[(&str, Type)]); 4] = [
    ("p", &[("id", Type::Int), ("u", Type::Int), ("n", Type::Int), ("s", Type::Text)]),
    ("c", &[("id", Type::Int), ("p", Type::Int), ("q", Type::Int), ("s", Type::Text)]),
    ("l", &[("p", Type::Int), ("x", Type::Int), ("y", Type::Int)]),
    ("h", &[("x", Type::Int), ("y", Type::Int), ("s", Type::Text)]),
];

/// A parent, a child, a loose child whose foreign key is violated, and a heap without constraints.
pub(super) fn schema(dialect: Dialect) -> String {
    let loose = if dialect == Dialect::Vaterite { ", FOREIGN KEY (p) REFERENCES p (id) NOT ENFORCED" } else { "" };
    format!(
        "CREATE TABLE p (id INT PRIMARY KEY, u INT UNIQUE, n INT NOT NULL, s TEXT);\n\
         CREATE TABLE c (id INT PRIMARY KEY, p INT NOT NULL, q INT, s TEXT NOT NULL, \
         FOREIGN KEY (p) REFERENCES p (id), FOREIGN KEY (q) REFERENCES p (id));\n\
         CREATE TABLE l (p INT NOT NULL, x INT, y INT, UNIQUE (x, y){loose});\n\
         CREATE TABLE h (x INT, y BIGINT, s TEXT);\n"
    )
}

/// Up to five rows for each of [`TABLES`], as literals with commas between them.
pub(super) fn rows(rng: &mut Rng) -> [Vec<String>; 4] {
    let (parents, unique) = (keys(rng), shuffled(rng));
    let parent = |rng: &mut Rng| parents[rng.usize(..parents.len())].clone();
    let (int, text) = (|rng: &mut Rng| Type::Int.literal(rng), |rng: &mut Rng| Type::Text.literal(rng));

    let p = (parents.iter().zip(unique))
        .map(|(id, u)| vec![id.clone(), nullable(rng, |_| u), int(rng), nullable(rng, text)])
        .collect();
    let children = if parents.is_empty() { Vec::new() } else { keys(rng) };
    let c = children.into_iter().map(|id| vec![id, parent(rng), nullable(rng, parent), text(rng)]).collect();
    // Each column repeats its values, but no pair does.
    let mut pairs: Vec<_> = (1..4).flat_map(|x: u8| (0..3).map(move |y: u8| (x, y))).collect();
    rng.shuffle(&mut pairs);
    let l = (pairs.into_iter().take(row_count(rng)))
        .map(|(x, y)| vec![int(rng), nullable(rng, |_| x.to_string()), nullable(rng, |_| y.to_string())])
        .collect();
    let mut h: Vec<Vec<String>> = Vec::new();
    for _ in 0..row_count(rng) {
        let copy = h.last().filter(|_| rng.u8(..3) == 0).cloned();
        h.push(copy.unwrap_or_else(|| vec![nullable(rng, int), nullable(rng, int), nullable(rng, text)]));
    }
    [p, c, l, h].map(|rows: Vec<Vec<String>>| rows.iter().map(|row| row.join(", ")).collect())
}

fn row_count(rng: &mut Rng) -> usize {
    [0, 1, 2, 3, 3, 4, 4, 4, 5, 5, 5, 5][rng.usize(..12)]
}

fn shuffled(rng: &mut Rng) -> Vec<String> {
    let mut values: Vec<_> = (0..6).map(|value: u8| value.to_string()).collect();
    rng.shuffle(&mut values);
    values
}

fn keys(rng: &mut Rng) -> Vec<String> {
    shuffled(rng).into_iter().take(row_count(rng)).collect()
}

fn nullable(rng: &mut Rng, value: impl FnOnce(&mut Rng) -> String) -> String {
    if rng.u8(..10) < 3 { "NULL".to_owned() } else { value(rng) }
}

pub(super) fn insert(table: &str, rows: &[String]) -> String {
    if rows.is_empty() { String::new() } else { format!("INSERT INTO {table} VALUES ({});\n", rows.join("), (")) }
}
