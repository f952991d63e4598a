//! Random plans, with every operator.

use std::sync::Arc;

use fastrand::Rng;
use vaterite_algebra::{
    Aggregate, AggregateCall, Builder, ColumnId, Comparison, DataType, Direction, Distribution, Frame, FrameBound,
    FrameUnit, Function, Grouping, GroupingSets, HashJoin, Hints, Join, JoinKind, NodeId, NullBehavior, NullOrder,
    Plan, Project, Quantifier, SetKind, Side, SortKey, Table, Test, Value, Window, WindowCall,
};

pub(super) struct Generator<'p> {
    pub(super) plan: &'p Plan,
    pub(super) rng: Rng,
    tables: &'p [Arc<Table>],
}

impl<'p> Generator<'p> {
    pub(super) fn new(plan: &'p Plan, tables: &'p [Arc<Table>], seed: u64) -> Self {
        Self { plan, rng: Rng::with_seed(seed), tables }
    }

    pub(super) fn plan(&mut self) -> NodeId {
        let operators = self.rng.usize(3..7);
        self.relation(operators).node()
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub(super) fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    /// Between `least` and `most` of `columns`, in any order.
    fn some(&mut self, columns: &[ColumnId], least: usize, most: usize) -> Vec<ColumnId> {
        let mut chosen = columns.to_vec();
        self.rng.shuffle(&mut chosen);
        chosen.truncate(self.rng.usize(least..=most));
        chosen
    }

    fn relation(&mut self, operators: usize) -> Builder<'p> {
        let Some(below) = operators.checked_sub(1) else { return self.leaf() };
        let choice = self.rng.u8(..24);
        if choice < 8 {
            let on_the_left = self.rng.usize(..=below);
            let (left, right) = (self.relation(on_the_left), self.relation(below - on_the_left));
            return if choice < 6 { self.join(left, right) } else { self.set_operation(left, right) };
        }
        let input = self.relation(below);
        let columns = input.columns();
        let built = match choice {
            8..13 => input.filter(self.predicate(columns)),
            13..16 => input.apply(self.project(columns)),
            16..18 => input.apply(self.aggregate(columns)),
            18 => input.apply(self.grouping_sets(columns)),
            19 => input.apply(self.window(columns)),
            20 => input.sort(&self.sort_keys(columns)),
            21 | 22 => {
                let input = if self.one_in(2) { input.sort(&self.sort_keys(columns)).unwrap() } else { input };
                input.limit(self.pick(&[0, 0, 1, 2]), self.pick(&[None, Some(0), Some(1), Some(2), Some(3), Some(9)]))
            }
            _ if self.one_in(3) => input.hint(Hints::default().with_rows(self.pick(&[0.0, 1000.0]))),
            _ => {
                let hash = Distribution::Hash(self.some(columns, 1, 2));
                input.exchange(self.pick(&[hash, Distribution::RoundRobin, Distribution::Single]))
            }
        };
        built.unwrap()
    }

