//! Which tables are joined with which, as in `((customer orders) lineitem)`.
//!
//! The two inputs of a join are sorted, since Ballista chooses the build side itself.

use datafusion::logical_expr::LogicalPlan;
use vaterite_ballista::{JobStage, Operator};
use vaterite_datafusion::PlanNode;

fn combined(mut inputs: Vec<String>) -> String {
    inputs.sort();
    if inputs.len() == 1 { inputs.remove(0) } else { format!("({})", inputs.join(" ")) }
}

/// In Vaterite's plan. A scalar subquery counts as joined to the input of the node that has it.
pub fn planned(node: &PlanNode) -> String {
    match node.detail.split(' ').next() {
        Some(table) if node.op.contains("Scan") => table.to_owned(),
        _ => combined(node.inputs.iter().map(planned).collect()),
    }
}

/// In a plan of DataFusion's own rules, which keep the written order where it needs no cross join.
pub fn written(plan: &LogicalPlan) -> String {
    match plan {
        LogicalPlan::TableScan(scan) => scan.table_name.table().to_owned(),
        _ => combined(plan.inputs().into_iter().map(written).collect()),
    }
}

/// In the scheduler's record of the stages that ran.
pub fn ran(stages: &[JobStage]) -> String {
    below(&stages.last().unwrap().operators, stages)
}

fn below(operators: &[Operator], stages: &[JobStage]) -> String {
    let (root, rest) = operators.split_first().unwrap();
    if let Some((_, after)) = root.detail.split_once("upstream_stage: ") {
        let number: u32 = after.split(',').next().unwrap().parse().unwrap();
        return below(&stages.iter().find(|stage| stage.number == number).unwrap().operators, stages);
    }
    if let Some((path, _)) = root.detail.split_once(".parquet") {
        return path.rsplit('/').nth(1).unwrap().to_owned();
    }
    let inputs = rest.chunk_by(|_, next| next.depth > root.depth + 1);
    combined(inputs.map(|input| below(input, stages)).collect())
}
