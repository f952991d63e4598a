use std::sync::{Arc, LazyLock};

use vaterite_algebra::{AnyNode, DataType, JoinKind, Nullability, Plan, Table};
use vaterite_metadata::{
    Backend, Estimate, FormulaLoader, OutputBytes, Provider, Providers, Query, RowCount, RowWidth, Source,
};

use crate::{Outcome, file_of};

static LOADER: LazyLock<FormulaLoader> = LazyLock::new(vaterite_planner::cost::formula_loader);

/// A formula file that is accepted compiles, and both back ends give the same answers by it.
///
/// Input without a `[` is taken as one formula, so that most mutations reach its grammar and not just TOML's.
pub fn formulas(input: &[u8]) -> Outcome {
    let handler = b"[[handler]]\nkind = 'row_count'\nclass = 'Limit'\nformula = '''";
    let file = if input.contains(&b'[') { file_of(input) } else { file_of(&[handler, input, b"'''"].concat()) };
    let provider = LOADER.load(&file).map_err(|refusal| refusal.to_string())?;

    let table = Arc::new(Table::new("t").with_column("a", DataType::Int64, Nullability::Nullable).with_rows(50.0));
    let plan = Plan::new();
    let (left, right) = (plan.scan(&table).unwrap(), plan.scan(&table).unwrap());
    let equal = plan.columns_equal(left.columns()[0], right.columns()[0]);
    let top = left.join(JoinKind::Inner, right, equal).and_then(|it| it.filter(equal)?.limit(2, Some(9))).unwrap();

    let providers = Providers::new([provider, constants()]);
    let [compiled, portable] = [Backend::Jit, Backend::Portable].map(|backend| {
        let query = Query::with_backend(&plan, &providers, backend);
        std::iter::successors(Some(top.node()), |&node| plan.node(node).inputs().first().copied())
            .flat_map(|node| [query.get(RowCount, node), query.get(RowWidth, node), query.get(OutputBytes, node)])
            .map(|answer| answer.map(|it| it.value()).map_err(|failure| failure.to_string()))
            .collect::<Vec<_>>()
    });
    assert_eq!(providers.fallback_reason(), None);
    assert_eq!(compiled, portable);
    assert!(compiled.iter().flatten().flatten().all(|value| value.is_finite() && *value >= 0.0), "{compiled:?}");
    Ok(())
}

/// Far quicker to compile than the built-in provider.
fn constants() -> Provider {
    let estimate = |value| Estimate::new(value, Source::Hint);
    Provider::new("constants")
        .constant::<RowCount, AnyNode>(estimate(7.0))
        .constant::<RowWidth, AnyNode>(estimate(0.5))
        .constant::<OutputBytes, AnyNode>(estimate(0.0))
}
