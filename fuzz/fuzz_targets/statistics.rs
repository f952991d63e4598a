//! See [`vaterite_fuzz::statistics`].

#![no_main]

libfuzzer_sys::fuzz_target!(
    // The hook of libFuzzer aborts even at a panic of Arrow's that the reader catches. One that escapes still aborts.
    init: std::panic::set_hook(Box::new(|_| {})),
    |input: &[u8]| drop(vaterite_fuzz::statistics(input))
);
