//! Tells whether two results differ only where SQL leaves a choice: in the order of rows, or in those a `LIMIT` keeps.

use datafusion::sql::sqlparser::ast::{Expr, OrderByKind, Query, SelectItem, Statement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::values::Table;

/// Whether `actual` may be as right an answer to `sql` as `expected` is. A sort key that is not selected rules that out.
pub(super) fn is_equivalent(sql: &str, expected: &Table, actual: &Table) -> bool {
    let statements = Parser::parse_sql(&GenericDialect, sql).unwrap_or_default();
    let [Statement::Query(query)] = &statements[..] else { return false };
    let Some(keys) = sort_keys(query, &expected.columns) else { return false };
    if expected.rows.len() != actual.rows.len() || expected.columns.len() != actual.columns.len() {
        return false;
    }
    let ties = |a: &[String], b: &[String]| keys.iter().all(|&key| a[key] == b[key]);
    if !expected.rows.iter().zip(&actual.rows).all(|(a, b)| ties(a, b)) {
        return false;
    }
    // A limit may keep any of the rows that tie with the last one.
    let cut = expected.rows.last().filter(|_| query.limit_clause.is_some());
    let certain_rows = |table: &Table| {
        let mut rows = table.rows.clone();
        rows.retain(|row| !cut.is_some_and(|last| ties(row, last)));
        rows.sort();
        rows
    };
    certain_rows(expected) == certain_rows(actual)
}

/// The positions of the `ORDER BY` keys among `columns`, if all are there.
fn sort_keys(query: &Query, columns: &[String]) -> Option<Vec<usize>> {
    match query.order_by.as_ref().map(|order| &order.kind) {
        None => Some(Vec::new()),
        Some(OrderByKind::All(_)) => Some((0..columns.len()).collect()),
        Some(OrderByKind::Expressions(keys)) => keys.iter().map(|key| position(&key.expr, query, columns)).collect(),
    }
}

fn position(key: &Expr, query: &Query, columns: &[String]) -> Option<usize> {
    let text = key.to_string();
    let by_number = text.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    let by_name = || columns.iter().position(|column| column.eq_ignore_ascii_case(&text));
    let by_expression = || {
        let items = &query.body.as_select()?.projection;
        let is_key = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => expr == key,
            _ => false,
        };
        // A wildcard shifts the positions.
        items.iter().position(is_key).filter(|_| items.len() == columns.len())
    };
    by_number.or_else(by_name).or_else(by_expression).filter(|&position| position < columns.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(clauses: &str, expected: &[&str], actual: &[&str]) -> bool {
        let table = |rows: &[&str]| Table {
            columns: vec!["a".to_owned(), "b".to_owned()],
            rows: rows.iter().map(|row| row.split(' ').map(str::to_owned).collect()).collect(),
        };
        is_equivalent(&format!("SELECT t.a, b FROM t {clauses}"), &table(expected), &table(actual))
    }

    #[test]
    fn only_rows_that_tie_may_change_places() {
        let swapped = |clauses| check(clauses, &["1 x", "1 y"], &["1 y", "1 x"]);
        assert!(["", "ORDER BY a", "ORDER BY t.a", "ORDER BY 1"].into_iter().all(swapped));
        assert!(!["ORDER BY b", "ORDER BY a, 2", "ORDER BY c"].into_iter().any(swapped));
    }

    #[test]
    fn only_the_last_tie_under_a_limit_may_have_other_rows() {
        assert!(check("ORDER BY a LIMIT 2", &["1 x", "2 x"], &["1 x", "2 y"]));
        assert!(!check("ORDER BY a LIMIT 2", &["1 x", "2 x"], &["1 y", "2 x"]));
        assert!(!check("ORDER BY a", &["1 x", "2 x"], &["1 x", "2 y"]));
        assert!(!check("LIMIT 2", &["1 x", "2 x"], &["1 x"]));
    }
}
