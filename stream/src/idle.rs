//! Sources that hold back the watermark by their silence.

use std::time::Duration;

use crate::feed::Feed;

/// A source without an idle time is named after so long.
const PATIENCE: Duration = Duration::from_secs(2);

/// Gives each feed that has been silent for `idle_time` the watermark of the others. Without one, it warns.
pub(crate) fn catch_up<'a>(feeds: &mut [Feed], idle_time: Option<Duration>, name_of: impl Fn(usize) -> &'a str) {
    let is_silent = |feed: &Feed| !feed.has_ended() && feed.silence() >= idle_time.unwrap_or(PATIENCE);
    let timed = || feeds.iter().filter(|feed| feed.has_event_time());
    let of_active = timed().filter(|feed| !feed.has_ended() && !is_silent(feed)).map(|feed| feed.watermark).min();
    let Some(others) = of_active.or_else(|| timed().map(|feed| feed.reached).max()) else { return };
    for feed in feeds.iter_mut().filter(|feed| feed.has_event_time() && is_silent(feed) && feed.watermark < others) {
        if idle_time.is_some() {
            feed.watermark = others;
        } else if !std::mem::replace(&mut feed.is_named, true) {
            let name = name_of(feed.source);
            tracing::warn!("`{name}` is silent, and holds back the watermark; --idle-time lets the others go on");
        }
    }
}
