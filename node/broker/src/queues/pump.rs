//! Pushes messages to a receiver, as far as its credit allows.
//!
//! A task locks the next messages only when the stream has room for them. Whatever it has locked and
//! cannot hand over, it releases.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{Stream, StreamExt};
use tercet_engine::queues::{self, Action, Receiver, SessionRef};
use tercet_engine::{Reply, query};
use tercet_model::limits::MAX_SETTLED_MESSAGES;
use tercet_model::{Error, ErrorKind, LockId, Outcome, Result, Settlement, Source};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, sleep};

use super::line::{Claim, Line};
use super::settle::Held;
use super::{Credit, Delivered, Queue, Resumption};
use crate::access::Call;
use crate::{Broker, deadline, unexpected};

const MAX_CREDIT: u64 = 1_000_000;
/// An open stream uses its entity. Well within the shortest idle time.
const TOUCH_INTERVAL: Duration = Duration::from_secs(2);
/// Messages that have expired seem to be there until their timer fires.
const PAUSE_AFTER_MISSES: Duration = Duration::from_millis(20);
/// Covers the wait behind other receivers, and for a node that has no replica.
const DRAIN_PATIENCE: Duration = Duration::from_millis(10);

pub(super) type Handover = Result<(Vec<Delivered>, Option<Held>)>;

pub(super) struct Pump {
    pub id: u64,
    pub broker: Arc<Broker>,
    pub source: Source,
    pub deletes: bool,
    pub session: Option<SessionRef>,
    pub receiver: Option<Receiver>,
    pub line: Arc<Line>,
    pub credit: AtomicU64,
}

impl Pump {
    async fn receivable(&self, Queue { shard, key }: &Queue) -> Result<u64> {
        let (sub_queue, session) = (self.source.sub_queue, self.session.clone());
        shard.ask(query::receivable(*key, sub_queue, session, shard.now())).await
    }

