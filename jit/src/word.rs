/// An answer as it crosses generated code: a number, or the handle of a value that the runtime stores.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Word {
    /// The number or handle.
    pub value: f64,
    /// A rank. A formula's result has the highest rank among its operands, and 0 means exact.
    pub tag: u32,
}

impl Word {
    /// The top bit, so that generated code can test it together with its other reason to escape.
    pub(crate) const FAILED_TAG: u32 = 1 << 31;
    pub(crate) const DECLINED_TAG: u32 = 1 << 30;

    /// The computation failed. Every caller stops and passes this on.
    pub const FAILED: Self = Self::new(f64::NAN, Self::FAILED_TAG);
    /// From a [`Callback`](crate::Callback): try the next step.
    pub const DECLINED: Self = Self::new(f64::NAN, Self::DECLINED_TAG);

    /// An answer. Ranks must stay below 2^30.
    #[inline]
    pub const fn new(value: f64, tag: u32) -> Self {
        Self { value, tag }
    }

    /// Whether this is [`Word::FAILED`].
    #[inline]
    pub const fn is_failed(self) -> bool {
        self.tag & Self::FAILED_TAG != 0
    }

    /// Whether this is [`Word::DECLINED`].
    #[inline]
    pub const fn is_declined(self) -> bool {
        self.tag == Self::DECLINED_TAG
    }
}
