//! The files of a backup, and the one that lists the others.
//!
//! ```text
//! begun             claims the place
//! shards/3/000017   a part: chunks of the shard's snapshot, each after its length in four bytes
//! manifest          TOML
//! ```

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tercet_model::{ShardId, Timestamp};

pub(crate) const CLAIM: &str = "begun";
pub(crate) const MANIFEST: &str = "manifest";

pub(crate) fn part_name(shard: ShardId, number: u32) -> String {
    format!("shards/{shard}/{number:06}")
}

/// What a backup holds.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Contents {
    pub cluster: String,
    /// The moment that it shows, in milliseconds since 1970.
    pub time: u64,
    /// How many shards of each kind the cluster was founded with.
    pub first_shards: u32,
    /// By id.
    pub shards: Vec<ShardContents>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct ShardContents {
    /// Of the last entry that was applied.
    pub term: u64,
    pub index: u64,
    /// About its size.
    pub bytes: u64,
}

impl Contents {
    pub fn time(&self) -> Timestamp {
        Timestamp(self.time)
    }

    pub fn bytes(&self) -> u64 {
        self.shards.iter().map(|shard| shard.bytes).sum()
    }

    /// The same for the same data, whether it comes from folders or from a backup of them.
    pub(crate) fn fingerprint(&self) -> Vec<u8> {
        let positions = self.shards.iter().flat_map(|shard| [shard.term, shard.index]);
        positions
            .chain([self.time])
            .flat_map(u64::to_le_bytes)
            .chain(self.cluster.bytes())
            .collect()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.shards.len() as u32).map(ShardId)
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Manifest {
    /// By shard, the parts of its last snapshot. Those before them come from readings that broke off,
    /// and only their payloads count.
    pub parts: Vec<Range<u32>>,
    pub contents: Contents,
}
