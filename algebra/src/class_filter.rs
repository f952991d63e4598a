//! A Bloom filter over a node's class and its ancestors. Most class tests fail, and this answers them at once.

use std::any::TypeId;
use std::hash::{Hash, Hasher};

/// Two bits for an operator's type, and two for each of its ancestors.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ClassFilter(u64);

impl ClassFilter {
    #[inline(always)]
    pub(crate) fn with<C: 'static>(self) -> Self {
        let bits = type_bits(TypeId::of::<C>());
        Self(self.0 | 1 << (bits % 64) | 1 << (bits / 64 % 64))
    }

    #[inline(always)]
    pub(crate) fn may_include<C: 'static>(self) -> bool {
        self.with::<C>().0 == self.0
    }
}

/// A well-spread number for a type. It is a constant, once optimized.
#[doc(hidden)]
#[inline(always)]
pub fn type_bits(type_id: TypeId) -> u64 {
    struct Bits(u64);

    impl Hasher for Bits {
        #[inline(always)]
        fn write_u64(&mut self, bits: u64) {
            self.0 ^= bits;
        }

        fn write(&mut self, bytes: &[u8]) {
            self.0 = bytes.iter().fold(self.0, |bits, &byte| bits.rotate_left(5) ^ u64::from(byte));
        }

        #[inline(always)]
        fn finish(&self) -> u64 {
            self.0
        }
    }

    let mut bits = Bits(0);
    type_id.hash(&mut bits);
    bits.finish()
}
