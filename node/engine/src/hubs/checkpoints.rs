//! How far each consumer group has read.

use tercet_model::{Error, ErrorKind, GroupId, HubId, Offset, PartitionId, Result};

use super::PartitionRow;
use crate::keys;
use crate::table::{Table, TableMut};

/// The offset that `group` reads next, if it has a checkpoint.
pub fn checkpoint(
    table: &dyn Table,
    hub: HubId,
    group: GroupId,
    id: PartitionId,
) -> Result<Option<Offset>> {
    require_group(table, hub, group)?;
    keys::checkpoint(hub, group, id).get(table)
}

pub(crate) fn set_checkpoints(
    table: &mut dyn TableMut,
    hub: HubId,
    group: GroupId,
    next_offsets: &[(PartitionId, Offset)],
) -> Result<()> {
    require_group(table, hub, group)?;
    for &(id, offset) in next_offsets {
        PartitionRow::load(table, hub, id)?.require_within(offset)?;
    }
    for (id, offset) in next_offsets {
        keys::checkpoint(hub, group, *id).put(table, offset);
    }
    Ok(())
}

fn require_group(table: &dyn Table, hub: HubId, group: GroupId) -> Result<()> {
    match keys::deleted_group(hub, group).get(table)? {
        Some(()) => {
            Err(Error::new(ErrorKind::GroupNotFound, "the consumer group has been deleted"))
        }
        None => Ok(()),
    }
}
