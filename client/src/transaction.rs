//! Settling, checkpointing and sending, all or nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use tercet_model::{Error, Hub, Message, Offset, Outcome, PartitionId, Result, ShardId};
use tercet_proto::v1::transact_request::{Advance, Produce, Send, Settle};
use tercet_proto::v1::{CheckpointRequest, SessionState, TransactRequest};

use crate::encoded::{Encoded, Item};
use crate::inbox::{Ranges, Witness};
use crate::sender::to_wire;
use crate::{Client, Event, Inbox, LockToken, Properties, ReceivedMessage, Session};

/// Changes that are made together or not at all, and once. Nothing happens until it is committed.
///
/// Its input is either messages and sessions of one partition, in one queue or in one topic's
/// subscriptions, or else one consumer group's checkpoint. It sends up to 10,000 messages and
/// events, of 4 MiB together, to any queues, topics and hubs.
///
/// ```no_run
/// # use tercet_client::{Client, Event, Message, ReceivedMessage};
/// # async fn example(client: Client, order: ReceivedMessage) -> tercet_client::Result<()> {
/// let mut transaction = client.transaction();
/// transaction.complete(&order)?;
/// transaction.send("invoices", &Message::new("two teas"))?;
/// transaction.produce("audit", &Event::new("billed"))?;
/// transaction.commit().await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a transaction does nothing until it is committed"]
pub struct Transaction {
    client: Client,
    /// The one that holds the input.
    shard: Option<ShardId>,
    settlements: Vec<(Inbox, Ranges)>,
    settled: Vec<(Witness, Outcome)>,
    settled_by_token: Vec<(Inbox, LockToken, Outcome)>,
    states: Vec<Settle>,
    advance: Option<Advance>,
    sends: Batches<String>,
    produces: Batches<(String, Option<PartitionId>)>,
}

/// In the order begun, each with where it goes.
#[derive(Debug, Default)]
struct Batches<To>(Vec<(To, Encoded)>);

impl Client {
    /// An empty transaction.
    pub fn transaction(&self) -> Transaction {
        Transaction {
            client: self.clone(),
            shard: None,
            settlements: Vec::new(),
            settled: Vec::new(),
            settled_by_token: Vec::new(),
            states: Vec::new(),
            advance: None,
            sends: Batches::default(),
            produces: Batches::default(),
        }
    }
}

impl Transaction {
    /// Removes `message`.
    pub fn complete(&mut self, message: &ReceivedMessage) -> Result<()> {
        self.settle(message, Outcome::Complete, Properties::new())
    }

    /// Like [`ReceivedMessage::settle`].
    pub fn settle(
        &mut self,
        message: &ReceivedMessage,
        outcome: Outcome,
        properties: Properties,
    ) -> Result<()> {
        let inbox = &message.witness.origin.inbox;
        self.add_settlement(inbox, message.require_token()?, outcome, properties);
        self.settled.push((message.witness.clone(), outcome));
        Ok(())
    }

    /// Like [`Inbox::settle`].
    pub fn settle_by_token(
        &mut self,
        inbox: &Inbox,
        token: LockToken,
        outcome: Outcome,
        properties: Properties,
    ) {
        self.add_settlement(inbox, token, outcome, properties);
        self.settled_by_token.push((inbox.clone(), token, outcome));
    }

    fn add_settlement(
        &mut self,
        inbox: &Inbox,
        token: LockToken,
        outcome: Outcome,
        properties: Properties,
    ) {
        self.shard = Some(inbox.shard_with(token.sequence_number));
        let place = |inbox: &Inbox| (inbox.entity().id, inbox.sub_queue());
        let known = self.settlements.iter().position(|(known, _)| place(known) == place(inbox));
        let index = known.unwrap_or_else(|| {
            self.settlements.push((inbox.clone(), Ranges::default()));
            self.settlements.len() - 1
        });
        self.settlements[index].1.push(token.settlement(outcome, properties));
    }

    /// Like [`Session::set_state`].
    pub fn set_session_state(&mut self, session: &Session, state: Option<Bytes>) {
        self.shard = Some(session.shard());
        self.states.push(Settle {
            source: session.inbox().source(),
            settlements: Vec::new(),
            session: Some(session.lock().into()),
            state: Some(SessionState { state }),
        });
    }

