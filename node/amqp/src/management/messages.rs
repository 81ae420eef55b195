//! The operations on messages.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tercet_amqp_codec::Item;
use tercet_broker::retry::persist;
use tercet_broker::{Credit, Delivered, Encoding, MessageBatch, Peek, Receiving, Target};
use tercet_model::limits::{MAX_BATCH_BYTES, MAX_PAGE_MESSAGES};
use tercet_model::{
    ErrorKind, LockToken, Message, MessageState, Outcome, PartitionId, SequenceNumber, SessionLock,
    Source, Timestamp, Value, partition_of,
};

use super::{Reply, Request};
use crate::annotate::{Unpacked, millis};
use crate::fault::{Fault, Result};
use crate::outgoing::Consignment;
use crate::settling::{Settler, changes_in, settlements};

/// Azure takes 500, and lately 4,000.
const MAX_DELETED: u32 = 4000;

impl Request<'_> {
    pub(super) async fn renew_locks(&self) -> Result<Reply> {
        let renewed = self.settler().settle_alike(self.lock_tokens()?, Outcome::Renew).await;
        let until: Vec<_> =
            renewed.into_iter().map_ok(|it| millis(it.unwrap_or_default())).try_collect()?;
        Ok(Reply::with(|map| _ = map.string("expirations").timestamps(until)))
    }

    pub(super) async fn update_disposition(&self) -> Result<Reply> {
        let outcome = self.required("disposition-status", |status| match status.text()? {
            "completed" => Some(Outcome::Complete),
            "abandoned" => Some(Outcome::Abandon),
            "defered" | "deferred" => Some(Outcome::Defer),
            "suspended" => Some(Outcome::DeadLetter),
            _ => None,
        })?;
        let mut changes = changes_in(self.body.get("properties-to-modify"));
        for (key, name) in [
            ("deadletter-reason", Message::DEAD_LETTER_REASON),
            ("deadletter-description", Message::DEAD_LETTER_DESCRIPTION),
        ] {
            changes.properties.extend(
                self.body.get(key).text().map(|text| (name.to_owned(), Some(Value::from(text)))),
            );
        }
        let singles = settlements(self.lock_tokens()?.into_iter(), outcome, &changes)?.collect();
        match self.transaction {
            Some(id) => self.shared.transactions.settle(id, &self.source, singles, None)?,
            None => {
                self.settler().settle(singles).await.into_iter().try_for_each(|it| it.map(drop))?
            }
        }
        Ok(Reply::empty(200))
    }

    pub(super) async fn peek(&self) -> Result<Reply> {
        let from =
            self.required("from-sequence-number", Item::number::<i64>)?.max(0).cast_unsigned();
        let count = self.required("message-count", Item::number::<u32>)?.min(MAX_PAGE_MESSAGES);
        let (mut runs, mut next, mut left, mut bytes) = (Vec::new(), Some(from), count, 0);
        // Any reply but an empty one has the client ask for more.
        while let Some(from) = next.filter(|_| left > 0 && bytes < MAX_BATCH_BYTES / 2) {
            let session = self.session_id();
            let peek = Peek {
                sub_queue: self.source.sub_queue,
                from,
                max_count: left,
                states: MessageState::ALL.to_vec(),
                session,
            };
            let page;
            (page, next) =
                persist(|| self.shared.requester.peek(self.source.clone(), peek.clone())).await?;
            left -= page.iter().map(|run| run.count() as u32).sum::<u32>().min(left);
            bytes += page.iter().map(|run| run.bytes.len()).sum::<usize>();
            runs.extend(page);
        }
        list(runs, &self.source, None, None)
    }

    pub(super) async fn receive_deferred(&self) -> Result<Reply> {
        let held = self.session_if_any()?;
        let (requester, mut runs) = (&self.shared.requester, Vec::new());
        for wanted in self.numbers_by_partition()? {
            let receive = |request| {
                requester.receive_deferred(
                    self.source.clone(),
                    request,
                    held.clone(),
                    wanted.clone(),
                )
            };
            runs.extend(self.shared.broker.exactly_once(receive).await?);
        }
        if self.body.get("receiver-settle-mode").number() == Some(0) {
            let tokens: Vec<_> = runs.iter().flat_map(Delivered::tokens).collect();
            let completed = self.settler().settle_alike(tokens, Outcome::Complete).await;
            completed.into_iter().try_for_each(|it| it.map(drop))?;
            runs.iter_mut().for_each(|run| (run.lock, run.until) = (None, None));
        }
        list(runs, &self.source, held.map(|lock| lock.until), Some(MessageState::Deferred))
    }

    pub(super) async fn schedule(&self) -> Result<Reply> {
        let (requester, name) = (&self.shared.requester, self.address.name()?);
        let Target::Entity(entity) = persist(|| requester.send_permit(name.clone())).await?.target
        else {
            return Err(Fault::not_allowed(format!(
                "{name} is a hub, and only queues and topics schedule"
            )));
        };
        let mut consignment = Consignment::default();
        self.several("messages", |it| it.get("message").bytes())?
            .into_iter()
            .try_for_each(|it| consignment.push_for(&entity, it))?;
        let bytes = consignment.into_bytes();
        let batch = |request| MessageBatch {
            entity: name.clone(),
            id: None,
            request,
            partition: None,
            encoding: Encoding::Amqp,
            bytes: bytes.clone(),
        };
        let sent =
            self.shared.broker.exactly_once(|request| requester.send(batch(request))).await?;
        // A duplicate has no number.
        let numbers = sent.numbers.into_iter().flat_map(|(count, first)| {
            (0..u64::from(count)).map(move |at| first.map_or(0, |it| (it + at).cast_signed()))
        });
        Ok(Reply::with(|map| _ = map.string("sequence-numbers").longs(numbers)))
    }

    pub(super) async fn cancel_scheduled(&self) -> Result<Reply> {
        let (requester, name) = (&self.shared.requester, self.address.name()?);
        for wanted in self.numbers_by_partition()? {
            let cancel =
                |request| requester.cancel_scheduled((name.clone(), None), request, wanted.clone());
            self.shared.broker.exactly_once(cancel).await?;
        }
        Ok(Reply::empty(200))
    }

    pub(super) async fn delete_messages(&self) -> Result<Reply> {
        let count = self.required("message-count", Item::number::<u32>)?.min(MAX_DELETED);
        let before = self.body.get("enqueued-time-utc").number().map(Timestamp);
        let (session, mut deleted) = (self.session_if_any()?, 0);
        // One partition's new messages must not hide another's old ones.
        for partition in 0.. {
            match self.delete_first(count - deleted, before, partition, session.clone()).await {
                Err(error) if error.kind() == ErrorKind::PartitionNotFound => break,
                more => deleted += more?,
            }
            if deleted == count || session.is_some() {
                break;
            }
        }
        let reply = Reply::with(|map| _ = map.string("message-count").int(deleted.cast_signed()));
        Ok(reply.holding(deleted as usize))
    }

    /// Receives the first so many, completes those that are old enough, and counts them.
    async fn delete_first(
        &self,
        count: u32,
        before: Option<Timestamp>,
        partition: PartitionId,
        session: Option<SessionLock>,
    ) -> tercet_model::Result<u32> {
        let receiving =
            Receiving { source: self.source.clone(), deletes: false, session, resumption: None };
        let credits = stream::iter([Credit::More(count), Credit::Drain]).chain(stream::pending());
        let deliveries = self.shared.requester.receive_in(Some(partition), receiving, credits);
        let (mut deliveries, mut singles) = (deliveries.await?.boxed(), Vec::new());
        while let Some(runs) = deliveries.try_next().await?.filter(|runs| !runs.is_empty()) {
            for run in runs {
                let outcome = if before.is_none_or(|it| run.enqueued < it) {
                    Outcome::Complete
                } else {
                    Outcome::Release
                };
                singles.extend(run.tokens().map(|token| token.settled(outcome, None)));
            }
        }
        let deleted = singles.iter().filter(|it| it.outcome == Outcome::Complete).count();
        self.settler().settle(singles).await.into_iter().try_for_each(|it| it.map(drop))?;
        Ok(deleted as u32)
    }

    fn settler(&self) -> Settler {
        Settler::for_one_request(&self.shared.broker, &self.shared.requester, &self.source)
    }

    fn lock_tokens(&self) -> Result<Vec<LockToken>> {
        self.several("lock-tokens", |token| token.uuid().map(LockToken::from))
    }

    fn numbers_by_partition(&self) -> Result<impl Iterator<Item = Vec<SequenceNumber>> + use<>> {
        let numbers = self.several("sequence-numbers", Item::number::<SequenceNumber>)?;
        Ok(numbers.into_iter().into_group_map_by(|&number| partition_of(number)).into_values())
    }
}

fn list(
    runs: Vec<Delivered>,
    source: &Source,
    session_until: Option<Timestamp>,
    shown_as: Option<MessageState>,
) -> Result<Reply> {
    let (mut messages, mut message) = (Vec::new(), Vec::new());
    for run in runs {
        let mut run = Unpacked::new(run, source, session_until)?;
        while let Some(token) = run.pop_into(&mut message, shown_as)? {
            messages.push((std::mem::take(&mut message), token));
        }
    }
    let reply = Reply::with(|map| {
        map.string("messages").list(|list| {
            for (message, token) in &messages {
                list.map(|entry| {
                    entry.string("message").binary(message);
                    token.map(|token| entry.string("lock-token").uuid(token));
                });
            }
        });
    });
    Ok(reply.holding(messages.len()))
}
