//! Looking at what an entity holds, and clearing it out.

use std::time::Duration;

use tercet_engine::queues::{Action, Peek, RedriveStep};
use tercet_engine::{Reply, query};
use tercet_filter::Condition;
use tercet_model::limits::{MAX_PAGE_MESSAGES, REQUEST_TIMEOUT};
use tercet_model::{
    Counts, Entity, EntityPath, Error, MessageState, Result, SequenceNumber, SessionInfo, Source,
    Sql, SubQueue, Timestamp, first_sequence_number, partition_of,
};
use tokio::task::yield_now;
use tokio::time::Instant;

use super::{Delivered, Queue, bodies, require_short};
use crate::access::Operation;
use crate::{Broker, Requester, deadline, each_in_turn, unexpected};

const SESSIONS_PER_PAGE: usize = 1000;
const PURGE_TIME: Duration = REQUEST_TIMEOUT.checked_div(4).unwrap();

/// What one call to purge has done.
pub struct Purge {
    pub count: u64,
    /// Where the next call should start, if there is more to do.
    pub next: Option<SequenceNumber>,
    /// The bound that it went by.
    pub before: Timestamp,
}

impl Requester {
    /// A page of messages, and the number with which the next one starts.
    pub async fn peek(
        &self,
        source: Source,
        peek: Peek,
    ) -> Result<(Vec<Delivered>, Option<SequenceNumber>)> {
        if !(1..=MAX_PAGE_MESSAGES).contains(&peek.max_count) {
            return Err(Error::invalid(format!("a peek shows 1 to {MAX_PAGE_MESSAGES} messages")));
        }
        let (broker, peek, deadline) = (&self.broker, &peek, deadline());
        self.on_entity(Operation::Peek, &source, deadline, |found| async move {
            let entity = found.entity();
            let mut queues = match &peek.session {
                Some(_) if !entity.settings.sessions => {
                    return Err(Error::invalid(format!("{entity} has no sessions")));
                }
                Some(id) => vec![broker.queue_of_session(entity, id)?],
                None => broker.queues(entity)?,
            };
            queues.retain(|queue| queue.key.partition >= partition_of(peek.from));
            broker.catch_up(entity.used_shards(), deadline).await?;
            for (at, queue) in queues.iter().enumerate() {
                let (runs, next) = queue.peek(peek).await?;
                if !runs.is_empty() || next.is_some() {
                    let following =
                        queues.get(at + 1).map(|it| first_sequence_number(it.key.partition));
                    return Ok((runs, next.or(following)));
                }
            }
            Ok((Vec::new(), None))
        })
        .await
    }

    /// A page of sessions from the id `first` on, and the id with which the next one starts.
    pub async fn sessions(
        &self,
        path: EntityPath,
        first: String,
    ) -> Result<(Vec<SessionInfo>, Option<String>)> {
        let queues = self.broker.queues(&self.entity_as_of_now(&path).await?)?;
        let share = SESSIONS_PER_PAGE / queues.len();
        let list = |Queue { shard, key }| {
            let page = query::sessions(key, first.clone(), share + 1);
            async move { shard.ask(page).await }
        };
        let pages = each_in_turn(queues, list).await?;
        let next = pages.iter().filter_map(|page| page.get(share)).map(|it| it.id.clone()).min();
        let mut sessions: Vec<_> = pages.into_iter().flatten().collect();
        sessions.retain(|session| next.as_ref().is_none_or(|next| session.id < *next));
        sessions.sort_by(|a, b| a.id.cmp(&b.id));
        Ok((sessions, next))
    }

