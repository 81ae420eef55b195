//! The way to the coordinator of Kafka's groups, and the waits for its phases.
//!
//! Whoever is in a group can keep the others from reading. So it takes the right to listen to every hub
//! that any member reads.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tercet_cluster::{Portable, Shard};
use tercet_engine::kafka::{self, Action};
use tercet_engine::query::{self, Query};
use tercet_engine::{Command, Effect, Reply};
use tercet_model::limits::SESSION_TIMEOUTS;
use tercet_model::{
    Error, GroupName, HubName, Result, ShardId, Timestamp, check_display_name, partition_for_key,
};

use super::{Allotment, Applicant, Generation, MemberId, Objection, Standing};
use crate::access::{Operation, Resource};
use crate::{Broker, Requester, deadline, unexpected};

/// Kafka's own limits are 6 seconds and 30 minutes.
const KAFKA_SESSION_TIMEOUTS: RangeInclusive<Duration> =
    *SESSION_TIMEOUTS.start()..=Duration::from_mins(30);
const MAX_PROTOCOLS: usize = 32;

/// Why a group's request has failed.
#[derive(Clone, Debug)]
pub enum Refusal {
    Error(Error),
    Objection(Objection),
    SessionTimeout,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<Objection> for Refusal {
    fn from(objection: Objection) -> Self {
        Self::Objection(objection)
    }
}

/// A group's id, which may be any text, and the name of the hubs' groups that hold its offsets.
#[derive(Clone, Debug)]
pub struct GroupId {
    pub(super) id: String,
    pub(super) name: GroupName,
}

impl GroupId {
    pub fn new(id: &str) -> Result<Self> {
        check_display_name("group", id)?;
        let name = id.parse().or_else(|flaw| {
            let words =
                id.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            let readable: String =
                words.flat_map(|word| word.chars().chain(['-'])).take(200).collect();
            let hash =
                u64::from_be_bytes(*Sha256::digest(id).first_chunk().expect("it has 32 bytes"));
            if id.is_empty() { Err(flaw) } else { format!("{readable}{hash:016x}").parse() }
        });
        Ok(Self { id: id.to_owned(), name: name? })
    }
}

impl Broker {
    pub(super) fn coordinator(&self, group: &GroupName) -> Result<Arc<Shard>> {
        let turn = |count| partition_for_key(&group.folded(), count);
        self.cluster.shard(self.cluster.map().first_queue_shard(turn))
    }

    /// Returns the coordinator's time.
    pub(super) async fn coordinate(
        &self,
        group: &GroupId,
        action: Action,
    ) -> Result<Timestamp, Refusal> {
        let (GroupId { id, name: group }, shard) = (group.clone(), self.coordinator(&group.name)?);
        let command = Command::Kafka(Box::new(kafka::Command { group, id, action }));
        match shard.propose(&command, None, deadline()).await? {
            Reply::Coordinated(outcome) => Ok(outcome?),
            other => Err(unexpected(other).into()),
        }
    }

    /// Carries out the `action`, and waits for the `outcome` that the end of a phase brings.
    async fn coordinate_until<A: Portable + Clone, T: Portable + Clone>(
        &self,
        group: &GroupId,
        action: Action,
        outcome: Query<A, Result<Option<T>, Objection>>,
    ) -> Result<T, Refusal> {
        self.coordinate(group, action).await?;
        let shard = self.coordinator(&group.name)?;
        let mut changes = shard.watch(Effect::kafka_group_changed(&group.name));
        shard.catch_up(deadline()).await?;
        loop {
            if let Some(outcome) = shard.ask(outcome.clone()).await?? {
                return Ok(outcome);
            }
            shard.require_in_touch()?;
            // The sender lives as long as the shard.
            _ = changes.changed().await;
        }
    }
}

impl Requester {
    /// The shard that coordinates `group`. Open to any token.
    pub fn coordinator_of(&self, group: &GroupId) -> Result<ShardId> {
        self.broker.coordinator(&group.name).map(|shard| shard.id())
    }

    /// Good for joining until the member's session timeout has passed.
    pub fn issue_member_id(&self) -> MemberId {
        MemberId { issued: self.broker.cluster.now(), number: rand::random() }
    }

