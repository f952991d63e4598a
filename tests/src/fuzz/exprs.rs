//! Random values, predicates and calls. Everything is in parentheses, since the dialects differ in precedence.

use super::functions::{COERCIONS, FUNCTIONS, Function};
use super::queries::Generator;
use super::sql::{Sql, sql};
use super::values::Type;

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

impl Generator<'_> {
    pub(super) fn data_type(&mut self) -> Type {
        if !self.extra_types.is_empty() && self.chance(50) {
            return self.pick(self.extra_types);
        }
        if self.chance(85) { Type::Int } else { Type::Text }
    }

    fn literal(&mut self, data_type: Type) -> Sql {
        data_type.random(&mut self.rng, self.data.scale.distinct).literal()
    }

    /// One of `functions` that gives `result` from a type of this query.
    fn function(&mut self, functions: &[Function], result: Type) -> Option<Function> {
        let fitting: Vec<_> = functions.iter().filter(|it| it.result == result && self.has_type(it.argument)).collect();
        self.rng.choice(fitting).copied()
    }

    /// One of `columns`, or a literal if none has the type.
    pub(super) fn column(&mut self, columns: &[Column], data_type: Type) -> Sql {
        let fitting: Vec<_> = columns.iter().filter(|column| column.data_type == data_type).collect();
        self.rng.choice(fitting).map_or_else(|| self.literal(data_type), |column| column.sql.clone())
    }

    fn leaf(&mut self, scope: &Scope, data_type: Type) -> Sql {
        match self.rng.u8(..100) {
            0..2 => data_type.null(),
            2..10 => self.literal(data_type),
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
        }
        let call_percent = if data_type == Type::Int && self.extra_types.is_empty() { 2 } else { 15 };
        if self.chance(call_percent)
            && let Some(function) = self.function(&FUNCTIONS, data_type)
        {
            return function.call(self.value(scope, function.argument, depth)).or([leaf]);
        }
        if form < 68 {
            return leaf;
        }
        let (a, b) = (self.value(scope, data_type, depth), self.value(scope, data_type, depth));
        let full = match form {
            68..78 if data_type == Type::Int => sql!["(", &a, self.pick(&[" + ", " - ", " * "]), &b, ")"],
            68..78 if data_type.is_numeric() => sql!["(", &a, self.pick(&[" + ", " - "]), &b, ")"],
            68..78 if data_type == Type::Boolean => self.predicate(scope, depth),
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
        let data_type = self.data_type();
        let inner = depth.saturating_sub(1);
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
                    let operand = self.column(&scope.own, data_type);
                    let query = self.query(&outer, &[data_type]);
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
            let [first, second] = [(); 2].map(|()| self.literal(data_type));
            match self.rng.u8(..20) {
                6..13 if data_type == Type::Boolean => operand,
                0..3 => sql!["(", operand, " IS ", not, "NULL)"],
                3..5 => {
                    let last = if self.chance(40) { self.leaf(scope, data_type) } else { first.clone() };
                    let last = if self.chance(15) { "NULL".into() } else { last };
                    sql!["(", operand, " ", not, "IN (", Sql::list([first, second, last]), "))"]
                }
                5 => sql!["(", operand, " ", not, "BETWEEN ", first, " AND ", self.leaf(scope, data_type), ")"],
                6..13 => sql!["(", operand, self.comparison(), first, ")"],
                _ => {
                    let other = self.coerced(data_type, |this, data_type| this.value(scope, data_type, inner));
                    sql!["(", operand, self.comparison(), other, ")"]
                }
            }
        };
        full.or(["TRUE".into(), "FALSE".into()])
    }

    /// An operand to compare with a value of `data_type`. At times it has another type, which DataFusion must coerce.
    fn coerced(&mut self, data_type: Type, operand: impl FnOnce(&mut Self, Type) -> Sql) -> Sql {
        match self.function(&COERCIONS, data_type).filter(|_| self.chance(25)) {
            Some(coercion) => coercion.call(operand(self, coercion.argument)),
            None => operand(self, data_type),
        }
    }

    fn comparison(&mut self) -> &'static str {
        self.pick(&[" = ", " = ", " <> ", " < ", " <= ", " > ", " >= ", " IS DISTINCT FROM ", " IS NOT DISTINCT FROM "])
    }

    /// Compares a column of each side, mostly for equality.
    pub(super) fn link(&mut self, left: &[Column], right: &[Column]) -> Sql {
        let data_type = self.data_type();
        if self.chance(10) {
            let [value, low, high] = [left, right, right].map(|side| self.column(side, data_type));
            let band = match self.chance(50) {
                true => sql!["(", value, " BETWEEN ", low, " AND ", high, ")"],
                false => sql!["(", value, " IN (", low, ", ", high, "))"],
            };
            return band.or(["TRUE".into()]);
        }
        let comparison = if self.chance(60) { " = " } else { self.comparison() };
        let other = self.coerced(data_type, |this, data_type| this.column(right, data_type));
        sql!["(", self.column(left, data_type), comparison, other, ")"].or(["TRUE".into()])
    }

    /// A call of an aggregate function, without `DISTINCT` or `FILTER`, in two parts: its name and its argument.
    fn summary(&mut self, scope: &Scope, data_type: Type) -> (&'static str, Sql) {
        // An aggregate of outer columns alone would belong to the outer query, so one of ours always stays.
        let mut argument = self.column(&scope.own, data_type);
        if !data_type.is_numeric() {
            return (self.pick(&["MIN(", "MAX("]), argument);
        }
        if scope.own.iter().any(|column| column.data_type == data_type) && self.chance(25) {
            argument = sql!["(", &argument, " + ", self.value(scope, data_type, 1), ")"].or([argument]);
        }
        let name =
            if data_type == Type::Int && self.chance(25) { "COUNT(" } else { self.pick(&["SUM(", "MIN(", "MAX("]) };
        (name, argument)
    }

    pub(super) fn aggregate(&mut self, scope: &Scope, data_type: Type) -> Column {
        let (name, mut argument) = self.summary(scope, data_type);
        if name == "COUNT(" && self.chance(40) {
            let counted = self.data_type();
            argument = self.column(&scope.own, counted).or([argument]);
        }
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
    pub(super) fn window(&mut self, scope: &Scope, data_type: Type) -> Sql {
        let mut columns: Vec<_> = scope.own.iter().map(|column| column.sql.clone()).collect();
        self.rng.shuffle(&mut columns);
        let partition = match self.chance(65) {
            true => sql!["PARTITION BY ", &columns[self.rng.usize(..columns.len())]].optional(),
            false => "".into(),
        };
        let (some, all) = (self.order_by(&columns[..1]), self.order_by(&columns));
        let (name, argument) = self.summary(&scope.flat(), data_type);
        // What depends on the position of a row is ordered by every column.
        let (call, order) = match self.rng.u8(..7) {
            0 => (sql![name, argument, ")"], "".into()),
            1 => (sql![name, argument, ")"], some),
            2 if data_type == Type::Int => (self.pick(&["RANK()", "DENSE_RANK()"]).into(), some),
            3 | 4 if data_type == Type::Int => ("ROW_NUMBER()".into(), all),
            5 => (sql![self.pick(&["LAG(", "LEAD(", "FIRST_VALUE("]), argument, ")"], all),
            _ => {
                let start = self.pick(&["UNBOUNDED PRECEDING", "1 PRECEDING", "CURRENT ROW"]);
                let end = self.pick(&["UNBOUNDED FOLLOWING", "1 FOLLOWING", "CURRENT ROW"]);
                (sql![name, argument, ")"], sql![all, " ROWS BETWEEN ", start, " AND ", end])
            }
        };
        let call = sql![call, " OVER (", partition, order, ")"];
        // DataFusion's ranks are unsigned.
        let full = if data_type == Type::Int { sql!["CAST(", call, " AS BIGINT)"] } else { call };
        full.or([self.leaf(scope, data_type)])
    }

    pub(super) fn order_by(&mut self, keys: &[Sql]) -> Sql {
        let key = |key: &Sql| sql![key, self.pick(&["", " DESC"]), self.pick(&[" NULLS FIRST", " NULLS LAST"])];
        sql![" ORDER BY ", Sql::list(keys.iter().map(key))]
    }
}
