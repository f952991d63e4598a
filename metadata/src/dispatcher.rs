//! One kind's dispatcher: which handlers serve each class, and the code compiled from that.
//!
//! It starts empty. On a miss, every class registered so far is resolved, and the code is regenerated
//! and published. Only a thread that has missed can wait on the lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use hashbrown::HashMap;
use parking_lot::Mutex;
use vaterite_algebra::ClassId;
use vaterite_jit::{Bounds, Callback, Code, Inlined, MemoTable, MemoTableId, Program, Step};

use crate::erased::ErasedKind;
use crate::family::Kinds;
use crate::query::Hosted;
use crate::{Host, Provider, Query, Range};

/// Interpreting so many questions takes about as much longer than running their code as compiling that takes.
pub(crate) const HOT_QUESTIONS: u64 = 40_000;

/// A handler of this kind, from the provider at position `rank` among those that have any.
struct Link<H: Host> {
    rank: usize,
    class: ClassId,
    step: Step<Hosted<H>>,
}

pub(crate) struct Dispatcher<H: Host> {
    pub(crate) table: MemoTable,
    pub(crate) kind: ErasedKind,
    /// Whether every handler comes from one provider.
    pub(crate) has_one_provider: bool,
    /// Whether every handler in Rust does. Only those can see a question's arguments.
    pub(crate) has_one_rust_provider: bool,
    providers: Vec<Arc<Provider<H>>>,
    links: Vec<Link<H>>,
    /// Those of the lower and the upper bound that hold its answers.
    bounds: [Option<Arc<Self>>; 2],
    /// The questions that were interpreted while it waited to be compiled.
    heat: AtomicU64,
    /// Indexed by class. A class's ancestors never change, so neither does its program.
    programs: boxcar::Vec<Arc<Program<Hosted<H>>>>,
    code: ArcSwapOption<Code<Hosted<H>>>,
    /// Held to resolve or regenerate. Classes with the same key share a program, and so its code.
    shared_programs: Mutex<HashMap<ProgramKey, Arc<Program<Hosted<H>>>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ProgramKey {
    /// Positions in `links`, in the order in which they are tried.
    links: Vec<usize>,
    is_group: bool,
    bounds: Bounds,
    /// The addresses of the programs of the bounds that are inlined.
    inlined: Vec<usize>,
}

/// Code that covers the class asked for, and how long it took if this thread compiled it.
pub(crate) struct Regenerated<H: Host> {
    pub(crate) code: Arc<Code<Hosted<H>>>,
    pub(crate) compile_time: Option<Duration>,
}

impl<H: Host> Dispatcher<H> {
    pub(crate) fn new(
        id: MemoTableId,
        kind: ErasedKind,
        providers: Vec<Arc<Provider<H>>>,
        bounds: [Option<Arc<Self>>; 2],
        kinds: &mut Kinds,
    ) -> Self {
        let mut links = Vec::new();
        for (rank, provider) in providers.iter().enumerate() {
            let own = provider.entries.iter().filter(|entry| entry.kind.type_id == kind.type_id);
            links.extend(own.map(|entry| Link { rank, class: entry.class, step: entry.step(id, kinds) }));
        }
        let in_rust: Vec<_> = links.iter().filter(|link| matches!(link.step, Step::Call(_) | Step::Amend(_))).collect();
        Self {
            has_one_rust_provider: in_rust.windows(2).all(|pair| pair[0].rank == pair[1].rank),
            table: MemoTable::new(id, kind.keying, kind.unknown, kind.range.ceiling()),
            kind,
            has_one_provider: providers.len() == 1,
            providers,
            links,
            bounds,
            heat: AtomicU64::new(0),
            programs: boxcar::Vec::new(),
            code: ArcSwapOption::empty(),
            shared_programs: Mutex::default(),
        }
    }

    pub(crate) fn has_no_handler(&self) -> bool {
        self.links.is_empty()
    }

    /// The program of a class, if it has been resolved.
    #[inline]
    pub(crate) fn program(&self, class: u32) -> Option<&Program<Hosted<H>>> {
        self.programs.get(class as usize).map(|program| &**program)
    }

    pub(crate) fn published(&self) -> Option<Arc<Code<Hosted<H>>>> {
        self.code.load_full()
    }

    /// Counts so many more interpreted questions, and says whether the next ones should run as code.
    pub(crate) fn is_hot_after(&self, questions: u32) -> bool {
        let heat = self.heat.fetch_add(questions.into(), Ordering::Relaxed) + u64::from(questions);
        heat >= HOT_QUESTIONS || self.code.load().is_some()
    }

    /// Resolves every class registered so far.
    pub(crate) fn resolve(&self) {
        self.resolve_locked(&mut self.shared_programs.lock());
    }

    pub(crate) fn code_for(&self, class: u32) -> Result<Regenerated<H>, vaterite_jit::Error> {
        let adopt =
            || self.published().filter(|code| code.covers(class)).map(|code| Regenerated { code, compile_time: None });
        if let Some(current) = adopt() {
            return Ok(current);
        }
        let mut shared_programs = self.shared_programs.lock();
        if let Some(made_meanwhile) = adopt() {
            return Ok(made_meanwhile);
        }
        let start = Instant::now();
        self.resolve_locked(&mut shared_programs);
        let code =
            Arc::new(Code::compile(self.table, self.programs.iter().map(|(_, program)| program.clone()).collect())?);
        self.code.store(Some(code.clone()));
        Ok(Regenerated { code, compile_time: Some(start.elapsed()) })
    }

