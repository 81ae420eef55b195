//! Members join, stay alive by heartbeats, and leave or expire.

use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::limits::MAX_MEMBERS;
use tercet_model::{Error, ErrorKind, Offset, PartitionId, Result, Timestamp};

use super::{Change, GroupKey, Roster, checkpoints, exists, not_owner, require_group};
use crate::budget::Budget;
use crate::table::{Table, TableMut};
use crate::timers::Timer;
use crate::{Effect, Stamp, keys};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Member {
    #[n(0)]
    pub id: u64,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub timeout: Duration,
    #[n(3)]
    pub joined: Timestamp,
    /// When its last heartbeat came.
    #[n(4)]
    pub heard: Timestamp,
}

/// All that a member owns.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Assignment {
    #[n(0)]
    pub version: u64,
    #[n(1)]
    pub partitions: Vec<Ownership>,
    /// The member's own.
    #[n(2)]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Ownership {
    #[n(0)]
    pub partition: PartitionId,
    #[n(1)]
    pub epoch: u64,
    #[n(2)]
    pub checkpoint: Option<Offset>,
    /// Another member is waiting for it.
    #[n(3)]
    pub release: bool,
}

pub fn assignment(table: &dyn Table, group: GroupKey, member: u64) -> Result<Assignment> {
    require_group(table, group)?;
    let roster = roster(table, group)?;
    let &(_, version) = roster.members.iter().find(|(id, _)| *id == member).ok_or_else(expired)?;
    let owned = roster.claims().filter(|(_, claim)| claim.owner == member).map(|(id, claim)| {
        let checkpoint = checkpoints::stored(table, group, id)?;
        let release = claim.release_by.is_some();
        Ok(Ownership { partition: id, epoch: claim.epoch, checkpoint, release })
    });
    let timeout = load(table, group, member)?.timeout;
    Ok(Assignment { version, partitions: owned.collect::<Result<_>>()?, timeout })
}

/// In the order in which they joined.
pub fn members(table: &dyn Table, group: GroupKey) -> Result<Vec<Member>> {
    require_group(table, group)?;
    roster(table, group)?.members.iter().map(|&(id, _)| load(table, group, id)).collect()
}

/// The partitions that have an owner, each with that member's id.
pub fn owners(table: &dyn Table, group: GroupKey) -> Result<Vec<(PartitionId, u64)>> {
    Ok(roster(table, group)?.claims().map(|(id, claim)| (id, claim.owner)).collect())
}

fn roster(table: &dyn Table, group: GroupKey) -> Result<Roster> {
    Ok(keys::roster(group).get(table)?.unwrap_or_default())
}

fn load(table: &dyn Table, group: GroupKey, member: u64) -> Result<Member> {
    keys::member(group, member).get(table)?.ok_or_else(expired)
}

fn expired() -> Error {
    not_owner("the member has left the group or has expired; join again under a new id")
}

impl Change<'_> {
    pub(super) fn join(
        &mut self,
        partition_count: u32,
        id: u64,
        name: String,
        timeout: Duration,
    ) -> Result<()> {
        let (roster, Stamp { index, now, .. }) = (self.roster()?, self.stamp);
        if roster.members.iter().any(|&(member, _)| member == id) {
            return self.heartbeat(partition_count, id, &[]);
        } else if roster.members.len() >= MAX_MEMBERS {
            let message = format!("the group has {MAX_MEMBERS} members, which is the limit");
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        let member = Member { id, name, timeout, joined: now, heard: now };
        keys::member(self.group, id).put(self.table, &member);
        Timer::Member(self.group, id).set(self.table, now + timeout);
        self.edit_roster(roster, |roster| {
            roster.members.push((id, index));
            roster.grow(partition_count);
        });
        Ok(())
    }

    pub(super) fn heartbeat(
        &mut self,
        partition_count: u32,
        id: u64,
        released: &[(PartitionId, u64)],
    ) -> Result<()> {
        let (roster, now) = (self.roster()?, self.stamp.now);
        let member = Member { heard: now, ..load(self.table, self.group, id)? };
        keys::member(self.group, id).put(self.table, &member);
        self.edit_roster(roster, |roster| {
            roster.grow(partition_count);
            roster.end_claims(|partition, claim| {
                (claim.owner == id && released.contains(&(partition, claim.epoch)))
                    || claim.release_by.is_some_and(|limit| limit <= now)
            });
        });
        Ok(())
    }

    /// Returns how many members that has concerned.
    pub(super) fn leave(&mut self, id: u64) -> Result<usize> {
        let roster = self.roster()?;
        let members = roster.members.len();
        keys::member(self.group, id).delete(self.table);
        self.effects.push(Effect::PlaceChanged(self.group.hub, id));
        self.edit_roster(roster, |roster| {
            roster.members.retain(|&(member, _)| member != id);
            roster.end_claims(|_, claim| claim.owner == id);
        });
        Ok(members)
    }

    pub(super) fn roster(&self) -> Result<Roster> {
        roster(self.table, self.group)
    }

    /// Makes a change, balances, and wakes the members that are concerned.
    pub(super) fn edit_roster(&mut self, before: Roster, edit: impl FnOnce(&mut Roster)) {
        let mut roster = before.clone();
        edit(&mut roster);
        if roster == before {
            return;
        }
        roster.balance(self.stamp);
        let changed = roster.mark_changes(&before, self.stamp.index).into_iter();
        self.effects.extend(changed.map(|member| Effect::PlaceChanged(self.group.hub, member)));
        keys::roster(self.group).put(self.table, &roster);
    }
}

pub(crate) fn on_member_due(
    table: &mut dyn TableMut,
    stamp: Stamp,
    group: GroupKey,
    id: u64,
    budget: &mut Budget,
    effects: &mut Vec<Effect>,
) -> Result<()> {
    let Some(member) = keys::member(group, id).get(table)? else { return Ok(()) };
    let expiry = member.heard + member.timeout;
    if expiry > stamp.now {
        Timer::Member(group, id).set(table, expiry);
    } else if exists(table, group)? {
        budget.overspend(Change { table, stamp, group, effects }.leave(id)?);
    }
    Ok(())
}
