//! Reaching messages without a receiver: looking at them, fetching deferred ones, and purging.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use tercet_model::limits::MAX_PAGE_MESSAGES;
use tercet_model::{MessageState, Result, SequenceNumber, Timestamp};
use tercet_proto::{to_timestamp, v1};

use super::{Inbox, Origin, ReceivedMessage, Run, Session, StoredMessage};
use crate::admin::paged;
use crate::client::Failed;

/// Which messages to look at. By default: all.
#[derive(Clone, Debug, Default)]
pub struct PeekOptions {
    /// The lowest number.
    pub from: SequenceNumber,
    /// Empty means all.
    pub states: Vec<MessageState>,
    /// Only those of this session.
    pub session: Option<String>,
    /// No more than this many.
    pub limit: Option<u64>,
}

/// Which messages to remove. By default: all that are stored now and not locked.
#[derive(Clone, Debug, Default)]
pub struct PurgeOptions {
    /// Empty means all but [`MessageState::Locked`].
    pub states: Vec<MessageState>,
    /// Only those that were enqueued before this time.
    pub before: Option<Timestamp>,
}

impl Inbox {
    /// Shows messages by number, and changes nothing. Fetches a page at a time.
    pub fn peek(
        &self,
        options: PeekOptions,
    ) -> impl Stream<Item = Result<StoredMessage>> + Send + Unpin + use<> {
        let (inbox, limit) = (self.clone(), options.limit.unwrap_or(u64::MAX));
        let messages = paged(options.from, move |from_sequence_number| {
            let request = v1::PeekRequest {
                source: inbox.source(),
                from_sequence_number,
                max_count: Some(limit.min(MAX_PAGE_MESSAGES.into()) as u32),
                states: to_states(&options.states),
                session_id: options.session.clone(),
            };
            let (client, shard) = (inbox.client().clone(), inbox.shard_with(from_sequence_number));
            async move {
                let page = client.attempt(shard, request, async |node, request| {
                    node.messaging().peek(request).await
                });
                let page = page.await.map_err(Failed::into_read_error)?;
                Ok((page.runs.into_iter().flat_map(Run::from), page.next_sequence_number))
            }
        });
        messages.take(limit.try_into().unwrap_or(usize::MAX))
    }

    /// Locks deferred messages: all of them, or none with
    /// [`MessageNotFound`](crate::ErrorKind::MessageNotFound). At most 1,000 messages and 3 MiB, of
    /// one partition.
    pub async fn receive_deferred(
        &self,
        numbers: &[SequenceNumber],
    ) -> Result<Vec<ReceivedMessage>> {
        self.receive_deferred_in(None, numbers).await
    }

    pub(super) async fn receive_deferred_in(
        &self,
        session: Option<Session>,
        numbers: &[SequenceNumber],
    ) -> Result<Vec<ReceivedMessage>> {
        let Some(&first) = numbers.first() else { return Ok(Vec::new()) };
        // The program may not have waited for their deferral.
        self.settler_of(first)?.settled().await;
        let request = |request| v1::ReceiveDeferredRequest {
            source: self.source(),
            request,
            sequence_numbers: numbers.to_vec(),
            session: session.as_ref().map(|session| session.lock().into()),
        };
        let locked = self.client().write_once(self.shard_with(first), request, async |node, it| {
            node.messaging().receive_deferred(it).await
        });
        let runs = locked.await?.runs.into_iter().map(Run::from);
        let origin = &Arc::new(Origin { inbox: self.clone(), session, shelf: None });
        let messages = runs.flat_map(|run| {
            let lock = run.lock;
            run.map(move |stored| Ok(ReceivedMessage::new(stored?, lock, origin.clone())))
        });
        messages.collect()
    }

    /// Removes messages, and returns how many. The count leaves out any whose removal was made but
    /// not reported, because a node failed just then.
    pub async fn purge(&self, options: PurgeOptions) -> Result<u64> {
        let mut request = v1::PurgeRequest {
            source: self.source(),
            states: to_states(&options.states),
            before: options.before.map(to_timestamp),
            from_sequence_number: 0,
        };
        let mut purged = 0;
        loop {
            let step = self
                .client()
                .write(request.clone(), async |node, request| node.entities().purge(request).await);
            let step = step.await?;
            purged += step.purged;
            let Some(next) = step.next_sequence_number else { return Ok(purged) };
            (request.before, request.from_sequence_number) = (step.before, next);
        }
    }
}

fn to_states(states: &[MessageState]) -> Vec<i32> {
    states.iter().map(|&state| v1::MessageState::from(state).into()).collect()
}