    fn resolve_locked(&self, shared: &mut HashMap<ProgramKey, Arc<Program<Hosted<H>>>>) {
        for class in ClassId::all().skip(self.programs.count()) {
            let ancestry: Vec<ClassId> = class.ancestry().collect();
            let mut key = self.program_key(&ancestry);
            let inlined = self.inlined_bounds(class, key.bounds);
            key.inlined = inlined.iter().map(|(_, program)| Arc::as_ptr(program).addr()).collect();
            if let Some(program) = shared.get(&key) {
                self.programs.push(program.clone());
            } else {
                let program = Arc::new(self.assemble(&key).with_inlined(inlined));
                self.programs.push(program.clone());
                shared.insert(key, program);
            }
        }
    }

    /// Every row count asks for its bounds, so one function computes all three. Other kinds find them in the memo.
    fn inlined_bounds(&self, class: ClassId, bounds: Bounds) -> Vec<Inlined<Hosted<H>>> {
        let inlined = |bound: &Arc<Self>| {
            if bound.programs.count() <= class.index() {
                bound.resolve();
            }
            let program = bound.programs.get(class.index()).filter(|program| program.is_worth_inlining())?;
            Some((bound.table, program.clone()))
        };
        let is_asked = |bound: &&Arc<Self>| self.kind.range == Range::Rows && bounds.reads(bound.table.id);
        self.bounds.iter().flatten().filter(is_asked).filter_map(inlined).collect()
    }

    /// The handlers that serve a class, in the order in which they are tried, up to one that always answers.
    fn serving(&self, ancestry: &[ClassId]) -> Vec<usize> {
        // A catch-all is written for operators. A group must go on to its members.
        let ancestry = if ancestry.contains(&ClassId::GROUP) { &ancestry[..ancestry.len() - 1] } else { ancestry };
        let distance = |link: &Link<H>| ancestry.iter().position(|&class| class == link.class);
        let mut found: Vec<_> =
            self.links.iter().enumerate().filter_map(|(at, link)| Some((link.rank, distance(link)?, at))).collect();
        found.sort_unstable();
        let mut links: Vec<usize> = found.into_iter().map(|(_, _, at)| at).collect();
        if let Some(last) = links.iter().position(|&at| self.links[at].step.always_answers()) {
            links.truncate(last + 1);
        }
        links
    }

    /// For each handler of the class's program, the name of its provider, and the class that it was added for.
    pub(crate) fn origins(&self, class: ClassId) -> impl Iterator<Item = (&str, ClassId)> {
        let serving = self.serving(&class.ancestry().collect::<Vec<_>>()).into_iter().map(|at| &self.links[at]);
        serving.map(|link| (self.providers[link.rank].name(), link.class))
    }

    fn repeats_input(&self, links: &[usize]) -> bool {
        matches!(*links, [only] if matches!(self.links[only].step, Step::SameAsInput))
    }

    fn is_always_zero(&self, links: &[usize]) -> bool {
        matches!(*links, [only] if matches!(self.links[only].step, Step::Constant(word) if word.value == 0.0))
    }

    fn program_key(&self, ancestry: &[ClassId]) -> ProgramKey {
        let links = self.serving(ancestry);
        let is_group = ancestry.contains(&ClassId::GROUP);
        let bounding = self.bounds.each_ref().map(|bound| {
            let bound = bound.as_ref().map(|bound| (bound, bound.serving(ancestry)));
            // A group asks its members, which may be of any class.
            bound.filter(|(bound, links)| !links.is_empty() || (is_group && !bound.serving(&[ClassId::ANY]).is_empty()))
        });
        // The input's answer is within the input's bounds, so it needs no second look if those are ours too.
        let is_held =
            self.repeats_input(&links) && bounding.iter().flatten().all(|(bound, links)| bound.repeats_input(links));
        // Every estimate is at least 0 anyway.
        let [lower, upper] = bounding;
        let bounding = [lower.filter(|(bound, links)| !bound.is_always_zero(links)), upper];
        let bounds = match bounding.map(|bound| bound.map(|(bound, _)| bound.table.id)) {
            _ if is_held => Bounds::None,
            [None, None] => Bounds::None,
            [Some(lower), None] => Bounds::AtLeast(lower),
            [None, Some(upper)] => Bounds::AtMost(upper),
            [Some(lower), Some(upper)] => Bounds::Between(lower, upper),
        };
        ProgramKey { links, is_group, bounds, inlined: Vec::new() }
    }

    fn assemble(&self, key: &ProgramKey) -> Program<Hosted<H>> {
        let table = self.table.id;
        let name = self.kind.name;
        let mut steps: Vec<_> = key.links.iter().map(|&at| self.links[at].step.clone()).collect();
        if key.is_group {
            steps.push(Step::Call(Callback::new(move |query: &Query<'_, H>, question, _| {
                query.ask_members(table, question)
            })));
        } else if steps.is_empty() {
            // Compiled like any handler, so that the class never misses again.
            steps.push(Step::Call(Callback::new(move |query: &Query<'_, H>, question, _| {
                query.fail(query.no_handler(name, question.node))
            })));
        }
        Program::new(steps, key.bounds)
    }
}
