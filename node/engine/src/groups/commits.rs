//! Checkpoints that come from Kafka's consumers, whose coordinator lies on another shard.

use minicbor::{Decode, Encode};
use tercet_model::{Offset, PartitionId, Result, Timestamp};

use super::{Change, GroupKey, checkpoint};
use crate::{Table, keys};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Commit {
    #[n(0)]
    pub partition: PartitionId,
    #[n(1)]
    pub next_offset: Offset,
    /// The consumer's own text.
    #[n(2)]
    pub note: String,
}

/// The checkpoint, with its note if it is a [`Commit`]'s.
pub fn committed(
    table: &dyn Table,
    group: GroupKey,
    id: PartitionId,
) -> Result<Option<(Offset, Option<String>)>> {
    let Some(offset) = checkpoint(table, group, id)? else { return Ok(None) };
    let last = keys::commit(group, id).get(table)?.filter(|(_, last)| last.next_offset == offset);
    Ok(Some((offset, last.map(|(_, last)| last.note))))
}

impl Change<'_> {
    pub(super) fn commit(
        &mut self,
        partition_count: u32,
        allowed: Timestamp,
        commits: Vec<Commit>,
    ) -> Result<()> {
        let mut current = Vec::new();
        for commit in commits {
            // One that was held up on its way must not undo that of the partition's next owner.
            let last = keys::commit(self.group, commit.partition).get(self.table)?;
            current.extend(last.is_none_or(|(last, _)| last <= allowed).then_some(commit));
        }
        let next_offsets = current.iter().map(|it| (it.partition, it.next_offset)).collect();
        self.checkpoint(partition_count, next_offsets, &vec![None; current.len()])?;
        for commit in current {
            keys::commit(self.group, commit.partition).put(self.table, &(allowed, commit));
        }
        Ok(())
    }
}
