//! The Table API's windows and typed changes.

use std::time::Duration;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, col, lit};
use futures::{Stream, TryStreamExt};
use serde::de::DeserializeOwned;
use vaterite_algebra::{ChangeKind, WindowBound};
use vaterite_bridge::Output;

use crate::time_functions::{Windows, window};
use crate::{ChangeBatch, Error, Mode, Result, Table};

impl Table<'_> {
    /// `TUMBLE`: adds `window_start`, `window_end` and `window_time`, for windows of `size` that follow each other.
    ///
    /// Group by the first two to aggregate each window. On a stream, `time` must be a time attribute.
    pub fn tumble(&self, time: Expr, size: Duration) -> Result<Self> {
        self.hop(time, size, size)
    }

    /// `HOP`: like [`tumble`](Self::tumble), but a window starts every `slide`, and a row is there once for each of its own.
    pub fn hop(&self, time: Expr, slide: Duration, size: Duration) -> Result<Self> {
        let windows = Windows::new(slide.as_nanos() as i128, size.as_nanos() as i128, 0).map_err(Error::sql)?;
        let back = if windows.most_per_row() > 1 { col("\"#hop\".column1") } else { lit(0_i64) };
        let bound = |bound| {
            window(bound).call(vec![time.clone(), lit(windows.slide), lit(windows.size), lit(0_i64), back.clone()])
        };
        let bounds = WindowBound::ALL.iter().map(|&it| bound(it).alias(it.name()));
        let columns: Vec<Expr> = self.bound.schema().iter().map(Expr::from).chain(bounds).collect();
        self.then(|mut plan| {
            if windows.most_per_row() > 1 {
                let numbers = (0..windows.most_per_row()).rev().map(|back| vec![lit(back)]).collect();
                plan = plan.cross_join(LogicalPlanBuilder::values(numbers)?.alias("\"#hop\"")?.build()?)?;
            }
            let is_inside =
                if windows.are_even() { time.clone().is_not_null() } else { time.clone().lt(bound(WindowBound::End)) };
            plan.filter(is_inside)?.project(columns)
        })
    }

    /// Runs it as a stream, whatever the [mode](crate::Options::mode), and yields each change as it happens.
    ///
    /// The columns fill the fields of `T` by name. Each `UpdateAfter` follows its `UpdateBefore`. [`Rows`](crate::Rows)
    /// has an example.
    pub async fn changes<T: DeserializeOwned + Send>(
        &self,
    ) -> Result<impl Stream<Item = Result<(ChangeKind, T)>> + Send + Unpin + use<T>> {
        self.typed(Output::of(LogicalPlan::clone(&self.bound))).await
    }

    /// Like [`changes`](Self::changes), for a consumer that keeps one row for each value of the columns `key`.
    ///
    /// If updates are known to keep to that key, `UpdateBefore` is left out.
    pub async fn upserts<T: DeserializeOwned + Send>(
        &self,
        key: &[&str],
    ) -> Result<impl Stream<Item = Result<(ChangeKind, T)>> + Send + Unpin + use<T>> {
        let schema = self.bound.schema();
        let position =
            |name: &&str| Ok(schema.index_of_column(&schema.qualified_field_with_unqualified_name(name)?.into())?);
        let key = Some(key.iter().map(position).collect::<Result<_>>()?);
        self.typed(Output { statement: LogicalPlan::clone(&self.bound), sink: Some("upserts".to_owned()), key }).await
    }

    async fn typed<T: DeserializeOwned + Send>(
        &self,
        output: Output,
    ) -> Result<impl Stream<Item = Result<(ChangeKind, T)>> + Send + Unpin + use<T>> {
        let run = self.environment.pipeline().in_mode(Mode::Stream).prepare_all(vec![output]).await?.remove(0);
        let typed = |ChangeBatch { kinds, rows }| {
            let rows = serde_arrow::from_record_batch::<Vec<T>>(&rows).map_err(Error::conversion::<T>);
            std::future::ready(rows.map(|rows| futures::stream::iter(kinds.into_iter().zip(rows).map(Ok))))
        };
        Ok(run.changes()?.and_then(typed).try_flatten())
    }
}
