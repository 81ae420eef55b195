//! Queues, topics and subscriptions: finding them, and the way to the shard of each partition.

mod admin;
mod bodies;
mod browse;
mod line;
mod prepare;
mod pump;
mod receive;
mod routing;
mod scan;
mod send;
mod sessions;
mod settle;
mod tasks;
mod transaction;
mod trial;
mod visibility;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use tercet_cluster::Shard;
use tercet_engine::catalog::entities::{self, Found};
use tercet_engine::queues::{self, Action, QueueKey};
use tercet_engine::{Command, Reply};
use tercet_model::limits::MAX_RULE_BYTES;
use tercet_model::{
    Entity, EntityId, EntityName, EntityPath, Error, ErrorKind, PartitionId, ProducerSequence,
    Result, SequenceNumber, Source, partition_of,
};
use tokio::time::Instant;

pub use self::admin::EntityPage;
pub use self::bodies::Delivered;
pub(crate) use self::bodies::Items;
pub use self::browse::Purge;
pub(crate) use self::line::Lines;
pub use self::receive::{Credit, Receiving, Resumption};
pub(crate) use self::routing::Routers;
pub use self::scan::{Scan, Search};
pub use self::send::MessageBatch;
pub use self::transaction::{Advance, SettleStep, TransactionRequest};
pub use self::trial::Trial;
pub use self::visibility::StorageMessage;
use crate::access::{Call, Operation, Resource};
use crate::lookup::may_be_stale;
use crate::{Broker, Requester, deadline};

/// One partition of an entity.
#[derive(Clone)]
struct Queue {
    shard: Arc<Shard>,
    key: QueueKey,
}

impl Queue {
    fn command(&self, request: Option<ProducerSequence>, action: Action) -> Command {
        Command::Queue(queues::Command { queue: self.key, request, action })
    }

    async fn commit(
        &self,
        request: Option<ProducerSequence>,
        action: Action,
        deadline: Instant,
    ) -> Result<Reply> {
        self.commit_with(request, action, None, deadline).await
    }

    async fn commit_with(
        &self,
        request: Option<ProducerSequence>,
        action: Action,
        payload: Option<Bytes>,
        deadline: Instant,
    ) -> Result<Reply> {
        match self.shard.propose(&self.command(request, action), payload, deadline).await? {
            Reply::Refused(refusal) => Err(refusal),
            reply => Ok(reply),
        }
    }
}

impl Broker {
    pub(crate) fn find_entity(&self, path: &EntityPath, id: Option<EntityId>) -> Result<Found> {
        self.cluster.catalog().read(|table| entities::find(table, path, id))
    }

    fn queue(&self, entity: &Entity, partition: PartitionId) -> Result<Queue> {
        if partition >= entity.settings.partition_count {
            let message = format!("{entity} has no partition {partition}");
            return Err(Error::new(ErrorKind::PartitionNotFound, message));
        }
        let shard = self.cluster.shard(entity.shard_of(partition))?;
        Ok(Queue { shard, key: QueueKey { entity: entity.id, partition } })
    }

    fn queues(&self, entity: &Entity) -> Result<Vec<Queue>> {
        (0..entity.settings.partition_count).map(|id| self.queue(entity, id)).collect()
    }

    /// The one partition that holds all of the `messages`.
    fn queue_of<'a>(
        &self,
        entity: &Entity,
        messages: impl Iterator<Item = &'a Range<SequenceNumber>>,
    ) -> Result<Queue> {
        let ends = messages.flat_map(|range| [range.start, range.end.saturating_sub(1)]);
        match ends.map(partition_of).dedup().at_most_one() {
            Ok(Some(partition)) => self.queue(entity, partition),
            Ok(None) => Err(Error::invalid("the request names no message")),
            Err(_) => {
                Err(Error::invalid("the messages lie in several partitions; make a call for each"))
            }
        }
    }

    /// Finds an entity for use, which postpones its deletion as idle.
    async fn use_entity(&self, path: &EntityPath, id: Option<EntityId>) -> Result<Found> {
        let (found, catalog) = (self.find_entity(path, id)?, self.cluster.catalog());
        if found.fresh_until().is_some_and(|until| until <= catalog.now()) {
            let touch = Command::Entities(Box::new(entities::Command::Touch(found.entity().id)));
            // Using it unheard could mean acknowledging a message just before it is deleted.
            Box::pin(catalog.propose(&touch, None, deadline())).await.map_err(
                |error| match error.kind() {
                    ErrorKind::OutcomeUnknown => Error::unavailable(error.message()),
                    _ => error,
                },
            )?;
        }
        Ok(found)
    }

    /// Finds an entity in an up-to-date catalog, once its shards are in line with that.
    async fn await_entity(
        &self,
        path: &EntityPath,
        id: Option<EntityId>,
        deadline: Instant,
    ) -> Result<Found> {
        self.cluster.catalog().catch_up(deadline).await?;
        let found = self.find_entity(path, id)?;
        self.await_intents(found.entity().used_shards(), deadline).await?;
        Ok(found)
    }
}

impl Requester {
    /// Does an operation on an entity that the caller may use; see [`Call::on_entity`].
    async fn on_entity<T, Action: Future<Output = Result<T>>>(
        &self,
        operation: Operation,
        source: &Source,
        deadline: Instant,
        action: impl Fn(Found) -> Action,
    ) -> Result<T> {
        let mut call = self.begin(operation, Resource::source(source))?;
        let outcome = call.on_entity(source, deadline, action).await;
        call.end(outcome)
    }

    /// Finds an entity for a step of another operation.
    async fn find_for(
        &self,
        operation: Operation,
        source: &Source,
        deadline: Instant,
    ) -> Result<Found> {
        let call = self.begin(operation, Resource::source(source))?;
        call.on_entity(source, deadline, async |found| Ok(found)).await
    }
}

impl Call {
    /// Runs `action`. If something is not found, it runs once more on an up-to-date catalog.
    async fn on_entity<T, Action: Future<Output = Result<T>>>(
        &self,
        Source { path, id, .. }: &Source,
        deadline: Instant,
        action: impl Fn(Found) -> Action,
    ) -> Result<T> {
        let broker = &self.requester.broker;
        let attempt = || async { action(broker.use_entity(path, *id).await?).await };
        match attempt().await {
            Err(error) if may_be_stale(&error) => {}
            outcome => return outcome,
        }
        Box::pin(broker.await_entity(path, *id, deadline)).await?;
        attempt().await
    }
}

/// A queue or topic as a sender names it.
fn target(name: &EntityName, id: Option<EntityId>) -> Source {
    Source { id, ..EntityPath::from(name.clone()).into() }
}

/// `numbers` as ranges, in order, each number once.
fn ranges(numbers: impl IntoIterator<Item = SequenceNumber>) -> Vec<Range<SequenceNumber>> {
    let singles = numbers.into_iter().sorted_unstable().dedup().map(|it| it..it.saturating_add(1));
    singles
        .coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) })
        .collect()
}

/// For one that is given outside a subscription, whose own limits do not apply.
fn require_short(rule: &impl minicbor::Encode<()>) -> Result<()> {
    if tercet_engine::encode(rule).len() > MAX_RULE_BYTES {
        let message = format!("a filter takes at most {MAX_RULE_BYTES} bytes");
        return Err(Error::new(ErrorKind::InvalidFilter, message));
    }
    Ok(())
}

fn require_at_most(count: u64, limit: u64) -> Result<()> {
    if count > limit {
        return Err(Error::invalid(format!(
            "the call names {count} messages; the limit is {limit}"
        )));
    }
    Ok(())
}
