//! Which member owns which partition, and how that is kept even.
//!
//! A partition is never taken from a live member unasked. The member is told to release it, and the
//! next owner begins only after that, or after [`RELEASE_TIMEOUT`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use minicbor::{Decode, Encode};
use tercet_model::limits::RELEASE_TIMEOUT;
use tercet_model::{PartitionId, Timestamp};

use crate::Stamp;

#[derive(Clone, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Roster {
    /// In the order in which they joined, each with the version of its assignment.
    #[n(0)]
    pub members: Vec<(u64, u64)>,
    /// By partition.
    #[n(1)]
    claims: Vec<Option<Claim>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Claim {
    #[n(0)]
    pub owner: u64,
    #[n(1)]
    pub epoch: u64,
    /// Set once the owner has been told to release the partition.
    #[n(2)]
    pub release_by: Option<Timestamp>,
}

impl Roster {
    pub(super) fn claim(&self, id: PartitionId) -> Option<Claim> {
        *self.claims.get(id as usize)?
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = (PartitionId, Claim)> {
        (0..).zip(&self.claims).filter_map(|(id, claim)| Some((id, (*claim)?)))
    }

    pub(super) fn grow(&mut self, partition_count: u32) {
        self.claims.resize(self.claims.len().max(partition_count as usize), None);
    }

    pub(super) fn end_claims(&mut self, ends: impl Fn(PartitionId, Claim) -> bool) {
        for (id, claim) in (0..).zip(&mut self.claims) {
            claim.take_if(|claim| ends(id, *claim));
        }
    }

    /// Fences the owner's checkpoints. It keeps the partition, unless it was to release it anyway.
    pub(super) fn begin_epoch(&mut self, id: PartitionId, stamp: Stamp) {
        if let Some(claim) = self.claims.get_mut(id as usize) {
            let kept = claim.filter(|claim| claim.release_by.is_none());
            *claim = kept.map(|claim| Claim { epoch: stamp.index, ..claim });
        }
    }

    /// Asks members for what they hold above their share, and hands out what is free.
    pub(super) fn balance(&mut self, Stamp { index, now, .. }: Stamp) {
        let mut kept = BTreeMap::<u64, Vec<usize>>::new();
        for (id, claim) in self.claims().filter(|(_, claim)| claim.release_by.is_none()) {
            kept.entry(claim.owner).or_default().push(id as usize);
        }
        // The larger shares go to those who have the most, so that the fewest partitions move.
        let mut ranked: Vec<_> =
            self.members.iter().map(|(id, _)| (*id, kept.remove(id).unwrap_or_default())).collect();
        ranked.sort_by_key(|(_, kept)| Reverse(kept.len()));

        let (partitions, members) = (self.claims.len(), ranked.len());
        let mut neediest = BinaryHeap::new();
        for (rank, (member, kept)) in ranked.into_iter().enumerate() {
            let share = partitions / members + usize::from(rank < partitions % members);
            for &surplus in kept.iter().skip(share) {
                let release_by = Some(now + RELEASE_TIMEOUT);
                self.claims[surplus] = self.claims[surplus].map(|it| Claim { release_by, ..it });
            }
            neediest.extend((kept.len()..share).map(|held| Reverse((held, rank, member))));
        }
        for free in self.claims.iter_mut().filter(|claim| claim.is_none()) {
            let Some(Reverse((_, _, owner))) = neediest.pop() else { break };
            *free = Some(Claim { owner, epoch: index, release_by: None });
        }
    }

    /// Gives `version` to the members whose assignment differs from what it was `before`, and returns
    /// them.
    pub(super) fn mark_changes(&mut self, before: &Self, version: u64) -> Vec<u64> {
        let ids = 0..self.claims.len() as PartitionId;
        let pairs = ids.map(|id| [before.claim(id), self.claim(id)]);
        let differing = pairs.filter(|[before, after]| before != after).flatten().flatten();
        let mut changed: Vec<_> = differing.map(|claim| claim.owner).collect();
        changed.sort_unstable();
        changed.dedup();
        for (member, known) in &mut self.members {
            if changed.binary_search(member).is_ok() {
                *known = version;
            }
        }
        changed
    }
}
