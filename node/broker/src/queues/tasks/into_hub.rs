//! Forwards messages to a hub, where each becomes an event.

use std::time::Duration;

use tercet_engine::outbox::{self, Target};
use tercet_engine::queues::{self, Action, PageSize};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Field, Hub, Message, Result, SubQueue, partition_for_key};
use tercet_proto::{batch, v1};

use super::forward::{PAUSE_FOR_ROOM, add};
use crate::queues::bodies::{self, LoadedRun};
use crate::queues::{Items, Queue};
use crate::{Broker, deadline};

/// Leaves room in a batch for the names of the system properties.
const PAGE: PageSize = PageSize { count: 1000, bytes: MAX_BATCH_BYTES as u64 / 2 };

impl Broker {
    /// Returns how long to pause.
    pub(super) async fn forward_into_hub(
        &self,
        queue: &Queue,
        sub_queue: SubQueue,
        hub: &Hub,
    ) -> Result<Duration> {
        let Queue { shard, key } = queue;
        for id in hub.used_shards() {
            if shard.read(|table| outbox::is_crowded(table, id))? {
                return Ok(PAUSE_FOR_ROOM);
            }
        }
        self.await_intents(hub.used_shards(), deadline()).await?;
        let runs = shard.read(|table| queues::movable(table, *key, sub_queue, PAGE))?;
        let spare = rand::random_range(0..hub.partition_count);
        let (mut forwardings, mut bytes, mut count) = (Vec::new(), 0, 0);
        for loaded in bodies::load(shard, runs).await? {
            (bytes, count) = (bytes + loaded.items.bytes.len(), count + loaded.run.count() as u32);
            for (number, message) in loaded.run.messages.clone().zip(loaded.decode()?) {
                let id =
                    key_of(&message).map_or(spare, |it| partition_for_key(it, hub.partition_count));
                let target = hub.shard_of(id).map(|shard| (shard, Target::Hub(hub.id, id)));
                add(&mut forwardings, number..number + 1, target);
            }
        }
        self.pace_batch(hub, bytes, count).await?;
        queue.commit(None, Action::ForwardToHub(sub_queue, forwardings), deadline()).await?;
        Ok(Duration::ZERO)
    }
}

fn key_of(message: &Message) -> Option<&str> {
    message.field(Field::PartitionKey).or(message.field(Field::SessionId))
}

/// In the native encoding. An event has no system properties but its key, so the others become user
/// properties.
pub(super) fn as_events(loaded: &[LoadedRun]) -> Result<Items> {
    let (mut bytes, mut lens) = (Vec::new(), Vec::new());
    for loaded in loaded {
        for mut message in loaded.decode()? {
            let (key, before) = (key_of(&message).map(str::to_owned), bytes.len());
            message.fields.remove(&Field::PartitionKey);
            for (field, text) in std::mem::take(&mut message.fields) {
                message.properties.entry(field.to_string()).or_insert(text.into());
            }
            let v1::Message { body, properties, .. } = message.into();
            batch::push(&mut bytes, &v1::Event { body, key, properties, ..v1::Event::default() });
            lens.push((bytes.len() - before) as u32);
        }
    }
    Ok(Items::new(bytes, lens))
}
