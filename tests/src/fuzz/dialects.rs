//! What SQLite lacks or spells otherwise. Each piece has our spelling, and a plainer one with the same rows.

use super::exprs::{Column, Scope};
use super::queries::{Generator, Source};
use super::sql::{Dialect, Sql, sql};
use super::tables::TABLES;
use super::values::Type;

impl Generator<'_> {
    /// A derived table with three integer columns, in parentheses.
    pub(super) fn exotic_table(&mut self, outer: &[Column]) -> Sql {
        let position = self.rng.usize(..TABLES.len());
        let table = self.table(position);
        let [a, b, c] = [(); 3].map(|()| self.column(&table.columns, Type::Int));
        match self.rng.u8(..5) {
            4 => self.beside_own_aggregate(position, &table),
            0 => {
                let value = self.scalar(&[&table.columns[..], outer].concat(), Type::Int);
                let start = sql!["(SELECT ", a, " AS c0, ", b, " AS c1, "];
                let joined = sql!["side.c0 AS c2 FROM ", &table.sql, " LEFT JOIN LATERAL ", &value, " side ON TRUE)"];
                sql![start, Sql::either(joined, sql![value, " AS c2 FROM ", table.sql, ")"])]
            }
            1 => {
                let row = |item: Sql| sql!["SELECT ", &a, " AS c0, ", &b, " AS c1, ", item, " AS c2 FROM ", &table.sql];
                let each = sql![row(c.clone()), " UNION ALL ", row("1".into())];
                sql!["(", Sql::either(row(sql!["UNNEST([", &c, ", 1])"]), each), ")"]
            }
            _ => self.grouping_sets(table.sql, &table.columns, outer),
        }
    }

    /// The rows of `table` for some parents, compared with an aggregate of the same table for their parent.
    fn beside_own_aggregate(&mut self, position: usize, table: &Source) -> Sql {
        let (parent, again) = (self.table(0), self.table(position));
        let (key, parent_key) = (self.rng.usize(..2), &parent.columns[self.rng.usize(..3)].sql);
        let summary = self.aggregate(&Scope::new(&again.columns, &[]).flat(), Type::Int).sql;
        let inner =
            sql!["(SELECT ", summary, " FROM ", again.sql, " WHERE ", &again.columns[key].sql, " = ", parent_key, ")"];
        let few = sql![&parent.columns[2].sql, " = ", self.pick(&["0", "1", "2"])];
        let [a, b] = [(); 2].map(|()| self.column(&table.columns, Type::Int));
        let joins =
            sql![" FROM ", &table.sql, " JOIN ", &parent.sql, " ON ", &table.columns[key].sql, " = ", parent_key];
        let test = sql![&b, self.pick(&[" <= ", " >= ", " <> "]), inner];
        sql!["(SELECT ", a, " AS c0, ", b, " AS c1, ", parent_key, " AS c2", joins, " WHERE ", few, " AND ", test, ")"]
    }

    fn grouping_sets(&mut self, table: Sql, columns: &[Column], outer: &[Column]) -> Sql {
        let scope = Scope::new(columns, outer).flat();
        let (a, b, value) = (&columns[0].sql, &columns[1].sql, self.aggregate(&scope, Type::Int).sql);
        let from = sql![" FROM ", table, self.filter(&scope)];
        let (spelling, sets): (_, &[[bool; 2]]) = match self.rng.u8(..4) {
            0 => (sql!["ROLLUP (", a, ", ", b, ")"], &[[true, true], [true, false], [false, false]]),
            1 => (sql!["CUBE (", a, ", ", b, ")"], &[[true, true], [true, false], [false, true], [false, false]]),
            2 => (sql!["GROUPING SETS ((", a, "), (", b, "))"], &[[true, false], [false, true]]),
            _ => (sql!["GROUPING SETS ((", a, ", ", b, "), (", a, "))"], &[[true, true], [true, false]]),
        };
        let select = |a: &Sql, b: &Sql| sql!["SELECT ", a, " AS c0, ", b, " AS c1, ", &value, " AS c2", &from];
        let branch = |&[has_a, has_b]: &[bool; 2]| {
            let keys: Vec<Sql> = [(a, has_a), (b, has_b)].iter().filter(|it| it.1).map(|it| it.0.clone()).collect();
            let grouping = if keys.is_empty() { "".into() } else { sql![" GROUP BY ", Sql::list(keys)] };
            let key = |key: &Sql, is_used| if is_used { key.clone() } else { "NULL".into() };
            sql![select(&key(a, has_a), &key(b, has_b)), grouping].text(Dialect::Sqlite)
        };
        let branches = sets.iter().map(branch).collect::<Vec<_>>().join(" UNION ALL ");
        sql!["(", Sql::either(sql![select(a, b), " GROUP BY ", spelling], branches.into()), ")"]
    }

    /// The definition of `w`, with two integer columns, by a recursion that ends.
    pub(super) fn recursion(&mut self) -> Sql {
        let positions = [(); 2].map(|()| self.rng.usize(..TABLES.len()));
        let [start, step] = positions.map(|position| self.table(position));
        let wide = |value: Sql| sql!["CAST(", value, " AS BIGINT)"];
        let [a, b] = [(); 2].map(|()| wide(self.column(&start.columns, Type::Int)));
        let (carried, joined) = match self.chance(50) {
            true => ("w.c1".into(), "".into()),
            false => {
                // The step runs twice.
                self.count_read(positions[1]);
                let [value, key] = [(); 2].map(|()| self.column(&step.columns, Type::Int));
                (wide(value), sql![" JOIN ", step.sql, " ON ", key, " = w.c1"])
            }
        };
        let first = sql!["SELECT ", a, " AS c0, ", b, " AS c1 FROM ", start.sql];
        let next = sql!["SELECT w.c0 + 2, ", carried, " FROM w", joined, " WHERE w.c0 < 3"];
        sql!["WITH RECURSIVE w AS (", first, self.pick(&[" UNION ALL ", " UNION "]), next, ") "]
    }

    /// A comparison of `operand` with `ANY` or `ALL` of the rows of `query`.
    pub(super) fn quantified(&mut self, operand: &Sql, query: &Sql) -> Sql {
        let comparison = self.pick(&[" = ", " <> ", " < ", " <= ", " > ", " >= "]);
        let (quantifier, decisive, other) = self.pick(&[("ANY", "TRUE", "FALSE"), ("ALL", "FALSE", "TRUE")]);
        let some_row = |truth: &str| {
            sql!["WHEN EXISTS (SELECT 1 FROM (", query, ") z WHERE (", operand, comparison, "z.c0) IS ", truth, ")"]
        };
        let by_cases =
            sql!["CASE ", some_row(decisive), " THEN ", decisive, " ", some_row("NULL"), " THEN NULL ELSE ", other];
        sql!["(", Sql::either(sql![operand, comparison, quantifier, " (", query, ")"], sql![by_cases, " END"]), ")"]
    }
}

/// A predicate that is always true, though a planner must take it for volatile.
pub(super) fn volatile_truth() -> Sql {
    Sql::either("(random() < 2)".into(), "TRUE".into())
}
