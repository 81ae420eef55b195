//! A session that is held.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use tercet_model::{Result, SequenceNumber, SessionLock, ShardId, Timestamp};
use tercet_proto::v1;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Inbox, ReceivedMessage};
use crate::client::Failed;
use crate::receiver::Shelf;
use crate::{ReceiveOptions, Receiver};

/// The sole right to a session's messages and state, until its lock expires.
///
/// Clones share the lock. When the last is dropped, and with it the last receiver and message, the
/// session is closed in the background. Calls fail with
/// [`SessionLockLost`](crate::ErrorKind::SessionLockLost) once the lock is gone.
#[derive(Clone, Debug)]
pub struct Session(Arc<Hold>);

#[derive(Debug)]
struct Hold {
    inbox: Inbox,
    accepted: SessionLock,
    until: AtomicU64,
    closed: CancellationToken,
    is_detached: AtomicBool,
    /// That of the latest receiver.
    shelf: Mutex<Option<Arc<Shelf>>>,
}

impl Session {
    pub(super) fn new(inbox: Inbox, accepted: SessionLock) -> Self {
        let (until, closed) = (accepted.until.0.into(), CancellationToken::new());
        let (is_detached, shelf) = (false.into(), Mutex::default());
        Self(Arc::new(Hold { inbox, accepted, until, closed, is_detached, shelf }))
    }

    /// The session id of its messages.
    pub fn id(&self) -> &str {
        &self.0.accepted.session
    }

    /// When the lock expires, unless it is renewed.
    pub fn locked_until(&self) -> Timestamp {
        Timestamp(self.0.until.load(Relaxed))
    }

    /// Receives its messages, in order. When one is abandoned or released, the receiver gives back
    /// what it has prefetched, so that message comes next.
    ///
    /// A session has one receiver at a time. This ends the earlier one, and goes on where it was.
    pub async fn receiver(&self, options: ReceiveOptions) -> Result<Receiver> {
        let mut latest = self.0.shelf.lock().await;
        if let Some(earlier) = &*latest {
            earlier.close().await;
            self.inbox().settled().await;
        }
        let shelf = latest.insert(Arc::new(Shelf::new(options))).clone();
        self.inbox().enrol(self.id(), &shelf);
        Receiver::open(self.inbox().clone(), Some(self.clone()), shelf, options.delete).await
    }

    /// Like [`Inbox::receive_deferred`], for this session's messages.
    pub async fn receive_deferred(
        &self,
        numbers: &[SequenceNumber],
    ) -> Result<Vec<ReceivedMessage>> {
        self.inbox().receive_deferred_in(Some(self.clone()), numbers).await
    }

    /// Starts the lock over, and returns when it expires.
    pub async fn renew(&self) -> Result<Timestamp> {
        let renewed =
            self.inbox().client().attempt(self.shard(), self.request(), async |node, it| {
                node.messaging().renew_session(it).await
            });
        let until = SessionLock::from(renewed.await.map_err(Failed::into_read_error)?).until;
        self.0.until.fetch_max(until.0, Relaxed);
        Ok(until)
    }

    /// What was last set. It outlives the messages.
    pub async fn state(&self) -> Result<Option<Bytes>> {
        let state =
            self.inbox().client().attempt(self.shard(), self.request(), async |node, it| {
                node.messaging().get_session_state(it).await
            });
        Ok(state.await.map_err(Failed::into_read_error)?.state)
    }

    /// Sets up to 1,048,576 bytes of state, or clears it.
    pub async fn set_state(&self, state: Option<Bytes>) -> Result<()> {
        let v1::SessionRequest { source, session } = self.request();
        let state = Some(v1::SessionState { state });
        let request = |request| v1::SetSessionStateRequest { source, session, state, request };
        let set = self.inbox().client().write_once(self.shard(), request, async |node, request| {
            node.messaging().set_session_state(request).await
        });
        set.await.map(drop)
    }

    /// Ends its receivers, waits for the settlements made so far, and frees the session. Its
    /// unsettled messages do not count as failed.
    pub async fn close(&self) -> Result<()> {
        self.0.closed.cancel();
        close(self.inbox().clone(), self.lock()).await
    }

    /// Leaves the session locked, for [`Inbox::resume_session`] here or in another process.
    pub fn detach(self) -> SessionLock {
        self.0.is_detached.store(true, Relaxed);
        self.lock()
    }

    pub(crate) fn lock(&self) -> SessionLock {
        SessionLock { until: self.locked_until(), ..self.0.accepted.clone() }
    }

    pub(crate) fn inbox(&self) -> &Inbox {
        &self.0.inbox
    }

    pub(crate) fn shard(&self) -> ShardId {
        self.inbox().shard_of(self.id())
    }

    pub(crate) fn closed(&self) -> CancellationToken {
        self.0.closed.clone()
    }

    fn request(&self) -> v1::SessionRequest {
        request(self.inbox(), self.lock())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if !self.closed.is_cancelled() && !*self.is_detached.get_mut() {
            // If this fails, the lock expires.
            self.inbox.0.runtime.spawn(close(self.inbox.clone(), self.accepted.clone()));
        }
    }
}

fn request(inbox: &Inbox, lock: SessionLock) -> v1::SessionRequest {
    v1::SessionRequest { source: inbox.source(), session: Some(lock.into()) }
}

async fn close(inbox: Inbox, lock: SessionLock) -> Result<()> {
    let partition = inbox.entity().partition_of_session(&lock.session);
    inbox.0.settlers[partition as usize].settled().await;
    let (shard, request) = (inbox.entity().shard_of(partition), request(&inbox, lock));
    let closed = inbox
        .client()
        .attempt(shard, request, async |node, it| node.messaging().close_session(it).await);
    closed.await.map(drop).map_err(Failed::into_write_error)
}
