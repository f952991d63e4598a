//! A line of JSON for each query. It is written piece by piece, so a plan of any depth needs no recursion.

use std::io::{self, Write};
use std::sync::Arc;

use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::arrow::record_batch::RecordBatch;
use serde::Serialize;
use serde_json::{Value, json};
use vaterite_datafusion::{ActualRows, ChangeBatch, Explanation, PlanNode, Reason, Role};
use vaterite_planner::cost::{Costs, Factor, Ranking};

use super::json_values::OwnEncoders;
use super::milliseconds;
use super::rows::ResultSet;
use crate::failure::Failure;

/// Fields that a command adds to a line.
pub type Fields = serde_json::Map<String, Value>;

/// An explanation, without its plan.
#[derive(Serialize)]
struct Head<'a> {
    rows: Value,
    #[serde(flatten)]
    actual: Option<Actual>,
    planning_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    execution_ms: Option<f64>,
    fallback: Option<&'a str>,
    dispatch: String,
    blocks: usize,
    counters: Counters,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    phases: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stages: Vec<Value>,
    cut_short: Vec<Value>,
    #[serde(flatten)]
    extra: &'a Fields,
}

#[derive(Serialize)]
struct Counters {
    calls: u64,
    hits: u64,
    misses: u64,
    regenerations: u64,
    compile_ms: f64,
}

/// A node, without its inputs.
#[derive(Serialize)]
struct Node<'a> {
    id: u32,
    op: &'a str,
    detail: &'a str,
    subquery: bool,
    rows: Value,
    source: Option<String>,
    #[serde(flatten)]
    actual: Option<Actual>,
    #[serde(flatten)]
    usage: Option<Usage>,
    bytes: Value,
    own_cost: Option<Value>,
    cost: Option<Value>,
    unique_keys: &'a [Vec<String>],
    overrides: serde_json::Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasons: Vec<Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    filtered_by: &'a [u32],
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped_rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_attributes: Option<&'a [String]>,
}

/// A node's actual row count.
#[derive(Serialize)]
struct Actual {
    /// Null unless it is the size of the node's result, so that no script takes part of a count for all of it.
    actual_rows: Option<u64>,
    rows_seen: u64,
    run: &'static str,
}

/// What a node's own operators took.
#[derive(Serialize)]
struct Usage {
    elapsed_ms: f64,
    peak_bytes: u64,
    spilled_bytes: u64,
}

impl Actual {
    fn of(actual: ActualRows) -> Self {
        let run = match actual {
            ActualRows::Complete(_) => "complete",
            ActualRows::Repeated(_) => "repeated",
            ActualRows::Filtered(_) => "filtered",
            ActualRows::NotRun => "never",
            _ => "stopped",
        };
        Self { actual_rows: actual.complete(), rows_seen: actual.seen(), run }
    }
}

/// Prints the line of `explain`, with the `extra` fields.
pub fn explanation(explanation: &Explanation, extra: &Fields, out: &mut impl Write) -> io::Result<()> {
    let counters = &explanation.counters;
    let head = Head {
        rows: number(explanation.plan.rows),
        actual: explanation.plan.actual.map(Actual::of),
        planning_ms: milliseconds(explanation.planning),
        execution_ms: explanation.execution.map(milliseconds),
        fallback: explanation.fallback.as_deref(),
        dispatch: explanation.backend.to_string(),
        blocks: explanation.blocks.len(),
        phases: explanation.phases.iter().map(phase).collect(),
        stages: explanation.stages.iter().map(stage).collect(),
        cut_short: explanation
            .cut_short
            .iter()
            .map(|(phase, why)| json!({"phase": phase, "reason": why.to_string()}))
            .collect(),
        counters: Counters {
            calls: counters.calls,
            hits: counters.hits,
            misses: counters.misses,
            regenerations: counters.regenerations,
            compile_ms: milliseconds(counters.compile_time),
        },
        extra,
    };
    open(&head, "plan", out)?;
    let mut unclosed = 0;
    for (depth, node) in explanation.plan.walk() {
        if depth < unclosed {
            write!(out, "{},", "]}".repeat(unclosed - depth))?;
        }
        open(&fields(node, explanation.ranking), "inputs", out)?;
        out.write_all(b"[")?;
        unclosed = depth + 1;
    }
    writeln!(out, "{}}}", "]}".repeat(unclosed))
}

fn phase(phase: &vaterite_datafusion::PhasePlan) -> Value {
    let fired: serde_json::Map<_, _> =
        phase.fired.iter().map(|(rule, times)| (rule.clone(), (*times).into())).collect();
    serde_json::json!({"name": phase.name, "stop": phase.stop.to_string(), "fired": fired, "plan": phase.plan})
}

fn reason(reason: &Reason) -> Value {
    let (provider, class) = reason.handler.clone().unzip();
    json!({
        "kind": reason.kind, "subject": reason.subject, "value": number(reason.value),
        "source": reason.source.to_string(), "provider": provider, "class": class, "missing": reason.missing,
    })
}

