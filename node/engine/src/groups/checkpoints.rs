//! How far each consumer group has read.

use tercet_model::{Offset, PartitionId, Result};

use super::{Action, Change, Command, GroupKey, not_owner, reader_epoch, require_group, seats};
use crate::keys;
use crate::table::{Table, TableMut};

/// The offset that `group` reads next, if it has a checkpoint.
pub fn checkpoint(table: &dyn Table, group: GroupKey, id: PartitionId) -> Result<Option<Offset>> {
    require_group(table, group)?;
    stored(table, group, id)
}

/// One that version 1 left on the partition's own shard. It holds until the group has another.
pub fn first_checkpoint(
    table: &dyn Table,
    key: GroupKey,
    id: PartitionId,
) -> Result<Option<Offset>> {
    keys::checkpoint(key.hub, key.group, id).get(table)
}

pub(super) fn stored(table: &dyn Table, key: GroupKey, id: PartitionId) -> Result<Option<Offset>> {
    if let Some(offset) = keys::checkpoint(key.hub, key.group, id).get(table)? {
        return Ok(Some(offset));
    }
    // A group that began at the latest events must not miss the first ones of an added partition.
    Ok(keys::first_partition_count(key).get(table)?.filter(|&count| id >= count).map(|_| 0))
}

pub(crate) fn put_checkpoints(
    table: &mut dyn TableMut,
    key: GroupKey,
    next_offsets: &[(PartitionId, Offset)],
) {
    for (id, offset) in next_offsets {
        keys::checkpoint(key.hub, key.group, *id).put(table, offset);
    }
}

impl Command {
    /// Lets a checkpoint of `id` pass a reader's owner level without an epoch. For one that expects
    /// the present checkpoint, and so cannot undo another's.
    pub(crate) fn waive_reader_epoch(&mut self, table: &dyn Table, id: PartitionId) -> Result<()> {
        if let Action::Checkpoint { next_offsets, epochs } = &mut self.action
            && let Some((_, epoch)) = next_offsets.iter().zip(epochs).find(|(it, _)| it.0 == id)
            && seats(table, self.group, id)?.owner_level.is_some()
        {
            epoch.get_or_insert(reader_epoch(table, self.group, id)?);
        }
        Ok(())
    }
}

impl Change<'_> {
    pub(super) fn checkpoint(
        &mut self,
        partition_count: u32,
        mut next_offsets: Vec<(PartitionId, Offset)>,
        epochs: &[Option<u64>],
    ) -> Result<()> {
        let roster = self.roster()?;
        for ((id, offset), &epoch) in next_offsets.iter_mut().zip(epochs) {
            match (epoch, roster.claim(*id).map(|claim| claim.epoch)) {
                (None, None) => self.require_no_owner_level(*id)?,
                (Some(epoch), None) if epoch == reader_epoch(self.table, self.group, *id)? => {}
                // A checkpoint that was held up on its way must not undo a later one.
                (mine, present) if mine == present => {
                    *offset = stored(self.table, self.group, *id)?.unwrap_or(0).max(*offset);
                }
                (Some(epoch), _) => {
                    let message = format!("epoch {epoch} of partition {id} is over");
                    return Err(not_owner(message + ": it has changed hands, or has been reset"));
                }
                (None, _) => {
                    let message = format!("a member of the group owns partition {id}");
                    return Err(not_owner(message + "; join the group, or reset it"));
                }
            }
        }
        self.put(partition_count, &next_offsets)
    }

    fn require_no_owner_level(&self, id: PartitionId) -> Result<()> {
        let Some(level) = seats(self.table, self.group, id)?.owner_level else { return Ok(()) };
        Err(not_owner(format!(
            "a reader with owner level {level} has partition {id}; only its epoch can checkpoint"
        )))
    }

    pub(super) fn reset(
        &mut self,
        partition_count: u32,
        next_offsets: &[(PartitionId, Offset)],
    ) -> Result<()> {
        let (roster, stamp) = (self.roster()?, self.stamp);
        self.edit_roster(roster, |roster| {
            next_offsets.iter().for_each(|&(id, _)| roster.begin_epoch(id, stamp));
        });
        next_offsets.iter().for_each(|&(id, _)| self.end_reader_epoch(id));
        self.put(partition_count, next_offsets)
    }

    pub(super) fn checkpoint_where_absent(
        &mut self,
        partition_count: u32,
        starts: Vec<(PartitionId, Offset)>,
    ) -> Result<()> {
        let (roster, mut absent) = (self.roster()?, Vec::new());
        for (id, offset) in starts {
            // An earlier owner that has no checkpoint yet is reading from the earliest event.
            let is_being_read = roster.claim(id).is_some_and(|it| it.epoch < self.stamp.index);
            if !is_being_read && stored(self.table, self.group, id)?.is_none() {
                absent.push((id, offset));
            }
        }
        self.put(partition_count, &absent)
    }

    fn put(&mut self, partition_count: u32, next_offsets: &[(PartitionId, Offset)]) -> Result<()> {
        let first_count = keys::first_partition_count(self.group);
        if !next_offsets.is_empty() && first_count.get(self.table)?.is_none() {
            first_count.put(self.table, &partition_count);
        }
        put_checkpoints(self.table, self.group, next_offsets);
        Ok(())
    }
}
