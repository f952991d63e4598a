//! The hash that feedback files store. A change to it, or to what is hashed, needs a new format version.

/// A 64-bit hash that is the same on every machine and in every release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub u64);

impl Digest {
    pub(super) fn of(text: impl ToString) -> Self {
        text.to_string().bytes().fold(Self::default(), |digest, byte| digest.then(Self(byte.into())))
    }

    /// Of this and `next`, in order. The mixing is that of SplitMix64.
    pub(super) fn then(self, next: Self) -> Self {
        let mut bits = (self.0.rotate_left(23) ^ next.0).wrapping_add(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(bits ^ (bits >> 31))
    }

    /// Of this and `other`, in any order and grouping.
    pub(super) fn beside(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }

    pub(super) fn of_set(members: impl IntoIterator<Item = Self>) -> Self {
        members.into_iter().fold(Self::default(), Self::beside)
    }
}