    fn leaf(&mut self) -> Builder<'p> {
        if !self.one_in(6) {
            return self.plan.scan(&self.pick(self.tables)).unwrap();
        }
        let columns = [("v", DataType::Int32), ("w", DataType::Int32)];
        let rows = (0..self.rng.usize(..4)).map(|_| columns.iter().map(|(_, it)| self.value(it)).collect()).collect();
        self.plan.values(&columns, rows).unwrap()
    }

    fn new_column(&self, prefix: &str, data_type: DataType, position: usize) -> ColumnId {
        self.plan.new_column(format!("{prefix}{}_{position}", self.plan.node_count()), data_type)
    }

    fn project(&mut self, columns: &[ColumnId]) -> Project {
        let mut outputs = self.some(columns, 1, 4);
        let mut computed = Vec::new();
        for position in 0..self.rng.usize(..3) {
            let expr = self.scalar(columns);
            computed.push((self.new_column("e", self.type_of(expr), position), expr));
        }
        outputs.extend(computed.iter().map(|(column, _)| column));
        Project::new(outputs, computed)
    }

    fn join(&mut self, left: Builder<'p>, right: Builder<'p>) -> Builder<'p> {
        use JoinKind::{Anti, Full, Inner, Left, Mark, Right, Semi};
        let mark = Mark(self.new_column("mark", DataType::Boolean, 0));
        let kind = self.pick(&[Inner, Inner, Left, Left, Right, Full, Semi, Anti, mark]);
        let mut conjuncts = Vec::new();
        for _ in 0..self.pick(&[0, 1, 1, 1, 1, 2]) {
            let [a, b] = self.pair(left.columns(), right.columns());
            let op = if self.one_in(3) { self.comparison() } else { Comparison::Eq };
            let key = self.plan.compare(op, a, b);
            conjuncts.push(if self.one_in(12) { self.plan.is(Test::NotFalse, key) } else { key });
            if self.one_in(2) {
                let tested = self.pick(&[a, b]);
                conjuncts.push(self.predicate(self.plan.expr(tested).columns().as_slice()));
            }
        }
        if self.one_in(5) {
            conjuncts.push(self.predicate(&[left.columns(), right.columns()].concat()));
        }
        let (join, inputs) = (Join::new(kind, self.plan.and(conjuncts)), [left.node(), right.node()]);
        let node = match self.one_in(3) {
            true => self.plan.add(HashJoin::new(join, self.pick(&[Side::Left, Side::Right])), &inputs),
            false => self.plan.add(join, &inputs),
        };
        self.plan.build_on(node.unwrap())
    }

    fn set_operation(&mut self, left: Builder<'p>, right: Builder<'p>) -> Builder<'p> {
        let pairs: Vec<_> = (0..self.rng.usize(1..3)).map(|_| self.pair(left.columns(), right.columns())).collect();
        let side = |input: Builder<'p>, side: usize| {
            let items: Vec<_> = ["m", "n"].into_iter().zip(pairs.iter().map(|pair| pair[side])).collect();
            input.project(&items).unwrap()
        };
        let kind = self.pick(&[SetKind::Union, SetKind::Intersect, SetKind::Except]);
        let quantifier = self.pick(&[Quantifier::All, Quantifier::Distinct]);
        side(left, 0).set_operation(kind, quantifier, &[side(right, 1)]).unwrap()
    }

    fn call(&mut self, columns: &[ColumnId], position: usize) -> (ColumnId, AggregateCall) {
        let name = self.pick(&["count", "sum", "min", "max"]);
        let argument = self.integer(columns);
        let (nulls, data_type) = match name {
            "count" => (NullBehavior::Never, DataType::Int64),
            "sum" => (NullBehavior::Unknown, DataType::Int64),
            _ => (NullBehavior::Unknown, self.type_of(argument)),
        };
        let args = if name == "count" && self.one_in(2) { Vec::new() } else { vec![argument] };
        let mut call = AggregateCall::new(Function::new(name).with_nulls(nulls), args);
        call.filter = self.one_in(4).then(|| self.predicate(columns));
        (self.new_column(name, data_type, position), call)
    }

    fn calls(&mut self, columns: &[ColumnId], least: usize) -> Vec<(ColumnId, AggregateCall)> {
        (0..self.rng.usize(least..3)).map(|position| self.call(columns, position)).collect()
    }

    fn aggregate(&mut self, columns: &[ColumnId]) -> Aggregate {
        let keys = self.some(columns, 0, 3);
        let calls = self.calls(columns, usize::from(keys.is_empty()));
        Aggregate::new(Grouping::by(keys), calls)
    }

    fn grouping_sets(&mut self, columns: &[ColumnId]) -> Aggregate {
        let keys: Vec<_> = self.some(columns, 1, 2).into_iter().map(|it| (self.plan.new_column_like(it), it)).collect();
        // A set may occur twice, and a key in none.
        let sets = (0..self.rng.usize(1..4)).map(|_| (0..keys.len()).filter(|_| !self.one_in(3)).collect()).collect();
        let sets = GroupingSets::new(keys, sets, self.new_column("set", DataType::Int64, 0));
        Aggregate::new(Grouping::Sets(sets), self.calls(columns, 0))
    }

    fn window(&mut self, columns: &[ColumnId]) -> Window {
        let offset = |value: Value| self.plan.typed_literal(value, DataType::UInt64);
        let (unbounded, one) = (offset(Value::Null), offset(1.into()));
        let (start, end) = self.pick(&[
            (FrameBound::Preceding(unbounded), FrameBound::CurrentRow),
            (FrameBound::Preceding(unbounded), FrameBound::Following(unbounded)),
            (FrameBound::Following(one), FrameBound::Following(one)),
        ]);
        let (column, mut call) = match self.pick(&["row_number", "row_number", "rank", "dense_rank", "", "", ""]) {
            "" => self.call(columns, 0),
            name => {
                let function = Function::new(name).with_nulls(NullBehavior::Never);
                (self.new_column(name, DataType::Int64, 0), AggregateCall::new(function, Vec::new()))
            }
        };
        call.filter = None;
        let call = WindowCall::new(call, Frame::new(FrameUnit::Rows, start, end));
        Window::new(self.some(columns, 0, 2), self.sort_keys(columns), vec![(column, call)])
    }

    fn sort_keys(&mut self, columns: &[ColumnId]) -> Vec<SortKey> {
        let columns = self.some(columns, 1, 2);
        let key = |column| {
            let direction = self.pick(&[Direction::Ascending, Direction::Descending]);
            SortKey::new(column, direction, self.pick(&[NullOrder::First, NullOrder::Last]))
        };
        columns.into_iter().map(key).collect()
    }
}
