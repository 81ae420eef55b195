//! A link on which a client receives from a queue or subscription.
//!
//! The broker's credit follows the client's. When the client takes credit back, whatever was locked for
//! it and can no longer be sent is released before more is asked for, so a session keeps its order.

use std::collections::{BTreeMap, VecDeque};

use futures::StreamExt;
use futures::stream::BoxStream;
use tercet_broker::retry::{PATIENCE, Retry};
use tercet_broker::{Credit, Delivered, Receiver, Receiving, Resumption};
use tercet_model::{
    Error, ErrorKind, LockId, LockToken, Outcome, PartitionId, SessionLock, Source, partition_of,
};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{dispositions, sessions};
use crate::annotate::Unpacked;
use crate::fault::{Fault, Result};
use crate::link::{Input, Link, LinkEnd, Ticket};
use crate::settling::Settler;
use crate::wire::{Attach, Disposition, Terms};

/// Clients may give billions, meaning no limit.
const MAX_CREDIT: u32 = 100_000;

pub(super) async fn serve(link: &mut Link, attach: &Attach, source: Source) -> Result<()> {
    if attach.browses() {
        return Err(Fault::unsupported("a link cannot browse; peek through $management"));
    }
    let lock = sessions::accept(link, attach, &source).await?;
    let terms = lock.as_ref().map_or_else(Terms::default, |lock| sessions::terms(attach, lock));
    let Link { end, inbox } = link;
    let (to_settle, waiting) = mpsc::unbounded_channel();
    let settling = dispositions::settle_all(
        end,
        Settler::new(end.requester(), &source),
        lock.is_some(),
        waiting,
    );
    let mut feed = Feed {
        end,
        settler: Settler::new(end.requester(), &source),
        lock: lock.clone(),
        deletes: attach.wants_settled(),
        receiver: Receiver { id: rand::random(), attempt: 0 },
        last_locks: BTreeMap::new(),
        asked: 0,
        revoking: None,
        ready: VecDeque::new(),
    };
    let feeding = async {
        let to_settle = to_settle;
        let outcome = feed.run(&terms, inbox, |disposition| _ = to_settle.send(disposition)).await;
        // The link may have failed with settlements still in its inbox.
        while let Ok(input) = inbox.try_recv() {
            if let Input::Disposition(disposition, ticket) = input {
                _ = to_settle.send((disposition, ticket));
            }
        }
        feed.release().await;
        outcome
    };
    let (outcome, ()) = tokio::join!(feeding, settling);
    if let Some(lock) = lock {
        sessions::close(&end.shared, &source, lock).await;
    }
    outcome
}

struct Feed<'a> {
    end: &'a LinkEnd,
    settler: Settler,
    lock: Option<SessionLock>,
    /// Each message is completed before it is sent.
    deletes: bool,
    receiver: Receiver,
    last_locks: BTreeMap<PartitionId, LockId>,
    /// The credit that the broker has.
    asked: u32,
    /// How that has been taken back, until the broker confirms it.
    revoking: Option<Credit>,
    /// Locked, and not yet sent.
    ready: VecDeque<Unpacked>,
}

