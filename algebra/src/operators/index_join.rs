use crate::{ColumnSet, Comparison, DataType, ExprId, ExprKind, Join, JoinKind, Operator, Plan, Side, Test};

/// An `OR` of more parts is not looked up.
const MOST_ALTERNATIVES: usize = 16;

/// A join that sorts one input, and looks each row of the other up in it: by ranges, or by each part of an `OR`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct IndexJoin {
    /// What it computes.
    pub join: Join,
    /// The input that is sorted. Its rows are in the result only beside a partner.
    pub build: Side,
}

/// A comparison that every pair in the result of a look-up satisfies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restriction {
    /// The left operand, over the sorted input.
    pub sorted: ExprId,
    /// `=`, `<`, `<=`, `>` or `>=`.
    pub comparison: Comparison,
    /// The right operand, over the other input.
    pub probing: ExprId,
}

/// The restrictions that one order of the sorted input serves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lookup {
    /// The order starts with their operands.
    pub equalities: Vec<Restriction>,
    /// These bound the next key of the order.
    pub bounds: Vec<Restriction>,
    /// A bound on one more value, such as the end of an interval that is sorted by its start.
    pub far_bound: Option<Restriction>,
}

impl Lookup {
    /// All its comparisons.
    pub fn restrictions(&self) -> impl Iterator<Item = &Restriction> {
        self.equalities.iter().chain(&self.bounds).chain(&self.far_bound)
    }

    /// Whether it is bounded on both sides, and so mostly finds few rows.
    pub fn is_narrow(&self) -> bool {
        !self.equalities.is_empty() || self.restrictions().count() > 1
    }

    /// Whether it finds only pairs that have a NULL, for a `NOT IN`.
    pub fn is_for_nulls(&self, plan: &Plan) -> bool {
        self.equalities.iter().any(|it| [it.sorted, it.probing].iter().any(|&it| plan.expr(it).as_literal().is_some()))
    }

    /// One look-up for each way to satisfy the first conjuncts of a `NOT IN` on rows, if `condition` has any.
    fn of_unknown_rows(plan: &Plan, condition: ExprId, sides: [&ColumnSet; 2]) -> Option<Vec<Self>> {
        let mut all = vec![Self::of(plan, condition, sides).unwrap_or_default()];
        for ways in plan.conjuncts(condition).filter_map(|it| Restriction::equal_or_null(plan, it, sides)) {
            if all.len() * ways.len() > MOST_ALTERNATIVES {
                break;
            }
            let narrowed =
                |lookup: &Self, way| Self { equalities: [&[way], &lookup.equalities[..]].concat(), ..lookup.clone() };
            all = all.iter().flat_map(|lookup| ways.iter().map(move |&way| narrowed(lookup, way))).collect();
        }
        (all.len() > 1).then_some(all)
    }

    fn of(plan: &Plan, condition: ExprId, sides: [&ColumnSet; 2]) -> Option<Self> {
        let all = plan.conjuncts(condition).filter_map(|conjunct| Restriction::of(plan, conjunct, sides));
        Some(Self::by(all)).filter(|it| *it != Self::default())
    }

    /// If some of its comparisons may fail, the look-up by the others. It is for the rows on which one does.
    pub fn without_failures(&self, plan: &Plan) -> Option<Self> {
        let safe = self.restrictions().copied().filter(|it| !it.may_fail(plan));
        self.restrictions().any(|it| it.may_fail(plan)).then(|| Self::by(safe))
    }

    fn by(all: impl Iterator<Item = Restriction>) -> Self {
        let (equalities, others): (Vec<_>, Vec<_>) = all.partition(|it| it.comparison == Comparison::Eq);
        let bounds_on = |key: &ExprId| others.iter().filter(|it| it.sorted == *key).count();
        let key = others.iter().rev().map(|it| it.sorted).max_by_key(bounds_on);
        let (bounds, far): (Vec<_>, Vec<_>) = others.iter().partition(|it| Some(it.sorted) == key);
        Self { equalities, bounds, far_bound: far.first().copied() }
    }
}

/// A condition that may fail is wrapped where it has moved.
fn unwrapped(plan: &Plan, condition: ExprId) -> ExprId {
    match plan.expr(condition).parts() {
        (ExprKind::Prefilter | ExprKind::Recheck, &[inner]) => inner,
        _ => condition,
    }
}

