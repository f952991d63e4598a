//! Random queries that have just one right answer.

use fastrand::Rng;

use super::dialects::volatile_truth;
use super::exprs::{Column, Scope};
use super::sql::{Dialect, Sql, sql};
use super::tables::{Data, TABLES};
use super::values::Type;

/// A bound on the product of the sizes of the tables that a query reads, so that only a fault makes it slow.
const MAX_COMBINATIONS: usize = 4_000;

/// The types that a query has besides integers and texts. With all in each query, few columns would meet.
const EXTRA_TYPES: [&[Type]; 7] = [
    &[],
    &[],
    &[Type::Decimal],
    &[Type::Double],
    &[Type::Date, Type::Timestamp],
    &[Type::Boolean],
    &[Type::Decimal, Type::Double, Type::Date, Type::Timestamp, Type::Boolean],
];

/// A whole statement.
#[derive(Clone)]
pub(super) struct Query {
    pub(super) sql: Sql,
    pub(super) types: Vec<Type>,
    pub(super) order: Order,
}

impl Query {
    pub(super) fn random(rng: &mut Rng, data: &Data) -> Self {
        loop {
            let mut generator = Generator::new(rng.fork(), data);
            let query = generator.statement();
            if generator.combinations <= MAX_COMBINATIONS {
                return query;
            }
        }
    }
}

/// Whether the order of the rows is part of the answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Any,
    Fixed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Grouping {
    None,
    ByKeys,
    Global,
}

/// What a `FROM` clause reads.
pub(super) struct Source {
    pub(super) sql: Sql,
    pub(super) columns: Vec<Column>,
}

/// The common table expression `w`.
#[derive(Clone)]
struct Cte {
    types: Vec<Type>,
    /// The product of the sizes of the tables that it reads.
    combinations: usize,
}

/// Makes one statement.
pub(super) struct Generator<'a> {
    pub(super) rng: Rng,
    pub(super) data: &'a Data,
    pub(super) extra_types: &'static [Type],
    /// The product of the sizes of the tables read so far.
    combinations: usize,
    /// How many more nested queries and joins it may hold.
    budget: u8,
    aliases: usize,
    cte: Option<Cte>,
}

impl<'a> Generator<'a> {
    fn new(mut rng: Rng, data: &'a Data) -> Self {
        let extra_types = EXTRA_TYPES[rng.usize(..EXTRA_TYPES.len())];
        Self { budget: rng.u8(1..=7), rng, data, extra_types, combinations: 1, aliases: 0, cte: None }
    }

    pub(super) fn has_type(&self, data_type: Type) -> bool {
        matches!(data_type, Type::Int | Type::Text) || self.extra_types.contains(&data_type)
    }

    pub(super) fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Takes one from the budget, if any is left.
    pub(super) fn spend(&mut self) -> bool {
        self.budget.checked_sub(1).map(|left| self.budget = left).is_some()
    }

    fn statement(&mut self) -> Query {
        let mut with = Sql::from("");
        if self.chance(12) {
            let types = self.types();
            let budget = std::mem::replace(&mut self.budget, 1);
            with = sql!["WITH w AS (", self.query(&[], &types), ") "].optional();
            self.budget = budget;
            self.define_cte(types);
        } else if self.chance(4) {
            with = self.recursion().optional();
            self.define_cte(vec![Type::Int; 2]);
        }
        let types = self.types();
        let body = self.body(&[], &types);
        if self.chance(75) {
            return Query { sql: sql![with, body], types, order: Order::Any };
        }
        let limit = if self.chance(60) { self.limit().optional() } else { "".into() };
        Query { sql: sql![with, body, self.order_by_all(types.len()), limit], types, order: Order::Fixed }
    }

    /// Its tables count once for each time that it is read.
    fn define_cte(&mut self, types: Vec<Type>) {
        self.cte = Some(Cte { types, combinations: std::mem::replace(&mut self.combinations, 1) });
    }

    fn types(&mut self) -> Vec<Type> {
        (0..self.rng.u8(1..=3)).map(|position| if position == 0 { Type::Int } else { self.data_type() }).collect()
    }

    /// A nested query with the columns `c0`, `c1` and so on, which may read `outer`.
    pub(super) fn query(&mut self, outer: &[Column], types: &[Type]) -> Sql {
        let body = self.body(outer, types);
        match self.rng.u8(..100) {
            0..18 => sql![apart(body), sql![self.order_by_all(types.len()), self.limit()].optional()],
            18..21 => sql![body, self.order_by_all(types.len()).optional()],
            _ => body,
        }
    }

    /// A subquery with at most one row, in parentheses.
    pub(super) fn scalar(&mut self, outer: &[Column], data_type: Type) -> Sql {
        match self.rng.u8(..10) {
            0..6 => sql!["(", self.select(outer, &[data_type], Grouping::Global), ")"],
            6..9 => {
                let body = self.body(outer, &[data_type]);
                sql!["(", apart(body), self.order_by_all(1), " LIMIT 1", self.pick(&["", "", " OFFSET 1"]), ")"]
            }
            _ => {
                let parent = self.table(0);
                let value = self.value(&Scope::new(&parent.columns, outer), data_type, 1);
                let key = &parent.columns[self.rng.usize(..2)].sql;
                let sought = self.column(outer, Type::Int);
                sql!["(SELECT ", value, " AS c0 FROM ", &parent.sql, " WHERE ", key, " = ", sought, ")"]
            }
        }
    }

