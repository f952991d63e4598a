use super::{exactly, require_columns};
use crate::{ColumnId, ExprId, Function, Node, Operator, Plan, SortKey};

/// Groups rows and computes functions over each group. Without calls, it is `DISTINCT`.
///
/// It outputs the grouping's columns, then one column for each call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Aggregate {
    /// How rows form groups.
    pub grouping: Grouping,
    /// Each new column, with the call that computes it.
    pub calls: Vec<(ColumnId, AggregateCall)>,
}

/// How rows form groups.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Grouping {
    /// One group, even for empty input.
    Global,
    /// A group for each combination of these input columns, of which there is at least one. They keep their ids.
    Keys(Vec<ColumnId>),
    /// Several groupings at once: `GROUPING SETS`, `ROLLUP` and `CUBE`.
    Sets(GroupingSets),
}

/// Several groupings at once.
///
/// A key is NULL in the sets that leave it out, so nothing known of the input column holds for it.
/// That is why keys get new ids here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct GroupingSets {
    /// Each new output column, with the input column that it groups by.
    pub keys: Vec<(ColumnId, ColumnId)>,
    /// Each set, as positions in `keys`. An empty set yields a row even for empty input.
    pub sets: Vec<Vec<usize>>,
    /// A new column, output after the keys, whose value tells the sets apart. As in SQL's `GROUPING`, it has a low
    /// bit for each key that any set uses, which is 1 where the key is left out.
    pub set_id: ColumnId,
}

/// Whether duplicates count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Quantifier {
    /// They do.
    All,
    /// They are removed.
    Distinct,
}

/// Whether a function such as `first_value` skips NULLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NullTreatment {
    /// `RESPECT NULLS`
    Respect,
    /// `IGNORE NULLS`
    Ignore,
}

/// A call of a function over many rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct AggregateCall {
    /// What is called.
    pub function: Function,
    /// Its arguments, over the input.
    pub args: Vec<ExprId>,
    /// Whether equal arguments count once.
    pub quantifier: Quantifier,
    /// Only rows for which this is true count.
    pub filter: Option<ExprId>,
    /// The order in which the function sees the rows.
    pub order_by: Vec<SortKey>,
    /// Whether it skips NULLs.
    pub null_treatment: NullTreatment,
}

impl GroupingSets {
    /// The groupings `sets`, each a list of positions in `keys`.
    pub fn new(keys: Vec<(ColumnId, ColumnId)>, sets: Vec<Vec<usize>>, set_id: ColumnId) -> Self {
        Self { keys, sets, set_id }
    }
}

impl Grouping {
    /// Groups by `keys`, or globally if there are none.
    pub fn by(keys: Vec<ColumnId>) -> Self {
        if keys.is_empty() { Self::Global } else { Self::Keys(keys) }
    }

    /// The input columns that it groups by.
    pub fn input_columns(&self) -> Vec<ColumnId> {
        match self {
            Self::Global => Vec::new(),
            Self::Keys(keys) => keys.clone(),
            Self::Sets(sets) => sets.keys.iter().map(|&(_, input)| input).collect(),
        }
    }

    /// The columns that it outputs.
    pub fn output_columns(&self) -> Vec<ColumnId> {
        match self {
            Self::Sets(sets) => sets.keys.iter().map(|&(output, _)| output).chain([sets.set_id]).collect(),
            _ => self.input_columns(),
        }
    }
}

impl AggregateCall {
    /// `function(args)`, over all rows of the group.
    pub fn new(function: Function, args: Vec<ExprId>) -> Self {
        Self {
            function,
            args,
            quantifier: Quantifier::All,
            filter: None,
            order_by: Vec::new(),
            null_treatment: NullTreatment::Respect,
        }
    }

