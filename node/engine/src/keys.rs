//! Every kind of row, and its key. Integers are big-endian, so keys sort as the numbers do.

use tercet_model::{
    Capture, GroupId, GroupName, HubId, HubName, Offset, PartitionId, ShardId, Throughput,
    Timestamp,
};

use crate::Intent;
use crate::catalog::{GroupRow, HubRow, Totals};
use crate::groups::{GroupKey, Member, Reader, Roster, Seats};
use crate::hubs::capture::Fault;
use crate::hubs::{BatchRow, Chore, PartitionRow, ProducerRow};
use crate::table::Key;
use crate::timers::Timer;

/// The latest time that any command has carried.
pub(crate) fn clock() -> Key<Timestamp> {
    Key::tagged(0)
}

/// Followed by the time at which the timer is due, and the key of the row that it concerns.
pub(crate) fn timers() -> Key<(Timestamp, Timer)> {
    Key::tagged(1)
}

pub(crate) fn catalog_totals() -> Key<Totals> {
    Key::tagged(16)
}

pub(crate) fn hubs() -> Key<HubRow> {
    Key::tagged(17)
}

pub(crate) fn hub(name: &HubName) -> Key<HubRow> {
    hubs().and(name.folded())
}

pub(crate) fn groups(hub: HubId) -> Key<GroupRow> {
    Key::tagged(18).and(hub.0.to_be_bytes())
}

pub(crate) fn group(hub: HubId, name: &GroupName) -> Key<GroupRow> {
    groups(hub).and(name.folded())
}

/// Followed by the intent's sequence number.
pub(crate) fn intents(shard: ShardId) -> Key<(u64, Intent)> {
    Key::tagged(19).and(shard.0.to_be_bytes())
}

pub(crate) fn cluster_throughput() -> Key<Option<Throughput>> {
    Key::tagged(20)
}

/// The sequence number of the last intent that this shard has fulfilled.
pub(crate) fn fulfilled() -> Key<u64> {
    Key::tagged(32)
}

pub(crate) fn partitions(hub: HubId) -> Key<PartitionRow> {
    Key::tagged(33).and(hub.0.to_be_bytes())
}

pub(crate) fn partition(hub: HubId, partition: PartitionId) -> Key<PartitionRow> {
    partitions(hub).and(partition.to_be_bytes())
}

pub(crate) fn hub_batches(hub: HubId) -> Key<BatchRow> {
    Key::tagged(34).and(hub.0.to_be_bytes())
}

/// Followed by the batch's last offset, so that a seek to any of its offsets finds it.
pub(crate) fn batches(hub: HubId, partition: PartitionId) -> Key<BatchRow> {
    hub_batches(hub).and(partition.to_be_bytes())
}

pub(crate) fn hub_producers(hub: HubId) -> Key<ProducerRow> {
    Key::tagged(35).and(hub.0.to_be_bytes())
}

pub(crate) fn producer(hub: HubId, partition: PartitionId, producer: u64) -> Key<ProducerRow> {
    hub_producers(hub).and(partition.to_be_bytes()).and(producer.to_be_bytes())
}

pub(crate) fn hub_checkpoints(hub: HubId) -> Key<Offset> {
    Key::tagged(36).and(hub.0.to_be_bytes())
}

pub(crate) fn checkpoints(hub: HubId, group: GroupId) -> Key<Offset> {
    hub_checkpoints(hub).and(group.0.to_be_bytes())
}

pub(crate) fn checkpoint(hub: HubId, group: GroupId, partition: PartitionId) -> Key<Offset> {
    checkpoints(hub, group).and(partition.to_be_bytes())
}

pub(crate) fn hub_deleted_groups(hub: HubId) -> Key<()> {
    Key::tagged(37).and(hub.0.to_be_bytes())
}

/// Stops a node whose catalog is behind from using the group.
pub(crate) fn deleted_group(hub: HubId, group: GroupId) -> Key<()> {
    hub_deleted_groups(hub).and(group.0.to_be_bytes())
}

/// What the groups of a hub hold besides their checkpoints: the rows of the next five kinds.
pub(crate) fn hub_places<T>(hub: HubId) -> Key<T> {
    Key::tagged(38).and(hub.0.to_be_bytes())
}

pub(crate) fn places<T>(key: GroupKey) -> Key<T> {
    hub_places(key.hub).and(key.group.0.to_be_bytes())
}

/// How many partitions the hub had at the group's first checkpoint.
pub(crate) fn first_partition_count(group: GroupKey) -> Key<u32> {
    places(group).and([0])
}

pub(crate) fn roster(group: GroupKey) -> Key<Roster> {
    places(group).and([1])
}

pub(crate) fn member(group: GroupKey, id: u64) -> Key<Member> {
    places(group).and([2]).and(id.to_be_bytes())
}

pub(crate) fn reader(group: GroupKey, id: u64) -> Key<Reader> {
    places(group).and([3]).and(id.to_be_bytes())
}

pub(crate) fn seats(group: GroupKey, partition: PartitionId) -> Key<Seats> {
    places(group).and([4]).and(partition.to_be_bytes())
}

/// Followed by the time at which the chore is due, and the key of its partition.
pub(crate) fn chores(chore: Chore) -> Key<(Timestamp, HubId, PartitionId)> {
    Key::tagged(39).and([chore as u8])
}

pub(crate) fn capture_settings(hub: HubId) -> Key<(HubName, Capture)> {
    Key::tagged(40).and(hub.0.to_be_bytes())
}

/// Followed by the hub and the partition.
pub(crate) fn capture_faults() -> Key<Fault> {
    Key::tagged(41)
}

pub(crate) fn capture_fault(hub: HubId, partition: PartitionId) -> Key<Fault> {
    capture_faults().and(hub.0.to_be_bytes()).and(partition.to_be_bytes())
}
