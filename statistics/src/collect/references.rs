//! Finding foreign keys. A wrong one costs space but no accuracy, as only a join on its very columns uses it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use hashbrown::HashMap;

use super::keys::{Keys, ascending};
use super::profile::Profile;
use super::scan::{Chunk, Scanner, Visitor};
use super::similarity::{End, Names, similarity};
use crate::Result;
use crate::hashing::{self, Family, NULL};
use crate::record::Link;

/// This many sampled rows tell the share of a column that has partners to within a few percent.
const PROBED_ROWS: usize = 256;
/// Real references dangle too, but not most of them.
const LEAST_CONTAINED: f64 = 0.5;
/// The columns of a child that are tried for each column of a composite key.
const MOST_RIVALS_PER_PART: usize = 3;
/// A declared key may be so wide that its rivals cannot all be combined.
const MOST_COMBINATIONS: usize = 81;
/// The parents that are kept for the same columns, if they score nearly as well as the best.
const MOST_PARENTS: usize = 3;
const LEAST_SHARE_OF_BEST: f64 = 0.6;
/// A table's own key lies within that of every larger table, so it needs a like name or the same range.
const LEAST_SCORE_OF_A_KEY: f64 = 0.95;

/// A foreign key, declared or found, whose parent columns are unique. Tables are named by their index.
pub(super) struct Edge {
    pub(super) child: usize,
    pub(super) parent: usize,
    pub(super) link: Link,
    /// How likely it is real. A declared one has infinity.
    pub(super) score: f64,
}

/// The declared and the likely foreign keys, the best first.
pub(super) async fn find(scanner: &Scanner, tables: &[Profile], keys: &[Keys]) -> Result<Vec<Edge>> {
    let mut edges = declared(tables, keys);
    let names = |it: &Profile| Names::new(&it.table.name, it.table.columns.iter().map(|column| &*column.name));
    let names: Vec<Names> = tables.iter().map(names).collect();
    let mut sampled = Vec::new();
    for table in tables {
        sampled
            .push((0..table.columns.len()).map(|column| table.sample.hashes(&[column])).collect::<Result<Vec<_>>>()?);
    }
    // By child and by its columns.
    let mut rivals: BTreeMap<(usize, Vec<usize>), Vec<Edge>> = BTreeMap::new();
    for (parent, own_keys) in keys.iter().enumerate() {
        let mut candidates = Vec::new();
        for key in own_keys.all() {
            candidates.extend((0..tables.len()).flat_map(|child| propose(tables, &names, child, parent, key)));
        }
        for edge in confirm(scanner, &tables[parent], candidates, &sampled).await? {
            let is_own_key = edge.link.columns.len() == 1 && keys[edge.child].all().any(|it| *it == edge.link.columns);
            if !is_own_key || edge.score >= LEAST_SCORE_OF_A_KEY {
                rivals.entry((edge.child, ascending(&edge.link.columns))).or_default().push(edge);
            }
        }
    }
    // Where the user has said what columns refer to, there is nothing to guess.
    for edge in &edges {
        rivals.remove(&(edge.child, ascending(&edge.link.columns)));
    }
    for mut rivals in rivals.into_values() {
        rivals.sort_by(|a, b| b.score.total_cmp(&a.score));
        let least = rivals[0].score * LEAST_SHARE_OF_BEST;
        edges.extend(rivals.into_iter().take(MOST_PARENTS).filter(|edge| edge.score >= least));
    }
    edges.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(edges)
}

fn declared(tables: &[Profile], keys: &[Keys]) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (child, table) in tables.iter().enumerate() {
        for key in &table.table.foreign_keys {
            let Some(parent) = tables.iter().position(|other| other.table.name == key.parent) else { continue };
            let link = Link::normalized(&key.columns, &key.parent, &key.parent_columns);
            let mut pairs = link.columns.iter().zip(&link.parent_columns);
            if keys[parent].named.contains(&link.parent_columns)
                && pairs.all(|(&own, &referred)| table.family(own) == tables[parent].family(referred))
            {
                edges.push(Edge { child, parent, link, score: f64::INFINITY });
            }
        }
    }
    edges
}

