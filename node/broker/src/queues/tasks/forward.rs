//! Chooses the next messages to forward, and the partition of their target that each goes to.
//!
//! A parcel is refused whole, so it must hold nothing that would pass by itself.

use std::ops::Range;
use std::time::Duration;

use tercet_engine::catalog::entities::{self, Found};
use tercet_engine::outbox;
use tercet_engine::queues::{self, Action, Forwarding, PageSize, Run};
use tercet_model::limits::MAX_BATCH_MESSAGES;
use tercet_model::{
    EntityKind, Error, Field, HubName, Message, Result, SequenceNumber, ShardId, SubQueue,
};

use crate::queues::routing::Routes;
use crate::queues::{Queue, bodies};
use crate::{Broker, computed, deadline};

/// A parcel takes at most this part of its target's quota.
const PARCELS_PER_QUOTA: u64 = 64;
pub(super) const PAUSE_FOR_ROOM: Duration = Duration::from_millis(20);

impl Broker {
    /// Returns how long to pause.
    pub(super) async fn forward(&self, queue: &Queue, sub_queue: SubQueue) -> Result<Duration> {
        let (source, Queue { shard, key }) = (self.owner_of(queue)?, queue);
        let settings = &source.entity().settings;
        let name = match sub_queue {
            SubQueue::Main => &settings.forward_to,
            _ => &settings.forward_dead_letters_to,
        };
        let name = name.clone().ok_or_else(|| Error::unavailable("the target is changing"))?;
        let (as_hub, path) = (name.as_str().parse::<HubName>(), name.into());
        let hub = || self.find(&as_hub.clone()?.into());
        if let Ok(hub) = hub() {
            return self.forward_into_hub(queue, sub_queue, &hub).await;
        }
        let next = |size| shard.read(|table| queues::movable(table, *key, sub_queue, size));
        let mut forwardings = Vec::new();
        match self.find_surely(|table| entities::find(table, &path, None)).await? {
            // The catalog has only just caught up.
            Err(_) if hub().is_ok() => return Ok(Duration::ZERO),
            Err(missing) => {
                for run in next((MAX_BATCH_MESSAGES as u32).into())? {
                    add(&mut forwardings, run.messages, Err(missing.clone()));
                }
            }
            Ok(target) => {
                for id in target.entity().used_shards() {
                    if shard.read(|table| outbox::is_crowded(table, id))? {
                        return Ok(PAUSE_FOR_ROOM);
                    }
                }
                // A parcel that came before the target's creation would be refused.
                self.await_intents(target.entity().used_shards(), deadline()).await?;
                let mut size = PageSize::from(target.safe_batch_messages() as u32);
                let quota = target.entity().settings.max_bytes;
                size.bytes = quota.map_or(size.bytes, |it| size.bytes.min(it / PARCELS_PER_QUOTA));
                forwardings = self.address(queue, next(size)?, &target).await?;
            }
        }
        queue.commit(None, Action::Forward(sub_queue, forwardings), deadline()).await?;
        Ok(Duration::ZERO)
    }

    async fn address(
        &self,
        source: &Queue,
        runs: Vec<Run>,
        target: &Found,
    ) -> Result<Vec<Forwarding>> {
        let (entity, mut forwardings) = (target.entity(), Vec::new());
        let place = |id| self.queue(entity, id).map(|queue| (queue.shard.id(), queue.key));
        let is_topic = entity.kind == EntityKind::Topic;
        if !is_topic && entity.settings.partition_count == 1 && !entity.settings.sessions {
            runs.into_iter().for_each(|run| add(&mut forwardings, run.messages, place(0)));
            return Ok(forwardings);
        }
        let mut messages = Vec::new();
        for loaded in bodies::load(&source.shard, runs).await? {
            messages.extend(loaded.run.messages.clone().zip(loaded.decode()?));
        }
        if is_topic {
            messages = self.as_many_as_fan_out(target, messages).await?;
        }
        // Messages that choose no partition keep their order.
        let spare = source.key.partition % entity.settings.partition_count;
        for (number, message) in messages {
            let target = entity.partition_for(&message).and_then(|id| place(id.unwrap_or(spare)));
            add(&mut forwardings, number..number + 1, target);
        }
        Ok(forwardings)
    }

    /// The first of the `messages` that the topic takes as one batch.
    async fn as_many_as_fan_out(
        &self,
        topic: &Found,
        mut messages: Vec<(SequenceNumber, Message)>,
    ) -> Result<Vec<(SequenceNumber, Message)>> {
        let (routing, now) = (self.routing(topic).await?, self.cluster.catalog().now());
        computed(move || {
            let mut routes = Routes::default();
            let too_many = messages.iter().position(|(_, message)| {
                routes.choose(&routing, message, now);
                routes.count_run(message.field(Field::SessionId));
                routes.are_too_many()
            });
            messages.truncate(too_many.map_or(usize::MAX, |position| position.max(1)));
            Ok(messages)
        })
        .await
    }
}

pub(super) fn add<To: PartialEq>(
    forwardings: &mut Vec<Forwarding<To>>,
    messages: Range<SequenceNumber>,
    target: Result<(ShardId, To)>,
) {
    match forwardings.iter_mut().find(|forwarding| forwarding.target == target) {
        Some(Forwarding { messages: all, .. }) => {
            let start =
                all.pop_if(|last| last.end == messages.start).map_or(messages.start, |it| it.start);
            all.push(start..messages.end);
        }
        None => forwardings.push(Forwarding { messages: vec![messages], target }),
    }
}