/// A stream from the broker, and the way to give it credit.
type Tap =
    (BoxStream<'static, tercet_model::Result<Vec<Delivered>>>, mpsc::UnboundedSender<Credit>);

impl Feed<'_> {
    async fn run(
        &mut self,
        terms: &Terms,
        inbox: &mut mpsc::UnboundedReceiver<Input>,
        settle: impl Fn((Disposition, Ticket)),
    ) -> Result<()> {
        let (end, mut retry) = (self.end, Retry::default());
        let (mut deliveries, mut credits) = self.open(&mut retry).await?;
        let mut opened = Instant::now();
        end.accept(terms);
        loop {
            while let Some(change) = self.change_of_credit() {
                _ = credits.send(change);
            }
            let may_send = !self.ready.is_empty() && end.demand().credit > 0;
            tokio::select! {
                biased;
                input = inbox.recv() => {
                    let Some(first) = input else { return Ok(()) };
                    for input in [first].into_iter().chain(std::iter::from_fn(|| inbox.try_recv().ok())) {
                        if let Input::Disposition(disposition, ticket) = input {
                            settle((disposition, ticket));
                        }
                    }
                }
                () = end.room(), if may_send => self.send().await?,
                next = deliveries.next(), if !may_send => match next.unwrap_or_else(|| Err(Error::unavailable("the stream has ended"))) {
                    Ok(runs) if runs.is_empty() => {
                        self.asked = 0;
                        self.release().await;
                        if self.revoking.take() == Some(Credit::Drain) || end.demand().credit == 0 {
                            end.drained();
                        }
                    }
                    Ok(runs) => {
                        retry = Retry::default();
                        runs.into_iter().try_for_each(|run| self.take(run))?;
                    }
                    Err(error) => {
                        // On a quiet queue, no delivery shows that the last trouble is over.
                        if opened.elapsed() > PATIENCE {
                            retry = Retry::default();
                        }
                        retry.pause(error).await?;
                        (deliveries, credits) = self.open(&mut retry).await?;
                        opened = Instant::now();
                    }
                },
            }
        }
    }

    async fn open(&mut self, retry: &mut Retry) -> Result<Tap> {
        (self.asked, self.revoking) = (0, None);
        loop {
            let (credits, mut given) = mpsc::unbounded_channel();
            let resumption =
                Some(Resumption { receiver: self.receiver, last_locks: self.last_locks.clone() });
            self.receiver.attempt += 1;
            let receiving = Receiving {
                source: self.settler.source.clone(),
                deletes: false,
                session: self.lock.clone(),
                resumption,
            };
            match self
                .end
                .requester()
                .receive(receiving, futures::stream::poll_fn(move |cx| given.poll_recv(cx)))
                .await
            {
                Ok(deliveries) => return Ok((deliveries.boxed(), credits)),
                Err(error) => retry.pause(error).await?,
            }
        }
    }

    /// What the broker must be told for its credit to be the client's.
    fn change_of_credit(&mut self) -> Option<Credit> {
        let demand = self.end.demand();
        let ready: usize = self.ready.iter().map(Unpacked::len).sum();
        let (wanted, promised) = (demand.credit.min(MAX_CREDIT), self.asked + ready as u32);
        if self.revoking.is_some() {
            return None;
        } else if wanted > promised {
            self.asked += wanted - promised;
            return Some(Credit::More(wanted - promised));
        }
        self.revoking = if wanted < promised {
            Some(Credit::Revoke)
        } else {
            demand.drain.then_some(Credit::Drain)
        };
        self.revoking
    }

    fn take(&mut self, run: Delivered) -> Result<()> {
        self.last_locks.extend(run.lock.map(|lock| (partition_of(run.messages.start), lock)));
        let held = self.lock.as_ref().and_then(|it| {
            self.end.shared.held_sessions.find(&self.settler.source, &it.session).ok()
        });
        let run = Unpacked::new(run, &self.settler.source, held.map(|lock| lock.until))?;
        self.asked = self.asked.saturating_sub(run.len() as u32);
        self.ready.push_back(run);
        Ok(())
    }

    /// As many as there is credit and window for. The rest can still be released.
    async fn send(&mut self) -> Result<()> {
        let sizes = self.ready.iter().flat_map(Unpacked::sizes);
        let count = self.end.window_for(sizes.take(self.end.demand().credit as usize));
        let tokens = Vec::from_iter(self.tokens().take(count));
        let mut outcomes = vec![Ok(None); tokens.len()];
        if self.deletes {
            outcomes = self.settler.settle_alike(tokens, Outcome::Complete).await;
        }
        let (mut message, mut failure) = (Vec::new(), None);
        for outcome in outcomes {
            let popped = self
                .ready
                .front_mut()
                .map(|run| run.pop_into(&mut message, None))
                .transpose()?
                .flatten();
            self.ready.pop_front_if(|run| run.len() == 0);
            match (outcome, popped) {
                (Ok(_), Some(Some(token))) => _ = self.end.send(token, self.deletes, &message),
                // Another receiver may have it by now.
                (Err(error), _) if error.kind() != ErrorKind::LockLost => {
                    failure = Some(Fault::from(error))
                }
                _ => {}
            }
        }
        failure.map_or(Ok(()), Err)
    }

    fn tokens(&self) -> impl Iterator<Item = LockToken> {
        self.ready.iter().flat_map(Unpacked::tokens)
    }

    /// If that fails, the locks expire.
    async fn release(&mut self) {
        let tokens = Vec::from_iter(self.tokens());
        self.ready.clear();
        self.settler.settle_alike(tokens, Outcome::Release).await;
    }
}
