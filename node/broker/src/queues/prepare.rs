//! Works out what a shard must know of a batch, since it never reads the messages: the partition,
//! the routes, and the fingerprints that detect duplicates.

use futures::future::join_all;
use itertools::Itertools;
use sha2::{Digest, Sha256};
use tercet_engine::catalog::entities::Found;
use tercet_engine::queues::{self, Fingerprint, Group, Traits};
use tercet_engine::{Encoding, query};
use tercet_model::limits::MAX_BATCH_COPIES;
use tercet_model::{
    Counts, Entity, Error, ErrorKind, Field, Message, PartitionId, Result, Timestamp,
};

use super::routing::{Routes, Routing};
use super::{Items, MessageBatch, Queue};
use crate::{Broker, computed, encoding};

/// A stream of batches with more than this must let the heartbeats on its thread through.
const MESSAGES_PER_TURN: usize = 1024;

/// Messages for one partition.
pub(super) struct Outgoing {
    pub encoding: Encoding,
    pub items: Items,
    /// Each with how often it has been forwarded.
    pub messages: Vec<(Message, u8)>,
}

/// Whether a batch that makes too many copies may still be refused.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fanout {
    Limited,
    Promised,
}

impl Broker {
    /// Checks a batch, and says where it goes.
    pub(super) async fn prepare_batch(
        &self,
        found: &Found,
        batch: &MessageBatch,
    ) -> Result<(Queue, Box<queues::Send>)> {
        let entity = found.entity();
        let (items, messages) = encoding::accept_messages(batch.encoding, batch.bytes.clone())?;
        let chosen =
            chosen_partitions(entity, &messages)?.into_iter().flatten().dedup().at_most_one();
        let chosen = chosen.map_err(|_| {
            Error::invalid(
                "the messages in this batch choose different partitions, and a batch goes to one; \
                 send one batch for each session, key or message id",
            )
        })?;
        let partition = chosen
            .or(batch.partition)
            .unwrap_or_else(|| self.in_turn(entity.settings.partition_count, batch.request));
        let queue = self.queue(entity, partition)?;
        if messages.len() > MESSAGES_PER_TURN {
            tokio::task::yield_now().await;
        }
        let messages = messages.into_iter().map(|message| (message, 0)).collect();
        let outgoing = Outgoing { encoding: batch.encoding, items, messages };
        let mut send = self.prepare(found, outgoing, Fanout::Limited).await?;
        send.bytes_elsewhere = Some(self.bytes_elsewhere(entity, partition).await?);
        Ok((queue, send))
    }

    /// What counts against the quota besides `partition`, as far as that is known at once.
    pub(super) async fn bytes_elsewhere(
        &self,
        entity: &Entity,
        partition: PartitionId,
    ) -> Result<u64> {
        if entity.settings.max_bytes.is_none() {
            return Ok(0);
        }
        let mut queues = self.queues(entity)?;
        queues.retain(|queue| queue.key.partition != partition);
        let count = |Queue { shard, key }| async move {
            shard.glance(query::add_counts(key, false, Counts::default())).await
        };
        let counts = join_all(queues.into_iter().map(count)).await;
        Ok(counts.into_iter().flatten().map(|counts| counts.bytes).sum())
    }

    /// Applies the rules. The result overrides the entity's quota and status.
    pub(super) async fn prepare(
        &self,
        found: &Found,
        outgoing: Outgoing,
        fanout: Fanout,
    ) -> Result<Box<queues::Send>> {
        let (routing, now) = (self.routing(found).await?, self.cluster.catalog().now());
        let settings = &found.entity().settings;
        let fingerprinted = settings.duplicate_window.map(|_| settings.partition_count > 1);
        let is_quick = routing.constant().is_some();
        let describe = move || describe(outgoing, &routing, fingerprinted, fanout, now);
        if is_quick { describe() } else { computed(describe).await }
    }
}

/// The partition to which each message must go, if any must.
pub(super) fn chosen_partitions(
    entity: &Entity,
    messages: &[Message],
) -> Result<Vec<Option<PartitionId>>> {
    let choose = |(position, message)| {
        entity.partition_for(message).map_err(|error| encoding::in_message(position, &error))
    };
    messages.iter().enumerate().map(choose).collect()
}

/// `fingerprinted` is present if duplicates are detected, and says whether keys tell messages apart.
fn describe(
    Outgoing { encoding, items, messages }: Outgoing,
    routing: &Routing,
    fingerprinted: Option<bool>,
    fanout: Fanout,
    now: Timestamp,
) -> Result<Box<queues::Send>> {
    let (mut groups, mut routes) = (Vec::<Group>::new(), Routes::default());
    for (message, hops) in &messages {
        let scheduled = message.scheduled.filter(|&time| time > now);
        // A topic may have other subscriptions by the time that a scheduled message is due.
        let session =
            message.field(Field::SessionId).filter(|_| routing.has_sessions || scheduled.is_some());
        let (priority, time_to_live) = (message.priority, message.time_to_live);
        let traits =
            Traits { priority, hops: *hops, time_to_live, session: session.map(str::to_owned) };
        let route = if scheduled.is_some() { 0 } else { routes.choose(routing, message, now) };
        match groups.last_mut() {
            Some(last)
                if (&last.traits, last.route, last.scheduled) == (&traits, route, scheduled) =>
            {
                last.count += 1;
                // Duplicates among them could split the group anywhere.
                if fingerprinted.is_none() {
                    continue;
                }
            }
            _ => groups.push(Group { count: 1, traits, route, scheduled }),
        }
        if scheduled.is_none() {
            routes.count_run(session);
        }
        if fanout == Fanout::Limited && routes.are_too_many() {
            let message = format!(
                "the batch would make more than {MAX_BATCH_COPIES} copies in subscriptions, or \
                 their session ids or actions would add too much; send fewer messages at once"
            );
            return Err(Error::new(ErrorKind::BatchTooLarge, message));
        }
    }
    let fingerprints = fingerprinted
        .iter()
        .flat_map(|&with_key| messages.iter().map(move |(it, _)| fingerprint(it, with_key)));
    Ok(Box::new(queues::Send {
        encoding,
        layout: items.layout(groups.len()),
        groups,
        routes: routes.list,
        routing: routing.version,
        fingerprints: fingerprints.collect(),
        bytes_elsewhere: None,
    }))
}

fn fingerprint(message: &Message, with_key: bool) -> Option<Fingerprint> {
    let id = message.field(Field::MessageId).filter(|id| !id.is_empty())?;
    let key = message.field(Field::SessionId).or(message.field(Field::PartitionKey));
    let hash = Sha256::new().chain_update((id.len() as u32).to_le_bytes()).chain_update(id);
    let hash = hash.chain_update(key.filter(|_| with_key).unwrap_or_default()).finalize();
    hash.first_chunk().map(|&half| Fingerprint::from(half))
}
