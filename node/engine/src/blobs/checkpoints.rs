//! Finds the blobs that are an event processor's checkpoints, by their hub and group.
//!
//! Every Azure SDK calls one `{namespace}/{hub}/{group}/checkpoint/{partition}`, and gives it the
//! `sequencenumber` of the last event that it has processed. A cluster has many names, so the
//! namespace is not compared.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use tercet_model::{GroupName, HubName, Offset, PartitionId, Result, Timestamp};

use super::Properties;
use crate::keys;
use crate::table::{Table, TableMut};

#[derive(Encode, Decode)]
pub(crate) struct CheckpointRow {
    #[n(0)]
    partition: PartitionId,
    #[n(1)]
    next_offset: Offset,
    #[n(2)]
    written: Timestamp,
    #[n(3)]
    etag: u64,
}

/// Notes what a blob has become.
pub(super) fn index(
    table: &mut dyn TableMut,
    container: u64,
    name: &str,
    blob: Option<&Properties>,
) {
    let [_, hub, group, "checkpoint", partition] = Vec::from_iter(name.split('/'))[..] else {
        return;
    };
    let row = blob.and_then(|blob| {
        let next_offset =
            blob.metadata.get("sequencenumber")?.parse::<Offset>().ok()?.checked_add(1)?;
        Some(CheckpointRow {
            partition: partition.parse().ok()?,
            next_offset,
            written: blob.modified,
            etag: blob.etag,
        })
    });
    let key = keys::blob_checkpoints(container, hub, group).and(name);
    match row {
        Some(row) => key.put(table, &row),
        None => key.delete(table),
    }
}

/// The offset that the group reads next in each partition, by the blob that was written last.
/// Those from before `since` were for an earlier hub or group of the same name.
pub(crate) fn checkpoints(
    table: &dyn Table,
    hub: &HubName,
    group: &GroupName,
    since: Timestamp,
) -> Result<BTreeMap<PartitionId, Offset>> {
    let mut rows = Vec::new();
    for container in keys::containers().scan(table) {
        for row in keys::blob_checkpoints(container?.1.id, hub.as_str(), group.as_str()).scan(table)
        {
            rows.extend(Some(row?.1).filter(|row| row.written >= since));
        }
    }
    rows.sort_by_key(|row| row.etag);
    Ok(rows.into_iter().map(|row| (row.partition, row.next_offset)).collect())
}
