//! What decides the rows of a node: its tables and predicates, whatever the order and the algorithms of its joins.

use std::sync::Arc;

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, Comparison, Exchange, ExprId, ExprKind, Filter, Grouping, Hint, Join, JoinKind,
    Limit, Project, Scan, SetOperation, Sort, TableKind, Values, Window,
};
use vaterite_metadata::{Answer, Call, Collation, Kind, Nature, Provider, Result};

use super::digest::Digest;
use super::label::{ExprLabel, Label, in_any_order, in_order, of_input, order};

/// A node's [`Signature`]. It has none if it is volatile, correlated, or above an operator that is not known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Signed;

impl Kind for Signed {
    const NAME: &'static str = "feedback_signature";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Option<Arc<Signature>>;

    fn unknown() -> Self::Value {
        None
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Signature {
    /// The relations, and all predicates but equalities of columns, as a set.
    parts: Digest,
    /// Sets of equal columns. Each order of the joins states other pairs of them.
    classes: Vec<Vec<(ColumnId, Digest)>>,
    pub(super) is_join: bool,
    /// The rows of all its tables together, as far as their statistics say.
    pub(super) table_rows: f64,
}

impl Signature {
    pub(super) fn digest(&self) -> Digest {
        let class = |columns: &Vec<(_, Digest)>| Digest::of("=").then(Digest::of_set(columns.iter().map(|it| it.1)));
        self.parts.beside(Digest::of_set(self.classes.iter().map(class)))
    }

    /// This as one relation of a join.
    fn joined(&self) -> Self {
        match self.is_join {
            true => self.clone(),
            false => {
                let parts = Digest::of("relation").then(self.digest());
                Self { parts, classes: Vec::new(), is_join: true, table_rows: self.table_rows }
            }
        }
    }

    fn equate(&mut self, pair: [(ColumnId, Digest); 2]) {
        let touches = |class: &mut Vec<(ColumnId, Digest)>| pair.iter().any(|it| class.contains(it));
        let mut merged: Vec<_> = self.classes.extract_if(.., touches).flatten().chain(pair).collect();
        merged.sort_unstable();
        merged.dedup();
        self.classes.push(merged);
    }

    fn restricted(mut self, call: &Call<'_, Signed>, predicate: ExprId) -> Result<Option<Self>> {
        let plan = call.plan();
        for conjunct in plan.conjuncts(predicate) {
            let columns = match plan.expr(conjunct).parts() {
                (ExprKind::Compare(Comparison::Eq), &[a, b]) => plan.expr(a).as_column().zip(plan.expr(b).as_column()),
                _ => None,
            };
            if let Some((a, b)) = columns {
                let Some((of_a, of_b)) = of_input(call, a)?.zip(of_input(call, b)?) else { return Ok(None) };
                self.equate([(a, of_a), (b, of_b)]);
            } else {
                let Some(label) = call.ask(ExprLabel, call.node(), conjunct)? else { return Ok(None) };
                self.parts = self.parts.beside(label);
            }
        }
        Ok(Some(self))
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<Signed, AnyNode>()
        .same_as_input::<Signed, Project>()
        .same_as_input::<Signed, Window>()
        .same_as_input::<Signed, Sort>()
        .same_as_input::<Signed, Exchange>()
        .same_as_input::<Signed, Hint>()
        .on::<Signed, Scan>(|scan, _| {
            let parts = Digest::of(&scan.table.name);
            let table_rows = scan.table.statistics.rows.unwrap_or(0.0);
            signed((scan.table.kind == TableKind::Stored).then(|| Signature {
                parts,
                table_rows,
                ..Signature::default()
            }))
        })
        .on::<Signed, Values>(|values, call| {
            let cells = values.rows.iter().flatten().map(|&cell| call.ask(ExprLabel, call.node(), cell));
            relation(call, in_order(Digest::of(values.rows.len()), cells)?)
        })
        .on::<Signed, Filter>(|filter, call| match call.forward(call.input(0))? {
            Some(input) => signed(Signature::clone(&input).restricted(call, filter.predicate)?),
            None => Ok(None),
        })
        .on::<Signed, Limit>(|limit, call| {
            let order = order(call, &call.get(Collation, call.input(0))?);
            relation(call, in_order(Digest::of(format_args!("{} {:?}", limit.offset, limit.fetch)), [order])?)
        })
        .on::<Signed, Join>(join)
        .on::<Signed, Aggregate>(|aggregate, call| {
            let keys = aggregate.grouping.input_columns().into_iter().map(|key| of_input(call, key));
            relation(
                call,
                match &aggregate.grouping {
                    Grouping::Sets(sets) => in_order(Digest::of(format_args!("{:?}", sets.sets)), keys)?,
                    _ => in_order(Digest::of("groups"), [in_any_order(keys)])?,
                },
            )
        })
        .on::<Signed, SetOperation>(|operation, call| {
            let columns = operation.input_columns.iter().flatten().map(|&column| of_input(call, column));
            relation(
                call,
                in_order(Digest::of(format_args!("{:?} {:?}", operation.kind, operation.quantifier)), columns)?,
            )
        })
}

fn signed(signature: Option<Signature>) -> Answer<Signed> {
    Ok(signature.map(|signature| Some(Arc::new(signature))))
}

/// The signature of a node that no join is moved across.
fn relation(call: &Call<'_, Signed>, operator: Label) -> Answer<Signed> {
    let Some(mut parts) = operator else { return Ok(None) };
    let mut table_rows = 0.0;
    for input in call.inputs() {
        let Some(input) = call.forward(input)? else { return Ok(None) };
        (parts, table_rows) = (parts.then(input.digest()), table_rows + input.table_rows);
    }
    signed(Some(Signature { parts, table_rows, ..Signature::default() }))
}

fn join(join: &Join, call: &Call<'_, Signed>) -> Answer<Signed> {
    let Some((left, right)) = call.forward(call.input(0))?.zip(call.forward(call.input(1))?) else { return Ok(None) };
    let condition = || call.ask(ExprLabel, call.node(), join.condition);
    let (kind, kept, other) = match join.kind {
        JoinKind::Inner => ("inner", left, right),
        JoinKind::Left => ("outer", left, right),
        JoinKind::Right => ("outer", right, left),
        JoinKind::Semi => ("semi", left, right),
        JoinKind::Anti => ("anti", left, right),
        JoinKind::Mark(_) => ("mark", left, right),
        _ => return relation(call, in_order(Digest::of("full"), [condition()])?),
    };
    let mut both = kept.joined();
    let other = other.joined();
    both.table_rows += other.table_rows;
    if join.kind == JoinKind::Inner {
        both.parts = both.parts.beside(other.parts);
        both.classes.extend(other.classes);
        return signed(both.restricted(call, join.condition)?);
    }
    // Such a join moves among the inner ones as a filter would.
    let joined = condition()?.map(|condition| Digest::of(kind).then(other.digest()).then(condition));
    signed(joined.map(|joined| Signature { parts: both.parts.beside(joined), ..both }))
}
