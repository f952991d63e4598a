//! Runs the engine's operators, one whole result at a time.

use std::collections::{BTreeMap, HashMap};

use vaterite_algebra::{ColumnId, Comparison, ExprId, ExprKind, Join, NodeId, Plan, Side, Test, Value};

use crate::Result;
use crate::operators::{Compute, LookUp, PairAll, Read, Select};

/// The rows of each table, by its name.
pub type Storage = HashMap<&'static str, Vec<Vec<Value>>>;

type Row = BTreeMap<ColumnId, Value>;

const TRUE: Value = Value::Boolean(true);

/// The rows of the plan below `root`, with its columns in their order.
pub fn execute(plan: &Plan, root: NodeId, storage: &Storage) -> Result<Vec<Vec<Value>>> {
    let in_order = |row: Row| plan.node(root).columns().iter().map(|column| row[column].clone()).collect();
    Ok(Executor { plan, storage }.rows(root)?.into_iter().map(in_order).collect())
}

struct Executor<'a> {
    plan: &'a Plan,
    storage: &'a Storage,
}

impl Executor<'_> {
    fn rows(&self, id: NodeId) -> Result<Vec<Row>> {
        let node = self.plan.node(id);
        let inputs = node.inputs().iter().map(|&input| self.rows(input)).collect::<Result<Vec<_>>>()?;
        if let Some(Read(scan)) = node.operator() {
            let stored = self.storage.get(&*scan.table.name).ok_or("a table has no storage")?;
            Ok(stored.iter().map(|row| scan.columns.iter().map(|&(id, at)| (id, row[at].clone())).collect()).collect())
        } else if let Some(Select(filter)) = node.operator() {
            self.passing(filter.predicate, inputs.into_iter().flatten())
        } else if let Some(Compute(project)) = node.operator() {
            let cell = |id, row| Ok((id, self.value(project.definition(id).unwrap_or(self.plan.reference(id)), row)?));
            inputs[0].iter().map(|row| project.columns().iter().map(|&id| cell(id, row)).collect()).collect()
        } else if let Some(PairAll(join)) = node.operator() {
            self.passing(join.condition, inputs[0].iter().flat_map(|row| paired(row, &inputs[1])))
        } else if let Some(LookUp { join, indexed }) = node.operator() {
            let key = |side, row| self.key(join, node.inputs(), side, row);
            let (mut index, mut pairs) = (HashMap::<_, Vec<_>>::new(), Vec::new());
            for row in &inputs[indexed.index()] {
                index.entry(key(*indexed, row)?).or_default().push(row.clone());
            }
            for row in &inputs[indexed.other().index()] {
                pairs.extend(index.get(&key(indexed.other(), row)?).into_iter().flat_map(|found| paired(row, found)));
            }
            // The whole condition is tested again, so NULL keys match nothing.
            self.passing(join.condition, pairs)
        } else {
            Err(format!("the engine has no operator for {}", node.class()).into())
        }
    }

    fn key(&self, join: &Join, inputs: &[NodeId], side: Side, row: &Row) -> Result<Vec<Value>> {
        let [left, right] = [0, 1].map(|at| self.plan.node(inputs[at]).column_set());
        let keys = join.equi_keys(self.plan, left, right).filter(|key| key.comparison == Comparison::Eq);
        keys.map(|key| self.value(key.operand(side), row)).collect()
    }

    fn passing(&self, predicate: ExprId, rows: impl IntoIterator<Item = Row>) -> Result<Vec<Row>> {
        let test = |row| self.value(predicate, &row).map(|truth| (truth == TRUE).then_some(row)).transpose();
        rows.into_iter().filter_map(test).collect()
    }

    fn value(&self, id: ExprId, row: &Row) -> Result<Value> {
        let (kind, args) = self.plan.expr(id).parts();
        let args = args.iter().map(|&arg| self.value(arg, row)).collect::<Result<Vec<_>>>()?;
        Ok(match (kind, &args[..]) {
            (ExprKind::Column(column), _) => row[column].clone(),
            (ExprKind::Literal(value), _) => value.clone(),
            (ExprKind::Compare(comparison), [left, right]) if comparison.propagates_null() => {
                left.compare(right).map_or(Value::Null, |order| Value::Boolean(comparison.holds(order)))
            }
            (ExprKind::And, all) if all.contains(&Value::Boolean(false)) => Value::Boolean(false),
            (ExprKind::And, all) if all.contains(&Value::Null) => Value::Null,
            (ExprKind::And, _) => TRUE,
            (ExprKind::Is(Test::NotNull), [operand]) => Value::Boolean(!operand.is_null()),
            _ => return Err(format!("the engine cannot evaluate {}", self.plan.show(id)).into()),
        })
    }
}

fn paired(row: &Row, others: &[Row]) -> impl Iterator<Item = Row> {
    others.iter().map(move |other| row.clone().into_iter().chain(other.clone()).collect())
}
