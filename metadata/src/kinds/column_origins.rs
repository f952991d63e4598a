//! The columns of tables that a column comes from.

use std::sync::Arc;

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, ExprId, Filter, Grouping, Join, Limit, NodeId, Project, Scan, SetOperation, Side,
    Values, Window,
};

use super::support::united;
use crate::{Answer, Call, Kind, Nature, Provider, Result};

/// The columns of scans that a column's values come from. A constant has none.
/// It is `None` past an unknown operator or a subquery, and in a cycle.
#[derive(Clone, Copy, Debug)]
pub struct ColumnOrigins;

/// A column of a scan that another column comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The scan, whose operator has the table and the column's position in it.
    pub scan: NodeId,
    /// The column as the scan outputs it.
    pub column: ColumnId,
    /// Whether the values were changed on the way.
    pub derivation: Derivation,
}

/// Whether values were changed on the way from their origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Derivation {
    /// They are the table's own. If all origins of a column are, each of its values is in one of them.
    Copied,
    /// They were computed from the table's, padded with NULLs, or mixed with constants.
    Derived,
}

type Origins = Option<Arc<[Origin]>>;

impl Kind for ColumnOrigins {
    const NAME: &'static str = "column_origins";
    const NATURE: Nature = Nature::Fact;
    type Args = ColumnId;
    type Value = Origins;

    fn unknown() -> Origins {
        None
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<ColumnOrigins, AnyNode>()
        .same_for_the_same_rows::<ColumnOrigins>()
        .same_as_input::<ColumnOrigins, Filter>()
        .same_as_input::<ColumnOrigins, Limit>()
        .constant::<ColumnOrigins, Values>(Some(Arc::default()))
        .on::<ColumnOrigins, Scan>(|scan, call| {
            let origin = Origin { scan: call.node(), column: call.args(), derivation: Derivation::Copied };
            Ok(scan.position(origin.column).map(|_| Some([origin].into())))
        })
        .on::<ColumnOrigins, Project>(|project, call| match project.definition(call.args()) {
            None => call.forward(call.input(0)).map(Some),
            Some(definition) => match call.plan().expr(definition).as_column() {
                Some(source) => of_column(call, source).map(Some),
                None => derived_from(call, [definition]),
            },
        })
        .on::<ColumnOrigins, Join>(|join, call| {
            let side = if call.input_columns(0).contains(call.args()) { Side::Left } else { Side::Right };
            match call.input_with(call.args()) {
                None => derived_from(call, [join.condition]),
                Some(_) if join.kind.pads(side) => derived_from(call, [call.plan().reference(call.args())]),
                Some(input) => call.forward(input).map(Some),
            }
        })
        .on::<ColumnOrigins, Aggregate>(|aggregate, call| match (aggregate.call(call.args()), &aggregate.grouping) {
            (Some(computed), _) => derived_from(call, computed.args.iter().copied()),
            (None, Grouping::Sets(sets)) => derived_from(
                call,
                sets.keys
                    .iter()
                    .filter(|(output, _)| *output == call.args())
                    .map(|&(_, key)| call.plan().reference(key)),
            ),
            (None, _) => call.forward(call.input(0)).map(Some),
        })
        .on::<ColumnOrigins, Window>(|window, call| {
            match window.calls.iter().find(|(column, _)| *column == call.args()) {
                Some((_, computed)) => derived_from(call, computed.call.args.iter().copied()),
                None => call.forward(call.input(0)).map(Some),
            }
        })
        .on::<ColumnOrigins, SetOperation>(set_operation)
}

/// A branch without an origin adds values that no table has, so the result is no plain copy.
fn set_operation(operation: &SetOperation, call: &Call<'_, ColumnOrigins>) -> Answer<ColumnOrigins> {
    let branches: Vec<Origins> = call.ask_branches(ColumnOrigins, operation, call.args()).collect::<Result<_>>()?;
    let has_constants = branches.iter().flatten().any(|origins| origins.is_empty());
    Ok(Some(if has_constants { united(branches.into_iter().map(derived).collect()) } else { united(branches) }))
}

fn derived(origins: Origins) -> Origins {
    Some(origins?.iter().map(|origin| Origin { derivation: Derivation::Derived, ..*origin }).collect())
}

fn of_column(call: &Call<'_, ColumnOrigins>, column: ColumnId) -> Result<Origins> {
    call.input_with(column).map_or(Ok(None), |input| call.ask(ColumnOrigins, input, column))
}

fn derived_from(call: &Call<'_, ColumnOrigins>, exprs: impl IntoIterator<Item = ExprId>) -> Answer<ColumnOrigins> {
    let mut lists = Vec::new();
    for expr in exprs.into_iter().map(|expr| call.plan().expr(expr)) {
        if expr.has_subquery() {
            return Ok(None);
        }
        for column in expr.columns() {
            lists.push(derived(of_column(call, column)?));
        }
    }
    Ok(Some(united(lists)))
}