fn stage(stage: &vaterite_planner::Stage) -> Value {
    json!({"stage": stage.number, "content": stage.content, "ship_strategy": stage.ship_strategy})
}

fn costs(ranking: Ranking, costs: &Costs) -> Value {
    let [network, disk, cpu] = Factor::ALL.map(|factor| number(costs.measured(factor)));
    let heuristic: serde_json::Map<_, _> =
        Factor::ALL.iter().map(|&factor| (factor.to_string(), number(Some(costs.heuristic(factor))))).collect();
    json!({"total": number(ranking.total(costs)), "network": network, "disk": disk, "cpu": cpu, "heuristic": heuristic})
}

fn fields(node: &PlanNode, ranking: Option<Ranking>) -> Node<'_> {
    let priced = |own: Option<Costs>| Some(costs(ranking?, &own?));
    Node {
        id: node.id,
        op: &node.op,
        detail: &node.detail,
        subquery: node.role == Role::Subquery,
        rows: number(node.rows),
        source: node.source.map(|source| source.to_string()),
        actual: node.actual.map(Actual::of),
        usage: node.usage.map(|usage| Usage {
            elapsed_ms: milliseconds(usage.elapsed),
            peak_bytes: usage.peak_bytes,
            spilled_bytes: usage.spilled_bytes,
        }),
        bytes: number(node.bytes),
        own_cost: priced(node.own_cost),
        cost: priced(node.cost),
        unique_keys: &node.unique_keys,
        overrides: node.overrides.iter().map(|it| (it.kind.clone(), it.provider.as_str().into())).collect(),
        reasons: node.reasons.iter().map(reason).collect(),
        filtered_by: &node.filtered_by,
        skipped_rows: node.skipped_rows(),
        changes: node.changes.map(|kinds| kinds.iter().map(|kind| kind.to_string()).collect()),
        time_attributes: node.changes.map(|_| &*node.time_attributes),
    }
}

/// A whole number is written without a fraction.
fn number(estimate: Option<f64>) -> Value {
    match estimate {
        Some(value) if value == f64::from(value as u32) => json!(value as u32),
        other => json!(other),
    }
}

/// Writes `object` up to the value of one more member, called `next`.
fn open(object: &impl Serialize, next: &str, out: &mut impl Write) -> io::Result<()> {
    let text = serde_json::to_string(object)?;
    write!(out, "{},\"{next}\":", text.strip_suffix('}').unwrap_or(&text))
}

pub(super) fn result(result: &ResultSet<'_>, out: &mut impl Write) -> Result<(), Failure> {
    // All rows are encoded first, so that an encoding error leaves no partial line.
    let mut encoded = Vec::new();
    for batch in result.batches {
        rows(batch, |_, row| {
            encoded.extend((!encoded.is_empty()).then_some(b','));
            encoded.write_all(row)
        })?;
    }
    let columns: Vec<&String> = result.schema.fields().iter().map(|field| field.name()).collect();
    open(&json!({ "columns": columns }), "rows", out)?;
    out.write_all(b"[")?;
    out.write_all(&encoded)?;
    let planning = milliseconds(result.planning);
    let execution = milliseconds(result.execution);
    write!(out, r#"],"planning_ms":{planning},"execution_ms":{execution},"fallback":{}"#, json!(result.fallback))?;
    for (name, value) in &result.extra {
        write!(out, ",{}:{value}", json!(name))?;
    }
    Ok(writeln!(out, "}}")?)
}

/// Prints a line for each change.
pub fn changes(changes: &ChangeBatch, out: &mut impl Write) -> Result<(), Failure> {
    rows(&changes.rows, |position, row| {
        write!(out, r#"{{"op":"{}","row":"#, changes.kinds[position])?;
        out.write_all(row)?;
        out.write_all(b"}\n")
    })
}

/// Gives `visit` the position of each row, and the row as an array.
fn rows(batch: &RecordBatch, mut visit: impl FnMut(usize, &[u8]) -> io::Result<()>) -> Result<(), Failure> {
    let own = Arc::new(OwnEncoders::default());
    let options = EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(own.clone());
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let encoders = columns.map(|(field, array)| Ok((make_encoder(field, array, &options)?, array.logical_nulls())));
    let mut encoders = encoders.collect::<Result<Vec<_>, Failure>>()?;
    let out = &mut vec![b'['];
    for row in 0..batch.num_rows() {
        out.truncate(1);
        for (position, (encoder, nulls)) in encoders.iter_mut().enumerate() {
            if position > 0 {
                out.push(b',');
            }
            match nulls {
                Some(nulls) if nulls.is_null(row) => out.extend_from_slice(b"null"),
                _ => encoder.encode(row, out),
            }
        }
        out.push(b']');
        own.check()?;
        visit(row, out)?;
    }
    Ok(())
}
