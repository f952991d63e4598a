//! Sets of a graph's relations.

use smallvec::{SmallVec, smallvec};

/// A set of positions. The first 64 need no allocation.
#[derive(Clone, Debug, Default)]
pub(super) struct Relations(SmallVec<[u64; 1]>);

impl Relations {
    /// The members, all of which must be below 64.
    pub(super) fn bits(&self) -> u64 {
        self.word(0)
    }

    pub(super) fn from_bits(bits: u64) -> Self {
        Self(smallvec![bits])
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at).copied().unwrap_or(0)
    }

    pub(super) fn contains(&self, relation: usize) -> bool {
        self.word(relation / 64) >> (relation % 64) & 1 == 1
    }

    pub(super) fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        Self((0..self.0.len().max(other.0.len())).map(|at| self.word(at) | other.word(at)).collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.0.iter().enumerate().flat_map(|(at, &word)| members(word).map(move |bit| 64 * at + bit))
    }
}

impl FromIterator<usize> for Relations {
    fn from_iter<I: IntoIterator<Item = usize>>(relations: I) -> Self {
        let mut set = Self::default();
        for relation in relations {
            set.0.resize(set.0.len().max(relation / 64 + 1), 0);
            set.0[relation / 64] |= 1 << (relation % 64);
        }
        set
    }
}

/// The positions of the bits that are set, in ascending order.
pub(super) fn members(bits: u64) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(bits), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

/// Sets that only ever merge, each named by one of its members.
pub(super) struct Partition(Vec<usize>);

impl Partition {
    pub(super) fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    pub(super) fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// Lets the set of `kept` take in that of `gone`, and says whether they were two.
    pub(super) fn merge(&mut self, kept: usize, gone: usize) -> bool {
        let (kept, gone) = (self.find(kept), self.find(gone));
        self.0[gone] = kept;
        kept != gone
    }

    /// The names of the sets that `members` are in, without repeats.
    pub(super) fn sets_of(&mut self, members: &[usize]) -> SmallVec<[usize; 2]> {
        let mut sets = SmallVec::new();
        for &member in members {
            let set = self.find(member);
            if !sets.contains(&set) {
                sets.push(set);
            }
        }
        sets
    }
}
