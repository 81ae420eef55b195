//! The blob store, which lies on the first shard for queues.

use std::collections::BTreeMap;
use std::sync::Arc;

use tercet_cluster::Shard;
use tercet_engine::blobs::{self, Action, Conditions, Found, Listing, Outcome, Page, Target};
use tercet_engine::map::ShardKind;
use tercet_engine::{Command, Reply, query};
use tercet_model::{Error, Group, Hub, Offset, PartitionId, Result};

use crate::access::{Operation, Resource};
use crate::{Broker, Requester, deadline, unexpected};

impl Requester {
    /// Changes a blob or a container.
    pub async fn change_blob(&self, command: blobs::Command) -> Result<Outcome<Found>> {
        let operation = match (&command.target.blob, &command.action) {
            (None, Action::Delete) => Operation::DeleteContainer,
            _ => Operation::WriteBlob,
        };
        let call = self.begin(operation, Resource::blobs(Some(&command.target.container)))?;
        call.run(async {
            if let Err(refusal) = command.check() {
                return Ok(Err(refusal));
            }
            let (shard, command) = (self.broker.blob_shard()?, Command::Blob(Box::new(command)));
            match shard.propose(&command, None, deadline()).await? {
                Reply::Blob(outcome) => Ok(*outcome),
                other => Err(unexpected(other)),
            }
        })
        .await
    }

    /// A blob or a container, as it is after all that has been acknowledged.
    pub async fn blob(
        &self,
        target: Target,
        conditions: Conditions,
        with_body: bool,
    ) -> Result<Outcome<Found>> {
        let call = self.begin(Operation::ReadBlob, Resource::blobs(Some(&target.container)))?;
        call.run(async {
            let shard = self.broker.caught_up_blob_shard().await?;
            shard.ask(query::blob(target, conditions, with_body, shard.now())).await
        })
        .await
    }

    pub async fn blobs(&self, listing: Listing) -> Result<Outcome<Page>> {
        let call =
            self.begin(Operation::ListBlobs, Resource::blobs(listing.container.as_deref()))?;
        call.run(async {
            let shard = self.broker.caught_up_blob_shard().await?;
            shard.ask(query::blobs(listing, shard.now())).await
        })
        .await
    }
}

impl Broker {
    /// Shards are never removed, and later ones have higher numbers, so it is always the same.
    fn blob_shard(&self) -> Result<Arc<Shard>> {
        let first = self.cluster.map().open_shards(ShardKind::Queues).into_iter().next();
        self.cluster
            .shard(first.ok_or_else(|| Error::unavailable("there is no shard for queues yet"))?)
    }

    async fn caught_up_blob_shard(&self) -> Result<Arc<Shard>> {
        let shard = self.blob_shard()?;
        shard.catch_up(deadline()).await.map(|()| shard)
    }

    /// What event processors have stored for a group. That may be a moment behind, and is empty
    /// while the store does not answer, so that a group can be inspected without it.
    pub(crate) async fn blob_checkpoints(
        &self,
        hub: &Hub,
        group: &Group,
    ) -> BTreeMap<PartitionId, Offset> {
        let Ok(shard) = self.blob_shard() else { return BTreeMap::new() };
        let query = query::blob_checkpoints(hub.name.clone(), group.name.clone(), group.created);
        shard.glance(query).await.unwrap_or_default()
    }
}
