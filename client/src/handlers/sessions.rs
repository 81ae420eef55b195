//! Workers that each handle one session at a time.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tercet_model::{ErrorKind, Result};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Work, keep_locked};
use crate::{ReceiveOptions, ReceivedMessage, Receiver, Session};

const MESSAGES_PER_TURN: u64 = 1000;
/// A stop waits this out, since a call that is cut off may leave a session locked.
const ACCEPT_WAIT: Duration = Duration::from_secs(1);
/// A session that was accepted has a message, unless that has just expired or been purged.
const FIRST_MESSAGE_WAIT: Duration = Duration::from_secs(5);

struct Crew {
    work: Work,
    /// Held by the one idle worker that waits at the cluster.
    lookout: Mutex<()>,
    stopping: CancellationToken,
}

pub(super) async fn process(work: Work, stop: impl Future<Output = ()>) -> Result<()> {
    let crew = Arc::new(Crew { work, lookout: Mutex::new(()), stopping: CancellationToken::new() });
    let mut workers: JoinSet<_> =
        (0..crew.work.options.concurrency).map(|_| crew.clone().run_worker()).collect();
    let (mut stop, mut outcome) = (pin!(stop), Ok(()));
    loop {
        tokio::select! {
            () = &mut stop, if !crew.stopping.is_cancelled() => {}
            ended = workers.join_next() => {
                let Some(ended) = ended else { return outcome };
                let ended = ended.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()));
                outcome = outcome.and(ended);
            }
        }
        crew.stopping.cancel();
    }
}

impl Crew {
    async fn run_worker(self: Arc<Self>) -> Result<()> {
        let mut next = None;
        while let Some(session) = self.or_wait_for_one(next).await? {
            let (client, until) = (self.work.inbox.client(), session.locked_until());
            let turn =
                keep_locked(client, until, || session.renew(), self.take_turn(&session)).await;
            match turn.and(session.close().await) {
                Err(lost)
                    if matches!(lost.kind(), ErrorKind::SessionLockLost | ErrorKind::LockLost) =>
                {
                    tracing::warn!(session = ?session.id(), %lost, "lost a session");
                }
                outcome => outcome?,
            }
            if self.stopping.is_cancelled() {
                break;
            }
            next = self.work.inbox.accept_next_session(Duration::ZERO).await?;
        }
        Ok(())
    }

    async fn or_wait_for_one(&self, mut session: Option<Session>) -> Result<Option<Session>> {
        if session.is_none() {
            let _lookout = self.lookout.lock().await;
            while session.is_none() && !self.stopping.is_cancelled() {
                session = self.work.inbox.accept_next_session(ACCEPT_WAIT).await?;
            }
        }
        Ok(session)
    }

    async fn take_turn(&self, session: &Session) -> Result<()> {
        let options = &self.work.options;
        let (prefetch, limit) = (options.prefetch, Some(MESSAGES_PER_TURN));
        let mut receiver =
            session.receiver(ReceiveOptions { prefetch, limit, delete: false }).await?;
        let mut wait = FIRST_MESSAGE_WAIT;
        while let Some(message) = self.next_within(wait, &mut receiver).await {
            let (has_succeeded, settlement) = self.work.handle(message?).await;
            if let Some(settlement) = settlement {
                settlement.await?;
            }
            // The session may now wait for a retry.
            if !has_succeeded {
                break;
            }
            // While that was settled, any further message has had time to arrive.
            wait = options.session_linger;
        }
        Ok(())
    }

    async fn next_within(
        &self,
        wait: Duration,
        receiver: &mut Receiver,
    ) -> Option<Result<ReceivedMessage>> {
        tokio::select! {
            biased;
            () = self.stopping.cancelled() => None,
            message = receiver.next() => message,
            // A timer of no length would still wait for its tick.
            () = async { if !wait.is_zero() { sleep(wait).await } } => None,
        }
    }
}
