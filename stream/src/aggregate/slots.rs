//! The number of each group, by its key.

use hashbrown::HashMap;

use super::accumulator::Slot;
use crate::state::Encoded;

/// A key of up to twelve bytes, padded with zeros. No key is the start of another, so that is unambiguous.
type Short = [u32; 3];

/// Most keys are one number or two. With those an entry takes 16 bytes, and more of them stay in the cache.
#[derive(Default)]
pub(super) struct Slots {
    short: HashMap<Short, Slot>,
    long: HashMap<Box<[u8]>, Slot>,
    long_bytes: usize,
    free: Vec<Slot>,
}

const UNKNOWN: Slot = Slot::MAX;

#[inline]
fn short(key: &[u8]) -> Option<Short> {
    let bits = match (key.first_chunk(), key.last_chunk()) {
        _ if key.len() > size_of::<Short>() => return None,
        (Some(&head), Some(&tail)) => {
            u128::from(u64::from_le_bytes(head)) | u128::from(u32::from_le_bytes(tail)) << (8 * (key.len() - 4))
        }
        _ => key.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)),
    };
    Some([bits as u32, (bits >> 32) as u32, (bits >> 64) as u32])
}

impl Slots {
    /// The number of slots, the free ones included.
    pub(super) fn len(&self) -> usize {
        self.short.len() + self.long.len() + self.free.len()
    }

    /// The slot of each of so many `keys`, and the positions at which one is new. A new one is a free one, or else the next.
    pub(super) fn of(&mut self, keys: &Encoded, rows: usize) -> (Vec<Slot>, Vec<usize>) {
        // The look-ups have a loop to themselves, so that the processor waits for many of them at once.
        let packed: Option<Vec<Short>> = (0..rows).map(|position| short(keys.row(position))).collect();
        let mut slots: Vec<Slot> = match packed {
            Some(packed) => packed.iter().map(|key| self.short.get(key).map_or(UNKNOWN, |&slot| slot)).collect(),
            None => (0..rows).map(|position| self.get(keys.row(position)).unwrap_or(UNKNOWN)).collect(),
        };
        let mut new = Vec::new();
        for (position, slot) in slots.iter_mut().enumerate().filter(|(_, slot)| **slot == UNKNOWN) {
            *slot = self.get(keys.row(position)).unwrap_or_else(|| {
                new.push(position);
                self.insert(keys.row(position))
            });
        }
        (slots, new)
    }

    #[inline]
    fn get(&self, key: &[u8]) -> Option<Slot> {
        short(key).map_or_else(|| self.long.get(key), |short| self.short.get(&short)).copied()
    }

    fn insert(&mut self, key: &[u8]) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| self.len() as Slot);
        if let Some(short) = short(key) {
            self.short.insert(short, slot);
        } else {
            self.long.insert(key.into(), slot);
            self.long_bytes += key.len();
        }
        slot
    }

    pub(super) fn remove(&mut self, key: &[u8]) -> Option<Slot> {
        let slot = match short(key) {
            Some(short) => self.short.remove(&short),
            None => self.long.remove(key).inspect(|_| self.long_bytes -= key.len()),
        };
        slot.inspect(|&slot| self.free.push(slot))
    }

    /// It gives the slots that are free now.
    pub(super) fn remove_where(&mut self, is_gone: impl Fn(Slot) -> bool) -> &[Slot] {
        let earlier = self.free.len();
        self.free.extend(self.short.extract_if(|_, slot| is_gone(*slot)).map(|(_, slot)| slot));
        for (key, slot) in self.long.extract_if(|_, slot| is_gone(*slot)) {
            self.long_bytes -= key.len();
            self.free.push(slot);
        }
        &self.free[earlier..]
    }

    pub(super) fn bytes(&self) -> usize {
        self.short.allocation_size()
            + self.long.allocation_size()
            + self.long_bytes
            + self.free.capacity() * size_of::<Slot>()
    }
}

#[cfg(test)]
mod tests {
    use super::short;

    #[test]
    fn a_short_key_is_its_bytes_and_then_zeros() {
        let bytes: Vec<u8> = (1..=13).collect();
        for length in 0..=12 {
            let padded = [&bytes[..length], &[0; 12][length..]].concat();
            assert_eq!(short(&bytes[..length]).unwrap().map(u32::to_le_bytes).concat(), padded);
        }
        assert_eq!(short(&bytes), None);
    }
}
