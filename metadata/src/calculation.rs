//! Formulas over plain numbers, which are compiled once they are hot.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use once_cell::sync::OnceCell;
use vaterite_jit::{self as jit, CompiledCalculation};

use crate::dispatcher::HOT_QUESTIONS;
use crate::{Backend, Error, Formula, Result};

/// `RESULTS` formulas as one function of `ARGUMENTS` numbers, for a value that is more than one number.
///
/// What the formulas have in common is computed once. NaN stands for unknown, and results are not held to any range.
///
/// ```
/// use vaterite_metadata::{Backend, Calculation, Formula};
///
/// let pages = || (Formula::argument(0) / 4096.0).ceil();
/// let reading = Calculation::new([pages(), pages() * Formula::argument(1)])?;
/// assert_eq!(reading.evaluate(&[10_000.0, 0.5], Backend::Auto), [3.0, 1.5]);
/// # Ok::<(), vaterite_metadata::Error>(())
/// ```
pub struct Calculation<const ARGUMENTS: usize, const RESULTS: usize> {
    interpreted: jit::Calculation<ARGUMENTS, RESULTS>,
    /// It holds `None` if no code can be had.
    compiled: OnceCell<Option<CompiledCalculation<ARGUMENTS, RESULTS>>>,
    evaluations: AtomicU64,
}

impl<const ARGUMENTS: usize, const RESULTS: usize> Calculation<ARGUMENTS, RESULTS> {
    /// It fails if a formula reads anything but the [arguments](Formula::argument), or if those, the constants and
    /// the distinct operations are more than 128. More than 32 arguments do not compile.
    pub fn new(formulas: [Formula; RESULTS]) -> Result<Self> {
        let formulas = formulas.into_iter().map(Formula::over_arguments).collect::<Result<Vec<_>>>()?;
        let formulas = formulas.as_array().expect("none was left out");
        let interpreted = jit::Calculation::new(formulas).map_err(Error::limit)?;
        Ok(Self { interpreted, compiled: OnceCell::new(), evaluations: AtomicU64::new(0) })
    }

    /// The result of each formula. It is the same on every back end.
    #[inline]
    pub fn evaluate(&self, arguments: &[f64; ARGUMENTS], backend: Backend) -> [f64; RESULTS] {
        match self.code_for(backend) {
            Some(code) => code.evaluate(arguments),
            None => self.interpreted.evaluate(arguments),
        }
    }

    /// Whether it has machine code yet.
    pub fn is_compiled(&self) -> bool {
        self.compiled.get().is_some_and(Option::is_some)
    }

    #[inline]
    fn code_for(&self, backend: Backend) -> Option<&CompiledCalculation<ARGUMENTS, RESULTS>> {
        match (backend, self.compiled.get()) {
            (Backend::Portable, _) => None,
            (_, Some(code)) => code.as_ref(),
            (Backend::Auto, None) if !self.is_hot_after_one_more() => None,
            (_, None) => self.compiled.get_or_init(|| self.compile()).as_ref(),
        }
    }

    fn is_hot_after_one_more(&self) -> bool {
        // A count that another thread overwrites only delays compiling, and an atomic addition would cost more.
        let count = self.evaluations.load(Ordering::Relaxed) + 1;
        self.evaluations.store(count, Ordering::Relaxed);
        count >= HOT_QUESTIONS
    }

    #[cold]
    fn compile(&self) -> Option<CompiledCalculation<ARGUMENTS, RESULTS>> {
        let compiled = CompiledCalculation::compile(&self.interpreted);
        match &compiled {
            Ok(_) => tracing::debug!("compiled a calculation"),
            Err(reason) if !reason.is_lasting() => tracing::warn!("{reason}; a calculation stays interpreted"),
            Err(_) => {}
        }
        compiled.ok()
    }
}

impl<const ARGUMENTS: usize, const RESULTS: usize> fmt::Debug for Calculation<ARGUMENTS, RESULTS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calculation").field("is_compiled", &self.is_compiled()).finish_non_exhaustive()
    }
}
