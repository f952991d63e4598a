//! A physical plan as a list of stages, cut wherever rows change partitions.

use hashbrown::HashMap;
use vaterite_algebra::{
    Distribution, Exchange, Grouping, HashAggregate, HashJoin, Job, NodeId, Operator, Phases, Plan, Ref, Shipping,
    Side, StreamScan, with_stack,
};

use crate::Result;
use crate::cost::joins::key_columns;

/// Operators that run together in each partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stage {
    /// Its number, from 1. A stage reads only stages with lower numbers.
    pub number: usize,
    /// Its operators as text, each after those that it reads.
    pub content: Vec<String>,
    /// How its rows reach their reader: `forward`, `rebalance`, `single`, `broadcast`, `hash [keys]` and so on.
    pub ship_strategy: String,
}

/// The stages of the plan below `root`, the one that yields the result last.
pub fn stages(plan: &Plan, root: NodeId) -> Result<Vec<Stage>> {
    plan.try_node(root)?;
    let mut cutter = Cutter { plan, stages: Vec::new(), numbers: HashMap::new() };
    cutter.cut(root, None, FORWARD.to_owned());
    Ok(cutter.stages)
}

const FORWARD: &str = "forward";

struct Cutter<'a> {
    plan: &'a Plan,
    stages: Vec<Stage>,
    /// The stage that was made for each node, last operator and ship strategy.
    numbers: HashMap<(NodeId, Option<String>, String), usize>,
}

impl Cutter<'_> {
    /// Makes a stage of `node` and of `last`, and returns the line that reads it.
    fn cut(&mut self, node: NodeId, last: Option<String>, ship_strategy: String) -> String {
        let key = (node, last, ship_strategy);
        if !self.numbers.contains_key(&key) {
            let mut content = Vec::new();
            self.list(node, &mut content, &mut hashbrown::HashSet::new());
            content.extend(key.1.clone());
            self.stages.push(Stage { number: self.stages.len() + 1, content, ship_strategy: key.2.clone() });
            self.numbers.insert(key.clone(), self.stages.len());
        }
        format!("Read stage {}", self.numbers[&key])
    }

    fn list(&mut self, id: NodeId, content: &mut Vec<String>, listed: &mut hashbrown::HashSet<NodeId>) {
        let (plan, node) = (self.plan, self.plan.node(id));
        let line = format!("{} {}", node.class(), node.describe(plan)).trim_end().to_owned();
        let shipped = |distribution| Exchange::new(distribution).describe(plan);
        if !listed.insert(id) {
            return content.push(format!("Again: {line}"));
        }
        with_stack(|| {
            for subquery in plan.subqueries(id) {
                content.push(self.cut(subquery, None, shipped(Distribution::Broadcast)));
            }
            if let Some(exchange) = node.operator::<Exchange>() {
                return content.push(self.cut(node.inputs()[0], None, exchange.describe(plan)));
            }
            if node.is_stream_operator() {
                content.extend(self.inputs_of_stream_operator(id));
                return content.push(line);
            }
            if node.operator::<Ref>().is_some() {
                content.push(self.cut(node.inputs()[0], None, FORWARD.to_owned()));
                return content.push(line);
            }
            if node.operator::<Job>().is_some() {
                content.extend(node.inputs().iter().map(|&sink| self.cut(sink, None, FORWARD.to_owned())));
                return content.push(line);
            }
            if let Some(two) = node.operator::<HashAggregate>().filter(|aggregate| aggregate.phases == Phases::Two) {
                let (grouping, detail) = (&two.aggregate.grouping, two.aggregate.describe(plan));
                let is_global = *grouping == Grouping::Global;
                let ship = shipped(if is_global {
                    Distribution::Single
                } else {
                    Distribution::Hash(grouping.input_columns())
                });
                content.push(self.cut(node.inputs()[0], Some(format!("PartialAggregate {detail}")), ship));
                return content.push(format!("FinalAggregate {detail}"));
            }
            match self.own_repartitioning(id) {
                Some(ships) => {
                    content.extend(node.inputs().iter().zip(ships).map(|(&input, ship)| self.cut(input, None, ship)))
                }
                None => node.inputs().iter().for_each(|&input| self.list(input, content, listed)),
            }
            content.push(line);
        });
    }

    /// Each stream operator is a stage of its own, and so is the source that a scan reads.
    fn inputs_of_stream_operator(&mut self, id: NodeId) -> Vec<String> {
        let (plan, node) = (self.plan, self.plan.node(id));
        if let Some(scan) = node.operator::<StreamScan>() {
            let ship_strategy = if scan.is_rebalanced { "rebalance" } else { FORWARD }.to_owned();
            let content = vec![format!("Source {}", scan.scan.table.name)];
            self.stages.push(Stage { number: self.stages.len() + 1, content, ship_strategy });
            return vec![format!("Read stage {}", self.stages.len())];
        }
        let read = |&input: &NodeId| match plan.node(input).operator::<Exchange>() {
            Some(exchange) => self.cut(plan.node(input).inputs()[0], None, exchange.describe(plan)),
            None => self.cut(input, None, FORWARD.to_owned()),
        };
        node.inputs().iter().map(read).collect()
    }

    /// How a join on computed keys ships its inputs.
    fn own_repartitioning(&self, id: NodeId) -> Option<[String; 2]> {
        let (plan, node) = (self.plan, self.plan.node(id));
        let join = &node.operator::<HashJoin>().filter(|join| join.shipping == Shipping::Repartition)?.join;
        let inputs = <[NodeId; 2]>::try_from(node.inputs()).ok()?;
        let [left, right] = inputs.map(|input| plan.node(input).column_set());
        let ship = |side| {
            let keys: Vec<String> = join.equi_keys(plan, left, right).map(|key| plan.show(key.operand(side))).collect();
            format!("hash [{}]", keys.join(", "))
        };
        key_columns(plan, join, inputs).is_none().then(|| [Side::Left, Side::Right].map(ship))
    }
}
