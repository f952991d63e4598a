//! See [`vaterite_fuzz::sql`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| drop(vaterite_fuzz::sql(input)));
