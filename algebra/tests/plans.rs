//! Interning, validation, classes and reasoning about NULLs.

use std::sync::Arc;

use fastrand::Rng;
use vaterite_algebra::{
    Builder, ClassId, ColumnId, ColumnSet, Comparison, DataType, Error, ExprId, ExprKind, Filter, Function, HashJoin,
    Join, JoinKind, NodeId, Nullability, Operator, Plan, Quantifier, RowSet, SetKind, SortKey, Table, Test, Value,
    Volatility,
};

fn scan(plan: &Plan) -> Builder<'_> {
    let table = Table::new("rides").with_column("id", DataType::Int64, Nullability::NotNull);
    plan.scan(&Arc::new(table.with_column("dock", DataType::Int64, Nullability::Nullable))).unwrap()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct IndexFilter(Filter);

impl Operator for IndexFilter {
    const NAME: &'static str = "IndexFilter";
    type Parent = Filter;

    fn parent(&self) -> &Filter {
        &self.0
    }
}

#[test]
fn nodes_are_equal_if_their_class_fields_and_inputs_are() {
    let plan = Plan::new();
    let (rides, again) = (scan(&plan), scan(&plan));
    let limit = |input: Builder<'_>, offset| input.limit(offset, Some(5)).unwrap().node();
    assert_eq!(limit(rides, 0), limit(rides, 0));
    assert_ne!(limit(rides, 0), limit(rides, 1));
    assert_ne!(limit(rides, 0), limit(again, 0));
    assert_eq!(plan.with_inputs(limit(rides, 0), &[again.node()]), Ok(limit(again, 0)));

    let filter = || Filter::new(plan.literal(true));
    assert_ne!(rides.apply(filter()).unwrap().node(), rides.apply(IndexFilter(filter())).unwrap().node());
    assert_ne!(plan.add_group(rides.node()), plan.add_group(rides.node()));
}

#[test]
fn expressions_are_interned_unless_their_type_sign_or_occurrence_differs() {
    let plan = Plan::new();
    assert_eq!(plan.literal(f64::NAN), plan.literal(f64::NAN));
    assert_ne!(plan.literal(0.0), plan.literal(-0.0));
    assert_ne!(plan.literal(1), plan.typed_literal(1.into(), DataType::Int32));
    let call = |volatility| plan.call(&Function::new("f").with_volatility(volatility), &[], DataType::Float64);
    assert_eq!(call(Volatility::Stable), call(Volatility::Stable));
    assert_ne!(call(Volatility::Volatile), call(Volatility::Volatile));
}

#[test]
fn threads_that_add_equal_nodes_get_equal_ids() {
    let plan = Plan::new();
    let rides = scan(&plan);
    let build = || (0..200).fold(rides, |below, offset| below.limit(offset, None).unwrap()).node();
    let roots = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(build)).map(|thread| thread.join().unwrap()));
    assert_eq!((roots, plan.node_count()), ([roots[0]; 8], 201));
}

#[test]
fn a_sub_class_is_also_its_parent() {
    let plan = Plan::new();
    let filter = Filter::new(plan.literal(true));
    let node = plan.node(scan(&plan).apply(IndexFilter(filter.clone())).unwrap().node());
    assert_eq!(node.operator::<Filter>(), Some(&filter));
    assert_eq!(node.operator::<Join>(), None);
    assert_eq!(node.class().ancestry().collect::<Vec<_>>(), [node.class(), ClassId::of::<Filter>(), ClassId::ANY]);
    assert!(!ClassId::of::<Join>().is_a(ClassId::of::<HashJoin>()));
}

