use vaterite_algebra::Comparison::{Eq, Gt};
use vaterite_algebra::{
    ColumnSet, DataType, Distribution, ExprKind, JoinKind, KeyKind, Nullability, OnFailure, Plan, SortKey, Table,
};
use vaterite_metadata::*;

use crate::fixtures::*;

#[test]
fn a_cast_to_text_loses_the_order() -> Outcome {
    let plan = Plan::new();
    let numbers = integers(&plan, &[8, 9, 10]);
    let sorted = numbers.sort(&[SortKey::ascending(numbers.column("n")?)])?;
    let cast = |to| {
        sorted.project(&[("cast", plan.make_expr(ExprKind::Cast(OnFailure::Error), &[sorted.reference("n")?], to))])
    };
    let (text, wider) = (cast(DataType::TEXT)?, cast(DataType::Decimal { precision: 30, scale: 2 })?);
    assert_eq!(*query(&plan).get(Collation, text.node())?, []);
    assert_eq!(*query(&plan).get(Collation, wider.node())?, [SortKey::ascending(wider.columns()[0])]);
    Ok(())
}

#[test]
fn copies_of_a_wide_key_give_a_capped_list() -> Outcome {
    let plan = Plan::new();
    let names: Vec<String> = (0..12).map(|at| format!("k{at}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let wide = names
        .iter()
        .fold(Table::new("wide"), |table, name| table.with_column(name, DataType::Int64, Nullability::NotNull));
    let t = scan(&plan, wide.with_key(KeyKind::Primary, &names)?);
    let copies =
        t.project(&t.columns().iter().flat_map(|&column| [("copy", plan.reference(column)); 4]).collect::<Vec<_>>())?;

    let query = query(&plan);
    let keys = query.get(UniqueKeys, copies.node())?;
    assert_eq!(keys.strict().count(), Keys::MOST);
    let has_one_of_each =
        |key: &ColumnSet| copies.columns().chunks(4).all(|four| key.intersection(&four.into()).len() == 1);
    assert!(keys.strict().all(has_one_of_each));

    let mut unlisted: ColumnSet = copies.columns().chunks(4).map(|four| four[3]).collect();
    assert!(!keys.is_unique(&unlisted));
    assert!(query.ask(ColumnUniqueness, copies.node(), unlisted.clone())?);
    unlisted.remove(copies.columns()[3]);
    assert!(!query.ask(ColumnUniqueness, copies.node(), unlisted)?);
    Ok(())
}

#[test]
fn a_nullable_unique_column_is_strict_only_once_its_nulls_are_gone() -> Outcome {
    let plan = Plan::new();
    let t = scan(&plan, table(10.0).with_key(KeyKind::Unique, &["a"])?);
    let id = ColumnSet::from(t.column("id")?);
    let a = ColumnSet::from(t.column("a")?);
    let query = query(&plan);
    assert_eq!(query.get(UniqueKeys, t.node())?, Keys::new([id.clone()], [a.clone()]));
    assert!(!query.get(FunctionalDependencies, t.node())?.determines(&a, t.column("b")?));

    let filled = t.filter(test(&plan, t, "a", Gt, 0))?.node();
    assert_eq!(query.get(UniqueKeys, filled)?, Keys::new([id, a.clone()], []));
    assert!(query.get(FunctionalDependencies, filled)?.determines(&a, t.column("b")?));
    Ok(())
}

#[test]
fn dependencies_cross_a_join_and_shorten_a_grouping() -> Outcome {
    let plan = Plan::new();
    let (child, parent) = (scan(&plan, table(100.0)), scan(&plan, table(10.0)));
    let on = plan.columns_equal(child.column("a")?, parent.column("id")?);
    let grouping = ColumnSet::from([child.column("a")?, parent.column("s")?, parent.column("b")?]);
    for kind in [JoinKind::Inner, JoinKind::Left] {
        let joined = child.join(kind, parent, on)?.keep(grouping.as_slice())?;
        assert_eq!(query(&plan).ask(UniqueGroups, joined.node(), grouping.clone())?, Some(child.column("a")?.into()));
    }
    let full = child.join(JoinKind::Full, parent, on)?;
    assert_eq!(query(&plan).ask(UniqueGroups, full.node(), grouping.clone())?, Some(grouping));
    Ok(())
}

#[test]
fn a_distribution_lasts_while_its_columns_do() -> Outcome {
    let plan = Plan::new();
    let t = scan(&plan, table(10.0));
    let by_a = Distribution::Hash(vec![t.column("a")?]);
    let spread = t.exchange(by_a.clone())?.filter(test(&plan, t, "b", Eq, 1))?;
    assert_eq!(query(&plan).get(RowDistribution, spread.keep(&[t.column("a")?])?.node())?, by_a);
    assert_eq!(query(&plan).get(RowDistribution, spread.keep(&[t.column("b")?])?.node())?, Distribution::Any);
    Ok(())
}
