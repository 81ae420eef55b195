//! Hands batches to their shards.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use tercet_cluster::{Shard, pipeline};
use tercet_engine::{Command, Encoding, Reply};
use tercet_model::{Error, Hub, PartitionId, ProducerSequence, Receipt, Result};

use crate::lookup::may_be_stale;
use crate::{Broker, HubRef, Session, deadline, unexpected};

/// What a producer should know of the hub, which may change while it sends.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub partition_count: u32,
    pub effective_units: Option<u32>,
}

/// A batch as it arrived.
pub struct Batch {
    pub hub: HubRef,
    /// If `None`, the events' keys choose; without keys, the partitions take turns.
    pub partition: Option<PartitionId>,
    pub producer: Option<ProducerSequence>,
    pub encoding: Encoding,
    pub bytes: Bytes,
}

impl Session {
    pub async fn produce(&self, batch: Batch) -> Result<(Receipt, Capacity)> {
        let (batch, deadline) = (&batch, deadline());
        self.on_hub(&batch.hub, deadline, |hub| async move {
            let (shard, command, capacity) = self.broker.admit(&hub, batch).await?;
            let reply = shard.propose(&command, Some(batch.bytes.clone()), deadline).await?;
            Ok((receipt(reply)?, capacity))
        })
        .await
    }

    /// Stores batches in order without waiting for each. The first failure ends the stream.
    pub fn produce_stream<E: From<Error> + Send + 'static>(
        self,
        batches: impl Stream<Item = Result<Batch, E>> + Send + 'static,
    ) -> impl Stream<Item = Result<(Receipt, Capacity), E>> {
        let session = Arc::new(self);
        pipeline(batches.and_then(move |batch| Arc::clone(&session).submit(batch)))
    }

    async fn submit<E: From<Error>>(
        self: Arc<Self>,
        batch: Batch,
    ) -> Result<impl Future<Output = Result<(Receipt, Capacity), E>>, E> {
        let deadline = deadline();
        let (broker, request) = (&self.broker, &batch);
        let pending = self.on_hub(&batch.hub, deadline, |hub| async move {
            let (shard, command, capacity) = broker.admit(&hub, request).await?;
            Ok((shard.submit(&command, Some(request.bytes.clone()), deadline).await?, capacity))
        });
        let ((pending, capacity), hub) = (pending.await?, batch.hub);
        Ok(async move {
            match pending.outcome(deadline).await {
                // Later batches are on their way, so this one cannot be sent again from here.
                Err(error) if may_be_stale(&error) => {
                    Box::pin(self.broker.settle(&hub.name, deadline)).await?;
                    self.broker.find(&hub)?;
                    Err(Error::unavailable(format!("hub {} has just changed; retry", hub.name))
                        .into())
                }
                outcome => Ok((receipt(outcome?)?, capacity)),
            }
        })
    }
}

impl Broker {
    /// Routes a batch, and waits until the hub's throughput allows it.
    async fn admit(&self, hub: &Hub, batch: &Batch) -> Result<(Arc<Shard>, Command, Capacity)> {
        let append = self.route(hub, batch).await?;
        let shard = self.cluster.shard(hub.shard_of(append.partition)?)?;
        let effective_units = self.pace_batch(hub, batch.bytes.len(), append.event_count).await?;
        let capacity = Capacity { partition_count: hub.partition_count, effective_units };
        Ok((shard, Command::Append(append), capacity))
    }
}

fn receipt(reply: Reply) -> Result<Receipt> {
    match reply {
        Reply::Appended(receipt) => Ok(receipt),
        other => Err(unexpected(other)),
    }
}
