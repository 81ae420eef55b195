//! Finds the partition of its target that each forwarded message goes to.

use std::ops::Range;

use tercet_engine::catalog::entities;
use tercet_engine::queues::{self, Action, Forwarding, QueueKey};
use tercet_model::limits::MAX_BATCH_MESSAGES;
use tercet_model::{Error, PartitionId, Result, SequenceNumber, ShardId, SubQueue};

use crate::queues::{Queue, bodies};
use crate::{Broker, deadline};

impl Broker {
    pub(super) async fn forward(&self, queue: &Queue, sub_queue: SubQueue) -> Result<()> {
        let (source, Queue { shard, key }, deadline) = (self.owner_of(queue)?, queue, deadline());
        let settings = &source.entity().settings;
        let name = if sub_queue == SubQueue::Main {
            &settings.forward_to
        } else {
            &settings.forward_dead_letters_to
        };
        let path = name.clone().ok_or_else(|| Error::unavailable("the target is changing"))?.into();
        let target = self.find_surely(|table| entities::find(table, &path, None)).await?;
        let max_count = target.as_ref().map_or(MAX_BATCH_MESSAGES, |it| it.safe_batch_messages());
        let runs = shard.read(|table| queues::movable(table, *key, sub_queue, max_count as u32))?;

        let mut forwardings = Vec::new();
        match target.as_ref().map(|found| found.entity()) {
            Err(missing) => runs
                .into_iter()
                .for_each(|run| add(&mut forwardings, run.messages, Err(missing.clone()))),
            Ok(entity) => {
                // A parcel that came before the target's creation would be refused.
                self.await_intents(entity.used_shards(), deadline).await?;
                let place =
                    |id: PartitionId| self.queue(entity, id).map(|it| (it.shard.id(), it.key));
                if entity.settings.partition_count == 1 && !entity.settings.sessions {
                    runs.into_iter().for_each(|run| add(&mut forwardings, run.messages, place(0)));
                } else {
                    // Messages that choose no partition keep their order.
                    let spare = key.partition % entity.settings.partition_count;
                    for loaded in bodies::load(shard, runs).await? {
                        for (number, message) in loaded.run.messages.clone().zip(loaded.decode()?) {
                            let target = entity
                                .partition_for(&message)
                                .and_then(|it| place(it.unwrap_or(spare)));
                            add(&mut forwardings, number..number + 1, target);
                        }
                    }
                }
            }
        }
        queue.commit(None, Action::Forward(sub_queue, forwardings), deadline).await.map(drop)
    }
}

fn add(
    forwardings: &mut Vec<Forwarding>,
    messages: Range<SequenceNumber>,
    target: Result<(ShardId, QueueKey)>,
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
