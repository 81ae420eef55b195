//! Locked messages: handing them to their holder, and settling them.

use std::time::Duration;

use tercet_engine::queues::{Action, Locked, SessionRef, Settled};
use tercet_engine::{Reply, query};
use tercet_model::limits::{MAX_PAGE_MESSAGES, MAX_SETTLED_MESSAGES};
use tercet_model::{
    Entity, EntityPath, Error, Outcome, ProducerSequence, Result, SequenceNumber, SessionLock,
    Settlement, Source, SubQueue,
};
use tokio::time::{Instant, sleep};

use super::{Delivered, Queue, bodies, ranges, require_at_most};
use crate::access::Operation;
use crate::observe::{Flow, Passage};
use crate::{Broker, Requester, deadline, unexpected};

const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Messages that this node has locked for a receiver. They are released unless they get to it.
pub(super) struct Held {
    queue: Queue,
    sub_queue: SubQueue,
    locked: Locked,
}

impl Held {
    pub(super) fn new(queue: Queue, sub_queue: SubQueue, locked: Locked) -> Self {
        Self { queue, sub_queue, locked }
    }

    pub(super) async fn load(&self) -> Result<Vec<Delivered>> {
        self.queue.load_locked(self.sub_queue, &self.locked).await
    }

    pub(super) fn hand_over(mut self) {
        self.locked.messages.clear();
    }

    /// Finds out through a change of leader whether that was done, since they would otherwise be
    /// neither there nor delivered. `caller` is the same for all of one stream.
    pub(super) async fn complete(self, caller: u64, deadline: Instant) -> Result<()> {
        let request =
            ProducerSequence { producer: caller, sequence: self.locked.lock.0, previous: None };
        loop {
            match self
                .queue
                .commit(Some(request), self.settle_all(Outcome::Complete), deadline)
                .await
            {
                Err(error) if error.kind().is_transient() && Instant::now() < deadline => {
                    sleep(RETRY_PAUSE).await
                }
                outcome => return outcome.map(|_| self.hand_over()),
            }
        }
    }

    fn settle_all(&self, outcome: Outcome) -> Action {
        let Locked { lock, messages } = &self.locked;
        let settle = |messages| Settlement { lock: *lock, messages, outcome, changes: None };
        Action::Settle(self.sub_queue, messages.iter().cloned().map(settle).collect())
    }
}

impl Queue {
    /// The messages that a lock still holds. This node's reads must show it.
    pub(super) async fn load_locked(
        &self,
        sub_queue: SubQueue,
        locked: &Locked,
    ) -> Result<Vec<Delivered>> {
        let Locked { lock, messages } = locked;
        let runs =
            self.shard.ask(query::locked(self.key, sub_queue, *lock, messages.clone())).await?;
        bodies::load(&self.shard, runs)
            .await?
            .into_iter()
            .map(|run| run.deliver(Some(*lock)))
            .collect()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if !self.locked.messages.is_empty() {
            let (queue, release) = (self.queue.clone(), self.settle_all(Outcome::Release));
            // If this fails, the locks expire.
            tokio::spawn(async move { queue.commit(None, release, deadline()).await });
        }
    }
}

impl Requester {
    /// Fails if every lock is lost.
    pub async fn settle(
        &self,
        source: Source,
        request: Option<ProducerSequence>,
        settlements: Vec<Settlement>,
    ) -> Result<Settled> {
        let action = |settlements| Action::Settle(source.sub_queue, settlements);
        self.settle_by(&source, request, &settlements, action).await
    }

    /// Like [`Self::settle`], but what that makes active is delayed for this `time`.
    pub async fn postpone(
        &self,
        path: EntityPath,
        settlements: Vec<Settlement>,
        time: Duration,
    ) -> Result<Settled> {
        let action = |settlements| Action::Postpone(settlements, time);
        self.settle_by(&path.into(), None, &settlements, action).await
    }

    async fn settle_by(
        &self,
        source: &Source,
        request: Option<ProducerSequence>,
        settlements: &[Settlement],
        action: impl Fn(Vec<Settlement>) -> Action,
    ) -> Result<Settled> {
        let (action, deadline) = (&action, deadline());
        self.on_entity(Operation::Settle, source, deadline, |found| async move {
            let queue = self.broker.queue_of_settlements(found.entity(), settlements)?;
            match queue.commit(request, action(settlements.to_vec()), deadline).await? {
                Reply::Settled(settled) => Ok(settled),
                other => Err(unexpected(other)),
            }
        })
        .await
    }

    /// Locks deferred messages: all of them, or none.
    pub async fn receive_deferred(
        &self,
        source: Source,
        request: Option<ProducerSequence>,
        session: Option<SessionLock>,
        numbers: Vec<SequenceNumber>,
    ) -> Result<Vec<Delivered>> {
        require_at_most(numbers.len() as u64, MAX_PAGE_MESSAGES.into())?;
        let (messages, session) = (&ranges(numbers), &session.map(SessionRef::from));
        let (sub_queue, deadline) = (source.sub_queue, deadline());
        self.on_entity(Operation::ReceiveDeferred, &source, deadline, |found| async move {
            let queue = self.broker.queue_of(found.entity(), messages.iter())?;
            let action = Action::LockDeferred {
                sub_queue,
                session: session.clone(),
                messages: messages.clone(),
            };
            let locked = match queue.commit(request, action, deadline).await? {
                Reply::Locked(locked) => locked,
                other => return Err(unexpected(other)),
            };
            queue.shard.await_applied(locked.lock.0, deadline).await?;
            let runs = queue.load_locked(sub_queue, &locked).await?;
            self.broker.observe_delivery(&found.entity().path.to_string(), &runs);
            Ok(runs)
        })
        .await
    }
}

impl Broker {
    pub(super) fn observe_delivery(&self, entity: &str, runs: &[Delivered]) {
        let began = Instant::now();
        for run in runs {
            let (count, encoding, bytes) = (run.count(), run.encoding, &run.bytes);
            self.observe(&Passage { flow: Flow::Out, entity, count, encoding, bytes, began });
        }
    }

    /// Checks settlements, and finds their partition.
    pub(super) fn queue_of_settlements(
        &self,
        entity: &Entity,
        settlements: &[Settlement],
    ) -> Result<Queue> {
        let messages = || settlements.iter().map(|settlement| &settlement.messages);
        if messages().any(|range| range.is_empty()) {
            return Err(Error::invalid("a settlement names no message"));
        }
        let count = messages().map(|range| range.end - range.start).fold(0, u64::saturating_add);
        require_at_most(count, MAX_SETTLED_MESSAGES)?;
        self.queue_of(entity, messages())
    }
}
