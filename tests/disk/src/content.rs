//! A file's bytes, and which of them a loss of power may take back.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use tercet_store::BLOCK;

const SECTOR: usize = 512;

#[derive(Default)]
pub(crate) struct Content {
    pub bytes: Vec<u8>,
    /// The offsets of the blocks that cannot be read until they are written again.
    pub spoilt: BTreeSet<usize>,
    /// By offset, what each block that was written since the last sync held before.
    overwritten: BTreeMap<usize, Vec<u8>>,
}

impl Content {
    pub(crate) fn write(&mut self, blocks: &[u8], offset: usize) {
        for (block, offset) in blocks.chunks(BLOCK).zip((offset..).step_by(BLOCK)) {
            self.spoilt.remove(&offset);
            let place = &mut self.bytes[offset..][..BLOCK];
            if place != block {
                self.overwritten.entry(offset).or_insert_with(|| place.to_vec());
                place.copy_from_slice(block);
            }
        }
    }

    pub(crate) fn sync(&mut self) {
        self.overwritten.clear();
    }

    /// Takes back none, some or all of the unsynced sectors. Returns whether it took any.
    pub(crate) fn tear(&mut self, rng: &mut SmallRng) -> bool {
        let share_kept = *[0.0, 0.5, 0.9, 1.0].choose(rng).unwrap();
        let mut is_torn = false;
        for (offset, old) in std::mem::take(&mut self.overwritten) {
            for (new, old) in self.bytes[offset..].chunks_mut(SECTOR).zip(old.chunks(SECTOR)) {
                if new != old && !rng.random_bool(share_kept) {
                    new.copy_from_slice(old);
                    is_torn = true;
                }
            }
        }
        is_torn
    }

    /// Takes back all that is unsynced.
    pub(crate) fn revert(&mut self) {
        for (offset, old) in std::mem::take(&mut self.overwritten) {
            self.bytes[offset..][..BLOCK].copy_from_slice(&old);
        }
    }
}
