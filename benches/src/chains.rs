//! The provider chains of the benchmark, and the three ways to dispatch over them.

use vaterite_algebra::{Aggregate, AnyNode, Filter, Join, JoinKind, Limit, Plan, Scan, SetOperation, Values};
use vaterite_metadata::estimation::defaults;
use vaterite_metadata::{
    Answer, AtLeast, Backend, Bound, Call, Estimate, Formula, MaxRows, MinRows, Provider, Providers, Query, Result,
    RowCount, RowWidth, Selectivity, Source,
};

/// How questions reach their handlers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dispatch {
    /// Generated code.
    Jit,
    /// The interpreter.
    Portable,
    /// A table of Rust function pointers, with a hand-written function in place of each formula.
    Table,
}

impl Dispatch {
    /// All of them, with the names that benchmark ids start with.
    pub const ALL: [(Self, &'static str); 3] =
        [(Self::Jit, "jit"), (Self::Portable, "portable"), (Self::Table, "table")];

    /// A query that dispatches this way.
    pub fn query<'p>(self, plan: &'p Plan, providers: &Providers) -> Query<'p> {
        match self {
            Self::Jit => Query::with_backend(plan, providers, Backend::Jit),
            Self::Portable => Query::with_backend(plan, providers, Backend::Portable),
            Self::Table => Query::with_tables(plan, providers),
        }
    }

    /// The default chain.
    pub fn built_in(self) -> Providers {
        if self == Self::Table {
            Providers::built_in().with_first(built_in_formulas_by_hand().unwatched())
        } else {
            Providers::built_in()
        }
    }

    /// The default chain, behind arithmetic for the row count of every class.
    pub fn with_formulas(self) -> Result<Providers> {
        Ok(self.built_in().with_first(if self == Self::Table { closures() } else { formulas()? }))
    }

    /// The default chain, behind the same arithmetic in Rust closures.
    pub fn with_closures(self) -> Providers {
        self.built_in().with_first(closures())
    }

    /// The default chain, behind `count` providers whose Rust handlers decline every row count.
    pub fn with_decliners(self, count: usize) -> Providers {
        let decliner = |_| Provider::new("declines").on_class::<RowCount>(vaterite_algebra::ClassId::ANY, |_| Ok(None));
        (0..count).map(decliner).fold(self.built_in(), |chain, provider| chain.with_first(provider))
    }
}

fn built_in_formulas_by_hand() -> Provider {
    Provider::new("by hand")
        .on::<RowCount, Scan>(|scan, _| {
            Ok(Some(Estimate::measured(scan.table.statistics.rows).or(Estimate::guess(defaults::TABLE_ROWS))))
        })
        .on::<RowCount, Filter>(|filter, call| {
            let rows = call.forward(call.input(0))?;
            let passing = rows * call.ask(Selectivity, call.input(0), filter.predicate)?;
            Ok(Some(passing.zip(rows, |passing, rows| passing.max(rows.min(1.0)))))
        })
        .on::<RowCount, Limit>(|limit, call| {
            let fetch = limit.fetch.map_or(f64::INFINITY, |fetch| fetch as f64);
            Ok(Some(call.forward(call.input(0))?.map(|rows| (rows - limit.offset as f64).min(fetch))))
        })
        .on::<MinRows, Join>(|join, call| {
            let has_condition = call.plan().expr(join.condition).as_literal().is_none();
            Ok((join.kind == JoinKind::Inner && has_condition).then_some(AtLeast(0)))
        })
        .on::<MaxRows, Join>(|join, call| {
            let tighter = call.forward(call.input(0))?.min(call.forward(call.input(1))?);
            let has_condition = call.plan().expr(join.condition).as_literal().is_none();
            Ok((tighter == Bound::Unknown && has_condition).then_some(Bound::Unknown))
        })
        .on::<RowWidth, Join>(|join, call| {
            let both = || Ok(call.forward(call.input(0))? + call.forward(call.input(1))?);
            join.kind.outputs_right().then(both).transpose()
        })
        .on::<MinRows, Scan>(|scan, _| Ok(Some(AtLeast(scan.table.fixed_rows.unwrap_or(0)))))
        .on::<MaxRows, Scan>(|scan, _| Ok(Some(scan.table.fixed_rows.map_or(Bound::Unknown, Bound::AtMost))))
        .on::<MinRows, Values>(|values, _| Ok(Some(AtLeast(values.rows.len() as u64))))
        .on::<MaxRows, Values>(|values, _| Ok(Some(Bound::AtMost(values.rows.len() as u64))))
}

