//! The engine's operators, and the search that turns a logical plan into them.
//!
//! Each names the logical operator that it computes as its parent class, and so inherits all of its metadata.

use vaterite_algebra::{Comparison, Filter, Join, JoinKind, Operator, Plan, Project, Scan, Side};
use vaterite_planner::{Alternative, Convention, Implementation, Request, Result, Traits, Volcano};

const DEVICE: Convention = Convention::new("device");

/// Declares an operator that adds nothing to its parent but a name.
macro_rules! operator {
    ($(#[$doc:meta])* $name:ident: $parent:ty) => {
        $(#[$doc])*
        #[derive(Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub $parent);

        impl Operator for $name {
            const NAME: &'static str = stringify!($name);
            type Parent = $parent;

            fn parent(&self) -> &$parent {
                &self.0
            }
        }
    };
}

operator!(
    /// Reads some columns of a table.
    Read: Scan
);
operator!(
    /// Keeps the rows that pass a test.
    Select: Filter
);
operator!(
    /// Computes and drops columns.
    Compute: Project
);
operator!(
    /// An inner join that tries every pair of rows.
    PairAll: Join
);

/// An inner join that indexes one input by its keys, and looks up each row of the other.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct LookUp {
    pub join: Join,
    pub indexed: Side,
}

impl Operator for LookUp {
    const NAME: &'static str = "LookUp";
    type Parent = Join;

    fn parent(&self) -> &Join {
        &self.join
    }

    fn describe(&self, plan: &Plan) -> String {
        format!("{}, indexing {:?}", self.join.describe(plan), self.indexed)
    }
}

/// The search for the cheapest plan of these operators.
pub fn search() -> Volcano {
    let implementations = [
        Implementation::of::<Scan>("Read", |scan, request| offer(request, Read(scan.clone()))),
        Implementation::of::<Filter>("Select", |filter, request| offer(request, Select(filter.clone()))),
        Implementation::of::<Project>("Compute", |project, request| offer(request, Compute(project.clone()))),
        Implementation::of::<Join>("Join", joins),
    ];
    Volcano::new([]).with_implementations(implementations).requiring(Traits::of(DEVICE))
}

fn joins(join: &Join, request: &mut Request<'_>) -> Result<()> {
    if join.kind != JoinKind::Inner {
        return Ok(());
    }
    let plan = request.plan();
    let [left, right] = [0, 1].map(|side| plan.node(request.inputs()[side]).column_set());
    if join.equi_keys(plan, left, right).any(|key| key.comparison == Comparison::Eq) {
        for indexed in [Side::Left, Side::Right] {
            offer(request, LookUp { join: join.clone(), indexed })?;
        }
    }
    offer(request, PairAll(join.clone()))
}

fn offer(request: &mut Request<'_>, operator: impl Operator) -> Result<()> {
    let inputs = request.inputs();
    request.offer(&Traits::of(DEVICE), |plan| Ok(Alternative::new(plan.add(operator, inputs)?)))
}
