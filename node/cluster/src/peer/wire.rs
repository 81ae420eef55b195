//! The messages of `peer.proto`, and their conversion to and from openraft's.

use bytes::Bytes;
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, ConflictHint};
use tercet_framing::LARGE_FIELD;
use tercet_model::ShardId;
use tonic::Status;

use self::append_response::{Conflict, Outcome, Synced};
pub(crate) use self::generated::*;
use crate::raft::{self, ReplicaId, Types, decode_entry, encode_entry, leader_id};

#[allow(unreachable_pub, reason = "generated code")]
mod generated {
    tonic::include_proto!("tercet.peer.v1");
}

/// A field that every sender sets.
pub(super) fn required<T>(field: Option<impl Into<T>>) -> Result<T, Status> {
    field.map(Into::into).ok_or_else(|| Status::invalid_argument("a required field is missing"))
}

impl Target {
    pub(super) fn new(shard: ShardId, replica: ReplicaId) -> Self {
        Self { shard: shard.0, replica: replica.0 }
    }
}

impl From<raft::LogId> for LogId {
    fn from(id: raft::LogId) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id.0, index: id.index }
    }
}

impl From<LogId> for raft::LogId {
    fn from(id: LogId) -> Self {
        Self::new(leader_id(id.term, id.leader), id.index)
    }
}

impl From<raft::Vote> for Vote {
    fn from(raft::Vote { leader_id, committed }: raft::Vote) -> Self {
        Self { term: leader_id.term, leader: leader_id.node_id.0, committed }
    }
}

impl From<Vote> for raft::Vote {
    fn from(vote: Vote) -> Self {
        Self { leader_id: leader_id(vote.term, vote.leader), committed: vote.committed }
    }
}

impl From<tercet_store::Payload> for Payload {
    fn from(payload: tercet_store::Payload) -> Self {
        Self { checksum: payload.checksum(), bytes: payload.bytes().clone() }
    }
}

impl TryFrom<Payload> for tercet_store::Payload {
    type Error = Status;

    fn try_from(Payload { checksum, bytes }: Payload) -> Result<Self, Status> {
        // A small payload shares its frame with others, all of which the log's cache would then hold.
        let bytes = if bytes.len() < LARGE_FIELD { Bytes::copy_from_slice(&bytes) } else { bytes };
        Self::verified(bytes, checksum)
            .ok_or_else(|| Status::data_loss("a payload arrived damaged"))
    }
}

impl AppendRequest {
    pub(super) fn new(target: Target, request: AppendEntriesRequest<Types>) -> Self {
        let entries = request.entries.into_iter().map(|entry| {
            let id = Some(entry.log_id.into());
            let (body, payload) = encode_entry(entry);
            Entry { id, body, payload: payload.map(Into::into) }
        });
        Self {
            target: Some(target),
            vote: Some(request.vote.into()),
            previous: request.prev_log_id.map(Into::into),
            committed: request.leader_commit.map(Into::into),
            entries: entries.collect(),
            needs_all: false,
        }
    }
}

impl TryFrom<AppendRequest> for AppendEntriesRequest<Types> {
    type Error = Status;

    fn try_from(request: AppendRequest) -> Result<Self, Status> {
        let entries = request.entries.into_iter().map(|Entry { id, body, payload }| {
            let payload = payload.map(tercet_store::Payload::try_from).transpose()?;
            // The log holds the body for long. As a slice it would hold the whole message.
            let body = Bytes::copy_from_slice(&body);
            Ok(decode_entry(required(id)?, body, payload.into())?)
        });
        Ok(Self {
            vote: required(request.vote)?,
            prev_log_id: request.previous.map(Into::into),
            leader_commit: request.committed.map(Into::into),
            entries: entries.collect::<Result<_, Status>>()?,
        })
    }
}

impl From<AppendResult<Types>> for AppendResponse {
    fn from(result: AppendResult<Types>) -> Self {
        let outcome = match result {
            Ok(last) => Outcome::Synced(Synced { last: last.map(Into::into) }),
            Err(AppendError::HigherVote(vote)) => Outcome::HigherVote(vote.into()),
            Err(AppendError::Conflict { log_id, hint }) => Outcome::Conflict(Conflict {
                previous: Some(log_id.into()),
                hint: hint.into_iter().flat_map(|hint| hint.log_ids).map(Into::into).collect(),
            }),
        };
        Self { outcome: Some(outcome), ..Self::default() }
    }
}

impl AppendResponse {
    pub(super) fn into_result(self) -> Result<AppendResult<Types>, Status> {
        Ok(match required(self.outcome)? {
            Outcome::Synced(Synced { last }) => Ok(last.map(Into::into)),
            Outcome::HigherVote(vote) => Err(AppendError::HigherVote(vote.into())),
            Outcome::Conflict(Conflict { previous, hint }) => {
                let hint: Vec<_> = hint.into_iter().map(Into::into).collect();
                let hint = (!hint.is_empty()).then(|| ConflictHint::new(hint));
                Err(AppendError::Conflict { log_id: required(previous)?, hint })
            }
        })
    }
}
