//! The messages of the `Messaging` service, to and from the broker's values.

use std::ops::Range;

use tercet_broker::{
    Advance, Delivered, Encoding, MessageBatch, Peek, Receiver, Receiving, Resumption, Sent,
    SettleStep, Settled, TransactionRequest,
};
use tercet_model::limits::MAX_PAGE_MESSAGES;
use tercet_model::{EntityId, Error, LockId, Result, SessionLock, Settlement, Source};
use tercet_proto::to_timestamp;
use tercet_proto::v1::{self, receive_request, send_response, settle_response, transact_request};

use crate::convert::{detached, group_ref, hub_ref, or_default, states, to_sequence};

pub(super) fn to_batch(request: v1::SendRequest) -> Result<MessageBatch> {
    Ok(MessageBatch {
        entity: request.entity.parse()?,
        id: request.entity_id.map(EntityId),
        request: request.request.map(to_sequence),
        partition: request.partition,
        encoding: Encoding::Native,
        bytes: detached(request.batch),
    })
}

pub(super) fn sent(Sent { numbers, enqueued }: Sent) -> v1::SendResponse {
    let convert =
        |(count, first_sequence_number)| send_response::Numbers { count, first_sequence_number };
    v1::SendResponse {
        numbers: numbers.into_iter().map(convert).collect(),
        enqueue_time: Some(to_timestamp(enqueued)),
    }
}

pub(super) fn to_receiving(open: receive_request::Open) -> Result<Receiving> {
    let resumption = |receive_request::Receiver { id, attempt, last_locks }| Resumption {
        receiver: Receiver { id, attempt },
        last_locks: last_locks
            .into_iter()
            .map(|(partition, lock)| (partition, LockId(lock)))
            .collect(),
    };
    Ok(Receiving {
        source: or_default(open.source)?,
        deletes: open.delete,
        session: open.session.map(Into::into),
        resumption: open.receiver.map(resumption),
    })
}

pub(super) fn runs(runs: Vec<Delivered>) -> Result<Vec<v1::MessageRun>> {
    let convert = |run: Delivered| {
        let run = run.into_encoding(Encoding::Native)?;
        Ok(v1::MessageRun {
            first_sequence_number: run.messages.start,
            count: count(&run.messages),
            batch: run.bytes,
            enqueue_time: Some(to_timestamp(run.enqueued)),
            expire_time: run.expiry.map(to_timestamp),
            failed_deliveries: run.failures,
            state: v1::MessageState::from(run.state).into(),
            until: run.until.map(to_timestamp),
            lock: run.lock.map(|lock| lock.0),
        })
    };
    runs.into_iter().map(convert).collect()
}

fn count(messages: &Range<u64>) -> u32 {
    (messages.end - messages.start) as u32
}

pub(super) fn to_settlements(settlements: Vec<v1::Settlement>) -> Result<Vec<Settlement>> {
    settlements.into_iter().map(Settlement::try_from).collect()
}

pub(super) fn settled(Settled { lost, locked_until }: Settled) -> v1::SettleResponse {
    let convert = |(settlement, messages): (u32, Range<u64>)| settle_response::Lost {
        settlement,
        first_sequence_number: messages.start,
        count: count(&messages),
    };
    v1::SettleResponse {
        lost: lost.into_iter().map(convert).collect(),
        locked_until: locked_until.map(to_timestamp),
    }
}

pub(super) fn to_peek(request: v1::PeekRequest) -> Result<(Source, Peek)> {
    let source: Source = or_default(request.source)?;
    let peek = Peek {
        sub_queue: source.sub_queue,
        from: request.from_sequence_number,
        max_count: request.max_count.unwrap_or(MAX_PAGE_MESSAGES),
        states: states(&request.states, |_| true)?,
        session: request.session_id,
    };
    Ok((source, peek))
}

pub(super) fn to_session(request: v1::SessionRequest) -> Result<(Source, SessionLock)> {
    let session = request.session.ok_or_else(|| Error::invalid("the request names no session"))?;
    Ok((or_default(request.source)?, session.into()))
}

pub(super) fn to_transaction(request: v1::TransactRequest) -> Result<TransactionRequest> {
    let settle = |transact_request::Settle { source, settlements, session, state }| {
        let state = match (session, state) {
            (Some(session), Some(state)) => Some((session.into(), state.state)),
            (None, None) => None,
            _ => {
                return Err(Error::invalid(
                    "a transaction needs a session and its state, or neither",
                ));
            }
        };
        Ok(SettleStep {
            source: or_default(source)?,
            settlements: to_settlements(settlements)?,
            state,
        })
    };
    let advance = |transact_request::Advance { checkpoint, expected_offsets }| {
        let v1::CheckpointRequest { hub, hub_id, group, next_offsets, epochs } =
            checkpoint.unwrap_or_default();
        group_ref(&hub, hub_id, &group).map(|group| Advance {
            group,
            next_offsets,
            epochs,
            expected_offsets,
        })
    };
    let send =
        |transact_request::Send { entity, batch }| Ok((entity.parse()?, Encoding::Native, batch));
    let produce = |transact_request::Produce { hub, partition, batch }| {
        Ok((hub_ref(&hub, None)?, partition, Encoding::Native, batch))
    };
    Ok(TransactionRequest {
        request: request.request.map(to_sequence),
        settles: request.settles.into_iter().map(settle).collect::<Result<_>>()?,
        advance: request.advance.map(advance).transpose()?,
        sends: request.sends.into_iter().map(send).collect::<Result<_>>()?,
        produces: request.produces.into_iter().map(produce).collect::<Result<_>>()?,
    })
}
