//! What follows from the declaration of a [`PassThrough`], for all kinds that need more than their default.

use std::sync::Arc;

use vaterite_algebra::{ColumnId, ColumnSet, PassThrough, RowEffect};

use super::support::as_in_input;
use crate::estimation::defaults;
use crate::{
    Answer, Call, ColumnInterval, ColumnOrigins, Estimate, EstimatedInterval, ExpressionLineage, InputFieldsUsed,
    IsConstant, Keys, Kind, MaxRows, MinRows, NotNull, Predicates, Provider, RowCount, Selectivity, UniqueKeys,
};

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<RowCount, PassThrough>(row_count)
        .on::<MinRows, PassThrough>(|own, call| if_so(own.rows == RowEffect::Maps, call))
        .on::<MaxRows, PassThrough>(|own, call| if_so(own.rows.never_repeats(), call))
        .on::<UniqueKeys, PassThrough>(|own, call| {
            let passed =
                |keys: Keys| Keys::collect(keys.all().iter().filter(|it| is_passed(own, &it.columns)).cloned());
            Ok(if_so(own.rows.never_repeats(), call)?.map(passed))
        })
        .on::<NotNull, PassThrough>(|own, call| Ok(Some(Arc::new(call.forward(call.input(0))?.difference(&own.drops)))))
        .on::<Predicates, PassThrough>(|own, call| {
            let below = call.forward(call.input(0))?;
            Ok(Some(below.iter().copied().filter(|&it| is_passed(own, call.plan().expr(it).columns())).collect()))
        })
        .on::<Selectivity, PassThrough>(|own, call| {
            if_so(is_passed(own, call.plan().expr(call.args()).columns()), call)
        })
        .on::<ExpressionLineage, PassThrough>(|own, call| {
            if_so(is_passed(own, call.plan().expr(call.args()).columns()), call)
        })
        .on::<IsConstant, PassThrough>(of_column)
        .on::<ColumnInterval, PassThrough>(of_column)
        .on::<EstimatedInterval, PassThrough>(of_column)
        .on::<ColumnOrigins, PassThrough>(of_column)
        .on::<InputFieldsUsed, PassThrough>(|own, call| super::input_fields_used::read_or_output(call, &own.reads))
}

/// The answer of the input, if `holds`.
fn if_so<K: Kind>(holds: bool, call: &Call<'_, K>) -> Answer<K> {
    holds.then(|| call.forward(call.input(0))).transpose()
}

fn of_column<K: Kind<Args = ColumnId>>(_: &PassThrough, call: &Call<'_, K>) -> Answer<K> {
    as_in_input(call)
}

fn is_passed(own: &PassThrough, columns: &ColumnSet) -> bool {
    columns.is_disjoint(&own.drops) && !own.adds.iter().any(|&added| columns.contains(added))
}

fn row_count(own: &PassThrough, call: &Call<'_, RowCount>) -> Answer<RowCount> {
    let share = match own.rows {
        RowEffect::Maps => Estimate::exact(1.0),
        RowEffect::Expands => Estimate::guess(1.0),
        _ => Estimate::guess(defaults::PREDICATE),
    };
    let rows = call.forward(call.input(0))?;
    Ok(Some(super::row_count::at_least_one(rows * share, rows)))
}
