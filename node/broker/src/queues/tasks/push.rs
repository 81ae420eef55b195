//! Takes one partition's messages to its subscription's webhook.
//!
//! Each has requests of its own under way, so a slow endpoint holds up no other. One command reports
//! the requests that have ended and takes the messages for the next.

use std::sync::Arc;
use std::time::Duration;

use tercet_engine::queues::{self, Action, Attempt, Locked, PushStep};
use tercet_engine::{Effect, Reply};
use tercet_model::limits::{MAX_BATCH_BYTES, MAX_BATCH_MESSAGES};
use tercet_model::{Error, Result, SubQueue};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::duties::ROUND;
use crate::queues::Queue;
use crate::webhooks::{Endpoint, Notification};
use crate::{Broker, computed, deadline, unexpected};

/// The operation under which metrics count the requests.
const METER: &str = "webhook";
/// Requests under way. Each success allows one more, up to the second number.
const FIRST_WINDOW: usize = 8;
const MAX_WINDOW: usize = 32;
/// No more is taken while their bodies come to this.
const MAX_BYTES_UNDER_WAY: usize = 2 * MAX_BATCH_BYTES;
/// While the endpoint has yet to consent, or the node has no room for a request.
const PAUSE_WHILE_HELD_BACK: Duration = Duration::from_millis(500);
/// Messages that have expired seem to be there until their timer fires.
const PAUSE_AFTER_A_MISS: Duration = Duration::from_millis(20);

/// The requests under way. Dropping them ends them, and the next pusher takes back their messages.
struct Flights {
    /// Each gives the size of its body too.
    requests: JoinSet<(Attempt, usize)>,
    ended: Vec<Attempt>,
    bytes: usize,
    window: usize,
    /// How many events a request seems to hold. A message can be far smaller than its event.
    events_each: usize,
}

impl Broker {
    /// Goes on until nothing is under way. Returns how long to pause.
    ///
    /// It holds one of the `turns` from its look at the node's load until its requests count there,
    /// and never while it waits for the endpoint.
    pub(super) async fn push(
        self: &Arc<Self>,
        queue: &Queue,
        turns: &Semaphore,
    ) -> Result<Duration> {
        let Queue { shard, key } = queue;
        let pushable = || shard.read(|table| queues::pushable(table, *key));
        while pushable()?.1 > 0 && !queue.push(PushStep::Reclaim).await?.messages.is_empty() {}
        let mut news = shard.watch(Effect::QueueChanged(key.entity));
        let mut flights = Flights {
            requests: JoinSet::new(),
            ended: Vec::new(),
            bytes: 0,
            window: FIRST_WINDOW,
            events_each: MAX_BATCH_MESSAGES,
        };
        while shard.is_leader() {
            let turn = turns.acquire().await;
            let (attempts, found) = (flights.take_ended(), self.owner_of(queue)?);
            let (has_any, room) = (
                pushable()?.0 > 0,
                flights.room(self.options.webhooks.load.allows(flights.window)),
            );
            let endpoint = Endpoint::of(&found)
                .filter(|_| has_any && room > 0 && found.row().handshake.is_none());
            let pause = if endpoint.is_some() { PAUSE_AFTER_A_MISS } else { PAUSE_WHILE_HELD_BACK };
            let mut has_moved = !attempts.is_empty();
            if has_moved || endpoint.is_some() {
                let (max_count, max_bytes) =
                    endpoint.as_ref().map_or((0, 0), |it| flights.wanted(it, room));
                let locked =
                    queue.push(PushStep::Exchange { attempts, max_count, max_bytes }).await?;
                if let Some(endpoint) = endpoint.filter(|_| !locked.messages.is_empty()) {
                    self.launch(queue, locked, endpoint.into(), room, &mut flights).await?;
                    has_moved = true;
                }
            }
            drop(turn);
            if has_moved {
                continue;
            } else if flights.requests.is_empty() {
                return Ok(if has_any { pause } else { Duration::ZERO });
            }
            tokio::select! {
                Some(ended) = flights.requests.join_next() => flights.note(ended.expect("a request has panicked")),
                _ = news.changed() => {}
                () = sleep(ROUND) => {}
            }
        }
        Ok(Duration::ZERO)
    }

    /// Makes up to `room` requests, and gives back the messages that are left.
    async fn launch(
        self: &Arc<Self>,
        queue: &Queue,
        locked: Locked,
        endpoint: Arc<Endpoint>,
        room: usize,
        flights: &mut Flights,
    ) -> Result<()> {
        let (runs, to) = (queue.load_locked(SubQueue::Main, &locked).await?, Arc::clone(&endpoint));
        self.observe_delivery(&endpoint.path.to_string(), &runs);
        let mut batches = computed(move || Notification::batches(&runs, &to)).await?;
        let surplus = batches.split_off(room.min(batches.len()));
        flights.events_each = if surplus.is_empty() {
            MAX_BATCH_MESSAGES.min(flights.events_each + flights.events_each / 8 + 1)
        } else {
            batches.iter().map(|it| it.count as usize).sum::<usize>() / room
        };
        for notification in batches {
            let (broker, endpoint, size) =
                (Arc::clone(self), Arc::clone(&endpoint), notification.size());
            let messages = Locked { lock: locked.lock, messages: notification.messages.clone() };
            flights.bytes += size;
            let share = self.options.webhooks.load.add(size);
            flights.requests.spawn(async move {
                let began = Instant::now();
                let failure = broker.options.webhooks.notify(&endpoint, notification).await.err();
                drop(share);
                match &failure {
                    None => broker.meters.time(METER, began.elapsed()),
                    Some(it) => {
                        broker.meters.count_failure(METER, &Error::unavailable(it.cause.clone()))
                    }
                }
                (Attempt { messages, failure }, size)
            });
        }
        let messages: Vec<_> = surplus.into_iter().flat_map(|it| it.messages).collect();
        if !messages.is_empty() {
            queue.push(PushStep::Release(Locked { lock: locked.lock, messages })).await?;
        }
        Ok(())
    }
}

impl Queue {
    /// Returns once this node's reads show the step.
    async fn push(&self, step: PushStep) -> Result<Locked> {
        let deadline = deadline();
        match self.commit(None, Action::Push(step), deadline).await? {
            Reply::Locked(it) => self.shard.await_applied(it.lock.0, deadline).await.map(|()| it),
            other => Err(unexpected(other)),
        }
    }
}

impl Flights {
    fn note(&mut self, (attempt, size): (Attempt, usize)) {
        self.window = MAX_WINDOW.min(self.window + usize::from(attempt.failure.is_none()));
        self.bytes -= size;
        self.ended.push(attempt);
    }

    fn take_ended(&mut self) -> Vec<Attempt> {
        while let Some(ended) = self.requests.try_join_next() {
            self.note(ended.expect("a request has panicked"));
        }
        std::mem::take(&mut self.ended)
    }

    /// For how many more requests, if so many are `allowed` in all.
    fn room(&self, allowed: usize) -> usize {
        let room = allowed.saturating_sub(self.requests.len());
        if self.bytes < MAX_BYTES_UNDER_WAY { room } else { 0 }
    }

    /// The number and the size of the messages that fill the room.
    fn wanted(&self, Endpoint { webhook, .. }: &Endpoint, room: usize) -> (u32, u32) {
        let count =
            MAX_BATCH_MESSAGES.min(room * self.events_each.min(webhook.max_events as usize));
        let bytes = MAX_BATCH_BYTES.min(room * webhook.max_bytes as usize);
        (count as u32, bytes as u32)
    }
}