    fn order_by_all(&mut self, width: usize) -> Sql {
        let mut positions: Vec<Sql> = (1..=width).map(|position| position.to_string().into()).collect();
        self.rng.shuffle(&mut positions);
        self.order_by(&positions)
    }

    fn limit(&mut self) -> Sql {
        let offset = self.pick(&["", "", "", " OFFSET 1", " OFFSET 2"]);
        sql![" LIMIT ", self.pick(&["0", "1", "1", "1", "2", "2", "3", "3", "100"]), offset]
    }

    fn body(&mut self, outer: &[Column], types: &[Type]) -> Sql {
        let select = |this: &mut Self| {
            let grouping = match this.rng.u8(..100) {
                0..20 => Grouping::ByKeys,
                20..28 => Grouping::Global,
                _ => Grouping::None,
            };
            this.select(outer, types, grouping)
        };
        if !(self.chance(14) && self.spend()) {
            return select(self);
        }
        let (left, right) = (select(self), select(self));
        let full = match self.pick(&[" UNION ALL ", " UNION ALL ", " UNION ", " INTERSECT ", " EXCEPT "]) {
            operator @ (" INTERSECT " | " EXCEPT ") if self.chance(40) => with_copies(operator, &left, &right, types),
            operator => sql![&left, operator, &right],
        };
        full.or([left, right])
    }

    fn select(&mut self, outer: &[Column], types: &[Type], grouping: Grouping) -> Sql {
        let source = self.joins(outer);
        let mut scope = Scope::new(&source.columns, outer);
        let mut clauses = sql![" FROM ", source.sql, self.filter(&scope)];
        if grouping != Grouping::None {
            let aggregates = types.iter().chain(&[Type::Int]).map(|&it| self.aggregate(&scope, it)).collect();
            self.rng.shuffle(&mut scope.own);
            scope.own.truncate(if grouping == Grouping::Global { 0 } else { self.rng.usize(1..=3) });
            scope.aggregates = aggregates;
            if grouping == Grouping::ByKeys {
                let mut keys: Vec<Sql> = scope.own.iter().map(|key| key.sql.clone()).collect();
                if self.chance(25) {
                    let (start, end) = self.pick(&[("(", " % 2)"), ("COALESCE(", ", 1)"), ("(", " + 1)")]);
                    keys.push(sql![start, self.column(&source.columns, Type::Int), end]);
                    // Like an aggregate, a grouped expression is hidden from subqueries.
                    scope.aggregates.extend(keys.last().map(|key| Column { sql: key.clone(), data_type: Type::Int }));
                }
                clauses = sql![clauses, " GROUP BY ", Sql::list(keys)];
            }
            if self.chance(if grouping == Grouping::Global { 12 } else { 45 }) {
                clauses = sql![clauses, sql![" HAVING ", self.predicate(&scope, 1)].optional()];
            }
        }
        let mut wants_window = grouping == Grouping::None && self.chance(12);
        let mut items = Vec::new();
        for (position, &data_type) in types.iter().enumerate() {
            let value = if grouping == Grouping::Global && position == 0 {
                // Without an aggregate here, it would not be one row.
                let aggregate = &scope.aggregates[0].sql;
                match self.rng.u8(..10) {
                    0 => sql!["COALESCE(", aggregate, ", ", self.value(&scope, data_type, 1), ")"],
                    1 if data_type == Type::Int => sql!["(", aggregate, " + ", self.value(&scope, data_type, 1), ")"],
                    _ => aggregate.clone(),
                }
            } else if wants_window && (position + 1 == types.len() || self.chance(50)) {
                wants_window = false;
                self.window(&scope, data_type)
            } else if data_type == Type::Int && self.chance(12) {
                self.truth(&scope)
            } else {
                let depth = self.pick(&[0, 1, 1, 2]);
                self.value(&scope, data_type, depth)
            };
            items.push(sql![value, format!(" AS c{position}")]);
        }
        let distinct = if self.chance(16) { Sql::from("DISTINCT ").optional() } else { "".into() };
        sql!["SELECT ", distinct, Sql::list(items), clauses]
    }

    pub(super) fn filter(&mut self, scope: &Scope) -> Sql {
        let link = (!scope.outer.is_empty() && self.chance(70)).then(|| self.link(&scope.own, &scope.outer));
        let percent = if self.budget > 0 { 65 } else { 30 };
        let predicate = match (link, self.chance(percent).then(|| self.predicate(scope, 2))) {
            (Some(a), Some(b)) => sql![&a, self.pick(&[" AND ", " AND ", " AND ", " OR "]), &b].or([a, b]),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return "".into(),
        };
        let volatile = if self.chance(3) { sql![" AND ", volatile_truth()].optional() } else { "".into() };
        sql![" WHERE ", predicate, volatile].optional()
    }