    /// Waits until every member has joined.
    pub async fn join_generation(
        &self,
        group: &GroupId,
        applicant: Applicant,
    ) -> Result<Generation, Refusal> {
        if !KAFKA_SESSION_TIMEOUTS.contains(&applicant.session_timeout) {
            return Err(Refusal::SessionTimeout);
        } else if applicant.protocols.len() > MAX_PROTOCOLS {
            return Err(
                Error::invalid(format!("a member may offer {MAX_PROTOCOLS} protocols")).into()
            );
        }
        let protocols = applicant.protocols.iter().map(|(name, _)| name);
        let names = protocols.chain([&applicant.client_id, &applicant.protocol_type]);
        for name in names.chain(&applicant.instance) {
            check_display_name("member or protocol", name)?;
        }
        let unknown = applicant.hubs.is_empty().then_some(None);
        for hub in applicant.hubs.iter().map(Some).chain(unknown) {
            self.require(Operation::Membership, &resource(hub, group))?;
        }
        self.require_scope(Operation::Membership, group).await?;
        let outcome = query::kafka_generation(group.name.clone(), applicant.id);
        self.broker.coordinate_until(group, Action::Join(Box::new(applicant)), outcome).await
    }

    /// Waits until the leader has brought the `allotments`, and returns the member's.
    pub async fn sync_generation(
        &self,
        group: &GroupId,
        standing: Standing,
        allotments: Vec<(MemberId, Allotment)>,
    ) -> Result<Vec<u8>, Refusal> {
        self.require_membership(group).await?;
        let outcome = query::kafka_assignment(group.name.clone(), standing.clone());
        self.broker
            .coordinate_until(group, Action::Sync(standing, allotments), outcome)
            .await
            .map(Vec::from)
    }

    pub async fn stay_in_generation(
        &self,
        group: &GroupId,
        standing: Standing,
    ) -> Result<(), Refusal> {
        self.require_membership(group).await?;
        self.broker.coordinate(group, Action::Heartbeat(standing)).await.map(drop)
    }

    pub async fn leave_generation(
        &self,
        group: &GroupId,
        member: Option<MemberId>,
        instance: Option<String>,
    ) -> Result<(), Refusal> {
        self.require_membership(group).await?;
        self.broker.coordinate(group, Action::Leave(member, instance)).await.map(drop)
    }

    async fn require_membership(&self, group: &GroupId) -> Result<(), Refusal> {
        let has_members = self.may(Operation::Membership, &Resource::cluster())
            || self.require_scope(Operation::Membership, group).await?;
        if has_members { Ok(()) } else { Err(Objection::UnknownMember.into()) }
    }

    /// Fails unless the caller may do this on every hub that the members read. Says if there is any.
    pub(super) async fn require_scope(
        &self,
        operation: Operation,
        group: &GroupId,
    ) -> Result<bool> {
        let shard = self.broker.coordinator(&group.name)?;
        shard.catch_up(deadline()).await?;
        let scope: BTreeSet<_> = shard.ask(query::kafka_scope(group.name.clone())).await?;
        for hub in &scope {
            let hub = hub.as_deref().map(str::parse).transpose()?;
            self.require(operation, &resource(hub.as_ref(), group))?;
        }
        Ok(!scope.is_empty())
    }
}

/// The group in a hub, or else in any.
pub(super) fn resource(hub: Option<&HubName>, group: &GroupId) -> Resource {
    hub.map_or_else(Resource::cluster, |hub| Resource::group(hub, &group.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_id_but_the_empty_one_has_a_name_of_its_own() {
        let name = |id: &str| GroupId::new(id).map(|group| group.name.to_string());
        assert_eq!(name("billing.v2").unwrap(), "billing.v2");
        assert!(name("_my group").unwrap().starts_with("my-group-"));
        assert_ne!(name("a b"), name("a:b"));
        assert!(name("群").is_ok() && name(&"a ".repeat(128)).is_ok());
        assert!(name("").is_err() && name("a\nb").is_err() && name(&"a".repeat(257)).is_err());
    }
}
