//! What the metadata claims of a node, set against its rows.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use datafusion::common::ScalarValue;
use fastrand::Rng;
use vaterite_algebra::{
    Builder, ColumnId, ColumnSet, Direction, Interval, NodeId, NullOrder, Plan, Side, SortKey, Value, Values,
};
use vaterite_datafusion::Run;
use vaterite_metadata::{
    AtLeast, Bound, Collation, ColumnInterval, ColumnUniqueness, FunctionalDependencies, InferredPredicates,
    IsConstant, MaxRows, MinRows, NotNull, Predicates, Query, RowCount, UniqueGroups, UniqueKeys,
};
use vaterite_tests::Fixture;

/// The sorts of claims. Those that hold for any relation are not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    MinRows,
    MaxRows,
    EstimateWithinBounds,
    StrictKey,
    LaxKey,
    NotNull,
    Constant,
    Predicate,
    InferredPredicate,
    Interval,
    Dependency,
    Uniqueness,
    UniqueGroups,
    Collation,
}

impl Sort {
    pub(super) const ALL: [Self; 14] = [
        Self::MinRows,
        Self::MaxRows,
        Self::EstimateWithinBounds,
        Self::StrictKey,
        Self::LaxKey,
        Self::NotNull,
        Self::Constant,
        Self::Predicate,
        Self::InferredPredicate,
        Self::Interval,
        Self::Dependency,
        Self::Uniqueness,
        Self::UniqueGroups,
        Self::Collation,
    ];
}

pub(super) struct Claim {
    pub(super) sort: Sort,
    pub(super) node: NodeId,
    /// What was claimed and what the rows are, if it is false.
    pub(super) refutation: Option<String>,
}

/// What a node yielded.
struct Rows<'p> {
    node: NodeId,
    columns: &'p [ColumnId],
    rows: Vec<Vec<Value>>,
}

impl Rows<'_> {
    fn position(&self, column: ColumnId) -> usize {
        self.columns.iter().position(|&it| it == column).expect("a fact names only columns of its node")
    }

    fn values(&self, column: ColumnId) -> impl Iterator<Item = &Value> {
        let position = self.position(column);
        self.rows.iter().map(move |row| &row[position])
    }

    fn tuples(&self, columns: &ColumnSet) -> impl Iterator<Item = Vec<&Value>> {
        let positions: Vec<usize> = columns.iter().map(|column| self.position(column)).collect();
        self.rows.iter().map(move |row| positions.iter().map(|&position| &row[position]).collect())
    }

    fn groups(&self, columns: &ColumnSet) -> usize {
        self.tuples(columns).collect::<HashSet<_>>().len()
    }

    fn copies(&self) -> HashMap<&[Value], usize> {
        let mut copies = HashMap::new();
        self.rows.iter().for_each(|row| *copies.entry(&row[..]).or_default() += 1);
        copies
    }

    fn is_sorted_by(&self, keys: &[SortKey]) -> bool {
        self.rows.is_sorted_by(|a, b| {
            let orders = keys.iter().map(|key| (key, self.position(key.column)));
            orders.fold(Ordering::Equal, |order, (key, at)| order.then_with(|| compare(key, &a[at], &b[at]))).is_le()
        })
    }
}

fn compare(key: &SortKey, a: &Value, b: &Value) -> Ordering {
    match a.compare(b) {
        Some(order) if key.direction == Direction::Ascending => order,
        Some(order) => order.reverse(),
        None if key.nulls == NullOrder::Last => a.is_null().cmp(&b.is_null()),
        None => b.is_null().cmp(&a.is_null()),
    }
}

fn value_of(scalar: ScalarValue) -> Value {
    match scalar {
        _ if scalar.is_null() => Value::Null,
        ScalarValue::Boolean(Some(value)) => Value::Boolean(value),
        ScalarValue::Int32(Some(value)) => Value::Integer(value.into()),
        ScalarValue::Int64(Some(value)) => Value::Integer(value.into()),
        ScalarValue::Float64(Some(value)) => Value::Float(value),
        text => Value::Text(text.try_as_str().flatten().expect("no other type is generated").into()),
    }
}

pub(super) struct Checker<'a, 'p> {
    db: &'a Fixture,
    query: &'a Query<'p>,
    plan: &'p Plan,
    rng: Rng,
    claims: Vec<Claim>,
}

