//! Chooses a batch's partition.

use std::sync::atomic::Ordering;

use tercet_engine::{Append, Encoding, catalog, query};
use tercet_model::{
    Error, ErrorKind, Hub, PartitionId, ProducerSequence, Result, partition_for_key,
};

use crate::{Batch, Broker, encoding};

impl Broker {
    /// Checks a batch, and says where it goes.
    pub(crate) async fn route(&self, hub: &Hub, batch: &Batch) -> Result<Append> {
        let (mut first_key, mut disagrees, mut own_events) = (None, false, 0);
        let on_key = |key: &str| {
            own_events += u32::from(batch.publisher.as_deref() == Some(key));
            if batch.partition.is_none() {
                let partition = partition_for_key(key, hub.partition_count);
                disagrees |=
                    first_key.get_or_insert_with(|| (key.to_owned(), partition)).1 != partition;
            }
        };
        let (event_count, kafka) = match batch.encoding {
            Encoding::Kafka => Box::pin(encoding::kafka::validate(&batch.bytes, on_key))
                .await
                .map(|(count, it)| (count, Some(it)))?,
            other => (encoding::validate(other, &batch.bytes, on_key)?, None),
        };
        if let Some(name) = &batch.publisher {
            let own = partition_for_key(name, hub.partition_count);
            if own_events < event_count || batch.partition.is_some_and(|named| named != own) {
                let message = format!(
                    "publisher {name:?} may send only events with that key, to the key's partition"
                );
                return Err(Error::new(ErrorKind::PermissionDenied, message));
            }
        }
        let key = first_key.as_ref().map(|(key, _)| key.as_str());
        let partition = if let Some(named) = batch.partition {
            named
        } else if let Some(original) = self.stored_before_growth(hub, key, batch.producer).await? {
            original
        } else if disagrees {
            return Err(Error::invalid(
                "the keys in this batch choose different partitions, and a batch goes to one; \
                 send one batch for each key",
            ));
        } else {
            self.choose(hub.partition_count, key, batch.producer)
        };
        Ok(Append {
            hub: hub.id,
            partition,
            encoding: batch.encoding,
            event_count,
            len: batch.bytes.len() as u32,
            producer: batch.producer,
            chosen_among: batch.partition.is_none().then_some(hub.partition_count),
            kafka,
            // Azure's SDK for JavaScript gives the numbers of a send that has failed to the next.
            checksum: (batch.encoding == Encoding::Amqp && batch.producer.is_some())
                .then(|| crc_fast::crc32_iscsi(&batch.bytes)),
        })
    }

    fn choose(
        &self,
        count: u32,
        key: Option<&str>,
        producer: Option<ProducerSequence>,
    ) -> PartitionId {
        key.map_or_else(|| self.in_turn(count, producer), |key| partition_for_key(key, count))
    }

    /// One of `count` partitions, for a batch that chooses none.
    pub(crate) fn in_turn(&self, count: u32, producer: Option<ProducerSequence>) -> PartitionId {
        let turn = match producer {
            // A retry must meet its original, on whichever node it arrives.
            Some(ProducerSequence { producer, sequence, .. }) => producer.wrapping_add(sequence),
            None => self.turn.fetch_add(1, Ordering::Relaxed),
        };
        (turn % u64::from(count)) as PartitionId
    }

    /// Where the original of a retry lies, if it was stored while the hub had fewer partitions.
    async fn stored_before_growth(
        &self,
        hub: &Hub,
        key: Option<&str>,
        producer: Option<ProducerSequence>,
    ) -> Result<Option<PartitionId>> {
        let Some(sequence) = producer else { return Ok(None) };
        let catalog = self.cluster.catalog();
        for count in catalog.read(|table| catalog::earlier_partition_counts(table, hub))? {
            let id = self.choose(count, key, producer);
            let shard = self.cluster.shard(hub.shard_of(id)?)?;
            if shard.ask(query::has_stored(hub.id, id, hub.partition_count, sequence)).await? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}
