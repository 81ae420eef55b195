//! Commits a transaction on the shard that holds its input.

mod output;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use itertools::Itertools;
use tercet_cluster::Shard;
use tercet_engine::transaction::{Step, Transaction};
use tercet_engine::{Command, Effect, Encoding, Reply, query};
use tercet_model::limits::{
    MAX_BATCH_MESSAGES, MAX_SESSION_STATE_BYTES, MAX_SETTLED_MESSAGES, MAX_TRANSACTION_BYTES,
    REQUEST_TIMEOUT,
};
use tercet_model::{
    EntityId, EntityName, Error, ErrorKind, Offset, PartitionId, ProducerSequence, Result,
    SessionLock, Settlement, ShardId, Source,
};
use tokio::time::{Instant, timeout_at};

use super::sessions::require_main;
use super::{Items, Queue, require_at_most};
use crate::access::{Operation, Resource};
use crate::{GroupRef, HubRef, Requester, deadline, unexpected};

const ARRIVAL_PATIENCE: Duration = REQUEST_TIMEOUT.checked_div(2).unwrap();

#[derive(Clone, Default)]
pub struct TransactionRequest {
    pub request: Option<ProducerSequence>,
    pub settles: Vec<SettleStep>,
    pub advance: Option<Advance>,
    pub sends: Vec<(EntityName, Encoding, Bytes)>,
    /// Without a partition, each event's key chooses.
    pub produces: Vec<(HubRef, Option<PartitionId>, Encoding, Bytes)>,
}

impl TransactionRequest {
    /// One that only replaces a session's state.
    pub fn of_session_state(
        request: Option<ProducerSequence>,
        source: Source,
        state: (SessionLock, Option<Bytes>),
    ) -> Self {
        let step = SettleStep { source, settlements: Vec::new(), state: Some(state) };
        Self { request, settles: vec![step], ..Self::default() }
    }
}

/// What has been done with the messages of a queue or subscription.
#[derive(Clone)]
pub struct SettleStep {
    pub source: Source,
    pub settlements: Vec<Settlement>,
    /// A session, and its new state.
    pub state: Option<(SessionLock, Option<Bytes>)>,
}

/// How far a consumer group has come.
#[derive(Clone)]
pub struct Advance {
    pub group: GroupRef,
    pub next_offsets: BTreeMap<PartitionId, Offset>,
    pub epochs: BTreeMap<PartitionId, u64>,
    /// Where it must be now.
    pub expected_offsets: BTreeMap<PartitionId, Offset>,
}

/// The steps so far, with the items that they take.
#[derive(Default)]
struct Draft {
    steps: Vec<Step>,
    bytes: Vec<u8>,
    lens: Vec<u32>,
    /// What is sent to each queue and topic.
    sizes: BTreeMap<EntityId, u64>,
    caught_up: BTreeSet<ShardId>,
}

impl Draft {
    fn push<'a>(&mut self, step: Step, items: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        self.steps.push(step);
        for item in items.into_iter().filter(|item| !item.is_empty()) {
            self.bytes.extend_from_slice(item);
            self.lens.push(item.len() as u32);
        }
        if self.bytes.len() > MAX_TRANSACTION_BYTES || self.lens.len() > MAX_BATCH_MESSAGES {
            let message = format!(
                "a transaction sends at most {MAX_BATCH_MESSAGES} messages and events, in \
                 {MAX_TRANSACTION_BYTES} bytes"
            );
            return Err(Error::new(ErrorKind::BatchTooLarge, message));
        }
        Ok(())
    }
}

impl Requester {
    /// Fails if no transaction of this caller's could succeed.
    pub fn require_transactions(&self) -> Result<()> {
        self.require(Operation::Transact, &Resource::cluster())
    }

    /// Does all of it or none.
    pub async fn transact(&self, transaction: TransactionRequest) -> Result<()> {
        let call = self.begin(Operation::Transact, Resource::cluster())?;
        call.run(Box::pin(self.commit_transaction(transaction))).await
    }

