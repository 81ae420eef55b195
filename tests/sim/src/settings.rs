//! The hardware, the cluster and the load that a seed draws.

use std::time::Duration;

use rand::seq::IndexedRandom;

const KIB: u64 = 1 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// Each process runs this far in its turn. It is also the least that bytes take to arrive.
    pub tick: Duration,
    pub max_latency: Duration,
    /// How long a call to the disk may take.
    pub work_millis: u64,
    /// The chance that RocksDB has just flushed when its process dies.
    pub flush_chance: f64,
    /// Nodes 1 to this many found the cluster.
    pub founders: u32,
    pub data_shards: u32,
    /// These two are tiny, so that a short run purges, cleans and sends snapshots.
    pub segment_size: u64,
    pub catch_up_size: u64,
    pub scrub_interval: Duration,
    /// The workload's.
    pub pace: Duration,
    pub largest_body: usize,
    pub captures: bool,
    /// Batches of events lose their producer sequence on the way. No product survives that.
    pub strips_sequences: bool,
}

impl Settings {
    /// The free space that sends may not use.
    pub(crate) fn reserve(&self) -> u64 {
        16 * self.segment_size.max(128 * KIB)
    }

    pub(crate) fn draw() -> Self {
        Self {
            tick: Duration::from_millis(one_of(&[2, 3, 5])),
            max_latency: Duration::from_millis(one_of(&[0, 5, 10, 25])),
            work_millis: one_of(&[0, 2, 5, 15]),
            flush_chance: 0.2,
            founders: 3,
            data_shards: one_of(&[1, 1, 1, 2]),
            segment_size: one_of(&[32, 64, 256]) * KIB,
            catch_up_size: one_of(&[2, 16, 64, 1024]) * KIB,
            scrub_interval: Duration::from_secs(one_of(&[3, 86_400])),
            pace: Duration::from_millis(one_of(&[300, 450, 600])),
            largest_body: one_of(&[100, 8 << 10, 100 << 10]),
            captures: rand::random(),
            strips_sequences: false,
        }
    }
}

pub(crate) fn one_of<T: Copy>(choices: &[T]) -> T {
    *choices.choose(&mut rand::rng()).expect("there is a choice")
}