    /// Removes messages that were enqueued `before` a time, or else before now, from the number `start` on
    /// and for a few seconds.
    pub async fn purge(
        &self,
        source: Source,
        states: Vec<MessageState>,
        before: Option<Timestamp>,
        start: SequenceNumber,
    ) -> Result<Purge> {
        let (broker, states, until) = (&self.broker, &states, Instant::now() + PURGE_TIME);
        self.on_entity(Operation::Purge, &source, deadline(), |found| async move {
            let (queues, mut count) = (broker.queues(found.entity())?, 0);
            let before = match before {
                Some(before) => before,
                None => broker.time_after_all(&queues).await?,
            };
            for queue in queues.into_iter().skip(partition_of(start) as usize) {
                let mut next = Some(start.max(first_sequence_number(queue.key.partition)));
                while let Some(from) = next {
                    if from > start && Instant::now() >= until {
                        return Ok(Purge { count, next, before });
                    }
                    let action = Action::Purge {
                        sub_queue: source.sub_queue,
                        states: states.clone(),
                        from,
                        before,
                    };
                    let purged = match queue.commit(None, action, deadline()).await? {
                        Reply::Purged(purged) => purged,
                        other => return Err(unexpected(other)),
                    };
                    (count, next) = (count + purged.count, purged.next);
                }
            }
            Ok(Purge { count, next: None, before })
        })
        .await
    }

    /// A `request` number lets a retry succeed.
    pub async fn start_redrive(
        &self,
        source: Source,
        filter: Option<Sql>,
        per_second: Option<u32>,
        request: Option<u64>,
    ) -> Result<()> {
        filter.as_ref().map(Condition::compile).transpose()?;
        require_short(&filter)?;
        if per_second == Some(0) {
            return Err(Error::invalid("a redrive moves at least 1 message a second"));
        }
        let (id, sub_queue) =
            (request.unwrap_or_else(rand::random), source.sub_queue.max(SubQueue::DeadLetters));
        self.step_redrives(source, RedriveStep::Start { id, sub_queue, per_second, filter }).await
    }

    pub async fn stop_redrive(&self, path: EntityPath) -> Result<()> {
        self.step_redrives(path.into(), RedriveStep::Stop).await
    }

    async fn step_redrives(&self, source: Source, step: RedriveStep) -> Result<()> {
        let (broker, step, deadline) = (&self.broker, &step, deadline());
        self.on_entity(Operation::Redrive, &source, deadline, |found| async move {
            let queues = broker.queues(found.entity())?;
            if let RedriveStep::Start { id, .. } = *step {
                // It must not start in some partitions and be refused in others.
                broker.catch_up(found.entity().used_shards(), deadline).await?;
                for Queue { shard, key } in &queues {
                    shard.ask(query::may_redrive(*key, id)).await?;
                }
            }
            let steps = queues
                .iter()
                .map(|queue| queue.commit(None, Action::Redrive(step.clone()), deadline));
            futures::future::try_join_all(steps).await.map(drop)
        })
        .await
    }
}

impl Queue {
    pub(super) async fn peek(
        &self,
        peek: &Peek,
    ) -> Result<(Vec<Delivered>, Option<SequenceNumber>)> {
        let (runs, next) = self.shard.ask(query::peek(self.key, peek.clone())).await?;
        let wanted: Vec<_> = runs.iter().map(|run| run.messages.start).collect();
        let loaded = bodies::load(&self.shard, runs).await?;
        // A run that has lost messages in the meantime is left to the next page.
        let whole = loaded
            .iter()
            .zip(&wanted)
            .take_while(|(it, first)| it.run.messages.start == **first)
            .count();
        let next = wanted.get(whole).copied().or(next);
        Ok((
            loaded.into_iter().take(whole).map(|run| run.deliver(None)).collect::<Result<_>>()?,
            next,
        ))
    }
}

impl Broker {
    pub(crate) async fn counts(&self, entity: &Entity) -> Result<Counts> {
        let mut counts = Counts::default();
        for Queue { shard, key } in self.queues(entity)? {
            counts = shard.ask(query::add_counts(key, true, counts)).await?;
            yield_now().await;
        }
        if entity.settings.webhook.is_some() {
            let handshake =
                self.find_entity(&entity.path, Some(entity.id))?.row().handshake.clone();
            counts.webhook = handshake.map(|it| it.health).or(counts.webhook);
        }
        Ok(counts)
    }

    /// A time after that of every message that has been acknowledged.
    async fn time_after_all(&self, queues: &[Queue]) -> Result<Timestamp> {
        let mut latest = self.cluster.catalog().now();
        for Queue { shard, .. } in queues {
            shard.catch_up(deadline()).await?;
            latest = latest.max(shard.ask(query::clock()).await?);
        }
        Ok(latest + Duration::from_millis(1))
    }
}
