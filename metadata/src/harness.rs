//! Times metadata calls on your own providers and plans.
//!
//! ```
//! use std::time::Duration;
//! use vaterite_algebra::{DataType, Plan};
//! use vaterite_metadata::harness::Harness;
//! use vaterite_metadata::{Providers, RowCount, UniqueKeys};
//!
//! let plan = Plan::new();
//! let root = plan.values(&[("n", DataType::Int64)], vec![vec![1.into()]])?.distinct()?.node();
//!
//! let report = Harness::new(&Providers::built_in())
//!     .plan(&plan, root)
//!     .kind(RowCount)
//!     .kind(UniqueKeys)
//!     .time_per_figure(Duration::from_millis(2))
//!     .run()?;
//! println!("{report}");
//! assert_eq!(report.timings.len(), 4);
//! # Ok::<(), vaterite_metadata::Error>(())
//! ```

use std::fmt;
use std::hint::black_box;
use std::time::{Duration, Instant};

use hashbrown::HashSet;
use vaterite_algebra::{NodeId, Plan};

use crate::{Backend, ErrorKind, Host, Kind, Providers, Query, Result};

/// A set of plans and kinds to time, on both back ends. Use a release build.
///
/// Each kind is asked about every node below each root, the root first. *Cold* starts from an emptied
/// memo, and *memoized* from a full one. Dispatchers are compiled before any timing starts.
#[must_use]
pub struct Harness<'p, H: Host = Plan> {
    providers: Providers<H>,
    plans: Vec<(&'p H, NodeId)>,
    kinds: Vec<(&'static str, Box<Prepare<'p, H>>)>,
    time_per_figure: Duration,
}

/// Given a plan and its nodes, makes what asks about them and says how many questions that was.
type Prepare<'p, H> = dyn Fn(&'p H, &[NodeId]) -> Box<Pass<'p, H>> + 'p;
type Pass<'p, H> = dyn Fn(&Query<'p, H>) -> Result<usize> + 'p;

/// What a [`Harness`] measured. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// One for each kind and back end.
    pub timings: Vec<Timing>,
}

/// The cost of one kind on one back end. Each figure is the median of many laps.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The name of the kind.
    pub kind: &'static str,
    /// The back end that was really in use.
    pub backend: Backend,
    /// The calls in one lap: one for each node that was asked about.
    pub calls: usize,
    /// Nanoseconds for each of those from an emptied memo, with all the calls that handlers make.
    pub cold_nanos: f64,
    /// Nanoseconds for each of those from a full memo.
    pub memoized_nanos: f64,
}

impl<'p, H: Host> Harness<'p, H> {
    /// A harness for `providers`, without plans or kinds.
    pub fn new(providers: &Providers<H>) -> Self {
        Self {
            providers: providers.clone(),
            plans: Vec::new(),
            kinds: Vec::new(),
            time_per_figure: Duration::from_millis(200),
        }
    }

    /// Adds the nodes of `plan` from `root` down.
    pub fn plan(mut self, plan: &'p H, root: NodeId) -> Self {
        self.plans.push((plan, root));
        self
    }

    /// Adds a kind without arguments.
    pub fn kind<K: Kind<Args = ()>>(self, kind: K) -> Self {
        self.kind_with(kind, |_, _| Some(()))
    }

    /// Adds a kind, with the arguments to ask each node. A node for which they are `None` is left out.
    pub fn kind_with<K: Kind>(mut self, kind: K, args: impl Fn(&H, NodeId) -> Option<K::Args> + 'p) -> Self {
        let prepare = move |plan: &'p H, nodes: &[NodeId]| -> Box<Pass<'p, H>> {
            let questions: Vec<_> = nodes.iter().filter_map(|&node| Some((node, args(plan, node)?))).collect();
            Box::new(move |query| {
                for (node, args) in &questions {
                    black_box(query.ask(kind, *node, args.clone())?);
                }
                Ok(questions.len())
            })
        };
        self.kinds.push((K::NAME, Box::new(prepare)));
        self
    }

    /// How long to spend on each figure: 200 ms unless set.
    pub fn time_per_figure(self, time_per_figure: Duration) -> Self {
        Self { time_per_figure, ..self }
    }

    /// Takes the timings. It fails if a question does.
    pub fn run(&self) -> Result<Report> {
        let nodes = self.plans.iter().map(|&(plan, root)| nodes_below(plan, root)).collect::<Result<Vec<_>>>()?;
        let mut timings = Vec::new();
        for (kind, prepare) in &self.kinds {
            let passes: Vec<_> =
                self.plans.iter().zip(&nodes).map(|(&(plan, _), nodes)| prepare(plan, nodes)).collect();
            for backend in [Backend::Jit, Backend::Portable] {
                let mut queries: Vec<_> =
                    self.plans.iter().map(|&(plan, _)| Query::with_backend(plan, &self.providers, backend)).collect();
                let mut lap = |prepare: fn(&mut Query<'p, H>)| {
                    queries.iter_mut().zip(&passes).try_fold(0, |calls, (query, pass)| {
                        prepare(query);
                        pass(query).map(|asked| calls + asked)
                    })
                };
                let calls = lap(|_| {})?;
                let cold_nanos = self.median_nanos(|| lap(Query::clear))? / calls.max(1) as f64;
                let memoized_nanos = self.median_nanos(|| lap(|_| {}))? / calls.max(1) as f64;
                let backend = queries.first().map_or(backend, Query::backend);
                timings.push(Timing { kind, backend, calls, cold_nanos, memoized_nanos });
            }
        }
        Ok(Report { timings })
    }

    fn median_nanos(&self, mut lap: impl FnMut() -> Result<usize>) -> Result<f64> {
        /// Long enough that reading the clock costs nothing.
        const SHORTEST_BATCH: Duration = Duration::from_micros(100);
        let start = Instant::now();
        let (mut laps, mut samples) = (1u32, Vec::new());
        while samples.is_empty() || start.elapsed() < self.time_per_figure {
            let batch = Instant::now();
            (0..laps).try_for_each(|_| lap().map(drop))?;
            match (batch.elapsed(), laps.checked_mul(2)) {
                (elapsed, Some(more)) if elapsed < SHORTEST_BATCH => laps = more,
                (elapsed, _) => samples.push(elapsed.as_secs_f64() * 1e9 / f64::from(laps)),
            }
        }
        samples.sort_by(f64::total_cmp);
        Ok(samples[samples.len() / 2])
    }
}

fn nodes_below<H: Host>(plan: &H, root: NodeId) -> Result<Vec<NodeId>> {
    let (mut nodes, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![root]);
    while let Some(node) = pending.pop() {
        if node.index() >= plan.node_count() {
            return Err(ErrorKind::UnknownNode(node).into());
        }
        if seen.insert(node) {
            nodes.push(node);
            pending.extend(plan.inputs(node));
        }
    }
    Ok(nodes)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:<24} {:<9} {:>8} {:>13} {:>17}",
            "kind", "back end", "calls", "cold ns/call", "memoized ns/call"
        )?;
        self.timings.iter().try_for_each(|Timing { kind, backend, calls, cold_nanos, memoized_nanos }| {
            writeln!(f, "{kind:<24} {backend:<9} {calls:>8} {cold_nanos:>13.1} {memoized_nanos:>17.1}")
        })
    }
}