impl Restriction {
    fn may_fail(&self, plan: &Plan) -> bool {
        plan.expr(self.sorted).may_fail() || plan.expr(self.probing).may_fail()
    }

    /// The parts of `a = b OR a IS NULL OR b IS NULL`, or of that without one of the tests, each as an equality.
    fn equal_or_null(plan: &Plan, conjunct: ExprId, sides: [&ColumnSet; 2]) -> Option<Vec<Self>> {
        let (ExprKind::Or, [first, tests @ ..]) = plan.expr(conjunct).parts() else { return None };
        let key = Self::of(plan, *first, sides).filter(|it| it.comparison == Comparison::Eq && !it.may_fail(plan))?;
        let yes = plan.literal(true);
        let as_equality = |&test: &ExprId| match plan.expr(test).parts() {
            (ExprKind::Is(Test::Null), &[value]) if value == key.sorted => {
                Some(Self { sorted: plan.only_if(test, yes), probing: yes, ..key })
            }
            (ExprKind::Is(Test::Null), &[value]) if value == key.probing => {
                Some(Self { sorted: yes, probing: plan.only_if(test, yes), ..key })
            }
            _ => None,
        };
        std::iter::once(Some(key)).chain(tests.iter().map(as_equality)).collect()
    }

    fn of(plan: &Plan, conjunct: ExprId, [sorted, probing]: [&ColumnSet; 2]) -> Option<Self> {
        use Comparison::{Eq, Gt, GtEq, Lt, LtEq};
        let expr = plan.expr(unwrapped(plan, conjunct));
        let (&ExprKind::Compare(comparison @ (Eq | Lt | LtEq | Gt | GtEq)), &[a, b]) = expr.parts() else {
            return None;
        };
        let reads = |operand, side| {
            let operand = plan.expr(operand);
            let is_ordered = !matches!(operand.data_type(), DataType::Null | DataType::Other(_));
            is_ordered && !operand.columns().is_empty() && operand.columns().is_subset(side)
        };
        let as_written = Self { sorted: a, comparison, probing: b };
        let swapped = Self { sorted: b, comparison: comparison.swapped(), probing: a };
        [as_written, swapped].into_iter().find(|it| reads(it.sorted, sorted) && reads(it.probing, probing))
    }
}

impl IndexJoin {
    /// `join`, with `build` sorted.
    pub fn new(join: Join, build: Side) -> Self {
        Self { join, build }
    }

    /// The look-ups that together find all partners of a row, for inputs with these columns. There may be none.
    pub fn lookups(&self, plan: &Plan, inputs: [&ColumnSet; 2]) -> Vec<Lookup> {
        let Join { kind, condition } = self.join;
        let needs_last_pass = kind.preserves(self.build) || self.build == Side::Left && !kind.outputs_right();
        if needs_last_pass || kind == JoinKind::Full || plan.expr(condition).is_volatile() {
            return Vec::new();
        }
        let sides = [self.build, self.build.other()].map(|side| inputs[side.index()]);
        let alternatives = |conjunct| {
            let parts = match plan.expr(unwrapped(plan, conjunct)).parts() {
                (_, parts) if parts.len() > MOST_ALTERNATIVES => return None,
                (ExprKind::Or, parts) => parts.to_vec(),
                (ExprKind::InList, [operand, candidates @ ..]) => {
                    candidates.iter().map(|&candidate| plan.compare(Comparison::Eq, *operand, candidate)).collect()
                }
                _ => return None,
            };
            parts.into_iter().map(|part| Lookup::of(plan, part, sides)).collect::<Option<Vec<_>>>()
        };
        if let Some(lookups) = Lookup::of_unknown_rows(plan, condition, sides) {
            return lookups;
        }
        match Lookup::of(plan, condition, sides) {
            Some(lookup) if lookup.is_narrow() => vec![lookup],
            wide => plan.conjuncts(condition).find_map(alternatives).unwrap_or_else(|| Vec::from_iter(wide)),
        }
    }
}

impl Operator for IndexJoin {
    const NAME: &'static str = "IndexJoin";
    computes!(join: Join);

    fn describe(&self, plan: &Plan) -> String {
        super::physical::describe_with_build(&self.join, self.build, plan)
    }
}
