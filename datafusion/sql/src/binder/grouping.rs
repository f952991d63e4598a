//! Lists in `GROUP BY`. The binder takes `(a, b)` for one struct, and refuses it within `ROLLUP` and `CUBE`.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, GroupByExpr, GroupByWithModifier, Select};

use super::tree;
use crate::{Error, Result};

/// A cube has a set for each subset of its elements.
const WIDEST_CUBE: usize = 12;

/// Keys that are grouped by together.
type List = Vec<Expr>;

/// Leaves no list in the `GROUP BY` of `select` but the sets of a `GROUPING SETS`.
pub(super) fn flatten(select: &mut Select) -> Result<()> {
    let (elements, modifiers) = match &mut select.group_by {
        GroupByExpr::Expressions(elements, modifiers) => (elements, std::mem::take(modifiers)),
        GroupByExpr::All(modifiers) if modifiers.is_empty() => return Ok(()),
        GroupByExpr::All(_) => return Err(Error::unsupported("GROUP BY ALL with a modifier")),
    };
    if elements.is_empty() {
        return Ok(());
    }
    let mut written = std::mem::take(elements);
    for modifier in modifiers {
        if written.iter().any(|it| matches!(it, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_))) {
            return Err(Error::unsupported(format!("`{modifier}` after grouping sets")));
        }
        let lists = written.into_iter().map(|element| vec![element]).collect();
        written = vec![match modifier {
            GroupByWithModifier::Rollup => Expr::Rollup(lists),
            GroupByWithModifier::Cube => Expr::Cube(lists),
            GroupByWithModifier::GroupingSets(sets) => sets,
            GroupByWithModifier::Totals => return Err(Error::unsupported("WITH TOTALS")),
        }];
    }
    for element in written {
        match element {
            Expr::Rollup(lists) => elements.push(either(lists, Expr::Rollup, |lists| Ok(rollup(lists)))?),
            Expr::Cube(lists) => elements.push(either(lists, Expr::Cube, cube)?),
            Expr::GroupingSets(lists) => {
                let sets = lists.into_iter().map(sets_of).collect::<Result<Vec<_>>>()?;
                elements.push(Expr::GroupingSets(sets.concat()));
            }
            list => elements.extend(keys_of(vec![list])),
        }
    }
    if elements.is_empty() {
        // `GROUP BY ()` makes one group even without an aggregate, but the binder needs one.
        let count = tree::call("count", vec![tree::number(1)]);
        tree::conjoin(&mut select.having, tree::binary(count, BinaryOperator::GtEq, tree::number(0)));
    }
    Ok(())
}

/// The keys within the `ROLLUP`s, `CUBE`s and `GROUPING SETS` of `group_by`.
pub(super) fn keys_in_sets(group_by: &mut GroupByExpr) -> impl Iterator<Item = &mut Expr> {
    let elements = match group_by {
        GroupByExpr::Expressions(elements, _) => &mut elements[..],
        GroupByExpr::All(_) => &mut [],
    };
    let lists = elements.iter_mut().filter_map(|element| match element {
        Expr::Rollup(lists) | Expr::Cube(lists) | Expr::GroupingSets(lists) => Some(lists),
        _ => None,
    });
    lists.flatten().flatten()
}

/// `list` without the parentheses of lists within it.
fn keys_of(mut list: List) -> List {
    let mut keys = Vec::new();
    list.reverse();
    while let Some(element) = list.pop() {
        match tree::unnested(&element) {
            Expr::Tuple(members) => list.extend(members.iter().rev().cloned()),
            _ => keys.push(element),
        }
    }
    keys
}

/// The short form if the binder can take it, and else all of its sets.
fn either(lists: Vec<List>, short: fn(Vec<List>) -> Expr, sets: impl Fn(&[List]) -> Result<Vec<List>>) -> Result<Expr> {
    let lists: Vec<List> = lists.into_iter().map(keys_of).collect();
    Ok(if lists.iter().all(|list| list.len() == 1) { short(lists) } else { Expr::GroupingSets(sets(&lists)?) })
}

/// The sets of one element of `GROUPING SETS`. The parser reads a `ROLLUP` or `CUBE` there as a call.
fn sets_of(element: List) -> Result<Vec<List>> {
    if let [Expr::Function(function)] = &element[..]
        && let Some(arguments) = tree::arguments(function)
    {
        let lists = || arguments.iter().map(|&it| keys_of(vec![it.clone()])).collect::<Vec<_>>();
        match &*tree::name_of(function) {
            "rollup" => return Ok(rollup(&lists())),
            "cube" => return cube(&lists()),
            _ => {}
        }
    }
    Ok(vec![keys_of(element)])
}

fn rollup(lists: &[List]) -> Vec<List> {
    (0..=lists.len()).rev().map(|count| lists[..count].concat()).collect()
}

fn cube(lists: &[List]) -> Result<Vec<List>> {
    if lists.len() > WIDEST_CUBE {
        return Err(Error::unsupported(format!("a CUBE of more than {WIDEST_CUBE} elements")));
    }
    let subset = |bits: usize| {
        let chosen = lists.iter().enumerate().filter(|(position, _)| bits >> position & 1 == 1);
        chosen.flat_map(|(_, list)| list.iter().cloned()).collect()
    };
    Ok((0..1 << lists.len()).rev().map(subset).collect())
}
