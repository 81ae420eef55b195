//! Consumer groups: creating them, and the way to the shard that holds each.

mod checkpoints;
mod members;
mod progress;
mod seat;

use std::sync::Arc;

use tercet_cluster::Shard;
use tercet_engine::groups::{self, Action, GroupKey};
use tercet_engine::{Command, Reply, catalog, query};
use tercet_model::{Group, GroupName, Hub, HubName, Offset, Result};
use tokio::time::Instant;

pub use self::members::NewMember;
pub use self::progress::{GroupProgress, Progress};
pub(crate) use self::seat::Seat;
use crate::access::{Operation, Resource};
use crate::partition::Partition;
use crate::{Broker, HubRef, Requester, unexpected};

/// A group as a request names it.
#[derive(Clone)]
pub struct GroupRef {
    pub hub: HubRef,
    pub name: GroupName,
}

/// A group that has been found in the catalog.
#[derive(Clone)]
pub(crate) struct ConsumerGroup {
    pub shard: Arc<Shard>,
    pub key: GroupKey,
    settings: Group,
    partition_count: u32,
}

impl Broker {
    pub(crate) fn group(&self, hub: &Hub, name: &GroupName) -> Result<ConsumerGroup> {
        let settings = self.cluster.catalog().read(|table| catalog::group(table, hub, name))?;
        Ok(ConsumerGroup {
            shard: self.cluster.shard(hub.group_shard())?,
            key: GroupKey { hub: hub.id, group: settings.id },
            settings,
            partition_count: hub.partition_count,
        })
    }
}

impl ConsumerGroup {
    pub(crate) fn command(&self, action: Action) -> groups::Command {
        groups::Command { group: self.key, partition_count: self.partition_count, action }
    }

    pub(crate) async fn commit(&self, action: Action, deadline: Instant) -> Result<()> {
        self.shard.propose(&Command::Group(self.command(action)), None, deadline).await.map(drop)
    }

    pub(crate) async fn checkpoint(&self, partition: &Partition) -> Result<Option<Offset>> {
        match self.shard.ask(query::checkpoint(self.key, partition.id)).await? {
            None => self.first_checkpoint(partition).await,
            checkpoint => Ok(checkpoint),
        }
    }

    async fn first_checkpoint(&self, partition: &Partition) -> Result<Option<Offset>> {
        partition.shard.ask(query::first_checkpoint(self.key, partition.id)).await
    }
}

impl Requester {
    pub async fn create_group(
        &self,
        hub: HubName,
        name: GroupName,
        request: Option<u64>,
    ) -> Result<Group> {
        let call = self.begin(Operation::CreateGroup, Resource::group(&hub, &name))?;
        let command =
            Command::Catalog(catalog::Command::CreateGroup { hub: hub.clone(), name, request });
        match call.run(self.broker.change_catalog(&command, Some(&hub))).await? {
            Reply::Group(group) => Ok(group),
            other => Err(unexpected(other)),
        }
    }

    pub async fn delete_group(&self, hub: HubName, name: GroupName) -> Result<()> {
        let call = self.begin(Operation::DeleteGroup, Resource::group(&hub, &name))?;
        let command = Command::Catalog(catalog::Command::DeleteGroup(hub.clone(), name));
        call.run(self.broker.change_catalog(&command, Some(&hub))).await.map(drop)
    }

    pub async fn groups(&self, hub: HubName) -> Result<Vec<Group>> {
        self.require(Operation::Inspect, &Resource::hub(&hub))?;
        self.broker
            .read_catalog(|table| catalog::groups(table, &catalog::hub(table, &hub, None)?))
            .await
    }

    /// Like [`Self::on_hub`].
    pub(crate) async fn on_group<T, Action: Future<Output = Result<T>>>(
        &self,
        operation: Operation,
        group: &GroupRef,
        deadline: Instant,
        action: impl Fn(Hub, ConsumerGroup) -> Action,
    ) -> Result<T> {
        let (action, resource) = (&action, Resource::group(&group.hub.name, &group.name));
        self.on_hub((operation, resource), &group.hub, deadline, |hub| async move {
            let group = self.broker.group(&hub, &group.name)?;
            action(hub, group).await
        })
        .await
    }
}