#[test]
fn an_operator_that_does_not_fit_is_refused_with_the_reason() {
    let plan = Plan::new();
    let (rides, other) = (scan(&plan), scan(&plan));
    let (id, always) = (rides.columns()[0], plan.literal(true));
    let narrow = other.keep(&other.columns()[..1]).unwrap();
    let group = plan.add_group(rides.node()).unwrap();
    let count = plan.node_count();
    let refusals = [
        (rides.join(JoinKind::Inner, rides, always).err(), "invalid Join: its inputs share a column"),
        (rides.keep(&[id, id]).err(), "invalid Project: a column would occur twice"),
        (other.sort(&[SortKey::ascending(id)]).err(), "invalid Sort: its input lacks column 0"),
        (other.aggregate(&[id], vec![]).err(), "invalid Aggregate: its input lacks column 0"),
        (rides.set_operation(SetKind::Union, Quantifier::All, &[narrow]).err(), "an input has 1 columns, not 2"),
        (plan.values(&[("n", DataType::Int64)], vec![vec![1.into(), 2.into()]]).err(), "invalid Values"),
        (plan.add(Join::new(JoinKind::Inner, always), &[rides.node()]).err(), "it takes 2 inputs, not 1"),
        (plan.add(Filter::new(always), &[NodeId::new(99)]).err(), "the plan has no node 99"),
        (plan.set_members(group, vec![]).err(), "it needs a member"),
        (plan.set_members(group, vec![other.node()]).err(), "has other columns than the group"),
        (plan.set_members(rides.node(), vec![group]).err(), "node 0 is no group"),
    ];
    for (error, reason) in refusals {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(reason)), "{error:?} for {reason:?}");
    }
    assert_eq!(plan.node_count(), count);
}

#[test]
fn a_column_name_must_be_known_and_unambiguous() {
    let plan = Plan::new();
    let rides = scan(&plan);
    assert_eq!(rides.column("dokc").unwrap_err().to_string(), "no column is named `dokc`; did you mean `dock`?");
    let joined = rides.join(JoinKind::Inner, scan(&plan), plan.literal(true)).unwrap();
    assert_eq!(joined.column("id"), Err(Error::AmbiguousColumn("id".into())));
}

#[test]
fn outer_columns_are_bound_by_the_node_that_supplies_them() {
    let plan = Plan::new();
    let (outer, inner) = (scan(&plan), scan(&plan));
    let correlated = inner.filter(plan.columns_equal(inner.columns()[0], outer.columns()[1])).unwrap();
    assert_eq!(plan.node(correlated.node()).outer_columns(), &outer.columns()[1].into());
    let exists = outer.filter(plan.exists(correlated.node()));
    let lateral = outer.join(JoinKind::Inner, correlated, plan.literal(true));
    for bound in [exists, lateral] {
        assert!(plan.node(bound.unwrap().node()).outer_columns().is_empty());
    }
}

fn condition(rng: &mut Rng, plan: &Plan, columns: &[ColumnId], depth: u32) -> ExprId {
    if depth == 0 {
        return match rng.u8(..8) {
            0 => plan.literal(rng.bool()),
            1 => plan.typed_literal(Value::Null, DataType::Boolean),
            _ => plan.reference(columns[rng.usize(..columns.len())]),
        };
    }
    let [a, b, c] = [(); 3].map(|()| {
        let depth = rng.u32(..depth);
        condition(rng, plan, columns, depth)
    });
    let tests = [Test::Null, Test::NotNull, Test::True, Test::NotTrue, Test::False, Test::NotFalse];
    let comparisons = [Comparison::Eq, Comparison::Lt, Comparison::Distinct, Comparison::NotDistinct];
    match rng.u8(..7) {
        0 => plan.and([a, b]),
        1 => plan.or([a, b]),
        2 => plan.not(a),
        3 => plan.is(rng.choice(tests).unwrap(), a),
        4 => plan.compare(rng.choice(comparisons).unwrap(), a, b),
        5 => plan.make_expr(ExprKind::InList, &[a, b, c], DataType::Boolean),
        _ => plan.make_expr(ExprKind::Case, &[a, b, c], DataType::Boolean),
    }
}

