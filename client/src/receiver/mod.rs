//! Receiving messages.
//!
//! A [`pump`] task grants credit and puts what arrives in the [`stock`], on a [`shelf`] from which
//! the [`Receiver`] takes it. Messages are decoded as they are taken.

mod pump;
mod shelf;
mod stock;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::{FutureExt, Stream};
use tercet_model::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

use self::pump::Pump;
use self::shelf::Course;
pub(crate) use self::shelf::Shelf;
use crate::inbox::Origin;
use crate::pipeline::shut_down;
use crate::{Inbox, ReceivedMessage, Session, StoredMessage};

/// How a [`Receiver`] behaves.
#[derive(Clone, Copy, Debug)]
pub struct ReceiveOptions {
    /// How many messages to fetch ahead, and so keep from other receivers. With 0, one is fetched
    /// when it is asked for. Thousands give the highest rate. Default: 32.
    pub prefetch: u32,
    /// End after this many messages, and take no more than that from the cluster.
    pub limit: Option<u64>,
    /// Have each message removed before it is sent, instead of locked. Those that are prefetched or
    /// on their way are lost if this process or a node fails.
    pub delete: bool,
}

impl Default for ReceiveOptions {
    fn default() -> Self {
        Self { prefetch: 32, limit: None, delete: false }
    }
}

/// A [`Stream`] of messages, which nodes push as far as its prefetch allows. Cancelling a wait for
/// the next loses nothing.
///
/// It rides out failures, with no delivery attempt used up and nothing left locked, and ends after
/// its first error. It holds about 13 MiB at most. A prefetched message is released once half of
/// its lock has passed, and one whose lock has expired is never handed out.
///
/// Dropping it closes it in the background.
#[derive(Debug)]
pub struct Receiver {
    origin: Arc<Origin>,
    shelf: Arc<Shelf>,
}

impl Inbox {
    /// Starts receiving, in competition with the other receivers. An entity with sessions needs
    /// [`Session::receiver`] instead, but its dead letters do not.
    pub async fn receiver(&self, options: ReceiveOptions) -> Result<Receiver> {
        Receiver::open(self.clone(), None, Arc::new(Shelf::new(options)), options.delete).await
    }
}

impl Receiver {
    pub(crate) async fn open(
        inbox: Inbox,
        session: Option<Session>,
        shelf: Arc<Shelf>,
        deletes: bool,
    ) -> Result<Self> {
        let origin = Arc::new(Origin { inbox, session, shelf: Some(shelf.clone()) });
        let (opened, opening) = oneshot::channel();
        let pump = Pump::new(origin.clone(), shelf.clone(), deletes, opened);
        let vacates = shelf.vacated.clone().drop_guard();
        tokio::spawn(pump.run().map(|()| drop(vacates)));
        let receiver = Self { origin, shelf };
        if opening.await.is_err() {
            receiver.take_end()?;
        }
        Ok(receiver)
    }

    /// Takes no more messages, releases those that are prefetched, and waits for the settlements
    /// made so far. Messages that were handed out can still be settled.
    ///
    /// With [`ReceiveOptions::delete`] the prefetched ones are removed already, and are returned.
    pub async fn close(self) -> Result<Vec<StoredMessage>> {
        self.shelf.close().await;
        self.origin.inbox.settled().await;
        let removed: Vec<_> = {
            let mut state = self.shelf.lock();
            std::iter::from_fn(|| state.stock.take_oldest()).flatten().collect::<Result<_>>()?
        };
        if removed.is_empty() { self.take_end().map(|()| removed) } else { Ok(removed) }
    }

    fn take_end(&self) -> Result<()> {
        let end = self.shelf.lock().end.replace(Ok(()));
        end.unwrap_or_else(|| Err(shut_down(ErrorKind::Unavailable)))
    }
}

impl Stream for Receiver {
    type Item = Result<ReceivedMessage>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { origin, shelf, .. } = &*self;
        let mut state = shelf.lock();
        if state.stock.has_reached_limit() {
            return Poll::Ready(None);
        }
        let (now, was_full) = (origin.inbox.client().now(), state.stock.is_full());
        let next = (state.course == Course::Flow).then(|| state.stock.pop(now)).flatten();
        if state.stock.credit_due() > 0 || was_full != state.stock.is_full() {
            shelf.attention.notify_one();
        }
        match (next, &origin.session) {
            (Some((_, Some(_))), Some(session)) if session.locked_until() <= now => {
                state.stock.reach_limit();
                let message = format!("the lock of session {:?} has expired", session.id());
                Poll::Ready(Some(Err(Error::new(ErrorKind::SessionLockLost, message))))
            }
            (Some((stored, lock)), _) => {
                drop(state);
                Poll::Ready(Some(stored.map(|it| ReceivedMessage::new(it, lock, origin.clone()))))
            }
            (None, _) if state.end.is_some() => {
                Poll::Ready(state.end.replace(Ok(())).and_then(Result::err).map(Err))
            }
            (None, _) => {
                state.waiting = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.shelf.steer(Course::Close);
    }
}
