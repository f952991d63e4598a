use vaterite_algebra::Comparison::Gt;
use vaterite_algebra::{ClassId, ColumnSet, DataType, ExprKind, JoinKind, Plan, Quantifier, Scan, SetKind};
use vaterite_metadata::*;

use crate::fixtures::*;

#[test]
fn a_union_has_an_origin_and_a_lineage_for_each_branch() -> Outcome {
    let plan = Plan::new();
    let (l, r) = (scan(&plan, table(10.0)), scan(&plan, table(10.0)));
    let negated = r.project(&[("minus", plan.make_expr(ExprKind::Negate, &[r.reference("b")?], DataType::Int64))])?;
    let both = l.keep(&[l.column("a")?])?.set_operation(SetKind::Union, Quantifier::All, &[negated])?;
    let (top, query) = (both.filter(test(&plan, both, "a", Gt, 0))?.node(), query(&plan));

    let origins = query.ask(ColumnOrigins, top, both.column("a")?)?.ok_or("no origins")?;
    let origins: Vec<_> = origins.iter().map(|origin| (origin.scan, origin.column, origin.derivation)).collect();
    assert_eq!(
        origins,
        [(l.node(), l.column("a")?, Derivation::Copied), (r.node(), r.column("b")?, Derivation::Derived)]
    );
    assert_eq!(
        shown(&plan, &query.ask(ExpressionLineage, top, both.reference("a")?)?.ok_or("no lineage")?),
        ["a", "-b"]
    );
    assert_eq!(shown(&plan, &query.get(AllPredicates, top)?.ok_or("no predicates")?), ["a > 0", "-b > 0"]);
    assert_eq!(query.get(TableReferences, top)?.as_deref(), Some(&[l.node(), r.node()][..]));
    assert_eq!(query.get(NodeTypes, top)?.ok_or("no types")?[&ClassId::of::<Scan>()], 2);
    Ok(())
}

#[test]
fn a_padded_column_has_no_lineage_and_a_semi_join_uses_only_its_key() -> Outcome {
    let plan = Plan::new();
    let (l, r) = (scan(&plan, table(10.0)), scan(&plan, table(10.0)));
    let (on, query) = (plan.columns_equal(l.column("a")?, r.column("id")?), query(&plan));
    let outer = l.join(JoinKind::Left, r, on)?.node();
    assert_eq!(query.ask(ExpressionLineage, outer, r.reference("b")?)?, None);
    assert_eq!(query.ask(ExpressionLineage, outer, l.reference("b")?)?.as_deref(), Some(&[l.reference("b")?][..]));

    let semi = l.join(JoinKind::Semi, r, on)?.node();
    assert_eq!(
        query.get(InputFieldsUsed, semi)?.as_deref(),
        Some(&[ColumnSet::from(l.columns()), r.column("id")?.into()][..])
    );
    assert_eq!(query.get(AllPredicates, semi)?.as_deref(), Some(&[on][..]));
    Ok(())
}
