//! Prints the warnings that the libraries log, such as a fallback that no result shows.

use std::fmt::{self, Write};

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::failure::warn;

/// The `tracing` targets to print. Late rows of a stream are left out, since the command counts them itself.
const SOURCES: [&str; 6] = [
    "vaterite_jit",
    "vaterite_metadata",
    "vaterite_files",
    "vaterite_sql",
    "vaterite_statistics::sample",
    "vaterite_stream::idle",
];

pub(crate) fn show() {
    // It fails only if there is a subscriber already.
    let _ = tracing::subscriber::set_global_default(Warnings);
}

struct Warnings;

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && *metadata.level() <= Level::WARN
            && SOURCES.iter().any(|source| metadata.target().starts_with(source))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::WARN)
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = Line(String::new());
        event.record(&mut line);
        warn(line.0);
    }

    // No span is enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

/// The message, which is an event's first field, and then the others by name.
struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // Writing to a string cannot fail.
        let _ = match field.name() {
            "message" => write!(self.0, "{value:?}"),
            name => write!(self.0, "; {name}: {value:?}"),
        };
    }
}
