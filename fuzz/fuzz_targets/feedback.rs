//! See [`vaterite_fuzz::feedback`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| drop(vaterite_fuzz::feedback(input)));
