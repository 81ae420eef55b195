//! Hands batches to their shards.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, TryFutureExt, TryStreamExt};
use tercet_cluster::{Shard, pipeline};
use tercet_engine::catalog::access;
use tercet_engine::{Command, Encoding, Reply};
use tercet_model::{
    Error, ErrorKind, Hub, HubName, PartitionId, ProducerSequence, Receipt, Result, check_publisher,
};

use crate::access::{Call, Operation, Resource};
use crate::lookup::may_be_stale;
use crate::observe::{Flow, Passage};
use crate::{Broker, HubRef, Requester, deadline, unexpected};

/// What a producer should know of the hub, which may change while it sends.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub partition_count: u32,
    pub effective_units: Option<u32>,
}

/// A batch as it arrived.
#[derive(Clone)]
pub struct Batch {
    pub hub: HubRef,
    /// If `None`, the events' keys choose; without keys, the partitions take turns.
    pub partition: Option<PartitionId>,
    pub producer: Option<ProducerSequence>,
    /// The device that sends it, whose name each event must have as its key.
    pub publisher: Option<String>,
    pub encoding: Encoding,
    pub bytes: Bytes,
}

impl Requester {
    pub async fn produce(&self, mut batch: Batch) -> Result<(Receipt, Capacity)> {
        let (mut call, batch, deadline) = (self.begin_producing(&mut batch)?, &batch, deadline());
        let stored = call.on_hub(&batch.hub, deadline, |hub| async move {
            let (shard, command, capacity) = self.broker.admit(&hub, batch).await?;
            let reply = shard.propose(&command, Some(batch.bytes.clone()), deadline).await?;
            Ok((receipt(reply)?, capacity, hub.name))
        });
        let stored = stored.await;
        conclude(&mut call, batch, stored)
    }

    /// Stores batches in order without waiting for each. The first failure ends the stream.
    pub fn produce_stream<E: From<Error> + Send + 'static>(
        self,
        batches: impl Stream<Item = Result<Batch, E>> + Send + 'static,
    ) -> impl Stream<Item = Result<(Receipt, Capacity), E>> {
        pipeline(batches.and_then(move |batch| {
            self.clone().submit(batch).map_ok(TryFutureExt::err_into).err_into()
        }))
    }

    /// Sends a batch on its way, ahead of any that is submitted later, and returns its outcome.
    pub async fn submit(
        self,
        mut batch: Batch,
    ) -> Result<impl Future<Output = Result<(Receipt, Capacity)>>> {
        let (mut call, deadline) = (self.begin_producing(&mut batch)?, deadline());
        let (broker, request) = (&self.broker, &batch);
        let pending = call.on_hub(&batch.hub, deadline, |hub| async move {
            let (shard, command, capacity) = broker.admit(&hub, request).await?;
            Ok((
                shard.submit(&command, Some(request.bytes.clone()), deadline).await?,
                capacity,
                hub.name,
            ))
        });
        let (pending, capacity, name) = pending.await.or_else(|error| call.end(Err(error)))?;
        Ok(async move {
            let stored = async {
                match pending.outcome(deadline).await {
                    // Later batches are on their way, so this one cannot be sent again from here.
                    Err(error) if may_be_stale(&error) => {
                        Box::pin(self.broker.await_hub(&name, deadline)).await?;
                        self.broker.find(&batch.hub)?;
                        Err(Error::unavailable(format!("hub {name} has just changed; retry")))
                    }
                    outcome => Ok((receipt(outcome?)?, capacity, name)),
                }
            };
            let stored = stored.await;
            conclude(&mut call, &batch, stored)
        })
    }

    fn begin_producing(&self, batch: &mut Batch) -> Result<Call> {
        let hub = &batch.hub.name;
        batch.publisher = batch.publisher.take().or_else(|| self.sole_publisher(hub));
        self.begin(Operation::Produce, producing(hub, batch.partition, batch.publisher.as_deref())?)
    }
}

/// What a producer needs the right to.
pub(crate) fn producing(
    hub: &HubName,
    partition: Option<PartitionId>,
    publisher: Option<&str>,
) -> Result<Resource> {
    Ok(match publisher {
        Some(name) => {
            check_publisher(name).map(|()| Resource::hub(hub).below("publishers", name))?
        }
        None => Resource::hub(hub).partition(partition),
    })
}

fn conclude(
    call: &mut Call,
    batch: &Batch,
    stored: Result<(Receipt, Capacity, HubName)>,
) -> Result<(Receipt, Capacity)> {
    let (receipt, capacity, name) = call.end(stored)?;
    call.requester.broker.observe(&Passage {
        flow: Flow::In,
        entity: name.as_str(),
        count: receipt.event_count.into(),
        encoding: batch.encoding,
        bytes: &batch.bytes,
        began: call.began,
    });
    Ok((receipt, capacity))
}

impl Broker {
    /// Routes a batch, and waits until the hub's throughput allows it.
    async fn admit(&self, hub: &Hub, batch: &Batch) -> Result<(Arc<Shard>, Command, Capacity)> {
        if let Some(name) = &batch.publisher {
            self.require_unrevoked(hub, name)?;
        }
        let append = self.route(hub, batch).await?;
        let shard = self.cluster.shard(hub.shard_of(append.partition)?)?;
        let effective_units = self.pace_batch(hub, batch.bytes.len(), append.event_count).await?;
        let capacity = Capacity { partition_count: hub.partition_count, effective_units };
        Ok((shard, Command::Append(append), capacity))
    }

    pub(crate) fn require_unrevoked(&self, hub: &Hub, publisher: &str) -> Result<()> {
        if self.cluster.catalog().read(|table| access::is_revoked(table, hub.id, publisher))? {
            let message = format!("publisher {publisher:?} of hub {} has been revoked", hub.name);
            return Err(Error::new(ErrorKind::PublisherRevoked, message));
        }
        Ok(())
    }
}

fn receipt(reply: Reply) -> Result<Receipt> {
    match reply {
        Reply::Appended(receipt) => Ok(receipt),
        other => Err(unexpected(other)),
    }
}
