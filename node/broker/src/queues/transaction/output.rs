//! Checks a transaction's targets, and divides what it sends into parcels. Once it is committed, they
//! cannot be refused.

use std::collections::BTreeMap;

use bytes::Bytes;
use itertools::Itertools;
use tercet_engine::outbox::Target;
use tercet_engine::transaction::Step;
use tercet_engine::{Encoding, query};
use tercet_model::{
    EntityKind, EntityName, EntityPath, Error, Message, PartitionId, ProducerSequence, Result,
    partition_for_key,
};
use tokio::time::Instant;

use super::{Draft, TransactionRequest};
use crate::access::{Operation, Resource};
use crate::queues::prepare::{Fanout, Outgoing, chosen_partitions};
use crate::queues::{Items, Queue};
use crate::{HubRef, Requester, encoding};

impl Requester {
    pub(super) async fn draft_output(
        &self,
        transaction: &TransactionRequest,
        draft: &mut Draft,
        deadline: Instant,
    ) -> Result<()> {
        let TransactionRequest { request, sends, produces, .. } = transaction;
        for (name, encoding, bytes) in sends {
            self.draft_send((name, *encoding, bytes), *request, draft, deadline).await?;
        }
        for (hub, partition, encoding, bytes) in produces {
            self.draft_produce((hub, *partition, *encoding, bytes), *request, draft, deadline)
                .await?;
        }
        Ok(())
    }

    async fn draft_send(
        &self,
        (name, encoding, bytes): (&EntityName, Encoding, &Bytes),
        request: Option<ProducerSequence>,
        draft: &mut Draft,
        deadline: Instant,
    ) -> Result<()> {
        let (broker, path) = (&self.broker, EntityPath::from(name.clone()));
        let found = self.find_for(Operation::Send, &path.clone().into(), deadline).await?;
        let (entity, (items, messages)) =
            (found.entity(), encoding::accept_messages(encoding, bytes.clone())?);
        let spare = broker.in_turn(entity.settings.partition_count, request);
        let partitions =
            chosen_partitions(entity, &messages)?.into_iter().map(|it| it.unwrap_or(spare));
        let mut parcels = BTreeMap::<PartitionId, Vec<(&[u8], Message)>>::new();
        partitions
            .zip(items.each().zip(messages))
            .for_each(|(id, it)| parcels.entry(id).or_default().push(it));
        let size = draft.sizes.entry(entity.id).or_default();
        *size += bytes.len() as u64;
        let size = *size;
        // So that the target is checked as it is now.
        let behind: Vec<_> =
            entity.used_shards().filter(|&id| draft.caught_up.insert(id)).collect();
        broker.catch_up(behind.into_iter(), deadline).await?;

        for (partition, messages) in parcels {
            let Queue { shard, key } = broker.queue(entity, partition)?;
            let elsewhere = broker.bytes_elsewhere(entity, partition).await?;
            let check = || shard.ask(query::require_room(key, size, elsewhere));
            if check().await.is_err() {
                broker.await_entity(&path, Some(entity.id), deadline).await?;
                shard.catch_up(deadline).await?;
                check()
                    .await
                    .map_err(|error| Error::new(error.kind(), format!("{path}: {error}")))?;
            }
            for parcel in messages.chunks(found.safe_batch_messages()) {
                if entity.kind == EntityKind::Topic {
                    let messages = parcel.iter().map(|(_, message)| (message.clone(), 0)).collect();
                    let trial = Outgoing { encoding, items: Items::default(), messages };
                    broker.prepare(&found, trial, Fanout::Limited).await?;
                }
                let step =
                    Step::Send(shard.id(), Target::Entity(key), encoding, parcel.len() as u32);
                draft.push(step, parcel.iter().map(|&(item, _)| item))?;
            }
        }
        Ok(())
    }

    async fn draft_produce(
        &self,
        (hub, partition, encoding, bytes): (&HubRef, Option<PartitionId>, Encoding, &Bytes),
        request: Option<ProducerSequence>,
        draft: &mut Draft,
        deadline: Instant,
    ) -> Result<()> {
        let (broker, events) = (&self.broker, &encoding::split_events(encoding, bytes)?);
        let call = self.begin(Operation::Produce, Resource::hub(&hub.name).partition(partition))?;
        let parcels = call.on_hub(hub, deadline, |hub| async move {
            let spare = broker.in_turn(hub.partition_count, request);
            let by_key = |key: Option<&str>| {
                key.map_or(spare, |key| partition_for_key(key, hub.partition_count))
            };
            let parcels = events
                .iter()
                .map(|it| (partition.unwrap_or_else(|| by_key(it.key)), it.encoded))
                .into_group_map();
            let mut steps = Vec::new();
            for (id, events) in parcels {
                let shard = broker.partition(&hub, id)?.shard;
                shard.confirm(query::offsets(hub.id, id), deadline).await?;
                steps.push((
                    Step::Send(shard.id(), Target::Hub(hub.id, id), encoding, events.len() as u32),
                    events,
                ));
            }
            broker.pace_batch(&hub, bytes.len(), events.len() as u32).await?;
            Ok(steps)
        });
        parcels.await?.into_iter().try_for_each(|(step, events)| draft.push(step, events))
    }
}
