//! A named set of handlers.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use vaterite_algebra::{ClassId, Exchange, Hint, Operator, Plan, Sort};
use vaterite_jit::{Amendment, Callback, MemoTableId, Step, Word};

use crate::erased::{ErasedKind, as_number};
use crate::family::Kinds;
use crate::formula::BoundFormula;
use crate::handler::{Binder, amender, binder};
use crate::query::Hosted;
use crate::{Answer, Call, ErrorKind, Estimate, Formula, Handler, Host, Kind, Result};

/// A named set of handlers, for any kinds and classes. Put it in a chain of [`Providers`](crate::Providers).
///
/// A handler for a class serves its sub-classes too. The handlers of the nearest class are tried
/// first, in the order in which they were added, until one does not decline.
///
/// Prefer the declarative methods where they can say it: those handlers become part of the dispatcher's
/// machine code, while a Rust handler is a call out of it.
#[must_use]
pub struct Provider<H: Host = Plan> {
    name: Arc<str>,
    pub(crate) entries: Vec<Entry<H>>,
}

pub(crate) struct Entry<H: Host> {
    pub(crate) kind: ErasedKind,
    pub(crate) class: ClassId,
    action: Action<H>,
    /// Whether it has answered yet, if that is to be reported.
    answered: Option<Arc<AtomicBool>>,
    /// What a file calls its kind, and where that declares it, with which guards.
    declaration: Option<(&'static str, String)>,
}

/// A handler that has not answered any question. It displays as a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IdleHandler {
    /// The name of its provider.
    pub provider: String,
    /// The name of its kind.
    pub kind: &'static str,
    /// The class that it was added for.
    pub class: ClassId,
    /// If it is from a file: its line, and its guards.
    pub declaration: Option<String>,
}

impl fmt::Display for IdleHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { provider, kind, class, declaration } = self;
        let declaration = declaration.as_ref().map_or_else(String::new, |it| format!(" ({it})"));
        write!(f, "{provider}: the handler of `{kind}` for `{class}`{declaration} never answered")
    }
}

impl<H: Host> Entry<H> {
    /// The kinds that its formula reads.
    pub(crate) fn kinds_read(&self) -> &[ErasedKind] {
        match &self.action {
            Action::Formula(bound) | Action::Interpreted(bound, _) | Action::Figure(bound, _) => &bound.kinds,
            _ => &[],
        }
    }

    /// What a dispatcher runs for it, if its kind has this memo `table`.
    pub(crate) fn step(&self, table: MemoTableId, kinds: &mut Kinds) -> Step<Hosted<H>> {
        let mut link = |bound| kinds.link(bound).setting(self.answered.clone());
        match &self.action {
            Action::Constant(word) => Step::Constant(*word),
            Action::SameAsInput => Step::SameAsInput,
            Action::SameAsInputUnless(field) => Step::SameAsInputUnless(*field),
            Action::Rust(bind) => Step::Call(bind(table, self.answered.clone())),
            Action::Formula(bound) => Step::Formula(link(bound), bound.source as u32),
            Action::Interpreted(bound, interpret) => Step::Call(interpret(link(bound))(table, None)),
            Action::Figure(bound, callbacks) => {
                let [read, write] = callbacks(table);
                Step::Amend(Amendment { read, formula: link(bound), write })
            }
        }
    }
}

enum Action<H: Host> {
    Constant(Word),
    SameAsInput,
    SameAsInputUnless(u32),
    Formula(BoundFormula),
    Rust(Box<Binder<H>>),
    /// A formula, and what makes the Rust handler that interprets it, once a chain has given it memo tables.
    Interpreted(BoundFormula, Box<dyn Fn(vaterite_jit::Formula) -> Box<Binder<H>> + Send + Sync>),
    /// A formula for a [`Figure`], and what makes the callbacks that read and write that.
    Figure(BoundFormula, Box<Amender<H>>),
}

type Amender<H> = dyn Fn(MemoTableId) -> [Callback<Hosted<H>>; 2] + Send + Sync;

