//! What the names in a formula stand for.

use std::any::TypeId;

use vaterite_algebra::ClassId;
use vaterite_jit::Keying;

use super::error::unknown;
use crate::erased::ErasedKind;
use crate::formula::Place;
use crate::{Formula, Memory, OutputBytes, Parallelism, PercentageOriginalRows, PhaseMemory, RowCount, RowWidth};

const SHORT_NAMES: [(&str, &str); 3] = [("rows", "row_count"), ("width", "row_width"), ("bytes", "output_bytes")];
const PLACES: [(&str, Place); 6] = [
    ("self", Place::Own),
    ("input", Place::Input(0)),
    ("left", Place::Input(0)),
    ("right", Place::Input(1)),
    ("sum_of_inputs", Place::Sum),
    ("max_of_inputs", Place::Max),
];

/// What the formula of one handler may read.
pub(super) struct Scope<'a> {
    pub(super) class: ClassId,
    /// The kind that the handler answers.
    pub(super) answered: ErasedKind,
    pub(super) estimates: &'a [ErasedKind],
    /// The kinds that a file may set, which are those and the costs.
    pub(super) settable: &'a [&'a str],
}

impl Scope<'_> {
    pub(super) fn resolve(&self, name: &str) -> Result<Formula, String> {
        let (place, estimate) = match name.split_once('.') {
            None if name == "rest" => return Ok(Formula::rest()),
            None if name == "input_count" => return Ok(Formula::input_count()),
            None if self.class.fields().iter().any(|field| **field == *name) => return Ok(Formula::field(name)),
            None => (Some(Place::Own), name),
            Some((place, estimate)) => (PLACES.iter().find(|it| it.0 == place).map(|it| it.1), estimate),
        };
        let estimate = SHORT_NAMES.iter().find(|it| it.0 == estimate).map_or(estimate, |it| it.1);
        match place.zip(self.estimates.iter().find(|kind| kind.name == estimate)) {
            None if place.is_some() && self.settable.contains(&estimate) => {
                Err(format!("`{estimate}` can be set, but not read; in its own handler, `rest` is its value so far"))
            }
            None => Err(self.unknown(name)),
            Some((_, kind)) if kind.keying != Keying::ByNode => {
                Err(format!("`{name}` cannot be read, since it needs an argument; `rest` is the usual answer"))
            }
            Some((Place::Own, kind)) if rests_on(kind, &self.answered) => Err(format!(
                "`{name}` rests on the `{}` that this formula gives; read `rest`, or an input's as in `input.rows`",
                self.answered.name
            )),
            Some((place, &kind)) => Ok(Formula::estimate(kind, place)),
        }
    }

    fn unknown(&self, name: &str) -> String {
        let readable = self.estimates.iter().filter(|kind| kind.keying == Keying::ByNode).map(|kind| kind.name);
        let estimates: Vec<&str> = SHORT_NAMES.iter().map(|it| it.0).chain(readable).collect();
        let fields = self.class.fields();
        let plain = ["rest", "input_count"].into_iter().chain(fields.iter().map(|field| &**field));
        let plain: Vec<&str> = plain.chain(estimates.iter().copied()).collect();
        let placed = PLACES.iter().flat_map(|(place, _)| estimates.iter().map(move |it| format!("{place}.{it}")));
        let placed: Vec<String> = placed.collect();
        let all = plain.iter().copied().chain(placed.iter().map(String::as_str));
        let nearest = vaterite_algebra::nearest_name(name, all).map(|nearest| vec![nearest]);
        format!("for the class `{}`, {}", self.class, unknown("name", name, nearest.unwrap_or(plain)))
    }
}

/// Whether `read` is `answered`, or is derived from it for the same node. Reading it would then be a cycle.
fn rests_on(read: &ErasedKind, answered: &ErasedKind) -> bool {
    let derived = [
        (TypeId::of::<PercentageOriginalRows>(), TypeId::of::<RowCount>()),
        (TypeId::of::<OutputBytes>(), TypeId::of::<RowCount>()),
        (TypeId::of::<OutputBytes>(), TypeId::of::<RowWidth>()),
        (TypeId::of::<Parallelism>(), TypeId::of::<OutputBytes>()),
        (TypeId::of::<Memory>(), TypeId::of::<OutputBytes>()),
        (TypeId::of::<PhaseMemory>(), TypeId::of::<Memory>()),
    ];
    let mut pending = vec![read.type_id];
    while let Some(kind) = pending.pop() {
        if kind == answered.type_id {
            return true;
        }
        pending.extend(derived.iter().filter(|it| it.0 == kind).map(|it| it.1));
    }
    false
}
