//! Describes, lists and deletes Kafka's groups.

use tercet_engine::kafka::Action;
use tercet_engine::map::ShardKind;
use tercet_engine::query;
use tercet_model::{Error, ErrorKind, HubName, Result};

use super::coordinator::resource;
use super::offsets::is_absent;
use super::{Description, Group, GroupId, Objection, Phase, Refusal};
use crate::access::{Operation, Resource};
use crate::{Broker, Requester, deadline};

impl Requester {
    pub async fn kafka_group(&self, group: &GroupId) -> Result<Option<Description>> {
        self.describe_for(Operation::Inspect, group).await
    }

    pub async fn kafka_groups(&self) -> Result<Vec<Group>> {
        self.require(Operation::Monitor, &Resource::cluster())?;
        let shards = self.broker.cluster.shards_of(ShardKind::Queues);
        let this_node = self.broker.cluster.config().node;
        let (layout, mut groups) = (self.layout(), Vec::new());
        // Clients ask every node, and join the answers.
        for shard in shards.iter().filter(|shard| layout.replicas(shard.id()).leader == this_node) {
            shard.catch_up(deadline()).await?;
            groups.extend(shard.ask(query::kafka_groups()).await?);
        }
        Ok(groups)
    }

    /// Deletes a group that nobody reads for, and the groups that hold its offsets.
    pub async fn delete_kafka_group(&self, group: &GroupId) -> Result<(), Refusal> {
        let missing = || Error::new(ErrorKind::GroupNotFound, "there is no such group");
        let found = self.describe_for(Operation::DeleteGroup, group).await?.ok_or_else(missing)?;
        if !matches!(found.group.phase, Phase::Empty(_)) {
            return Err(Objection::NotEmpty.into());
        }
        for hub in &found.hubs {
            match self.broker.has_other_readers(hub, group).await {
                Ok(true) => return Err(Objection::NotEmpty.into()),
                Err(error) if !is_absent(&error) => return Err(error.into()),
                _ => {}
            }
        }
        for hub in found.hubs {
            match self.delete_group(hub, group.name.clone()).await {
                Err(error) if !is_absent(&error) => return Err(error.into()),
                _ => {}
            }
        }
        self.broker.coordinate(group, Action::Delete).await.map(drop)
    }

    /// Takes the right on every hub that the group reads or has offsets in; without any, on the cluster.
    async fn describe_for(
        &self,
        operation: Operation,
        group: &GroupId,
    ) -> Result<Option<Description>> {
        let has_members = self.require_scope(operation, group).await?;
        let found = self
            .broker
            .coordinator(&group.name)?
            .ask(query::kafka_group(group.name.clone()))
            .await?;
        let hubs = found.as_ref().map_or(&[][..], |found| &found.hubs);
        let nowhere = (hubs.is_empty() && !has_members).then_some(None);
        hubs.iter()
            .map(Some)
            .chain(nowhere)
            .try_for_each(|hub| self.require(operation, &resource(hub, group)))?;
        Ok(found)
    }
}

impl Broker {
    /// Whether clients of another protocol are reading a hub for the group.
    pub(super) async fn has_other_readers(&self, hub: &HubName, id: &GroupId) -> Result<bool> {
        let hub = self.find(&hub.clone().into())?;
        let group = self.group(&hub, &id.name)?;
        group.shard.catch_up(deadline()).await?;
        let progress = self.progress(&hub, &group).await?;
        Ok(!progress.members.is_empty()
            || progress.partitions.iter().any(|partition| partition.direct != Default::default()))
    }
}
