//! Random typed expressions, evaluated before and after they are simplified.

mod evaluate;
mod generate;

use vaterite_algebra::{DataType, ExprId, Fold, Plan, Value, Values};
use vaterite_metadata::{Providers, Query};

use self::evaluate::{Row, evaluate};
use self::generate::Generator;
use super::Truth;
use crate::cost::{CostModel, with_costs};
use crate::{Budget, Context};

const SEEDS: u64 = 400;
const EXPRESSIONS_PER_SEED: usize = 50;
const ROWS_PER_SEED: usize = 24;

struct Folder;

impl Fold for Folder {
    fn fold(&self, plan: &Plan, expr: ExprId) -> Option<ExprId> {
        let value = evaluate(plan, expr, Truth::ThreeValued, &Row::new()).ok()?;
        Some(plan.typed_literal(value, plan.expr(expr).data_type().clone()))
    }
}

#[test]
fn a_simpler_form_has_the_same_value_and_no_new_error() {
    let providers = with_costs(&Providers::built_in());
    let mut changed = 0;
    let mut errors = 0;
    for seed in 0..SEEDS {
        let plan = Plan::new();
        let query = Query::new(&plan, &providers);
        let root = plan.add(Values::new(Vec::new(), Vec::new()), &[]).unwrap();
        let pricing = CostModel::local().for_search(&query, root).unwrap();
        let folder = seed.is_multiple_of(2).then_some(&Folder as &dyn Fold);
        let context = Context::new(&query, folder, pricing, Budget::default());
        let mut generator = Generator::new(&plan, seed);
        let rows: Vec<Row> = (0..ROWS_PER_SEED).map(|_| generator.row()).collect();

        for _ in 0..EXPRESSIONS_PER_SEED {
            let (before, truth) = generator.root();
            let after = context.simplify(before, truth);
            let both = || format!("seed {seed}: {} became {}", plan.show(before), plan.show(after));
            assert_eq!(plan.expr(after).data_type(), plan.expr(before).data_type(), "{}", both());
            changed += usize::from(after != before);
            let what_matters = |value: Value| match truth {
                Truth::OnlyTrue => Value::Boolean(value == Value::Boolean(true)),
                Truth::ThreeValued => value,
            };
            for row in &rows {
                let Ok(expected) = evaluate(&plan, before, truth, row) else {
                    assert!(plan.expr(before).may_fail(), "{} fails on {row:?}", both());
                    errors += 1;
                    continue;
                };
                let found = evaluate(&plan, after, truth, row).map(what_matters);
                assert_eq!(found, Ok(what_matters(expected)), "{} on {row:?}", both());
            }
        }
    }
    assert!(changed > SEEDS as usize * EXPRESSIONS_PER_SEED / 4 && errors > 0, "{changed} changed, {errors} errors");
}

/// The scale of an integer or a decimal type.
fn scale_of(data_type: &DataType) -> Option<u32> {
    match *data_type {
        DataType::Decimal { scale, .. } => u32::try_from(scale).ok(),
        _ => data_type.integer_range().map(|_| 0),
    }
}