    async fn commit_transaction(&self, transaction: TransactionRequest) -> Result<()> {
        let (broker, request, deadline) = (&self.broker, transaction.request, deadline());
        let mut draft = Draft::default();
        let home = match self.draft_input(&transaction, &mut draft, deadline).await? {
            Some(shard) => shard,
            None => {
                let caller = request.map(|it| ProducerSequence { sequence: 0, ..it });
                broker.cluster.shard(
                    broker.cluster.map().first_queue_shard(|count| broker.in_turn(count, caller)),
                )?
            }
        };
        let reply = match (self.draft_output(&transaction, &mut draft, deadline).await, request) {
            (Ok(()), _) => {
                let items = Items::new(draft.bytes, draft.lens);
                let command = Command::Transact(Transaction {
                    request,
                    layout: items.layout(draft.steps.len()),
                    steps: draft.steps,
                });
                home.propose(&command, Some(items.bytes).filter(|it| !it.is_empty()), deadline)
                    .await?
            }
            // The original of a retry may have filled a target, and must not pass for refused.
            (Err(refusal), Some(request)) if !refusal.kind().is_transient() => {
                home.catch_up(deadline).await?;
                home.ask(query::recall(None, request)).await?.ok_or(refusal)?
            }
            (Err(refusal), _) => return Err(refusal),
        };
        let Reply::Posted(parcels) = reply else { return Err(unexpected(reply)) };
        let until = deadline.min(Instant::now() + ARRIVAL_PATIENCE);
        for (target, number) in parcels {
            let arrival = async {
                let target = broker.cluster.shard(target)?;
                let mut arrivals = target.watch(Effect::ParcelArrived(home.id()));
                while !target.ask(query::has_arrived(home.id(), number)).await? {
                    _ = arrivals.changed().await;
                }
                Ok::<_, Error>(())
            };
            _ = timeout_at(until, arrival).await;
        }
        Ok(())
    }

    /// Returns the shard that holds the input, if there is any.
    async fn draft_input(
        &self,
        TransactionRequest { settles, advance, .. }: &TransactionRequest,
        draft: &mut Draft,
        deadline: Instant,
    ) -> Result<Option<Arc<Shard>>> {
        let (broker, mut inputs) =
            (&self.broker, Vec::<(Option<(EntityId, PartitionId)>, ShardId)>::new());
        let settled = settles
            .iter()
            .flat_map(|it| &it.settlements)
            .map(|it| it.messages.end.saturating_sub(it.messages.start));
        require_at_most(settled.fold(0, u64::saturating_add), MAX_SETTLED_MESSAGES)?;
        for SettleStep { source, settlements, state } in settles {
            let found = self.find_for(Operation::Settle, source, deadline).await?;
            let mut note = |Queue { shard, key }| {
                inputs.push((Some((found.topic.entity.id, key.partition)), shard.id()));
                key
            };
            if !settlements.is_empty() {
                let key = note(broker.queue_of_settlements(found.entity(), settlements)?);
                draft.push(Step::Settle(key, source.sub_queue, settlements.clone()), [])?;
            }
            if let Some((session, state)) = state {
                require_main(source)?;
                if state.as_ref().is_some_and(|state| state.len() > MAX_SESSION_STATE_BYTES) {
                    let message =
                        format!("a session's state takes at most {MAX_SESSION_STATE_BYTES} bytes");
                    return Err(Error::new(ErrorKind::BatchTooLarge, message));
                }
                let key = note(broker.queue_of_session(found.entity(), &session.session)?);
                let elsewhere = broker.bytes_elsewhere(&found.topic.entity, key.partition).await?;
                let len = state.as_ref().map(|state| state.len() as u32);
                draft.push(
                    Step::SetState(key, session.clone().into(), len, elsewhere),
                    state.as_deref(),
                )?;
            }
        }
        if let Some(Advance { group, next_offsets, epochs, expected_offsets }) = advance {
            let command =
                self.on_group(Operation::Checkpoint, group, deadline, |hub, group| async move {
                    let action =
                        broker.checkpoint_action(&hub, next_offsets, epochs, deadline).await?;
                    Ok((hub.group_shard(), group.command(action)))
                });
            let (shard, command) = command.await?;
            inputs.push((None, shard));
            draft
                .push(Step::Advance(command, expected_offsets.clone().into_iter().collect()), [])?;
        }
        // Two entities may happen to share a shard, but nobody should come to rely on that.
        let input = inputs.into_iter().dedup().at_most_one().map_err(|_| {
            Error::invalid(
                "a transaction settles in one partition of one queue or topic, or else moves one \
                 group's checkpoint",
            )
        })?;
        input.map(|(_, shard)| broker.cluster.shard(shard)).transpose()
    }
}