    /// Its arguments and its filter.
    pub fn expressions(&self) -> impl Iterator<Item = ExprId> + '_ {
        self.args.iter().copied().chain(self.filter)
    }

    pub(super) fn map_expressions(&mut self, map: &mut dyn FnMut(ExprId) -> ExprId) {
        self.args.iter_mut().chain(&mut self.filter).for_each(|expr| *expr = map(*expr));
    }

    pub(super) fn describe(&self, plan: &Plan) -> String {
        let distinct = if self.quantifier == Quantifier::Distinct { "DISTINCT " } else { "" };
        let args: Vec<String> = self.args.iter().map(|&arg| plan.show(arg)).collect();
        let mut text = format!("{}({distinct}{}", self.function.name(), args.join(", "));
        if !self.order_by.is_empty() {
            text += &format!(" ORDER BY {}", SortKey::describe_all(&self.order_by, plan));
        }
        text += ")";
        if let Some(filter) = self.filter {
            text += &format!(" FILTER ({})", plan.show(filter));
        }
        text
    }

    /// Likewise, with the name of its `column` if that is more than its own text.
    pub(crate) fn describe_as(&self, column: ColumnId, plan: &Plan) -> String {
        let text = self.describe(plan);
        let name = plan.column(column).name();
        if name.contains('(') || name == self.function.name() {
            text
        } else {
            format!("{text} AS {}", plan.label(column))
        }
    }
}

impl Aggregate {
    /// Computes `calls` over each group.
    pub fn new(grouping: Grouping, calls: Vec<(ColumnId, AggregateCall)>) -> Self {
        Self { grouping, calls }
    }

    /// The call that computes `column`.
    pub fn call(&self, column: ColumnId) -> Option<&AggregateCall> {
        self.calls.iter().find(|(id, _)| *id == column).map(|(_, call)| call)
    }
}

impl Operator for Aggregate {
    const NAME: &'static str = "Aggregate";
    const FIELDS: &'static [&'static str] = &["group_keys", "calls"];
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        let [input] = exactly(inputs)?;
        match &self.grouping {
            Grouping::Keys(keys) if keys.is_empty() => return Err("it groups by keys, but has none".into()),
            Grouping::Sets(sets) if sets.sets.iter().flatten().any(|&key| key >= sets.keys.len()) => {
                return Err("a grouping set names a key that it lacks".into());
            }
            _ => {}
        }
        let ordered_by = self.calls.iter().flat_map(|(_, call)| &call.order_by).map(|key| key.column);
        require_columns(input, self.grouping.input_columns().into_iter().chain(ordered_by))?;
        let mut columns = self.grouping.output_columns();
        columns.extend(self.calls.iter().map(|(column, _)| column));
        Ok(columns)
    }

    fn expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        self.calls.iter().flat_map(|(_, call)| call.expressions()).for_each(visit);
    }

    fn map_expressions(&self, map: &mut dyn FnMut(ExprId) -> ExprId) -> Option<Self> {
        let mut mapped = self.clone();
        mapped.calls.iter_mut().for_each(|(_, call)| call.map_expressions(map));
        Some(mapped)
    }

    fn field(&self, name: &str, _: &Plan) -> Option<f64> {
        match name {
            "group_keys" => Some(self.grouping.input_columns().len() as f64),
            "calls" => Some(self.calls.len() as f64),
            _ => None,
        }
    }

    fn describe(&self, plan: &Plan) -> String {
        let mut parts: Vec<String> = self.calls.iter().map(|(column, call)| call.describe_as(*column, plan)).collect();
        match &self.grouping {
            Grouping::Global => {}
            Grouping::Keys(keys) => parts.insert(0, format!("by [{}]", plan.show_columns(keys.iter().copied()))),
            Grouping::Sets(sets) => {
                let set =
                    |set: &Vec<usize>| format!("[{}]", plan.show_columns(set.iter().map(|&key| sets.keys[key].1)));
                parts.insert(0, format!("by sets {}", sets.sets.iter().map(set).collect::<Vec<_>>().join(" ")));
            }
        }
        parts.join(", ")
    }
}
