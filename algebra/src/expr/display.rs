//! Expressions as text that reads like SQL.

use std::fmt::Write;

use super::{Arithmetic, CaseSensitivity, Comparison, ExprKind, OnFailure, SubqueryKind, Test};
use crate::{ColumnId, ExprId, Plan, with_stack};

/// Shared sub-expressions can make the text exponential in the size of the plan.
const LONGEST_TEXT: usize = 4000;

impl Plan {
    /// `expr` as text for people, cut short if it is very long.
    pub fn show(&self, expr: ExprId) -> String {
        let mut printer = Printer { plan: self, text: String::new() };
        printer.expr(expr);
        let mut text = printer.text;
        if text.len() > LONGEST_TEXT {
            text.truncate(text.floor_char_boundary(LONGEST_TEXT));
            text.push_str("...");
        }
        text
    }

    /// The names of `columns`, separated by commas.
    pub fn show_columns(&self, columns: impl IntoIterator<Item = ColumnId>) -> String {
        let names: Vec<_> = columns.into_iter().map(|column| self.label(column)).collect();
        names.join(", ")
    }
}

struct Printer<'a> {
    plan: &'a Plan,
    text: String,
}

impl Printer<'_> {
    fn word(&mut self, word: impl std::fmt::Display) -> &mut Self {
        // Writing to a `String` cannot fail.
        let _ = write!(self.text, "{word}");
        self
    }

    fn expr(&mut self, id: ExprId) -> &mut Self {
        if self.text.len() <= LONGEST_TEXT {
            with_stack(|| self.unchecked(id));
        }
        self
    }

    /// An operand, in parentheses unless it binds tighter than `parent`.
    fn operand(&mut self, parent: &ExprKind, id: ExprId) -> &mut Self {
        if binding(self.plan.expr(id).kind()) > binding(parent) {
            self.expr(id)
        } else {
            self.word("(").expr(id).word(")")
        }
    }

    fn list(&mut self, args: &[ExprId]) -> &mut Self {
        for (position, &arg) in args.iter().enumerate() {
            self.word(if position == 0 { "" } else { ", " }).expr(arg);
        }
        self
    }

    fn infix(&mut self, parent: &ExprKind, symbol: &str, args: &[ExprId]) -> &mut Self {
        for (position, &arg) in args.iter().enumerate() {
            if position > 0 {
                self.word(format_args!(" {symbol} "));
            }
            self.operand(parent, arg);
        }
        self
    }

    fn branches(&mut self, args: &[ExprId]) -> &mut Self {
        for branch in args.chunks(2) {
            match *branch {
                [when, then] => self.word(" WHEN ").expr(when).word(" THEN ").expr(then),
                _ => self.word(" ELSE ").list(branch),
            };
        }
        self.word(" END")
    }

    fn unchecked(&mut self, id: ExprId) {
        let plan = self.plan;
        let expr = plan.expr(id);
        let (kind, args) = expr.parts();
        let (first, rest) = args.split_at(args.len().min(1));
        match kind {
            ExprKind::Column(column) => self.word(plan.label(*column)),
            ExprKind::Literal(value) => self.word(value),
            ExprKind::Compare(op) => self.infix(kind, comparison_symbol(*op), args),
            ExprKind::And => self.infix(kind, "AND", args),
            ExprKind::Or => self.infix(kind, "OR", args),
            ExprKind::Not => self.word("NOT ").infix(&ExprKind::Negate, "", args),
            ExprKind::Is(test) => self.infix(kind, "", args).word(" IS ").word(test_words(*test)),
            ExprKind::Arithmetic(op) => self.infix(kind, arithmetic_symbol(*op), args),
            ExprKind::Negate => self.word("-").infix(kind, "", args),
            ExprKind::Cast(on_failure) => {
                let name = if *on_failure == OnFailure::Null { "TRY_CAST(" } else { "CAST(" };
                self.word(name).list(args).word(" AS ").word(expr.data_type()).word(")")
            }
            ExprKind::InList => self.infix(kind, "", first).word(" IN (").list(rest).word(")"),
            ExprKind::Like { case: CaseSensitivity::Sensitive, .. } => self.infix(kind, "LIKE", args),
            ExprKind::Like { .. } => self.infix(kind, "ILIKE", args),
            ExprKind::Case => self.word("CASE").branches(args),
            ExprKind::SimpleCase => self.word("CASE ").list(first).branches(rest),
            ExprKind::Coalesce => self.word("coalesce(").list(args).word(")"),
            ExprKind::Try => self.word("TRY(").list(args).word(")"),
            ExprKind::Prefilter => self.word("PREFILTER(").list(args).word(")"),
            ExprKind::Recheck => self.word("RECHECK(").list(args).word(")"),
            ExprKind::Call { function, .. } => self.word(function.name()).word("(").list(args).word(")"),
            ExprKind::Subquery { kind: asked, node } => {
                match asked {
                    SubqueryKind::Scalar => self.word(""),
                    SubqueryKind::Exists => self.word("EXISTS "),
                    SubqueryKind::Any(op) => self.list(args).word(format_args!(" {} ANY ", comparison_symbol(*op))),
                };
                self.word(format_args!("(subquery {node})"))
            }
        };
    }
}

fn binding(kind: &ExprKind) -> u8 {
    match kind {
        ExprKind::Or | ExprKind::And => 0,
        ExprKind::Not => 1,
        ExprKind::Compare(_) | ExprKind::Is(_) | ExprKind::InList | ExprKind::Like { .. } => 2,
        ExprKind::Subquery { kind: SubqueryKind::Any(_), .. } => 2,
        ExprKind::Arithmetic(Arithmetic::Add | Arithmetic::Subtract) => 3,
        ExprKind::Arithmetic(_) => 4,
        ExprKind::Negate => 5,
        _ => 6,
    }
}

fn comparison_symbol(op: Comparison) -> &'static str {
    match op {
        Comparison::Eq => "=",
        Comparison::NotEq => "<>",
        Comparison::Lt => "<",
        Comparison::LtEq => "<=",
        Comparison::Gt => ">",
        Comparison::GtEq => ">=",
        Comparison::Distinct => "IS DISTINCT FROM",
        Comparison::NotDistinct => "IS NOT DISTINCT FROM",
    }
}

fn arithmetic_symbol(op: Arithmetic) -> &'static str {
    match op {
        Arithmetic::Add => "+",
        Arithmetic::Subtract => "-",
        Arithmetic::Multiply => "*",
        Arithmetic::Divide => "/",
        Arithmetic::Modulo => "%",
    }
}

fn test_words(test: Test) -> &'static str {
    match test {
        Test::Null => "NULL",
        Test::NotNull => "NOT NULL",
        Test::True => "TRUE",
        Test::NotTrue => "NOT TRUE",
        Test::False => "FALSE",
        Test::NotFalse => "NOT FALSE",
    }
}
