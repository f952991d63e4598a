//! Random values, predicates and calls. Everything is in parentheses, since the dialects differ in precedence.

use super::queries::Generator;
use super::sql::{Sql, sql};
use super::tables::Type;

/// Something with a value for each row: a column or, above a grouping, an aggregate.
#[derive(Clone)]
pub(super) struct Column {
    pub(super) sql: Sql,
    pub(super) data_type: Type,
}

/// What an expression may read.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// The columns of its own query.
    pub(super) own: Vec<Column>,
    /// The aggregates of its own query, which its subqueries do not see.
    pub(super) aggregates: Vec<Column>,
    /// The columns of all enclosing queries.
    pub(super) outer: Vec<Column>,
    /// Whether it must do without subqueries.
    pub(super) is_flat: bool,
}

impl Scope {
    pub(super) fn new(own: &[Column], outer: &[Column]) -> Self {
        Self { own: own.to_vec(), outer: outer.to_vec(), ..Self::default() }
    }

    pub(super) fn flat(&self) -> Self {
        Self { is_flat: true, ..self.clone() }
    }

    fn seen_by_subqueries(&self) -> Vec<Column> {
        [&self.own[..], &self.outer].concat()
    }
}

impl Generator {
    pub(super) fn data_type(&mut self) -> Type {
        if self.chance(85) { Type::Int } else { Type::Text }
    }

    /// One of `columns`, or a literal if none has the type.
    pub(super) fn column(&mut self, columns: &[Column], data_type: Type) -> Sql {
        let fitting: Vec<_> = columns.iter().filter(|column| column.data_type == data_type).collect();
        self.rng.choice(fitting).map_or_else(|| data_type.literal(&mut self.rng).into(), |column| column.sql.clone())
    }

    fn leaf(&mut self, scope: &Scope, data_type: Type) -> Sql {
        match self.rng.u8(..100) {
            0..2 => data_type.null().into(),
            2..10 => data_type.literal(&mut self.rng).into(),
            10..25 if !scope.outer.is_empty() => self.column(&scope.outer, data_type),
            25..75 if !scope.aggregates.is_empty() => self.column(&scope.aggregates, data_type),
            _ => self.column(&scope.own, data_type),
        }
    }

    pub(super) fn value(&mut self, scope: &Scope, data_type: Type, depth: u8) -> Sql {
        let leaf = self.leaf(scope, data_type);
        let Some(depth) = depth.checked_sub(1) else { return leaf };
        let form = self.rng.u8(..100);
        if form < 14 && !scope.is_flat && self.spend() {
            return self.scalar(&scope.seen_by_subqueries(), data_type).or([leaf]);
        } else if form < 68 {
            return leaf;
        }
        let (a, b) = (self.value(scope, data_type, depth), self.value(scope, data_type, depth));
        let full = match form {
            68..78 if data_type == Type::Int => sql!["(", &a, self.pick(&[" + ", " - ", " * "]), &b, ")"],
            68..85 => sql!["COALESCE(", &a, ", ", &b, ")"],
            85..88 => sql!["NULLIF(", &a, ", ", &b, ")"],
            88..91 => sql!["CASE WHEN ", self.predicate(scope, depth), " THEN ", &a, " END"],
            _ => sql!["CASE WHEN ", self.predicate(scope, depth), " THEN ", &a, " ELSE ", &b, " END"],
        };
        full.or([leaf, a, b])
    }

    /// A number that tells the three truth values of `predicate` apart.
    pub(super) fn truth(&mut self, scope: &Scope) -> Sql {
        sql!["CAST(", self.predicate(scope, 1), " AS INT)"].or([self.leaf(scope, Type::Int)])
    }

    pub(super) fn predicate(&mut self, scope: &Scope, depth: u8) -> Sql {
        let (data_type, inner) = (self.data_type(), depth.saturating_sub(1));
        if depth > 0 && self.chance(35) {
            let (a, b) = (self.predicate(scope, inner), self.predicate(scope, inner));
            return match self.rng.u8(..10) {
                0 => sql!["(NOT ", &a, ")"].or([a]),
                1 => sql!["(", &a, self.pick(&[" IS TRUE)", " IS NOT TRUE)", " IS NOT FALSE)", " IS NULL)"])].or([a]),
                2 => {
                    let common = self.predicate(&scope.flat(), 0);
                    sql!["((", &common, " AND ", &a, ") OR (", &common, " AND ", &b, "))"].or([a, b, common])
                }
                _ => sql!["(", &a, self.pick(&[" AND ", " OR "]), &b, ")"].or([a, b]),
            };
        }
        let not = self.pick(&["", "NOT "]);
        let full = if !scope.is_flat && self.chance(55) && self.spend() {
            let outer = scope.seen_by_subqueries();
            match self.rng.u8(..7) {
                0 | 1 => sql!["(", not, "EXISTS (", self.query(&outer, &[data_type]), "))"],
                2 => {
                    let (operand, query) = (self.column(&scope.own, data_type), self.query(&outer, &[data_type]));
                    self.quantified(&operand, &query)
                }
                3 | 4 => {
                    let operand = self.value(scope, data_type, inner);
                    sql!["(", operand, " ", not, "IN (", self.query(&outer, &[data_type]), "))"]
                }
                _ => sql!["(", self.leaf(scope, data_type), self.comparison(), self.scalar(&outer, data_type), ")"],
            }
        } else {
            let operand = self.value(scope, data_type, depth);
            let mut literal = || Sql::from(data_type.literal(&mut self.rng));
            let (first, second) = (literal(), literal());
            match self.rng.u8(..20) {
                0..3 => sql!["(", operand, " IS ", not, "NULL)"],
                3..5 => {
                    let last = if self.chance(40) { self.leaf(scope, data_type) } else { first.clone() };
                    let last = if self.chance(15) { "NULL".into() } else { last };
                    sql!["(", operand, " ", not, "IN (", Sql::list([first, second, last]), "))"]
                }
                5 => sql!["(", operand, " ", not, "BETWEEN ", first, " AND ", self.leaf(scope, data_type), ")"],
                6..13 => sql!["(", operand, self.comparison(), first, ")"],
                _ => sql!["(", operand, self.comparison(), self.value(scope, data_type, inner), ")"],
            }
        };
        full.or(["TRUE".into(), "FALSE".into()])
    }

