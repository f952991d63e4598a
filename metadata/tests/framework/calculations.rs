//! Formulas over plain numbers.

use fastrand::Rng;
use vaterite_algebra::Scan;
use vaterite_metadata::{Backend, Calculation, Formula, Provider, RowCount};

use crate::random::{arithmetic, number};

#[test]
fn code_and_interpreter_agree_to_the_bit() {
    let leaf = |rng: &mut Rng| if rng.bool() { Formula::argument(rng.u32(..3)) } else { number(rng).into() };
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let shared = arithmetic(rng, 3, &leaf);
        let formulas = [shared.clone(), shared * arithmetic(rng, 3, &leaf), arithmetic(rng, 5, &leaf)];
        let calculation = Calculation::new(formulas).unwrap();
        for _ in 0..50 {
            let arguments = [(); 3].map(|()| number(rng));
            let bits =
                |backend| calculation.evaluate(&arguments, backend).map(|it| (!it.is_nan()).then(|| it.to_bits()));
            assert_eq!(bits(Backend::Jit), bits(Backend::Portable), "seed {seed}, {arguments:?}");
        }
    }
}

#[cfg(feature = "cranelift")]
#[test]
fn it_is_compiled_once_it_is_hot_and_never_for_the_portable_back_end() {
    let halves = Calculation::new([(Formula::argument(0) / 2.0).floor(), Formula::argument(0).log2()]).unwrap();
    let is_compiled_after = |times, backend| {
        (0..times).for_each(|_| assert_eq!(halves.evaluate(&[1.0], backend), [0.0, 0.0]));
        halves.is_compiled()
    };
    assert!(!is_compiled_after(50_000, Backend::Portable));
    assert!(!is_compiled_after(1000, Backend::Auto));
    assert!(is_compiled_after(50_000, Backend::Auto));
    assert_eq!(halves.evaluate(&[8.0], Backend::Auto), [4.0, 3.0]);
}

#[test]
fn a_formula_reads_either_arguments_or_a_node() {
    for formula in [Formula::argument(1), Formula::field("rows"), Formula::input(RowCount), Formula::rest()] {
        let refusal = Calculation::<1, 1>::new([formula]).unwrap_err().to_string();
        assert!(refusal.contains("a calculation reads"), "{refusal}");
    }
    let refusal = Provider::new("mine").formula::<RowCount, Scan>(Formula::argument(0)).unwrap_err().to_string();
    assert!(refusal.contains("a handler reads an argument"), "{refusal}");
}
