//! Finds the events that a later one with the same key replaces, in bounded memory and linear time.
//!
//! Keys are hashed and dealt into buckets, which spill to disk. Each bucket is then small enough for a
//! hash map. The hash has 128 bits and a secret seed, so keys collide neither by chance nor by design.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use roaring::RoaringTreemap;
use siphasher::sip128::SipHasher13;
use tempfile::{SpooledTempFile, spooled_tempfile_in};
use tercet_model::Offset;

const EVENTS_PER_BUCKET: u64 = 400_000;
/// Each is an open file.
const MAX_BUCKETS: u64 = 512;
/// For all buckets together.
const BYTES_IN_MEMORY: usize = 4 << 20;

type Hash = [u8; 16];

pub(super) struct Keys {
    hasher: SipHasher13,
    buckets: Vec<BufWriter<SpooledTempFile>>,
}

impl Keys {
    /// For up to about `events`. Its files in `folder` have no names, so nothing outlasts it.
    pub(super) fn new(folder: &Path, events: u64) -> Self {
        let count = events.div_ceil(EVENTS_PER_BUCKET).clamp(1, MAX_BUCKETS) as usize;
        let bucket = |_| BufWriter::new(spooled_tempfile_in(BYTES_IN_MEMORY / count, folder));
        Self {
            hasher: SipHasher13::new_with_key(&rand::random()),
            buckets: (0..count).map(bucket).collect(),
        }
    }

    /// Offsets must rise.
    pub(super) fn add(&mut self, key: &[u8], offset: Offset) -> io::Result<()> {
        let hash = self.hasher.hash(key);
        let index = hash.h1 as usize % self.buckets.len();
        self.buckets[index].write_all(&hash.as_bytes())?;
        self.buckets[index].write_all(&offset.to_le_bytes())
    }

    pub(super) fn superseded(self) -> io::Result<RoaringTreemap> {
        let (mut superseded, mut newest) = (RoaringTreemap::new(), HashMap::new());
        for bucket in self.buckets {
            let mut records = BufReader::new(bucket.into_inner()?);
            records.rewind()?;
            while !records.fill_buf()?.is_empty() {
                let (mut hash, mut offset) = (Hash::default(), [0; 8]);
                records.read_exact(&mut hash)?;
                records.read_exact(&mut offset)?;
                superseded.extend(newest.insert(hash, Offset::from_le_bytes(offset)));
            }
            newest.clear();
        }
        Ok(superseded)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn superseded(keys: &[String], expected_events: u64) -> Vec<Offset> {
        let mut all = Keys::new(&std::env::temp_dir(), expected_events);
        (0..).zip(keys).for_each(|(offset, key)| all.add(key.as_bytes(), offset).unwrap());
        all.superseded().unwrap().into_iter().collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn exactly_the_last_event_of_each_key_stays(keys in vec("[a-c]{0,3}", 0..100), buckets in 0..9u64) {
            let has_successor = |&offset: &Offset| keys[offset as usize + 1..].contains(&keys[offset as usize]);
            let expected: Vec<_> = (0..keys.len() as Offset).filter(has_successor).collect();
            prop_assert_eq!(superseded(&keys, buckets * EVENTS_PER_BUCKET), expected);
        }
    }

    #[test]
    fn buckets_that_spill_to_disk_lose_nothing() {
        let keys: Vec<_> = (0..200_000).map(|number| (number % 150_000).to_string()).collect();
        assert_eq!(superseded(&keys, 3 * EVENTS_PER_BUCKET), Vec::from_iter(0..50_000));
    }
}