    fn comparison(&mut self) -> &'static str {
        self.pick(&[" = ", " = ", " <> ", " < ", " <= ", " > ", " >= ", " IS DISTINCT FROM ", " IS NOT DISTINCT FROM "])
    }

    /// Compares a column of each side, mostly for equality.
    pub(super) fn link(&mut self, left: &[Column], right: &[Column]) -> Sql {
        let (data_type, comparison) = (self.data_type(), if self.chance(60) { " = " } else { self.comparison() });
        sql!["(", self.column(left, data_type), comparison, self.column(right, data_type), ")"].or(["TRUE".into()])
    }

    /// A call of an aggregate function, without `DISTINCT` or `FILTER`, in two parts: its name and its argument.
    fn summary(&mut self, scope: &Scope, data_type: Type) -> (&'static str, Sql) {
        // An aggregate of outer columns alone would belong to the outer query, so one of ours always stays.
        let mut argument = self.column(&scope.own, data_type);
        if data_type == Type::Text {
            return (self.pick(&["MIN(", "MAX("]), argument);
        }
        if scope.own.iter().any(|column| column.data_type == Type::Int) && self.chance(25) {
            argument = sql!["(", &argument, " + ", self.value(scope, data_type, 1), ")"].or([argument]);
        }
        (self.pick(&["COUNT(", "SUM(", "MIN(", "MAX("]), argument)
    }

    pub(super) fn aggregate(&mut self, scope: &Scope, data_type: Type) -> Column {
        let (name, argument) = self.summary(scope, data_type);
        let sql = match self.rng.u8(..20) {
            0..5 if data_type == Type::Int => "COUNT(*)".into(),
            5..8 => sql![name, Sql::from("DISTINCT ").optional(), argument, ")"],
            8 => {
                let filter = self.predicate(&Scope::new(&scope.own, &[]).flat(), 0);
                sql![name, argument, ")", sql![" FILTER (WHERE ", filter, ")"].optional()]
            }
            _ => sql![name, argument, ")"],
        };
        Column { sql, data_type }
    }

    /// A call over a window. A query may hold just one, since two could number equal rows differently.
    pub(super) fn window(&mut self, scope: &Scope) -> Sql {
        let mut columns: Vec<_> = scope.own.iter().map(|column| column.sql.clone()).collect();
        self.rng.shuffle(&mut columns);
        let partition = match self.chance(65) {
            true => sql!["PARTITION BY ", &columns[self.rng.usize(..columns.len())]].optional(),
            false => "".into(),
        };
        let (some, all) = (self.order_by(&columns[..1]), self.order_by(&columns));
        let (name, argument) = self.summary(&scope.flat(), Type::Int);
        // What depends on the position of a row is ordered by every column.
        let (call, order) = match self.rng.u8(..7) {
            0 => (sql![name, argument, ")"], "".into()),
            1 => (sql![name, argument, ")"], some),
            2 => (self.pick(&["RANK()", "DENSE_RANK()"]).into(), some),
            3 | 4 => ("ROW_NUMBER()".into(), all),
            5 => (sql![self.pick(&["LAG(", "LEAD(", "FIRST_VALUE("]), argument, ")"], all),
            _ => {
                let start = self.pick(&["UNBOUNDED PRECEDING", "1 PRECEDING", "CURRENT ROW"]);
                let end = self.pick(&["UNBOUNDED FOLLOWING", "1 FOLLOWING", "CURRENT ROW"]);
                (sql![name, argument, ")"], sql![all, " ROWS BETWEEN ", start, " AND ", end])
            }
        };
        sql!["CAST(", call, " OVER (", partition, order, ") AS BIGINT)"].or([self.leaf(scope, Type::Int)])
    }

    pub(super) fn order_by(&mut self, keys: &[Sql]) -> Sql {
        let key = |key: &Sql| sql![key, self.pick(&["", " DESC"]), self.pick(&[" NULLS FIRST", " NULLS LAST"])];
        sql![" ORDER BY ", Sql::list(keys.iter().map(key))]
    }
}