/// One number within the values of a kind.
pub(crate) struct Figure<K: Kind> {
    pub(crate) read: Box<ReadFigure<K>>,
    pub(crate) write: Box<WriteFigure<K>>,
}

type ReadFigure<K> = dyn Fn(&<K as Kind>::Value, &<K as Kind>::Args) -> f64 + Send + Sync;
type WriteFigure<K> = dyn Fn(<K as Kind>::Value, &<K as Kind>::Args, f64) -> <K as Kind>::Value + Send + Sync;

impl<H: Host> Provider<H> {
    /// A provider without handlers, for another optimizer's nodes.
    pub fn for_host(name: &str) -> Self {
        Self { name: name.into(), entries: Vec::new() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn with<K: Kind>(mut self, class: ClassId, action: Action<H>) -> Self {
        let can_decline = !matches!(action, Action::Constant(_) | Action::SameAsInput | Action::SameAsInputUnless(_));
        let answered = can_decline.then(Arc::default);
        self.entries.push(Entry { kind: ErasedKind::of::<K>(), class, action, answered, declaration: None });
        self
    }

    /// Keeps the handlers that it has so far out of [`Providers::idle_handlers`](crate::Providers::idle_handlers).
    /// That suits a library, of whose handlers each plan needs only some.
    pub fn unwatched(mut self) -> Self {
        self.entries.iter_mut().for_each(|entry| entry.answered = None);
        self
    }

    /// Says where a file declares the last handler.
    pub(crate) fn declared_at(mut self, kind: &'static str, place: &str) -> Self {
        self.entries.last_mut().into_iter().for_each(|entry| entry.declaration = Some((kind, place.to_owned())));
        self
    }

    pub(crate) fn idle_handlers(&self) -> impl Iterator<Item = IdleHandler> {
        let is_idle = |entry: &&Entry<H>| entry.answered.as_ref().is_some_and(|it| !it.load(Ordering::Relaxed));
        self.entries.iter().filter(is_idle).map(|entry| IdleHandler {
            provider: self.name().to_owned(),
            kind: entry.declaration.as_ref().map_or(entry.kind.name, |(kind, _)| kind),
            class: entry.class,
            declaration: entry.declaration.as_ref().map(|(_, place)| place.clone()),
        })
    }

    /// Adds a [`Handler`] of the kind `K` for the class `C`.
    pub fn handler<K: Kind, C: Operator>(self, handler: impl Handler<K, C, H>) -> Self {
        self.on::<K, C>(move |operator, call| handler.answer(operator, call))
    }

    /// Adds a closure as the handler of the kind `K` for the class `C`.
    pub fn on<K: Kind, C: Operator>(
        self,
        handler: impl Fn(&C, &Call<'_, K, H>) -> Answer<K> + Send + Sync + 'static,
    ) -> Self {
        self.on_class::<K>(ClassId::of::<C>(), move |call| match call.plan().operator::<C>(call.node()) {
            Some(operator) => handler(operator, call),
            None => Err(ErrorKind::WrongClass { node: call.node(), class: C::NAME }.into()),
        })
    }

    /// Declares that, for the class `C`, the answer is that of the first input.
    pub fn same_as_input<K: Kind, C: Operator>(self) -> Self {
        self.class_same_as_input::<K>(ClassId::of::<C>())
    }

    /// Declares that, for the class `C`, the answer is `value`.
    pub fn constant<K: Kind<Value: Send + Sync>, C: Operator>(self, value: K::Value) -> Self {
        self.class_constant::<K>(ClassId::of::<C>(), value)
    }

    /// Declares that, for the class `C`, the answer is [`Kind::unknown`], whatever the rest of the chain knows.
    pub fn unknown<K: Kind, C: Operator>(self) -> Self {
        self.with::<K>(ClassId::of::<C>(), Action::Constant(ErasedKind::of::<K>().unknown))
    }

    /// Declares a formula for the class `C`. It fails if the formula reads a field that the class lacks.
    pub fn formula<K: Kind<Value = Estimate>, C: Operator>(self, formula: Formula) -> Result<Self> {
        self.class_formula::<K>(ClassId::of::<C>(), formula)
    }

    /// As [`Provider::on`], for a class given by its id. The handler finds the node through its call.
    pub fn on_class<K: Kind>(
        self,
        class: ClassId,
        handler: impl Fn(&Call<'_, K, H>) -> Answer<K> + Send + Sync + 'static,
    ) -> Self {
        self.with::<K>(class, Action::Rust(binder(handler)))
    }

    /// As [`Provider::same_as_input`], for a class given by its id.
    pub fn class_same_as_input<K: Kind>(self, class: ClassId) -> Self {
        self.with::<K>(class, Action::SameAsInput)
    }

    /// As [`Provider::constant`], for a class given by its id.
    pub fn class_constant<K: Kind<Value: Send + Sync>>(self, class: ClassId, value: K::Value) -> Self {
        match as_number::<K>(&value) {
            Some(word) => self.with::<K>(class, Action::Constant(word)),
            None => self.on_class::<K>(class, move |_| Ok(Some(value.clone()))),
        }
    }

    /// As [`Provider::formula`], for a class given by its id.
    pub fn class_formula<K: Kind<Value = Estimate>>(self, class: ClassId, formula: Formula) -> Result<Self> {
        const { assert!(matches!(K::NATURE, crate::Nature::Estimate), "a formula cannot state a fact") };
        Ok(self.with::<K>(class, Action::Formula(formula.bind(class)?)))
    }

    /// Declares a formula for the questions whose arguments are `wanted`. Generated code cannot see those.
    pub(crate) fn class_formula_if<K: Kind<Value = Estimate>>(
        self,
        class: ClassId,
        formula: Formula,
        wanted: impl Fn(&H, &K::Args) -> bool + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let interpret = move |formula: vaterite_jit::Formula| {
            let wanted = wanted.clone();
            binder::<K, H>(move |call| {
                if !wanted(call.plan(), &call.args()) {
                    return Ok(None);
                }
                let number = call.evaluate(&formula, || Ok(call.rest()?.raw()))?;
                Ok(number.map(|number| Estimate::new(number, crate::Source::Hint)))
            })
        };
        Ok(self.with::<K>(class, Action::Interpreted(formula.bind(class)?, Box::new(interpret))))
    }

    /// Declares a formula for one number within what the rest of the chain answers.
    pub(crate) fn class_figure<K: Kind>(
        self,
        class: ClassId,
        formula: Formula,
        figure: Arc<Figure<K>>,
    ) -> Result<Self> {
        let callbacks = move |table| amender::<K, H>(table, &figure);
        Ok(self.with::<K>(class, Action::Figure(formula.bind(class)?, Box::new(callbacks))))
    }

    /// A formula of ours, which may also state a bound. The tests build every one of them.
    pub(crate) fn built_in_formula<K: Kind, C: Operator>(self, formula: Formula, source: crate::Source) -> Self {
        let class = ClassId::of::<C>();
        let formula = formula.with_source(source).bind(class).expect("a built-in formula reads declared fields");
        self.with::<K>(class, Action::Formula(formula))
    }
}

impl Provider {
    /// A provider without handlers, for the nodes of a [`Plan`].
    pub fn new(name: &str) -> Self {
        Self::for_host(name)
    }

    /// Declares that the answer is that of the input for the classes that return the very rows they get.
    pub(crate) fn same_for_the_same_rows<K: Kind>(self) -> Self {
        self.same_as_input::<K, Sort>().same_as_input::<K, Exchange>().same_as_input::<K, Hint>()
    }

    /// Declares that the answer is that of the first input where the class's numeric `field` is 0.
    pub(crate) fn same_as_input_unless<K: Kind, C: Operator>(self, field: &str) -> Self {
        let class = ClassId::of::<C>();
        let position = class.fields().iter().position(|known| **known == *field);
        self.with::<K>(
            class,
            Action::SameAsInputUnless(position.expect("a built-in handler reads a declared field") as u32),
        )
    }
}

impl<H: Host> fmt::Debug for Provider<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").field("name", &self.name).field("handlers", &self.entries.len()).finish()
    }
}
