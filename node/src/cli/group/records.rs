//! What `tercet group` prints.

use anyhow::Result;
use serde::Serialize;
use tercet_client::{Group, GroupMember, GroupProgress, Offset, PartitionId, PartitionProgress};

use crate::cli::output::{
    Format, Record, Seconds, Text, Time, cell, print_json, print_next_table, print_table,
};

#[derive(Serialize)]
pub(super) struct GroupRecord {
    name: String,
    created: Time,
}

impl From<Group> for GroupRecord {
    fn from(group: Group) -> Self {
        Self { name: group.name, created: Time(group.created) }
    }
}

impl Record for GroupRecord {
    const HEADER: &str = "GROUP\tCREATED";

    fn row(&self) -> String {
        format!("{}\t{}", self.name, self.created)
    }
}

#[derive(Serialize)]
pub(super) struct GroupDetails {
    #[serde(flatten)]
    group: GroupRecord,
    lag: u64,
    /// That of the partition which is furthest behind.
    lag_seconds: Seconds,
    members: Vec<MemberRecord>,
    partitions: Vec<PartitionRecord>,
}

impl From<GroupProgress> for GroupDetails {
    fn from(GroupProgress { group, partitions, members }: GroupProgress) -> Self {
        Self {
            group: group.into(),
            lag: partitions.iter().map(|it| it.lag).sum(),
            lag_seconds: Seconds(partitions.iter().map(|it| it.lag_time).max().unwrap_or_default()),
            members: members.iter().map(|it| MemberRecord::new(it, &partitions)).collect(),
            partitions: partitions.iter().map(|it| PartitionRecord::new(it, &members)).collect(),
        }
    }
}

impl GroupDetails {
    pub(super) fn print(&self, format: Format) -> Result<()> {
        if format.json {
            return print_json(self);
        }
        print_table(std::slice::from_ref(self))?;
        print_next_table(&self.members)?;
        print_next_table(&self.partitions)
    }
}

impl Record for GroupDetails {
    const HEADER: &str = "GROUP\tCREATED\tMEMBERS\tLAG\tLAG TIME";

    fn row(&self) -> String {
        format!("{}\t{}\t{}\t{}", self.group.row(), self.members.len(), self.lag, self.lag_seconds)
    }
}

/// In hexadecimal, since many readers of JSON would round a number of 64 bits.
fn member_id(id: u64) -> String {
    format!("{id:016x}")
}

#[derive(Serialize)]
struct MemberRecord {
    id: String,
    name: Text,
    partitions: Vec<PartitionId>,
    joined: Time,
    heartbeat: Time,
}

impl MemberRecord {
    fn new(member: &GroupMember, partitions: &[PartitionProgress]) -> Self {
        let owned = partitions.iter().filter(|partition| partition.owner == Some(member.id));
        Self {
            id: member_id(member.id),
            name: Text(member.name.clone()),
            partitions: owned.map(|it| it.partition).collect(),
            joined: Time(member.joined),
            heartbeat: Time(member.heartbeat),
        }
    }
}

impl Record for MemberRecord {
    const HEADER: &str = "MEMBER\tNAME\tPARTITIONS\tJOINED\tLAST HEARTBEAT";

    fn row(&self) -> String {
        let Self { id, name, partitions, joined, heartbeat } = self;
        format!("{id}\t{name}\t{}\t{joined}\t{heartbeat}", partitions.len())
    }
}

#[derive(Serialize)]
struct PartitionRecord {
    partition: PartitionId,
    checkpoint: Option<Offset>,
    end_offset: Offset,
    lag: u64,
    lag_seconds: Seconds,
    owner: Option<String>,
    owner_name: Option<Text>,
    direct_readers: u32,
    owner_level: Option<i64>,
}

impl PartitionRecord {
    fn new(progress: &PartitionProgress, members: &[GroupMember]) -> Self {
        let owner = members.iter().find(|member| progress.owner == Some(member.id));
        Self {
            partition: progress.partition,
            checkpoint: progress.checkpoint,
            end_offset: progress.end_offset,
            lag: progress.lag,
            lag_seconds: Seconds(progress.lag_time),
            owner: progress.owner.map(member_id),
            owner_name: owner.map(|owner| Text(owner.name.clone())),
            direct_readers: progress.direct_readers,
            owner_level: progress.owner_level,
        }
    }
}

impl Record for PartitionRecord {
    const HEADER: &str = "PARTITION\tCHECKPOINT\tEND OFFSET\tLAG\tLAG TIME\tOWNER\tDIRECT READERS";

    fn row(&self) -> String {
        let Self { partition, end_offset, lag, lag_seconds, direct_readers, .. } = self;
        let name = self.owner_name.as_ref().filter(|name| !name.0.is_empty());
        let owner = name.map_or_else(|| cell(self.owner.as_ref()), Text::to_string);
        let level = self.owner_level.map(|level| format!(" (level {level})")).unwrap_or_default();
        let checkpoint = cell(self.checkpoint);
        format!(
            "{partition}\t{checkpoint}\t{end_offset}\t{lag}\t{lag_seconds}\t{owner}\t\
             {direct_readers}{level}"
        )
    }
}

#[derive(Serialize)]
pub(super) struct Checkpoint {
    partition: PartitionId,
    checkpoint: Offset,
}

impl From<(PartitionId, Offset)> for Checkpoint {
    fn from((partition, checkpoint): (PartitionId, Offset)) -> Self {
        Self { partition, checkpoint }
    }
}

impl Record for Checkpoint {
    const HEADER: &str = "PARTITION\tCHECKPOINT";

    fn row(&self) -> String {
        format!("{}\t{}", self.partition, self.checkpoint)
    }
}