    /// Moves a group's checkpoint in `partition` over the `offsets` that were handled. The commit
    /// fails with [`Conflict`](crate::ErrorKind::Conflict) unless it is at their start, where no
    /// checkpoint counts as 0. A processor's handler uses [`Partition::commit`](crate::Partition::commit).
    pub fn advance(
        &mut self,
        hub: &Hub,
        group: &str,
        partition: PartitionId,
        offsets: Range<Offset>,
    ) -> Result<()> {
        let Advance { checkpoint, expected_offsets } = self.advance.get_or_insert_default();
        let checkpoint = checkpoint.get_or_insert_with(|| CheckpointRequest {
            hub: hub.name.to_string(),
            hub_id: Some(hub.id.0),
            group: group.to_owned(),
            ..CheckpointRequest::default()
        });
        if checkpoint.hub_id != Some(hub.id.0) || !checkpoint.group.eq_ignore_ascii_case(group) {
            return Err(second_checkpoint());
        }
        expected_offsets.entry(partition).or_insert(offsets.start);
        checkpoint.next_offsets.insert(partition, offsets.end);
        self.shard = Some(hub.group_shard());
        Ok(())
    }

    /// Sends `message` to a queue or topic.
    pub fn send(&mut self, entity: &str, message: &Message) -> Result<()> {
        self.sends.add(entity.to_owned(), |other| other == entity, &to_wire(message)?)
    }

    /// Sends `event` to the partition of a hub that its key chooses, or to any if it has no key.
    pub fn produce(&mut self, hub: &str, event: &Event) -> Result<()> {
        self.produces.add((hub.to_owned(), None), |other| other.0 == hub, &event.0)
    }

    /// Sends `event` to a partition of a hub.
    pub fn produce_to(&mut self, hub: &str, partition: PartitionId, event: &Event) -> Result<()> {
        let may_meet =
            |(name, to): &(String, _)| name == hub && [None, Some(partition)].contains(to);
        self.produces.add((hub.to_owned(), Some(partition)), may_meet, &event.0)
    }

    /// Makes every change. A lost lock, or a target that is missing, full or disabled, refuses them
    /// all; the messages then stay locked.
    ///
    /// It waits up to 5 seconds for what was sent to arrive. If that has not by then, it follows.
    pub async fn commit(self) -> Result<()> {
        let settles = self.settlements.into_iter().map(|(inbox, ranges)| Settle {
            source: inbox.source(),
            settlements: ranges.into_wire(),
            ..Settle::default()
        });
        let sends = self.sends.into_wire().map(|(entity, batch)| Send { entity, batch });
        let produces = self.produces.into_wire().map(|((hub, partition), batch)| Produce {
            hub,
            partition,
            batch,
        });
        let request = |request| TransactRequest {
            request,
            settles: settles.chain(self.states).collect(),
            advance: self.advance,
            sends: sends.collect(),
            produces: produces.collect(),
        };
        let shard = self.shard.unwrap_or(ShardId::CATALOG);
        let committed = self
            .client
            .write_once(shard, request, async |node, it| node.messaging().transact(it).await);
        committed.await?;
        self.settled.iter().for_each(|(witness, outcome)| witness.note(*outcome));
        self.settled_by_token
            .iter()
            .for_each(|(inbox, token, outcome)| inbox.note(*token, *outcome));
        Ok(())
    }

    /// Commits with a member's checkpoint, which its epoch fences.
    pub(crate) async fn commit_with(
        mut self,
        shard: ShardId,
        checkpoint: CheckpointRequest,
    ) -> Result<()> {
        let advance = Advance { checkpoint: Some(checkpoint), expected_offsets: BTreeMap::new() };
        if self.advance.replace(advance).is_some() {
            return Err(second_checkpoint());
        }
        self.shard = Some(shard);
        self.commit().await
    }
}

impl<To: PartialEq> Batches<To> {
    /// Overtakes no batch that `may_meet` it in a partition.
    fn add(&mut self, to: To, may_meet: impl Fn(&To) -> bool, item: &impl Item) -> Result<()> {
        if let Some((other, open)) = self.0.iter_mut().rfind(|(other, _)| may_meet(other))
            && *other == to
            && open.try_add(item)?
        {
            return Ok(());
        }
        let mut batch = Encoded::default();
        batch.try_add(item)?;
        self.0.push((to, batch));
        Ok(())
    }

    fn into_wire(self) -> impl Iterator<Item = (To, Bytes)> {
        self.0.into_iter().map(|(to, batch)| (to, Bytes::from_owner(batch)))
    }
}

fn second_checkpoint() -> Error {
    Error::invalid("a transaction moves the checkpoints of one group only")
}
