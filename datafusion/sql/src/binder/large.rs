//! Keeps the binder's time in step with the size of a statement.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Function, FunctionArguments, Query, SetExpr};

use super::tree;

/// The alias of a definition that the binder is not to look into once it is bound.
pub(super) const SEALED: &str = "#sealed";

/// So many levels of an expression, or common table expressions, take little time.
pub(super) const STRETCH: usize = 32;

/// For each column that it meets, the binder searches the whole plan below for a `USING`. This cuts the search short.
pub(super) fn seal_some_ctes(query: &mut Query) {
    let ctes = query.with.iter_mut().filter(|with| !with.recursive).flat_map(|with| &mut with.cte_tables);
    for cte in ctes.skip(STRETCH).step_by(STRETCH).filter(|cte| cte.query.order_by.is_none()) {
        let definition = tree::derived(tree::take_query(&mut cte.query), Some(tree::alias(SEALED)));
        *cte.query.body = SetExpr::Select(tree::select_all(definition));
    }
}

/// Whether `call` has a clause whose aliases, such as those of [`NameKeeper`], would be part of its name.
pub(super) fn shows_aliases(call: &Function) -> bool {
    let has_clauses = matches!(&call.args, FunctionArguments::List(list) if !list.clauses.is_empty());
    has_clauses || call.filter.is_some() || call.over.is_some() || !call.within_group.is_empty()
}

/// The binder spells out the name of each level of `a + b + c` anew. This gives some levels theirs as an alias.
#[derive(Debug)]
pub(super) struct NameKeeper;

impl ExprPlanner for NameKeeper {
    fn plan_binary_op(&self, mut raw: RawBinaryExpr, _: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Divide, Minus, Multiply, Plus, StringConcat};
        let levels = std::iter::successors(Some(&raw.left), |level| match level {
            Expr::BinaryExpr(binary) => Some(&binary.left),
            _ => None,
        });
        if matches!(raw.op, Plus | Minus | Multiply | Divide | StringConcat) && levels.count() > STRETCH {
            let name = raw.left.schema_name().to_string();
            raw.left = raw.left.alias(name);
        }
        Ok(PlannerResult::Original(raw))
    }
}
