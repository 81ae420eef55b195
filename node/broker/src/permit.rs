//! For protocols in which a sender opens a link to a name, and only then sends.

use tercet_engine::query;
use tercet_model::{EntityName, Error, HubName, PartitionId, Result};

use crate::access::{Call, Operation, Resource};
use crate::produce::producing;
use crate::{Requester, Target, deadline};

/// Something that the caller may send to.
pub struct SendPermit {
    pub target: Target,
    call: Call,
}

impl SendPermit {
    /// Why the caller may no longer send, once that is so.
    pub async fn lapse(&self) -> Error {
        self.call.lapse().await
    }
}

impl Requester {
    /// To a hub's partition, or as one of its publishers.
    pub async fn hub_send_permit(
        &self,
        name: HubName,
        partition: Option<PartitionId>,
        publisher: Option<&str>,
    ) -> Result<SendPermit> {
        let (broker, call) = (
            &self.broker,
            self.begin(Operation::Produce, producing(&name, partition, publisher)?)?,
        );
        let hub = name.into();
        let hub = call.on_hub(&hub, deadline(), |hub| async move {
            partition.map(|id| hub.shard_of(id)).transpose()?;
            publisher.map(|name| broker.require_unrevoked(&hub, name)).transpose()?;
            Ok(hub)
        });
        Ok(SendPermit { target: Target::Hub(hub.await?), call })
    }

    /// To the hub, queue or topic with this name.
    pub async fn send_permit(&self, name: EntityName) -> Result<SendPermit> {
        // The same right and the same path, whichever it turns out to be.
        let call = self.begin(Operation::Send, Resource::named(Some(&name)))?;
        Ok(SendPermit { target: self.broker.named(&name).await?, call })
    }

    /// The sequence number of the last batch that a partition remembers of a producer.
    pub async fn last_sequence(
        &self,
        name: HubName,
        id: PartitionId,
        producer: u64,
    ) -> Result<Option<u64>> {
        let (broker, deadline) = (&self.broker, deadline());
        let call = self.begin(Operation::Produce, Resource::hub(&name).partition(Some(id)))?;
        call.on_hub(&name.into(), deadline, |hub| async move {
            let shard = broker.partition(&hub, id)?.shard;
            shard.catch_up(deadline).await?;
            shard.ask(query::last_sequence(hub.id, id, producer)).await
        })
        .await
    }
}
