//! Exploring the memo with rules, and finding its cheapest plan.

use std::collections::BTreeSet;

use vaterite_metadata::{Providers, Query, Result, RowCount};

use crate::memo::{Entry, Id, Memo};

/// Loading a row into a hash table costs as much as passing on this many.
const LOAD: f64 = 3.0;

/// A plan, and the rows that it handles.
#[derive(Clone, Debug)]
pub struct Winner {
    /// The plan.
    pub text: String,
    /// What it costs.
    pub cost: f64,
}

/// Applies the rules until none adds a member, and gives the cheapest plan of `root`.
pub fn optimize(memo: &mut Memo, root: Id, providers: &Providers<Memo>) -> Result<Option<Winner>> {
    // The memo cannot change under a query, so the answers are detached from it meanwhile.
    let mut answers = Query::new(memo, providers).detach();
    loop {
        let grown = explore(memo);
        let query = answers.attach(memo);
        grown.iter().try_for_each(|&group| query.invalidate(group.into()))?;
        let winner = cheapest(&query, root, &mut Vec::new())?;
        if grown.is_empty() {
            return Ok(winner);
        }
        answers = query.detach();
    }
}

/// One round of the rules. It gives the groups that have gained a member.
fn explore(memo: &mut Memo) -> Vec<Id> {
    let mut grown = Vec::new();
    for group in (0..).map(Id).take(memo.entries().len()) {
        let Entry::Group(members) = memo.entry(group).clone() else { continue };
        for member in members {
            for alternative in alternatives(memo, group, member) {
                grown.extend(memo.extend(group, alternative).then_some(group));
            }
        }
    }
    grown
}

fn alternatives(memo: &mut Memo, group: Id, member: Id) -> Vec<Entry> {
    let members = |memo: &Memo, group| -> Vec<Entry> {
        memo.entry(group).below().iter().map(|&member| memo.entry(member).clone()).collect()
    };
    match memo.entry(member).clone() {
        Entry::Project(input) => members(memo, input),
        // The first rows of the first rows are the same rows, which makes the group one of its own inputs.
        Entry::Top(_, count) => vec![Entry::Top(group, count)],
        Entry::Join([left, right], [a, b]) => {
            let mut found = vec![Entry::Join([right, left], [b.clone(), a.clone()])];
            for lower in members(memo, left) {
                if let Entry::Join([outer, inner], keys) = lower
                    && tables(memo, inner).contains(a.table)
                {
                    let rest = memo.group(Entry::Join([inner, right], [a.clone(), b.clone()]));
                    found.push(Entry::Join([outer, rest], keys));
                }
            }
            found
        }
        _ => Vec::new(),
    }
}

fn tables(memo: &Memo, id: Id) -> BTreeSet<&'static str> {
    match memo.entry(id) {
        Entry::Read(table, _) => BTreeSet::from([*table]),
        Entry::Group(members) => tables(memo, members[0]),
        operator => operator.below().iter().flat_map(|&input| tables(memo, input)).collect(),
    }
}

/// No plan of `group` may read a group that is `open` above it.
fn cheapest(query: &Query<'_, Memo>, group: Id, open: &mut Vec<Id>) -> Result<Option<Winner>> {
    if open.contains(&group) {
        return Ok(None);
    }
    open.push(group);
    let rows = |group: Id| query.get(RowCount, group.into()).map(|rows| rows.value().unwrap_or(f64::INFINITY));
    let mut plans = Vec::new();
    for &member in query.plan().entry(group).below() {
        let operator = query.plan().entry(member);
        let inputs = operator.below().iter().map(|&input| cheapest(query, input, open));
        let Some(inputs) = inputs.collect::<Result<Option<Vec<Winner>>>>()? else { continue };
        let (text, loading) = match operator {
            Entry::Join([_, right], _) => {
                (format!("({} JOIN {})", inputs[0].text, inputs[1].text), rows(*right)? * LOAD)
            }
            Entry::Read(table, _) => ((*table).to_owned(), 0.0),
            Entry::Select(..) => (format!("select({})", inputs[0].text), 0.0),
            Entry::Top(..) => (format!("top({})", inputs[0].text), 0.0),
            _ => (format!("project({})", inputs[0].text), 0.0),
        };
        plans.push(Winner { text, cost: rows(group)? + loading + inputs.iter().map(|it| it.cost).sum::<f64>() });
    }
    open.pop();
    Ok(plans.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost)))
}
