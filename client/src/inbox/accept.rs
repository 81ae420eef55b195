//! Finding sessions, and taking their locks.

use std::time::Duration;

use futures::Stream;
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_model::{Error, ErrorKind, Result, SessionInfo, SessionLock};
use tercet_proto::{to_duration, v1};
use tokio::time::Instant;

use super::{Inbox, Session};
use crate::pipeline::shut_down;

impl Inbox {
    /// Takes the lock of a session, even of an empty one. Fails with [`ErrorKind::SessionLocked`]
    /// if another receiver holds it.
    pub async fn accept_session(&self, id: &str) -> Result<Session> {
        let session = self.accept(Some(id.to_owned()), Duration::ZERO).await?;
        session.ok_or_else(|| Error::new(ErrorKind::SessionLocked, format!("{id:?} is not free")))
    }

    /// Takes the lock of the free session whose first message has the highest priority, and of
    /// those the oldest. Returns `None` if there is none within `wait`.
    pub async fn accept_next_session(&self, wait: Duration) -> Result<Option<Session>> {
        let longest_call = self.client().retry().attempt_timeout().min(REQUEST_TIMEOUT) / 2;
        let start = Instant::now();
        loop {
            let left = wait.saturating_sub(start.elapsed());
            let session = self.accept(None, left.min(longest_call)).await?;
            if session.is_some() || start.elapsed() >= wait {
                return Ok(session);
            }
        }
    }

    /// Goes on with a session that was [detached](Session::detach), and renews its lock.
    pub async fn resume_session(&self, lock: SessionLock) -> Result<Session> {
        let attached = Session::new(self.clone(), lock);
        // A failure should leave it to a later attempt.
        let lock = attached.clone().detach();
        Ok(Session::new(self.clone(), SessionLock { until: attached.renew().await?, ..lock }))
    }

    /// The sessions that have messages, state or a holder, by id. Fetches a page at a time.
    pub fn sessions(&self) -> impl Stream<Item = Result<SessionInfo>> + Send + Unpin + use<> {
        let path = v1::EntityPath::from(self.entity().path.clone());
        self.client().list(move |client, page_token| {
            let request = v1::ListSessionsRequest { path: Some(path.clone()), page_token };
            async move {
                let page = client.read(request, async |node, request| {
                    node.entities().list_sessions(request).await
                });
                let page = page.await?;
                Ok((page.sessions.into_iter().map(|it| Ok(it.into())), page.next_page_token))
            }
        })
    }

    async fn accept(&self, session_id: Option<String>, wait: Duration) -> Result<Option<Session>> {
        let inbox = self.clone();
        // In a task, so that a session which comes after its caller has left is dropped, and closed.
        let accepting = tokio::spawn(async move {
            let shard =
                session_id.as_ref().map_or_else(|| inbox.any_shard(), |id| inbox.shard_of(id));
            let request = |request| v1::AcceptSessionRequest {
                source: inbox.source(),
                session_id,
                wait: Some(to_duration(wait)),
                holder: inbox.0.holder.clone(),
                request,
            };
            let accepted = inbox.client().write_once(shard, request, async |node, request| {
                node.messaging().accept_session(request).await
            });
            Ok(accepted.await?.session.map(|lock| Session::new(inbox.clone(), lock.into())))
        });
        accepting.await.map_err(|_| shut_down(ErrorKind::OutcomeUnknown))?
    }
}
