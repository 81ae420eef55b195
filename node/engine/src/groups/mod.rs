//! Consumer groups: their checkpoints, the members that share their partitions, and their direct
//! readers.
//!
//! All of a group lies on one shard, whichever shards hold the partitions. So a checkpoint and the
//! ownership that permits it are checked in one step.
//!
//! # Invariants
//!
//! - A partition has at most one owner. While it has one, only that one's epoch moves its checkpoint.
//! - Without an owner, a partition's direct readers share an epoch. It is 0 at first, and ends when
//!   another reader with an owner level takes the partition, or the partition is reset.
//! - Any other epoch follows from the index of the entry that began it, so it is never used twice, not even by a later
//!   group of the same name.

mod checkpoints;
mod commits;
mod members;
mod readers;
mod roster;

use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::{Error, ErrorKind, GroupId, HubId, Offset, PartitionId, Result, Timestamp};

pub(crate) use self::checkpoints::put_checkpoints;
pub use self::checkpoints::{checkpoint, first_checkpoint};
pub use self::commits::{Commit, committed};
pub(crate) use self::members::on_member_due;
pub use self::members::{Assignment, Member, Ownership, assignment, members, owners};
pub use self::readers::{READER_TIMEOUT, Seats, reader_epoch, require_attached, seats};
pub(crate) use self::readers::{Reader, Takeover, on_reader_due};
pub(crate) use self::roster::Roster;
use crate::table::{Table, TableMut};
use crate::timers::Timer;
use crate::{Effect, Stamp, hubs, keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct GroupKey {
    #[n(0)]
    pub hub: HubId,
    #[n(1)]
    pub group: GroupId,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Command {
    #[n(0)]
    pub group: GroupKey,
    /// The hub's, as the proposing node knows it. No action names a partition beyond it.
    #[n(1)]
    pub partition_count: u32,
    #[n(2)]
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Action {
    #[n(0)]
    Checkpoint {
        #[n(0)]
        next_offsets: Vec<(PartitionId, Offset)>,
        /// For each of those partitions, the caller's epoch as a member or a direct reader.
        #[n(1)]
        epochs: Vec<Option<u64>>,
    },
    /// Moves checkpoints whoever owns the partitions, and ends the epochs of owners and direct readers.
    #[n(1)]
    Reset(#[n(0)] Vec<(PartitionId, Offset)>),
    #[n(2)]
    Join {
        #[n(0)]
        member: u64,
        #[n(1)]
        name: String,
        #[n(2)]
        timeout: Duration,
        /// Checkpoints for partitions that have none.
        #[n(3)]
        starts: Vec<(PartitionId, Offset)>,
    },
    #[n(3)]
    Heartbeat {
        #[n(0)]
        member: u64,
        /// Partitions, each with the epoch that ends.
        #[n(1)]
        released: Vec<(PartitionId, u64)>,
    },
    #[n(4)]
    Leave(#[n(0)] u64),
    /// Seats a direct reader, in place of any earlier stream of the same reader.
    #[n(5)]
    Attach {
        #[n(0)]
        stream: ReaderStream,
        #[n(1)]
        partitions: Vec<PartitionId>,
        #[n(2)]
        owner_level: Option<i64>,
    },
    #[n(6)]
    Renew(#[n(0)] ReaderStream),
    #[n(7)]
    Detach(#[n(0)] ReaderStream),
    /// Checkpoints of a Kafka consumer.
    #[n(40)]
    Commit {
        /// When its coordinator found that it may make them.
        #[n(0)]
        allowed: Timestamp,
        #[n(1)]
        commits: Vec<Commit>,
    },
}

/// One stream of a direct reader, which may go on in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ReaderStream {
    #[n(0)]
    pub reader: u64,
    #[n(1)]
    pub stream: u64,
}

/// A command being carried out.
struct Change<'a> {
    table: &'a mut dyn TableMut,
    stamp: Stamp,
    group: GroupKey,
    effects: &'a mut Vec<Effect>,
}

pub(crate) fn apply(
    table: &mut dyn TableMut,
    stamp: Stamp,
    Command { group, partition_count, action }: Command,
    effects: &mut Vec<Effect>,
) -> Result<()> {
    require_group(table, group)?;
    let mut change = Change { table, stamp, group, effects };
    match action {
        Action::Checkpoint { next_offsets, epochs } => {
            change.checkpoint(partition_count, next_offsets, &epochs)
        }
        Action::Commit { allowed, commits } => change.commit(partition_count, allowed, commits),
        Action::Reset(next_offsets) => change.reset(partition_count, &next_offsets),
        Action::Join { member, name, timeout, starts } => {
            change.join(partition_count, member, name, timeout)?;
            change.checkpoint_where_absent(partition_count, starts)
        }
        Action::Heartbeat { member, released } => {
            change.heartbeat(partition_count, member, &released)
        }
        Action::Leave(member) => change.leave(member).map(drop),
        Action::Attach { stream, partitions, owner_level } => {
            change.attach(stream, partitions, owner_level)
        }
        Action::Renew(stream) => change.renew(stream),
        Action::Detach(stream) => change.detach(stream),
    }
}

pub(crate) fn delete(table: &mut dyn TableMut, now: Timestamp, key: GroupKey) {
    keys::deleted_group(key.hub, key.group).put(table, &());
    Timer::sweep(keys::checkpoints(key.hub, key.group)).set(table, now);
    Timer::sweep(keys::places::<()>(key)).set(table, now);
}

pub(crate) fn delete_all(table: &mut dyn TableMut, now: Timestamp, hub: HubId) {
    Timer::sweep(keys::hub_checkpoints(hub)).set(table, now);
    Timer::sweep(keys::hub_places::<()>(hub)).set(table, now);
    Timer::sweep(keys::hub_deleted_groups(hub)).set(table, now);
}

fn require_group(table: &dyn Table, key: GroupKey) -> Result<()> {
    hubs::require_hub(table, key.hub)?;
    match keys::deleted_group(key.hub, key.group).get(table)? {
        Some(()) => {
            Err(Error::new(ErrorKind::GroupNotFound, "the consumer group has been deleted"))
        }
        None => Ok(()),
    }
}

/// False once the group or its hub has been deleted, though rows may be left for a while.
fn exists(table: &dyn Table, key: GroupKey) -> Result<bool> {
    match require_group(table, key) {
        Err(fault) if fault.kind() == ErrorKind::StorageFault => Err(fault),
        outcome => Ok(outcome.is_ok()),
    }
}

fn not_owner(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::NotOwner, message)
}
