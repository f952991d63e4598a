//! Computes a deep expression in steps, each in a projection of its own.
//!
//! DataFusion derives the type and the name of each level from all levels below, so its time grows with the cube of
//! the depth. Only what is evaluated for every row is moved, so no step fails where the expression would not.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, ident};
use vaterite_algebra::with_stack;

use crate::functions::is_built_in;

/// No expression that a person writes has so many.
const LEVELS_PER_STEP: usize = 16;

/// The operands that are evaluated whenever `expr` is, as far as tools nest them deeply.
fn operands(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::Alias(alias) => vec![&mut *alias.expr],
        Expr::BinaryExpr(binary) if !binary.op.is_logic_operator() => vec![&mut *binary.left, &mut *binary.right],
        Expr::Cast(cast) => vec![&mut *cast.expr],
        Expr::Negative(operand) => vec![operand],
        Expr::ScalarFunction(call) if is_built_in(&call.func) => match call.func.short_circuits() {
            true => call.args.iter_mut().take(1).collect(),
            false => call.args.iter_mut().collect(),
        },
        Expr::AggregateFunction(call) if is_plain(call) => call.params.args.iter_mut().collect(),
        _ => Vec::new(),
    }
}

/// The arguments of others are guarded, or must stay equal to a key.
fn is_plain(call: &AggregateFunction) -> bool {
    call.params.filter.is_none() && call.params.order_by.is_empty() && call.func.name() != "grouping"
}

fn depth(expr: &mut Expr) -> usize {
    operands(expr).into_iter().map(|operand| 1 + with_stack(|| depth(operand))).max().unwrap_or(0)
}

/// The steps so far. Each list reads the input, and the lists before it.
#[derive(Default)]
struct Steps {
    lists: Vec<Vec<Expr>>,
    count: usize,
}

impl Steps {
    /// Moves parts of `expr` into steps. Gives the levels that it has left, and how many lists it needs.
    fn take_from(&mut self, expr: &mut Expr) -> (usize, usize) {
        let mut most_levels = 0;
        let mut most_lists = 0;
        for operand in operands(expr) {
            let (mut levels, mut lists) = with_stack(|| self.take_from(operand));
            // A function may need a constant for an argument.
            if levels >= LEVELS_PER_STEP && operand.any_column_refs() {
                self.count += 1;
                let name = format!("step {}", self.count);
                self.lists.resize_with(self.lists.len().max(lists + 1), Vec::new);
                self.lists[lists].push(std::mem::replace(operand, ident(&name)).alias(name));
                (levels, lists) = (0, lists + 1);
            }
            most_levels = most_levels.max(levels + 1);
            most_lists = most_lists.max(lists);
        }
        (most_levels, most_lists)
    }

    /// Each projection keeps the columns of `input`, and the steps that are yet to be read.
    fn over(self, mut input: Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
        let own: Vec<Expr> = input.schema().iter().map(Expr::from).collect();
        let mut unread: Vec<String> = Vec::new();
        for list in self.lists {
            unread.retain(|name| !list.iter().any(|step| step.column_refs().iter().any(|it| it.name == *name)));
            let made: Vec<String> = list.iter().map(|step| step.schema_name().to_string()).collect();
            let exprs = own.iter().cloned().chain(unread.iter().map(ident)).chain(list).collect();
            input = Arc::new(LogicalPlan::Projection(Projection::try_new(exprs, input)?));
            unread.extend(made);
        }
        Ok(input)
    }
}

pub(super) fn split(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let (LogicalPlan::Projection(Projection { expr: exprs, input, .. })
    | LogicalPlan::Aggregate(Aggregate { aggr_expr: exprs, input, .. })) = &mut node
    else {
        return Ok(Transformed::no(node));
    };
    let mut steps = Steps::default();
    for expr in exprs {
        let has_namesake = || input.schema().fields().iter().any(|field| field.name().starts_with("step "));
        if depth(expr) > 2 * LEVELS_PER_STEP && !has_namesake() {
            let name = names.save(expr);
            steps.take_from(expr);
            *expr = name.restore(std::mem::take(expr));
        }
    }
    if steps.count == 0 {
        return Ok(Transformed::no(node));
    }
    *input = steps.over(input.clone())?;
    Ok(Transformed::yes(node))
}
