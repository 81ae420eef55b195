//! Routes a batch to its partition and hands it to the shard.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use tercet_cluster::{Shard, pipeline};
use tercet_engine::{Append, Command, Encoding, Reply};
use tercet_model::{Error, Hub, PartitionId, ProducerSequence, Receipt, Result, partition_for_key};

use crate::lookup::may_be_stale;
use crate::{Broker, HubRef, Session, deadline, unexpected};

/// A protocol's form of batch.
pub struct Format {
    pub encoding: Encoding,
    pub validate: Validate,
}

/// Checks a batch, shows each event's key to the callback, and counts the events.
type Validate = fn(&[u8], &mut dyn FnMut(&str)) -> Result<u32>;

/// A batch as it arrived.
pub struct Batch {
    pub hub: HubRef,
    /// If `None`, the events' keys choose; without keys, the partitions take turns.
    pub partition: Option<PartitionId>,
    pub producer: Option<ProducerSequence>,
    pub format: Format,
    pub bytes: Bytes,
}

impl Session {
    pub async fn produce(&self, batch: Batch) -> Result<Receipt> {
        let (batch, deadline) = (&batch, deadline());
        let reply = self.on_hub(&batch.hub, deadline, |hub| async move {
            let (shard, command) = self.broker.route(&hub, batch)?;
            shard.propose(&command, Some(batch.bytes.clone()), deadline).await
        });
        receipt(reply.await?)
    }

    /// Stores batches in order without waiting for each. The first failure ends the stream.
    pub fn produce_stream<E: From<Error> + Send + 'static>(
        self,
        batches: impl Stream<Item = Result<Batch, E>> + Send + 'static,
    ) -> impl Stream<Item = Result<Receipt, E>> {
        let session = Arc::new(self);
        pipeline(batches.and_then(move |batch| Arc::clone(&session).submit(batch)))
    }

    async fn submit<E: From<Error>>(
        self: Arc<Self>,
        batch: Batch,
    ) -> Result<impl Future<Output = Result<Receipt, E>>, E> {
        let deadline = deadline();
        let (broker, request) = (&self.broker, &batch);
        let pending = self.on_hub(&batch.hub, deadline, |hub| async move {
            let (shard, command) = broker.route(&hub, request)?;
            shard.submit(&command, Some(request.bytes.clone()), deadline).await
        });
        let (pending, hub) = (pending.await?, batch.hub);
        Ok(async move {
            match pending.outcome(deadline).await {
                // Later batches are on their way, so this one cannot be sent again from here.
                Err(error) if may_be_stale(&error) => {
                    Box::pin(self.broker.settle(&hub.name, deadline)).await?;
                    self.broker.find(&hub)?;
                    Err(Error::unavailable(format!("hub {} has just changed; retry", hub.name))
                        .into())
                }
                outcome => Ok(receipt(outcome?)?),
            }
        })
    }
}

fn receipt(reply: Reply) -> Result<Receipt> {
    match reply {
        Reply::Appended(receipt) => Ok(receipt),
        other => Err(unexpected(other)),
    }
}

impl Broker {
    fn route(&self, hub: &Hub, batch: &Batch) -> Result<(&Arc<Shard>, Command)> {
        let (mut chosen, mut disagrees) = (batch.partition, false);
        let event_count = (batch.format.validate)(&batch.bytes, &mut |key| {
            if batch.partition.is_none() {
                let partition = partition_for_key(key, hub.partition_count);
                disagrees |= *chosen.get_or_insert(partition) != partition;
            }
        })?;
        if disagrees {
            return Err(Error::invalid(
                "the keys in this batch choose different partitions, and a batch goes to one; \
                 send one batch for each key",
            ));
        }
        let partition = chosen.unwrap_or_else(|| {
            let turn = match batch.producer {
                // A retry must meet its original, on whichever node it arrives.
                Some(ProducerSequence { producer, sequence, .. }) => {
                    producer.wrapping_add(sequence)
                }
                None => self.turn.fetch_add(1, Ordering::Relaxed),
            };
            (turn % u64::from(hub.partition_count)) as PartitionId
        });
        let append = Append {
            hub: hub.id,
            partition,
            encoding: batch.format.encoding,
            event_count,
            len: batch.bytes.len() as u32,
            producer: batch.producer,
        };
        Ok((self.cluster.shard(hub.shard_of(partition)?)?, Command::Append(append)))
    }
}
