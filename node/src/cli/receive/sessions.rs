//! Holding a session, and going through those that are free.

use std::time::Duration;

use anyhow::{Result, ensure};
use tercet_client::{Client, MessageState, SequenceNumber, Session};
use tokio::time::sleep;

use super::Then;
use super::handler::keep_renewing;
use super::taker::{PATIENCE, Taker, holds_any};

impl Taker<'_> {
    /// Leaves each as soon as it is empty, and does not wait in it.
    pub(super) async fn take_free_sessions(&mut self) -> Result<()> {
        let (inbox, abandons) = (self.inbox, self.args.then == Then::Abandon);
        let entity = inbox.entity();
        ensure!(self.args.deferred.is_empty(), "{entity} has sessions; pass --session ID");
        while !self.is_done() {
            let Some(session) = self.next_session(self.wait()).await? else { break };
            let emptiness = async |last: Option<SequenceNumber>| {
                const COMING: &[MessageState] = &[MessageState::Active, MessageState::Locked];
                let is_empty = match last {
                    None => false,
                    Some(_) if abandons => true,
                    Some(last) => {
                        holds_any(inbox, Some(&session), last + 1, COMING).await != Ok(true)
                    }
                };
                if !is_empty {
                    sleep(PATIENCE).await;
                }
            };
            hold(self.client, &session, self.take_until(Some(&session), emptiness)).await?;
        }
        Ok(())
    }

    /// Asks in short calls and cuts none off, since a session that came too late would stay locked.
    async fn next_session(&self, mut wait: Duration) -> Result<Option<Session>> {
        const CALL: Duration = Duration::from_millis(500);
        while !wait.is_zero() && !self.stop.is_cancelled() {
            if let Some(session) = self.inbox.accept_next_session(wait.min(CALL)).await? {
                return Ok(Some(session));
            }
            wait = wait.saturating_sub(CALL);
        }
        Ok(None)
    }
}

/// Keeps `session` locked during `work`, and then frees it.
pub(super) async fn hold<T>(
    client: &Client,
    session: &Session,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let renew = async || session.renew().await.ok();
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = keep_renewing(client, Some(session.locked_until()), renew) => match never {},
    };
    let closed = session.close().await;
    outcome.and_then(|output| Ok(closed.map(|()| output)?))
}
