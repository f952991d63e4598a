//! Vaterite's plan, and the stages that Ballista made of it.

use std::io::{self, Write};

use serde_json::{Value, json};
use vaterite_ballista::{Operator, Stage};
use vaterite_datafusion::{Explanation, PlanNode, Role};

use crate::milliseconds;

pub(crate) fn text(explanation: &Explanation, stages: &[Stage], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{:>13}  {:<10}  plan", "rows", "source")?;
    for (depth, node) in explanation.plan.walk() {
        let rows = node.rows.map_or("?".into(), |rows| format!("{rows:.0}"));
        let source = node.source.map_or_else(String::new, |source| source.to_string());
        let role = if node.role == Role::Subquery { format!("subquery {}: ", node.id) } else { String::new() };
        let line = format!("{role}{} {}", node.op, node.detail.replace('\n', "\\n"));
        writeln!(out, "{rows:>13}  {source:<10}  {}{}", "  ".repeat(depth), line.trim_end())?;
    }
    match &explanation.fallback {
        Some(reason) => writeln!(out, "This is DataFusion's own plan, which is not sent to a cluster: {reason}\n")?,
        None => writeln!(out, "Planned in {:.1} ms.\n", milliseconds(explanation.planning))?,
    }
    stages.iter().try_for_each(|stage| writeln!(out, "{stage}\n"))
}

pub(crate) fn json(explanation: &Explanation, stages: &[Stage], out: &mut impl Write) -> io::Result<()> {
    let mut line = json!({
        "rows": explanation.plan.rows,
        "planning_ms": milliseconds(explanation.planning),
        "fallback": explanation.fallback,
        "dispatch": explanation.backend.to_string(),
        "blocks": explanation.blocks.len(),
        "counters": {"calls": explanation.counters.calls, "regenerations": explanation.counters.regenerations},
    });
    line["plan"] = node(&explanation.plan);
    if !stages.is_empty() {
        line["ballista_stages"] = stages.iter().map(stage).collect();
    }
    writeln!(out, "{line}")
}

fn node(plan: &PlanNode) -> Value {
    let mut fields = json!({
        "id": plan.id,
        "op": plan.op,
        "detail": plan.detail,
        "subquery": plan.role == Role::Subquery,
        "rows": plan.rows,
        "source": plan.source.map(|source| source.to_string()),
        "bytes": plan.bytes,
        "unique_keys": plan.unique_keys,
    });
    fields["inputs"] = plan.inputs.iter().map(node).collect();
    fields
}

fn stage(stage: &Stage) -> Value {
    let operator = |it: &Operator| json!({"depth": it.depth, "op": it.name, "detail": it.detail, "rows": it.rows});
    let operators: Value = stage.operators.iter().map(operator).collect();
    json!({"stage": stage.number, "partitions": stage.partitions, "operators": operators})
}
