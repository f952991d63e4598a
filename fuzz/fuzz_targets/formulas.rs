//! See [`vaterite_fuzz::formulas`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| drop(vaterite_fuzz::formulas(input)));