fn formulas() -> Result<Provider> {
    let input = || Formula::input(RowCount);
    let right = || Formula::input_at(RowCount, 1);
    Provider::new("formulas")
        .formula::<RowCount, AnyNode>(input() * 0.99 + 1.0)?
        .formula::<RowCount, Scan>(Formula::field("table_rows") * 1.1)?
        .formula::<RowCount, Filter>((input() * 0.2).max(1.0))?
        .formula::<RowCount, Limit>(input().min(Formula::field("fetch")))?
        .formula::<RowCount, Aggregate>(input() / 10.0 + 1.0)?
        .formula::<RowCount, Join>(input() * right() / input().min(right()).max(1.0))?
        .formula::<RowCount, SetOperation>(Formula::sum_of_inputs(RowCount))
}

/// The twin of [`formulas`].
fn closures() -> Provider {
    fn of_input(call: &Call<'_, RowCount>, function: impl FnOnce(f64) -> f64) -> Answer<RowCount> {
        Ok(Some(call.forward(call.input(0))?.zip(Estimate::new(0.0, Source::Hint), |rows, _| function(rows))))
    }
    Provider::new("closures")
        .on_class::<RowCount>(vaterite_algebra::ClassId::ANY, |call| of_input(call, |rows| rows * 0.99 + 1.0))
        .on::<RowCount, Scan>(|scan, _| {
            Ok(scan.table.statistics.rows.map(|rows| Estimate::new(rows * 1.1, Source::Hint)))
        })
        .on::<RowCount, Filter>(|_, call| of_input(call, |rows| (rows * 0.2).max(1.0)))
        .on::<RowCount, Limit>(|limit, call| {
            of_input(call, |rows| limit.fetch.map_or(rows, |fetch| rows.min(fetch as f64)))
        })
        .on::<RowCount, Aggregate>(|_, call| of_input(call, |rows| rows / 10.0 + 1.0))
        .on::<RowCount, Join>(|_, call| {
            let (left, right) = (call.forward(call.input(0))?, call.forward(call.input(1))?);
            Ok(Some(left.zip(right, |left, right| left * right / left.min(right).max(1.0))))
        })
        .on::<RowCount, SetOperation>(|_, call| {
            call.inputs()
                .try_fold(Estimate::new(0.0, Source::Hint), |sum, input| Ok(sum + call.forward(input)?))
                .map(Some)
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peer_plans::{chain64, pre_order, root};
    use crate::random_plans::mixed;

    #[test]
    fn the_plans_have_their_stated_sizes() -> Result<()> {
        let plan = Plan::new();
        assert_eq!(pre_order(&plan, root(&plan)?.node()).len(), 33);
        assert_eq!(pre_order(&plan, chain64(&plan)?.node()).len(), 65);
        assert!(mixed()?.iter().all(|(plan, root)| pre_order(plan, *root).len() == 48));
        Ok(())
    }

    #[test]
    fn all_three_dispatchers_do_the_same_work() -> Result<()> {
        let chains: [fn(Dispatch) -> Result<Providers>; 4] = [
            |by| Ok(by.built_in()),
            Dispatch::with_formulas,
            |by| Ok(by.with_closures()),
            |by| Ok(by.with_decliners(4)),
        ];
        let plans = mixed()?;
        for chain in chains {
            let work = |(dispatch, _): (Dispatch, &str)| -> Result<Vec<(Estimate, u64)>> {
                let providers = chain(dispatch)?;
                let of_plan = |(plan, root): &(Plan, _)| {
                    let query = dispatch.query(plan, &providers);
                    Ok((query.get(RowCount, *root)?, query.counters().computations))
                };
                plans.iter().map(of_plan).collect()
            };
            let [jit, portable, table] = Dispatch::ALL.map(work);
            let jit = jit?;
            assert_eq!(jit, portable?);
            assert_eq!(jit, table?);
        }
        Ok(())
    }
}
