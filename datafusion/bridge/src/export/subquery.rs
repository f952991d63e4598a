//! Uncorrelated subqueries. Each comes down to scalar ones, whose plans are left to whoever exports the operators.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::Spans;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, Subquery};
use indexmap::IndexSet;
use vaterite_algebra::{ExprId, ExprKind, NodeId, SubqueryKind};

use super::{Exporter, convert, rewrite, schema_of};
use crate::guards::eager_subquery;
use crate::operators::held_error::PendingError;
use crate::{Error, Result};

/// A subquery expression, as DataFusion can evaluate it.
enum Form {
    Scalar(NodeId),
    /// An expression over scalar subqueries.
    Rewritten(ExprId),
}

impl Exporter<'_> {
    pub(super) fn subquery(&mut self, id: ExprId) -> Result<Expr> {
        match self.form(id)? {
            Form::Rewritten(rewritten) => self.expr(rewritten),
            Form::Scalar(root) => {
                let placeholder = self.placeholder(root)?;
                let field = placeholder.subquery.schema().fields()[0].clone();
                let mut value = Expr::ScalarSubquery(placeholder);
                if let Some(error) = self.held_errors.get(&root) {
                    value = eager_subquery::raising(value, error.clone());
                }
                Ok(convert(value, field.data_type(), &self.type_of(id)?))
            }
        }
    }

    /// Adds the root of each scalar subquery that the exported `expr` reads.
    pub(crate) fn collect_subqueries(&mut self, expr: ExprId, roots: &mut IndexSet<NodeId>) -> Result<()> {
        let plan = self.plan;
        let mut pending = vec![expr];
        while let Some(id) = pending.pop() {
            match plan.expr(id).parts() {
                _ if !plan.expr(id).has_subquery() => {}
                (ExprKind::Subquery { .. }, _) => match self.form(id)? {
                    Form::Scalar(root) => {
                        if roots.insert(root) && plan.expr(id).may_fail_itself() {
                            self.held_errors.entry(root).or_default();
                        }
                    }
                    Form::Rewritten(rewritten) => pending.push(rewritten),
                },
                (_, args) => pending.extend(args.iter().rev()),
            }
        }
        Ok(())
    }

    /// What is to hold the error of a [collected](Self::collect_subqueries) subquery, if anything.
    pub(crate) fn held_error(&self, root: NodeId) -> Option<PendingError> {
        self.held_errors.get(&root).cloned()
    }

    /// An empty relation that stands for the scalar subquery at `root`, and has the type of its column.
    pub(crate) fn placeholder(&mut self, root: NodeId) -> Result<Subquery> {
        if let Some(known) = self.placeholders.get(&root) {
            return Ok(known.clone());
        }
        let &[column] = self.plan.node(root).columns() else {
            return Err(Error::unsupported("a scalar subquery that has not exactly one column"));
        };
        let field = Field::clone(&*self.field(column)?).with_name(format!("subquery {root}"));
        let empty = EmptyRelation { produce_one_row: false, schema: schema_of(vec![Arc::new(field)])? };
        let subquery = Arc::new(LogicalPlan::EmptyRelation(empty));
        let placeholder = Subquery { subquery, outer_ref_columns: Vec::new(), spans: Spans::new() };
        self.placeholders.insert(root, placeholder.clone());
        Ok(placeholder)
    }

    /// The root that a [placeholder](Self::placeholder) stands for.
    pub(crate) fn root_of(&self, placeholder: &Subquery) -> Option<NodeId> {
        self.placeholders.iter().find(|(_, known)| *known == placeholder).map(|(&root, _)| root)
    }

    fn form(&mut self, id: ExprId) -> Result<Form> {
        if let Some(&known) = self.rewritten.get(&id) {
            return Ok(Form::Rewritten(known));
        }
        let plan = self.plan;
        let rewritten = match plan.expr(id).parts() {
            (ExprKind::Subquery { node, .. }, _) if !plan.node(*node).outer_columns().is_empty() => {
                return Err(Error::unsupported("running a correlated subquery"));
            }
            (ExprKind::Subquery { kind: SubqueryKind::Scalar, node }, []) => return Ok(Form::Scalar(*node)),
            (ExprKind::Subquery { kind: SubqueryKind::Exists, node }, []) => rewrite::exists(plan, *node)?,
            (ExprKind::Subquery { kind: SubqueryKind::Any(op), node }, &[operand]) => {
                rewrite::any(plan, operand, *op, *node)?
            }
            _ => return Err(Error::unsupported(format!("the expression `{}`", plan.show(id)))),
        };
        self.rewritten.insert(id, rewritten);
        Ok(Form::Rewritten(rewritten))
    }
}
