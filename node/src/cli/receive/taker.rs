//! Taking messages until there are enough, or no more.
//!
//! Silence alone does not show that there are no more, since a failover is silent too. So the
//! cluster is asked before the end.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;
use tercet_client::{
    Client, Inbox, MessageState, PeekOptions, ReceiveOptions, ReceivedMessage, Receiver,
    SequenceNumber, Session, SubQueue,
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Args;
use super::handler::Handler;
use super::sessions::hold;

/// How long to wait for a message that is known to be there.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
/// A shorter pause is the time between two deliveries, whatever `--wait` says.
const MIN_WAIT: Duration = Duration::from_millis(100);
/// How much is printed before it is settled, unless one message is larger.
const ROUND_BYTES: usize = 256 << 10;
const ROUND_MESSAGES: usize = 1000;

pub(super) struct Taker<'a> {
    pub args: &'a Args,
    pub client: &'a Client,
    pub inbox: &'a Inbox,
    pub stop: &'a CancellationToken,
    pub handler: Handler<'a>,
}

impl Taker<'_> {
    pub(super) async fn run(mut self) -> Result<()> {
        let entity = self.inbox.entity();
        let has_sessions = entity.settings.sessions && self.inbox.sub_queue() == SubQueue::Main;
        let taken = match &self.args.session {
            Some(id) => {
                ensure!(has_sessions, "{entity} has no sessions; leave out --session");
                let session = self.inbox.accept_session(id).await?;
                hold(self.client, &session, self.take_from(Some(&session))).await
            }
            None if has_sessions => self.take_free_sessions().await,
            None => self.take_from(None).await,
        };
        // That failure first, since a closed pipe would pass for a success.
        self.handler.await_settlements(0).await.and(taken)
    }

    pub(super) fn is_done(&self) -> bool {
        self.stop.is_cancelled() || self.left() == Some(0)
    }

    fn left(&self) -> Option<u64> {
        self.args.count.map(|count| count - self.handler.printed)
    }

    pub(super) fn wait(&self) -> Duration {
        if self.args.follow { Duration::MAX } else { self.args.wait.max(MIN_WAIT) }
    }

    async fn take_from(&mut self, session: Option<&Session>) -> Result<()> {
        if !self.args.deferred.is_empty() {
            return self.take_deferred(session).await;
        }
        let (wait, mut is_expected) = (self.wait(), false);
        while !self.is_done() {
            let first_wait = if is_expected { wait.max(PATIENCE) } else { wait };
            let silence = async |last: Option<_>| sleep(last.map_or(first_wait, |_| wait)).await;
            let last = self.take_until(session, silence).await?;
            // What is there and does not come has expired, or waits for its session's retry.
            let is_in_vain = is_expected && last.is_none();
            is_expected = !is_in_vain
                && !self.is_done()
                && holds_any(self.inbox, session, 0, &[MessageState::Active]).await?;
            if !is_expected {
                break;
            }
        }
        Ok(())
    }

    /// One at a time, since a call takes only so many bytes, and only of one partition.
    async fn take_deferred(&mut self, session: Option<&Session>) -> Result<()> {
        for &number in self.args.deferred.iter().unique().take_while(|_| !self.stop.is_cancelled())
        {
            let messages = match session {
                Some(session) => session.receive_deferred(&[number]).await?,
                None => self.inbox.receive_deferred(&[number]).await?,
            };
            self.handler.handle_locked(&messages).await?;
        }
        Ok(())
    }

    /// Receives until `end`, which begins anew at each lull and is told the last message's number.
    /// Returns that number, and leaves nothing locked but what is being settled.
    pub(super) async fn take_until(
        &mut self,
        session: Option<&Session>,
        end: impl AsyncFn(Option<SequenceNumber>),
    ) -> Result<Option<SequenceNumber>> {
        let Args { prefetch, delete, .. } = *self.args;
        let options = ReceiveOptions { prefetch, limit: self.left(), delete };
        let mut receiver = match session {
            Some(session) => session.receiver(options).await?,
            None => self.inbox.receiver(options).await?,
        };
        let mut last = None;
        let taken: Result<()> = async {
            loop {
                let first = tokio::select! {
                    biased;
                    () = self.stop.cancelled() => None,
                    first = receiver.next() => first,
                    () = end(last) => None,
                };
                let Some(first) = first else { return Ok(()) };
                let (round, outcome) = gather(first?, &mut receiver);
                last = round.last().map(|message| message.sequence_number);
                if delete {
                    self.handler.handle_removed(round.iter().map(|it| &**it)).await?;
                } else {
                    self.handler.handle_locked(&round).await?;
                }
                outcome?;
            }
        }
        .await;
        let removed = receiver.close().await;
        taken?;
        self.handler.handle_removed(&removed?).await?;
        Ok(last)
    }
}

/// `first` and the messages that are ready behind it, up to any failure.
fn gather(
    first: ReceivedMessage,
    receiver: &mut Receiver,
) -> (Vec<ReceivedMessage>, tercet_client::Result<()>) {
    let (mut bytes, mut round) = (first.message.body.len(), vec![first]);
    while bytes < ROUND_BYTES
        && round.len() < ROUND_MESSAGES
        && let Some(next) = receiver.next().now_or_never().flatten()
    {
        match next {
            Ok(next) => {
                bytes += next.message.body.len();
                round.push(next);
            }
            Err(failure) => return (round, Err(failure)),
        }
    }
    (round, Ok(()))
}

pub(super) async fn holds_any(
    inbox: &Inbox,
    session: Option<&Session>,
    from: SequenceNumber,
    states: &[MessageState],
) -> tercet_client::Result<bool> {
    let (session, states) = (session.map(|it| it.id().to_owned()), states.to_vec());
    Ok(inbox
        .peek(PeekOptions { from, states, session, limit: Some(1) })
        .try_next()
        .await?
        .is_some())
}
