//! Handlers that never answered are reported.

use vaterite_algebra::{Plan, Scan};
use vaterite_metadata::{FormulaLoader, Provider, Providers, Query, RowCount};

use crate::fixtures::{on_both_backends, rows, scan};

#[test]
fn a_misspelt_table_and_a_handler_that_always_declines() {
    let handler = |table| format!("[[handler]]\nkind = 'row_count'\nclass = 'Scan'\ntable = '{table}'\nformula = 7\n");
    on_both_backends(|backend| {
        let file = FormulaLoader::new().parse("fix.toml", &(handler("ridse") + &handler("rides"))).unwrap();
        let shy = Provider::new("shy").on::<RowCount, Scan>(|_, _| Ok(None));
        let providers = Providers::built_in().with_first(file).with_first(shy);
        assert_eq!(providers.idle_handlers().len(), 3);

        let plan = Plan::new();
        assert_eq!(rows(&Query::with_backend(&plan, &providers, backend), scan(&plan, 100.0).node()), Some(7.0));
        let idle: Vec<_> = providers.idle_handlers().iter().map(ToString::to_string).collect();
        let misspelt = r#"fix.toml: the handler of `row_count` for `Scan` (line 2, table = "ridse") never answered"#;
        assert_eq!(idle, ["shy: the handler of `row_count` for `Scan` never answered", misspelt]);
    });
}
