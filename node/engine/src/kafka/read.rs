//! Questions about Kafka's groups.

use std::collections::BTreeSet;

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use tercet_model::{GroupName, Result};

use super::{Description, Group, Member, MemberId, Objection, Phase, Standing, rows};
use crate::{Table, keys};

/// What a member learns from joining.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Generation {
    #[n(0)]
    pub group: Group,
    /// Only for the leader: every member, with what it has said.
    #[n(1)]
    pub members: Vec<(Member, ByteVec)>,
}

/// `None` while the member must wait.
pub fn generation(
    table: &dyn Table,
    name: &GroupName,
    member: MemberId,
) -> Result<Result<Option<Generation>, Objection>> {
    let (Some(group), Some(member)) =
        (keys::kafka_group(name).get(table)?, keys::kafka_member(name, member).get(table)?)
    else {
        return Ok(Err(Objection::UnknownMember));
    };
    if matches!(group.phase, Phase::Joining(_)) && member.is_waiting {
        return Ok(Ok(None));
    }
    let mut members = Vec::new();
    if group.leader == Some(member.id) {
        for member in rows::members(table, name)? {
            let papers = rows::papers(table, name, member.id)?;
            members.extend(
                papers.metadata(&group.protocol).map(|said| (member, said.to_vec().into())),
            );
        }
    }
    Ok(Ok(Some(Generation { group, members })))
}

/// `None` while the member must wait.
pub fn assignment(
    table: &dyn Table,
    name: &GroupName,
    &Standing { member, generation, .. }: &Standing,
) -> Result<Result<Option<ByteVec>, Objection>> {
    let (Some(group), Some(papers)) =
        (keys::kafka_group(name).get(table)?, keys::kafka_papers(name, member).get(table)?)
    else {
        return Ok(Err(Objection::UnknownMember));
    };
    Ok(match (group.phase, group.generation == generation) {
        (Phase::Syncing(_), true) => Ok(None),
        (Phase::Stable, true) => Ok(Some(papers.allotment.encoded.into())),
        _ => Err(Objection::Rebalancing),
    })
}

/// The hubs that the members read, by their folded names. `None` stands for hubs that are not known.
pub fn scope(table: &dyn Table, name: &GroupName) -> Result<BTreeSet<Option<String>>> {
    Ok(keys::kafka_scope(name).get(table)?.unwrap_or_default())
}

pub fn describe(table: &dyn Table, name: &GroupName) -> Result<Option<Description>> {
    let Some(group) = keys::kafka_group(name).get(table)? else { return Ok(None) };
    let with_papers = |member: Member| rows::papers(table, name, member.id).map(|it| (member, it));
    let members =
        rows::members(table, name)?.into_iter().map(with_papers).collect::<Result<_>>()?;
    Ok(Some(Description { group, members, hubs: rows::hubs(table, name)? }))
}

pub fn groups(table: &dyn Table) -> Result<Vec<Group>> {
    keys::kafka_groups().scan(table).map(|row| Ok(row?.1)).collect()
}

/// A group whose offsets have outlived [`OFFSET_RETENTION`](super::OFFSET_RETENTION). They lie on other
/// shards, so the leader removes them, and then the group.
pub fn next_expired(table: &dyn Table) -> Result<Option<Description>> {
    let first = keys::kafka_expired_groups().scan(table).next().transpose()?;
    first.map_or(Ok(None), |(_, name)| describe(table, &name))
}