/// SQL's three-valued logic, on a row that is indexed by column.
fn evaluate(plan: &Plan, expr: ExprId, row: &[Option<bool>]) -> Option<bool> {
    let args: Vec<_> = plan.expr(expr).args().iter().map(|&arg| evaluate(plan, arg, row)).collect();
    let decided_by = |decisive, values: &[Option<bool>]| {
        if values.contains(&Some(decisive)) { Some(decisive) } else { (!values.contains(&None)).then_some(!decisive) }
    };
    match plan.expr(expr).kind() {
        ExprKind::Column(column) => row[column.index()],
        ExprKind::Literal(value) => (!value.is_null()).then(|| *value == Value::Boolean(true)),
        ExprKind::And => decided_by(false, &args),
        ExprKind::Or => decided_by(true, &args),
        ExprKind::Not => args[0].map(|truth| !truth),
        ExprKind::Is(Test::Null) => Some(args[0].is_none()),
        ExprKind::Is(Test::NotNull) => Some(args[0].is_some()),
        ExprKind::Is(test @ (Test::True | Test::False)) => Some(args[0] == Some(*test == Test::True)),
        ExprKind::Is(test) => Some(args[0] != Some(*test == Test::NotTrue)),
        ExprKind::Compare(Comparison::Distinct) => Some(args[0] != args[1]),
        ExprKind::Compare(Comparison::NotDistinct) => Some(args[0] == args[1]),
        ExprKind::Compare(op) => Some(op.holds(args[0]?.cmp(&args[1]?))),
        ExprKind::InList => decided_by(true, &[1, 2].map(|at| Some(args[0]? == args[at]?))),
        ExprKind::Case => args[if args[0] == Some(true) { 1 } else { 2 }],
        other => unreachable!("{other:?} is not generated"),
    }
}

#[test]
fn what_is_proven_about_nulls_holds_on_every_row() {
    const TRUTHS: [Option<bool>; 3] = [None, Some(false), Some(true)];
    let plan = Plan::new();
    let columns = ["a", "b"].map(|name| plan.new_column(name, DataType::Boolean));
    let a = ColumnSet::from(columns[0]);
    let mut proofs = [0; 3];
    for seed in 0..3000 {
        let expr = condition(&mut Rng::with_seed(seed), &plan, &columns, 3);
        let proven = [plan.rejects_nulls(expr, &a), plan.is_null_when(expr, &a), plan.is_never_null(expr, &a)];
        for row in TRUTHS.into_iter().flat_map(|a| TRUTHS.map(|b| [a, b])) {
            let (value, is_null) = (evaluate(&plan, expr, &row), row[0].is_none());
            let refuted = [is_null && value == Some(true), is_null && value.is_some(), !is_null && value.is_none()];
            assert!((0..3).all(|at| !(proven[at] && refuted[at])), "{proven:?} for {} on {row:?}", plan.show(expr));
            assert_eq!(evaluate(&plan, plan.not(expr), &row), value.map(|truth| !truth), "{}", plan.show(expr));
        }
        (0..3).for_each(|at| proofs[at] += usize::from(proven[at]));
    }
    assert!(proofs.iter().all(|&count| count > 100), "too little is proven: {proofs:?}");
}

#[test]
fn a_conjunction_rejects_nulls_in_each_operand_and_a_disjunction_only_in_all() {
    let plan = Plan::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| plan.new_column(name, DataType::Int64));
    let (ab, ac) = (plan.columns_equal(a, b), plan.columns_equal(a, c));
    let rejected = |predicate| plan.null_rejected(predicate).collect::<ColumnSet>();
    assert_eq!(rejected(plan.and([ab, ac])), [a, b, c].into());
    assert_eq!(rejected(plan.or([ab, ac])), a.into());
    assert_eq!(rejected(plan.is(Test::NotFalse, ab)), ColumnSet::new());
}

#[test]
fn the_first_members_of_a_row_set_are_those_that_it_lists_first() {
    let rows = RowSet::from_words(vec![0b1010, u64::MAX, 0, 1 << 63]);
    assert_eq!(rows.first(3), [1, 3, 64]);
    for count in [0, 2, 66, 67, usize::MAX] {
        assert_eq!(rows.first(count), rows.iter().take(count).collect::<Vec<_>>());
    }
}