impl<'a, 'p> Checker<'a, 'p> {
    pub(super) fn new(db: &'a Fixture, query: &'a Query<'p>, seed: u64) -> Self {
        Self { db, query, plan: query.plan(), rng: Rng::with_seed(seed), claims: Vec::new() }
    }

    pub(super) fn check_all(mut self, root: NodeId) -> Vec<Claim> {
        self.check(root);
        self.claims
    }

    /// Checks the nodes below `node`, then the node itself if DataFusion can run it.
    fn check(&mut self, node: NodeId) -> Option<Rows<'p>> {
        let inputs = self.plan.node(node).inputs().iter().map(|&input| self.check(input));
        let inputs = inputs.collect::<Option<Vec<_>>>()?;
        let rows = match self.db.wait(self.db.environment.run_plan(self.plan, node)) {
            Ok(run) => self.read(node, run),
            // DataFusion refuses its own plan for a sort of a union whose inputs have equal columns.
            Err(error) if error.to_string().contains("does not satisfy order requirements") => return None,
            Err(error) => panic!("{error}\n{}", self.plan.show_tree(node)),
        };
        self.bounds(&rows);
        self.keys(&rows);
        self.columns(&rows);
        self.dependencies(&rows);
        self.predicates(&rows);
        if let [left, right] = &inputs[..] {
            self.inferred_predicates(&rows, [left, right]);
        }
        let order = self.query.get(Collation, node).unwrap();
        if !order.is_empty() {
            self.claim(Sort::Collation, &rows, rows.is_sorted_by(&order), || format!("{order:?}"));
        }
        Some(rows)
    }

    fn run(&self, node: NodeId) -> Rows<'p> {
        self.read(node, self.db.prepare_plan(self.plan, node))
    }

    fn read(&self, node: NodeId, run: Run) -> Rows<'p> {
        let result = self.db.wait(run.collect());
        let mut rows = Vec::new();
        for batch in result.unwrap_or_else(|error| panic!("{error}\n{}", self.plan.show_tree(node))).batches {
            for row in 0..batch.num_rows() {
                let cells = batch.columns().iter().map(|array| ScalarValue::try_from_array(array, row).unwrap());
                rows.push(cells.map(value_of).collect());
            }
        }
        Rows { node, columns: self.plan.node(node).columns(), rows }
    }

    /// The rows as constants. A second run of their node might pick others, below a limit.
    fn replay(&self, rows: &Rows<'_>) -> Builder<'p> {
        let plan = self.plan;
        let cell =
            |(value, &column): (&Value, _)| plan.typed_literal(value.clone(), plan.column(column).data_type().clone());
        let cells = rows.rows.iter().map(|row| row.iter().zip(rows.columns).map(cell).collect()).collect();
        plan.build_on(plan.add(Values::new(rows.columns.to_vec(), cells), &[]).unwrap())
    }

    fn claim(&mut self, sort: Sort, rows: &Rows<'_>, holds: bool, describe: impl FnOnce() -> String) {
        let refutation = (!holds).then(|| {
            let line = |row: &Vec<Value>| row.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
            let lines: Vec<String> = rows.rows.iter().map(line).collect();
            format!("{}\n{}\n{}", describe(), self.plan.show_columns(rows.columns.iter().copied()), lines.join("\n"))
        });
        self.claims.push(Claim { sort, node: rows.node, refutation });
    }

    fn bounds(&mut self, rows: &Rows<'_>) {
        let (query, count) = (self.query, rows.rows.len() as u64);
        let AtLeast(least) = query.get(MinRows, rows.node).unwrap();
        if least > 0 {
            self.claim(Sort::MinRows, rows, count >= least, || format!("at least {least}"));
        }
        let mut allowed = least as f64..=f64::MAX;
        if let Bound::AtMost(most) = query.get(MaxRows, rows.node).unwrap() {
            self.claim(Sort::MaxRows, rows, count <= most, || format!("at most {most}"));
            allowed = least as f64..=most as f64;
        }
        let estimate = query.get(RowCount, rows.node).unwrap().value();
        let is_within = estimate.is_some_and(|it| allowed.contains(&it));
        self.claim(Sort::EstimateWithinBounds, rows, is_within, || format!("{estimate:?} in {allowed:?}"));
    }

    fn keys(&mut self, rows: &Rows<'_>) {
        let (plan, keys) = (self.plan, self.query.get(UniqueKeys, rows.node).unwrap());
        for key in keys.strict() {
            self.claim(Sort::StrictKey, rows, rows.groups(key) == rows.rows.len(), || plan.show_columns(key.iter()));
        }
        for key in keys.lax().map(|key| key.nullable_columns()) {
            let mut seen = HashSet::new();
            let holds = rows.tuples(key).all(|tuple| tuple.iter().any(|it| it.is_null()) || seen.insert(tuple));
            self.claim(Sort::LaxKey, rows, holds, || plan.show_columns(key.iter()));
        }
    }

    fn columns(&mut self, rows: &Rows<'_>) {
        let (plan, query) = (self.plan, self.query);
        let name = |column| plan.column(column).name().to_owned();
        for column in query.get(NotNull, rows.node).unwrap().iter() {
            self.claim(Sort::NotNull, rows, !rows.values(column).any(Value::is_null), || name(column));
        }
        for &column in rows.columns {
            if query.ask(IsConstant, rows.node, column).unwrap() {
                self.claim(Sort::Constant, rows, rows.groups(&column.into()) <= 1, || name(column));
            }
            let interval = query.ask(ColumnInterval, rows.node, column).unwrap();
            if interval != Interval::ALL {
                let mut values = rows.values(column).filter(|value| !value.is_null());
                let holds = values.all(|value| Interval::between(value.clone(), value.clone()).is_subset(&interval));
                self.claim(Sort::Interval, rows, holds, || format!("{} in {interval:?}", name(column)));
            }
        }
    }

    fn dependencies(&mut self, rows: &Rows<'_>) {
        let (plan, query) = (self.plan, self.query);
        let names = |columns: &ColumnSet| plan.show_columns(columns.iter());
        for (from, to) in query.get(FunctionalDependencies, rows.node).unwrap().iter() {
            let holds = rows.groups(from) == rows.groups(&from.union(to));
            self.claim(Sort::Dependency, rows, holds, || format!("({}) determine ({})", names(from), names(to)));
        }
        let mut asked: Vec<ColumnSet> = rows.columns.iter().map(|&column| column.into()).collect();
        asked.extend([ColumnSet::new(), rows.columns.into()]);
        asked.extend((0..6).map(|_| rows.columns.iter().copied().filter(|_| self.rng.bool()).collect::<ColumnSet>()));
        for columns in asked {
            let groups = rows.groups(&columns);
            if query.ask(ColumnUniqueness, rows.node, columns.clone()).unwrap() {
                self.claim(Sort::Uniqueness, rows, groups == rows.rows.len(), || names(&columns));
            }
            let fewer = query.ask(UniqueGroups, rows.node, columns.clone()).unwrap();
            if let Some(fewer) = fewer.filter(|fewer| *fewer != columns) {
                let holds = fewer.is_subset(&columns) && rows.groups(&fewer) == groups;
                self.claim(Sort::UniqueGroups, rows, holds, || {
                    format!("({}) for ({})", names(&fewer), names(&columns))
                });
            }
        }
    }

    fn predicates(&mut self, rows: &Rows<'_>) {
        let (plan, predicates) = (self.plan, self.query.get(Predicates, rows.node).unwrap());
        if predicates.is_empty() || rows.rows.is_empty() {
            return;
        }
        let items: Vec<_> = predicates.iter().map(|&predicate| ("holds", predicate)).collect();
        let answers = self.run(self.replay(rows).project(&items).unwrap().node());
        for (&predicate, &answer) in predicates.iter().zip(answers.columns) {
            let holds = answers.values(answer).all(|value| *value == Value::Boolean(true));
            self.claim(Sort::Predicate, rows, holds, || plan.show(predicate));
        }
    }

    /// Filtering an input by them has to leave the result as it is.
    fn inferred_predicates(&mut self, rows: &Rows<'_>, inputs: [&Rows<'_>; 2]) {
        let plan = self.plan;
        for side in [Side::Left, Side::Right] {
            let inferred = self.query.ask(InferredPredicates, rows.node, side).unwrap();
            if inferred.is_empty() {
                continue;
            }
            let (predicate, mut inputs) = (plan.and(inferred.iter().copied()), inputs.map(|it| self.replay(it).node()));
            let whole = self.run(plan.with_inputs(rows.node, &inputs).unwrap());
            inputs[side.index()] = plan.build_on(inputs[side.index()]).filter(predicate).unwrap().node();
            let holds = self.run(plan.with_inputs(rows.node, &inputs).unwrap()).copies() == whole.copies();
            self.claim(Sort::InferredPredicate, rows, holds, || format!("{} on the {side:?}", plan.show(predicate)));
        }
    }
}