/// The columns of `child` that might refer to `key` of `parent`, before any value is compared.
fn propose(tables: &[Profile], names: &[Names], child: usize, parent: usize, key: &[usize]) -> Vec<Edge> {
    let end = |table: usize, column| End { table: &tables[table], names: &names[table], column };
    let mut choices: Vec<(Vec<usize>, f64)> = vec![(Vec::new(), 0.0)];
    for &part in key {
        // Measurements can be unique, but nothing refers to them.
        if let Family::Only(data_type) = tables[parent].family(part)
            && data_type.is_numeric()
        {
            return Vec::new();
        }
        let score = |column| Some((column, similarity(end(child, column), end(parent, part))?));
        let mut rivals: Vec<(usize, f64)> = (0..tables[child].columns.len()).filter_map(score).collect();
        if key.len() > 1 {
            rivals.sort_by(|a, b| b.1.total_cmp(&a.1));
            rivals.truncate(MOST_RIVALS_PER_PART);
            choices.sort_by(|a, b| b.1.total_cmp(&a.1));
            choices.truncate(MOST_COMBINATIONS / MOST_RIVALS_PER_PART);
        }
        let mut longer = Vec::new();
        for (columns, total) in &choices {
            let unused = rivals.iter().filter(|(column, _)| !columns.contains(column));
            longer.extend(unused.map(|&(column, score)| ([&columns[..], &[column]].concat(), total + score)));
        }
        choices = longer;
    }
    choices.retain(|(columns, _)| child != parent || columns != key);
    let edge = |(columns, total): (Vec<usize>, f64)| {
        let link = Link::normalized(&columns, &tables[parent].table.name, key);
        Edge { child, parent, link, score: total / key.len() as f64 }
    };
    choices.into_iter().map(edge).collect()
}

/// For each key of a parent, the hashes that are looked for, and whether they were found.
struct Probes(BTreeMap<Vec<usize>, HashMap<u64, AtomicBool>>);

impl Visitor for Probes {
    fn columns(&self) -> Vec<usize> {
        self.0.keys().flatten().copied().collect()
    }

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()> {
        for (key, probes) in &self.0 {
            let hashes = chunk.hashes(key)?;
            hashes.iter().filter_map(|hash| probes.get(hash)).for_each(|found| found.store(true, Ordering::Relaxed));
        }
        Ok(())
    }
}

/// The candidates most of whose sampled rows have a partner. `sampled` has the hashes of each table's columns.
async fn confirm(
    scanner: &Scanner,
    parent: &Profile,
    candidates: Vec<Edge>,
    sampled: &[Vec<Vec<u64>>],
) -> Result<Vec<Edge>> {
    if candidates.is_empty() {
        return Ok(candidates);
    }
    let mut probes = Probes(BTreeMap::new());
    let mut probed = Vec::with_capacity(candidates.len());
    for edge in &candidates {
        let hashes = hashing::combined(edge.link.columns.iter().map(|&column| &sampled[edge.child][column]));
        let hashes: Vec<u64> = hashes.iter().copied().filter(|&hash| hash != NULL).take(PROBED_ROWS).collect();
        let of_key = probes.0.entry(edge.link.parent_columns.clone()).or_default();
        of_key.extend(hashes.iter().map(|&hash| (hash, AtomicBool::new(false))));
        probed.push(hashes);
    }
    let probes = scanner.scan(&parent.source, probes).await?;
    let judge = |(edge, hashes): (Edge, Vec<u64>)| {
        let of_key = &probes.0[&edge.link.parent_columns];
        let found = hashes.iter().filter(|&hash| of_key[hash].load(Ordering::Relaxed)).count();
        let contained = found as f64 / hashes.len().max(1) as f64;
        (contained >= LEAST_CONTAINED).then_some(Edge { score: edge.score * contained, ..edge })
    };
    Ok(candidates.into_iter().zip(probed).filter_map(judge).collect())
}
