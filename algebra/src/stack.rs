//! Recursion that does not overflow the stack.

/// The stack size that one level of recursion may use, unoptimized frames included.
const RED_ZONE_BYTES: usize = 256 * 1024;
const SEGMENT_BYTES: usize = 4 * 1024 * 1024;

/// Runs `step`, in a fresh stack segment if this one is nearly full.
///
/// Every recursion over a plan or an expression wraps its body in this, so depth is no error.
#[inline]
pub fn with_stack<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(RED_ZONE_BYTES, SEGMENT_BYTES, step)
}