    fn joins(&mut self, outer: &[Column]) -> Source {
        let mut left = self.source(outer);
        while self.chance(32) && self.spend() {
            let right = self.source(outer);
            let columns = [&left.columns[..], &right.columns].concat();
            let kind = self.pick(&["", "", "", " LEFT", " LEFT", " LEFT", " RIGHT", " FULL", " CROSS"]);
            let mut on = Sql::from("");
            if kind != " CROSS" {
                let mut condition = self.join_keys(&left.columns, &right.columns);
                if self.chance(40) {
                    // The decorrelator refuses a subquery that reads both sides of a full join.
                    let visible = if kind == " FULL" { self.pick(&[&left.columns, &right.columns]) } else { &columns };
                    let more = self.predicate(&Scope::new(visible, outer), 1);
                    let operator = self.pick(&[" AND ", " AND ", " AND ", " OR "]);
                    condition = sql![&condition, operator, &more].or([condition, more]);
                }
                on = sql![" ON ", condition];
            }
            left = Source { sql: sql![&left.sql, kind, " JOIN ", &right.sql, on].or([left.sql, right.sql]), columns };
        }
        left
    }

    /// Often a foreign key and what it refers to, which chance alone would seldom pair.
    fn join_keys(&mut self, left: &[Column], right: &[Column]) -> Sql {
        let named = |columns: &[Column], endings: &[&str]| -> Vec<Column> {
            let fits = |column: &&Column| endings.iter().any(|it| column.sql.text(Dialect::Vaterite).ends_with(it));
            columns.iter().filter(fits).cloned().collect()
        };
        let [children, parents] = self.pick(&[[left, right], [right, left]]);
        let (references, keys) = (named(children, &[".p", ".q"]), named(parents, &[".id"]));
        if references.is_empty() || keys.is_empty() || self.chance(15) {
            return self.link(left, right);
        }
        sql![self.column(&references, Type::Int), " = ", self.column(&keys, Type::Int)].or(["TRUE".into()])
    }

    fn source(&mut self, outer: &[Column]) -> Source {
        let (relation, types) = if let Some(cte) = self.cte.clone().filter(|_| self.chance(50)) {
            self.combinations = self.combinations.saturating_mul(cte.combinations);
            ("w".into(), cte.types)
        } else if self.chance(25) && self.spend() {
            let types = self.types();
            (sql!["(", self.query(outer, &types), ")"], types)
        } else if self.chance(6) && self.spend() {
            (self.exotic_table(outer), vec![Type::Int; 3])
        } else {
            let table = self.pick(&[0, 0, 1, 1, 2, 3, 3]);
            return self.table(table);
        };
        self.aliased(relation, types.into_iter().enumerate().map(|(position, it)| (format!("c{position}"), it)))
    }

    pub(super) fn table(&mut self, position: usize) -> Source {
        self.count_read(position);
        let table = &TABLES[position];
        let columns: Vec<_> = table.columns().filter(|&(_, data_type)| self.has_type(data_type)).collect();
        self.aliased(table.name.into(), columns.into_iter().map(|(name, data_type)| (name.to_owned(), data_type)))
    }

    pub(super) fn count_read(&mut self, position: usize) {
        self.combinations = self.combinations.saturating_mul(self.data.rows[position].len().max(1));
    }

    fn aliased(&mut self, relation: Sql, columns: impl Iterator<Item = (String, Type)>) -> Source {
        self.aliases += 1;
        let alias = format!("t{}", self.aliases);
        let columns = columns.map(|(name, data_type)| Column { sql: format!("{alias}.{name}").into(), data_type });
        Source { columns: columns.collect(), sql: sql![relation, " ", alias] }
    }
}

/// `body` as a derived table for SQLite, which miscounts an `OFFSET` that directly follows a subquery's `DISTINCT`.
fn apart(body: Sql) -> Sql {
    sql![Sql::Only(Dialect::Sqlite, "SELECT * FROM (".into()), body, Sql::Only(Dialect::Sqlite, ")".into())]
}

/// `INTERSECT ALL` or `EXCEPT ALL`. SQLite has neither, so there the copies of each row are numbered.
fn with_copies(operator: &str, left: &Sql, right: &Sql, types: &[Type]) -> Sql {
    let columns = (0..types.len()).map(|position| format!("c{position}")).collect::<Vec<_>>().join(", ");
    let sqlite = |text: &str| Sql::Only(Dialect::Sqlite, text.into());
    let start = sqlite(&format!("SELECT *, ROW_NUMBER() OVER (PARTITION BY {columns}) FROM ("));
    let all = Sql::Only(Dialect::Vaterite, "ALL ".into());
    let operation = sql![&start, left, sqlite(")"), operator, all, &start, right, sqlite(")")];
    sql![sqlite(&format!("SELECT {columns} FROM (")), operation, sqlite(")")]
}