    /// Fails if the stream could never deliver, and releases what an earlier one has not.
    pub(super) async fn open(
        &self,
        queue: &Queue,
        resumption: Option<&Resumption>,
        deadline: Instant,
    ) -> Result<()> {
        let (Queue { shard, key }, sub_queue) = (queue, self.source.sub_queue);
        let resumption = resumption.filter(|it| it.receiver.attempt > 0);
        if let Some(resumption) = resumption {
            queue.commit(None, Action::Fence(resumption.receiver), deadline).await?;
        }
        if resumption.is_some() || self.receivable(queue).await.is_err() {
            shard.catch_up(deadline).await?;
            self.receivable(queue).await?;
        }
        let Some(Resumption { receiver, last_locks }) = resumption else { return Ok(()) };
        let (session, mut next) = (self.session.as_ref().map(|it| it.id.clone()), Some(0));
        let arrived = (*receiver, last_locks.get(&key.partition).copied().unwrap_or(LockId(0)));
        while let Some(from) = next {
            let page = query::undelivered((*key, sub_queue), session.clone(), arrived, from);
            let runs;
            (runs, next) = shard.ask(page).await?;
            let release = |run: queues::Run| {
                let lock = run.state.lock()?.id;
                Some(Settlement {
                    lock,
                    messages: run.messages,
                    outcome: Outcome::Release,
                    changes: None,
                })
            };
            let settlements: Vec<_> = runs.into_iter().filter_map(release).collect();
            if !settlements.is_empty() {
                match queue.commit(None, Action::Settle(sub_queue, settlements), deadline).await {
                    Err(error) if error.kind() != ErrorKind::LockLost => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub(super) async fn run(
        &self,
        call: &Call,
        mut credits: Pin<&mut impl Stream<Item = Credit>>,
        sender: &mpsc::Sender<Handover>,
    ) -> Result<()> {
        let mut touches = interval_at(Instant::now() + TOUCH_INTERVAL, TOUCH_INTERVAL);
        let mut session_lost =
            pin!(OptionFuture::from(self.session.as_ref().map(|_| self.session_lost())));
        let (mut lapse, mut misses, mut is_ending) = (pin!(call.lapse()), 0, false);
        loop {
            let has_credit = || self.credit.load(Ordering::Relaxed) > 0;
            let mut ready = Box::pin(async {
                let slot = sender.reserve().await;
                let wanted = || self.credit.load(Ordering::Relaxed);
                (slot, self.line.claim(wanted, |queue| self.receivable(queue)).await)
            });
            let claimed = loop {
                let is_dry = async {
                    sleep(if has_credit() { DRAIN_PATIENCE } else { Duration::ZERO }).await;
                };
                tokio::select! {
                    biased;
                    () = sender.closed() => return Ok(()),
                    lapsed = &mut lapse => return Err(lapsed),
                    news = credits.next(), if !is_ending => match news {
                        None => return Ok(()),
                        Some(Credit::More(more)) => {
                            let credit = self.credit.load(Ordering::Relaxed) + u64::from(more);
                            self.credit.store(credit.min(MAX_CREDIT), Ordering::Relaxed);
                        }
                        Some(Credit::Revoke) => break None,
                        Some(Credit::Drain) => {
                            let shards = self.line.queues().iter().map(|queue| queue.shard.id());
                            self.broker.catch_up(shards, deadline()).await?;
                            is_ending = true;
                        }
                    },
                    Some(lost) = &mut session_lost, if self.session.is_some() => return Err(lost),
                    _ = touches.tick() => drop(self.broker.use_entity(&self.source.path, self.source.id).await?),
                    claimed = &mut ready, if has_credit() => break Some(claimed),
                    () = is_dry, if is_ending => break None,
                }
            };
            // It may hold the only slot.
            drop(ready);
            let Some((slot, claim)) = claimed else {
                self.credit.store(0, Ordering::Relaxed);
                is_ending = false;
                _ = sender.send(Ok((Vec::new(), None))).await;
                continue;
            };
            let Ok(slot) = slot else { return Ok(()) };
            let (runs, held) = self.take(claim?, sender).await?;
            let count = runs.iter().map(Delivered::count).sum();
            self.credit.fetch_sub(count, Ordering::Relaxed);
            misses = if count == 0 { misses + 1 } else { 0 };
            match misses {
                0 => slot.send(Ok((runs, held))),
                1 => {}
                _ => sleep(PAUSE_AFTER_MISSES).await,
            }
        }
    }

    /// Tells a receiver that has no credit, too.
    async fn session_lost(&self) -> Error {
        let queue = &self.line.queues()[0];
        let mut changes = queue.shard.watch(self.line.news);
        loop {
            if let Err(lost) = self.receivable(queue).await {
                return lost;
            }
            _ = changes.changed().await;
        }
    }

    async fn take(&self, claim: Claim, sender: &mpsc::Sender<Handover>) -> Handover {
        let (queue, sub_queue, deadline) =
            (claim.queue().clone(), self.source.sub_queue, deadline());
        let allowance = self.broker.full_reads.allow();
        let action = Action::Lock {
            sub_queue,
            session: self.session.clone(),
            max_count: self.credit.load(Ordering::Relaxed).min(MAX_SETTLED_MESSAGES) as u32,
            max_bytes: allowance.max_bytes() as u32,
            receiver: self.receiver,
        };
        let locked = match queue.commit(None, action, deadline).await? {
            Reply::Locked(locked) => locked,
            other => return Err(unexpected(other)),
        };
        let (index, held) = (locked.lock.0, Held::new(queue.clone(), sub_queue, locked));
        queue.shard.await_applied(index, deadline).await?;
        drop(claim);

        let mut runs = held.load().await?;
        let allowance = allowance.shrink_to(runs.iter().map(|run| run.bytes.len() as u64).sum());
        runs.iter_mut().for_each(|run| run.bytes = allowance.cover(std::mem::take(&mut run.bytes)));
        if !self.deletes || runs.is_empty() || sender.is_closed() {
            return Ok((runs, Some(held)));
        }
        match held.complete(self.id, crate::deadline()).await {
            Err(error) if error.kind() == ErrorKind::LockLost => Ok((Vec::new(), None)),
            outcome => outcome.map(|()| (runs, None)),
        }
    }
}
