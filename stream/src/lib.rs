//! Stream operators and their state, on Arrow batches.
//!
//! This crate implements the streams of `vaterite-datafusion`, which is what users want. It is no interface of its
//! own: that crate pins its exact version.
//!
//! A job runs in *rounds*. In each, its [`Clock`] takes one batch from one source, and every partition of every
//! operator gets exactly one message from each input and sends exactly one on: the changes that this batch has caused,
//! which may be none, and the watermark. Partitions work on different rounds at the same time, but never mix them. So:
//!
//! - After each round, the changes so far add up to the answer over the input so far. No reader sees a state between.
//! - A row that a round takes back was there before that round.
//! - The changes do not depend on the timing of threads, and bounded queues cannot deadlock.
//!
//! | File | Job |
//! |---|---|
//! | `changes`, `time` | What flows between operators |
//! | `exec` | The operators as DataFusion's, and running one partition of one |
//! | `clock`, `feed`, `idle` | Reading the sources, and their watermarks |
//! | `exchange` | Moving rounds between partitions, and to several readers |
//! | `calc/`, `aggregate/`, `join/`, `top_n/`, `held_error`, `sink` | The operators |
//! | `windows` | What waits for its window to close |
//! | `keys`, `state` | Values as they are compared; rows as bytes, and their time to live |

#![doc(hidden)]
#![forbid(unsafe_code)]

mod aggregate;
mod calc;
mod changes;
mod clock;
mod exchange;
mod exec;
mod feed;
mod held_error;
mod idle;
mod join;
mod keys;
mod sink;
mod state;
mod time;
mod top_n;
mod windows;

pub use aggregate::{AggregateCall, AggregateSpec, Retractions};
pub use calc::{Calc, Evaluation};
pub use changes::Changes;
pub use clock::{Clock, Control};
pub use exchange::{Routing, of_panic};
pub use exec::StreamExec;
pub use feed::EventTime;
pub use join::{IntervalSpec, JoinKey, JoinSpec, Retention};
pub use time::{Time, TimeSource};
pub use top_n::{Ties, TopNSpec};
pub use windows::WindowSpec;
