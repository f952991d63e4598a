//! Our front end: what is done before and around DataFusion's binder, so that SQL means what the standard says.
//!
//! A statement is first rewritten by its syntax alone, and bound. That is all for most. If it needs to know its
//! columns, or if the attempt shows a [`Repair`] to be needed, its query blocks are marked. The binder then hands each
//! to our hook, which binds its `FROM` clause, rewrites the block, and hands it back.
//!
//! | File | Job |
//! |---|---|
//! | `prepare` | the walk that rewrites by syntax alone |
//! | `aliases` | names for subqueries in a select list |
//! | `clauses` | clauses that the binder would drop |
//! | `grouping` | lists in `GROUP BY` |
//! | `numbers` | literals that a double cannot hold |
//! | `windows` | named windows |
//! | `ctes` | recursive and volatile common table expressions, and long chains of them |
//! | `rows/` | row values |
//! | `unions` | the types of a regrouped `UNION ALL` |
//! | `hook` | the binder's calls for marked relations |
//! | `block`, `select_list` | a marked query block, and its output columns |
//! | `joins`, `scope` | `USING` and `NATURAL`, and the names that they merge |
//! | `keys` | columns that a grouped key determines |
//! | `marks`, `tree` | marks that pass through the binder; making and walking syntax trees |

mod aliases;
mod block;
mod clauses;
mod ctes;
mod grouping;
mod hook;
mod joins;
mod keys;
mod marks;
mod numbers;
mod prepare;
mod rows;
mod scope;
mod select_list;
mod tree;
mod unions;
mod windows;

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, SchemaError};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast;

pub(crate) use self::aliases::name_subqueries;
use self::hook::Hook;
pub(crate) use self::hook::ROWS;
use self::prepare::Feature;

/// What an attempt at binding can show to be needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Repair {
    /// The binder refused the names of some columns, or their grouping.
    Names,
    /// It drew wrong conclusions from keys, or too few.
    Keys,
    /// A common table expression may be volatile.
    VolatileCtes,
}

/// Binds `parsed`. The table [`ROWS`] in it stands for `rows`.
pub(crate) async fn bind(
    state: &SessionState,
    mut parsed: parser::Statement,
    rows: Option<&LogicalPlan>,
) -> Result<LogicalPlan> {
    let view = text_of_view(&parsed);
    let features = prepare::prepare(&mut parsed, state)?;
    let state = &*state_for(state, &features);
    let mut repairs = Vec::new();
    // Without a query block there is nothing to repair, and no need to copy what may be a long `VALUES`.
    if !features.contains(&Feature::Select) {
        return attempt(state, parsed, rows, &features, &repairs).await;
    }
    loop {
        let outcome = attempt(state, parsed.clone(), rows, &features, &repairs).await;
        let needed = match &outcome {
            Ok(bound) => repairs_for(bound, &features)?,
            Err(error) => Vec::from_iter(error.iter().any(is_about_names).then_some(Repair::Names)),
        };
        let known = repairs.len();
        for repair in needed {
            if !repairs.contains(&repair) {
                repairs.push(repair);
            }
        }
        if repairs.len() == known {
            return outcome.map(|bound| with_text(bound, view));
        }
    }
}

/// To drop the sorts of subqueries, the binder copies each relation whole, with all those within it.
fn state_for<'a>(state: &'a SessionState, features: &[Feature]) -> Cow<'a, SessionState> {
    let mut state = Cow::Borrowed(state);
    if features.contains(&Feature::ManyUnsorted) {
        state.to_mut().config_mut().options_mut().sql_parser.enable_subquery_sort_elimination = false;
    }
    state
}

async fn attempt(
    state: &SessionState,
    mut parsed: parser::Statement,
    rows: Option<&LogicalPlan>,
    features: &[Feature],
    repairs: &[Repair],
) -> Result<LogicalPlan> {
    let marks_blocks = features.iter().any(|feature| feature.needs_columns())
        || repairs.iter().any(|repair| matches!(repair, Repair::Names | Repair::Keys));
    let has_marks = features.iter().any(|feature| matches!(feature, Feature::Mark | Feature::Row | Feature::ManyCtes));
    if !marks_blocks && !has_marks && repairs.is_empty() && rows.is_none() {
        return state.statement_to_plan(parsed).await;
    }
    if marks_blocks {
        block::mark_all(&mut parsed)?;
    }
    if repairs.contains(&Repair::VolatileCtes) {
        ctes::mark_all(&mut parsed)?;
    }
    let mut is_query = false;
    if let parser::Statement::Statement(statement) = &mut parsed
        && let ast::Statement::Query(query) = &mut **statement
    {
        is_query = true;
        // The hook's own repairs have to see all of a plan.
        if !marks_blocks && repairs.is_empty() {
            ctes::seal_some(query);
        }
    }

    let hook = Arc::new(Hook::new(features, repairs, rows));
    let mut state = state.clone();
    state.register_relation_planner(hook.clone())?;
    state.register_expr_planner(Arc::new(marks::Namer))?;
    for function in rows::functions() {
        state.register_udf(Arc::new(function))?;
    }
    let mut bound = marks::resolve(state.statement_to_plan(parsed).await?)?;
    if features.contains(&Feature::Row) {
        bound = rows::expand(bound)?;
    }
    if is_query { select_list::with_written_names(bound, &hook.renamed.lock()) } else { Ok(bound) }
}

fn repairs_for(bound: &LogicalPlan, features: &[Feature]) -> Result<Vec<Repair>> {
    let mut repairs = Vec::new();
    if keys::are_misused(bound)? {
        repairs.push(Repair::Keys);
    }
    if features.contains(&Feature::Cte) && ctes::is_volatile(bound)? {
        repairs.push(Repair::VolatileCtes);
    }
    Ok(repairs)
}

/// The binder has no kinds of error for these faults, only messages.
fn is_about_names(error: &DataFusionError) -> bool {
    match error.find_root() {
        DataFusionError::SchemaError(cause, _) => !matches!(**cause, SchemaError::FieldNotFound { .. }),
        DataFusionError::Plan(message) => {
            message.contains("unique expression names") || message.contains("must appear in the GROUP BY")
        }
        _ => false,
    }
}

fn text_of_view(parsed: &parser::Statement) -> Option<String> {
    let parser::Statement::Statement(inner) = parsed else { return None };
    matches!(**inner, ast::Statement::CreateView(_)).then(|| inner.to_string())
}

/// The binder keeps the text of a view as it got it, which is with our marks.
fn with_text(mut bound: LogicalPlan, text: Option<String>) -> LogicalPlan {
    if let LogicalPlan::Ddl(DdlStatement::CreateView(view)) = &mut bound {
        view.definition = text;
    }
    bound
}
