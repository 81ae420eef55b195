//! The way of a command: admission, then Raft here or the leader elsewhere.

use std::time::Duration;

use bytes::Bytes;
use openraft::errors::ClientWriteError;
use openraft::raft::ClientWriteResult;
use tercet_engine::{Command, Reply, encode};
use tercet_model::{Error, ErrorKind, Result, ShardId};
use tercet_store::Payload;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::{Instant, sleep, timeout_at};

use super::{RETRY_PAUSE, Shard, no_majority};
use crate::Cluster;
use crate::raft::{LeaderId, MAX_PROPOSAL_BYTES, Proposal, Responder, Types};
use crate::replica::Replica;

const HAND_OVER_PATIENCE: Duration = Duration::from_millis(500);

/// A command that is on its way, ahead of any submitted later.
#[must_use]
pub struct Pending {
    shard: ShardId,
    route: Route,
}

enum Route {
    Local(oneshot::Receiver<ClientWriteResult<Types>>),
    Forwarded(oneshot::Receiver<Result<Reply>>),
}

impl Pending {
    /// The engine's reply, once a majority has synced the command.
    pub async fn outcome(self, deadline: Instant) -> Result<Reply> {
        let shard = self.shard;
        let known = async {
            match self.route {
                Route::Local(outcome) => match outcome.await.ok()? {
                    Ok(response) => Some(response.data),
                    Err(ClientWriteError::ForwardToLeader(_)) => Some(Err(no_majority(shard))),
                    Err(_) => None,
                },
                Route::Forwarded(outcome) => outcome.await.ok(),
            }
        };
        timeout_at(deadline, known).await.ok().flatten().unwrap_or_else(|| {
            let message = format!(
                "shard {shard} lost its leader or its majority before confirming the change, \
                 which may or may not have been made"
            );
            Err(Error::new(ErrorKind::OutcomeUnknown, message))
        })
    }
}

impl Shard {
    /// Sends a command on its way, waiting until `deadline` for room and for a leader. If this
    /// fails, the command is in no log.
    pub async fn submit(
        &self,
        command: &Command,
        payload: Option<Bytes>,
        deadline: Instant,
    ) -> Result<Pending> {
        let payload = payload.map(Payload::new);
        let admission = self.admit(command, payload.as_ref(), deadline).await?;
        let leader = self.persist(deadline, async || self.require_leader()).await?;
        if let Some(replica) = self.replica().filter(|replica| replica.id == leader.node_id) {
            return self.append(&replica, leader.term, command, payload, admission).await;
        }
        let outcome = self.forwarder.forward(leader, command, payload, admission);
        Ok(Pending { shard: self.id, route: Route::Forwarded(outcome) })
    }

    /// Submits a command and awaits its outcome, trying again while it is refused for want of a
    /// leader.
    pub async fn propose(
        &self,
        command: &Command,
        payload: Option<Bytes>,
        deadline: Instant,
    ) -> Result<Reply> {
        loop {
            match self.submit(command, payload.clone(), deadline).await?.outcome(deadline).await {
                Err(error) if self.is_worth_retrying(&error, deadline) => sleep(RETRY_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    /// Submits a command that another node has forwarded to the leader of `term`.
    pub(crate) async fn submit_forwarded(
        &self,
        replica: &Replica,
        term: u64,
        command: &Command,
        payload: Option<Payload>,
        deadline: Instant,
    ) -> Result<Pending> {
        let admission = self.admit(command, payload.as_ref(), deadline).await?;
        self.append(replica, term, command, payload, admission).await
    }

    /// Passes on the lead, and waits a little for the commands that are under way through this node.
    pub(crate) async fn hand_over(&self, cluster: &Cluster) {
        if let Some(replica) = self.replica() {
            replica.hand_over(cluster).await;
        }
        let until = Instant::now() + HAND_OVER_PATIENCE;
        while !(self.batch_admission.is_idle() && self.command_admission.is_idle())
            && Instant::now() < until
        {
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn admit(
        &self,
        command: &Command,
        payload: Option<&Payload>,
        deadline: Instant,
    ) -> Result<OwnedSemaphorePermit> {
        let len = encode(command).len() + payload.map_or(0, |payload| payload.bytes().len());
        if len > MAX_PROPOSAL_BYTES {
            let message =
                format!("the change takes {len} bytes; the limit is {MAX_PROPOSAL_BYTES}");
            return Err(Error::new(ErrorKind::BatchTooLarge, message));
        }
        let admitted = async {
            if payload.is_none() {
                return self.command_admission.admit(None, len).await;
            }
            let admission = self.batch_admission.admit(command.payload_owner(), len).await?;
            if let Some(replica) = self.replica() {
                replica.pace.admit(len).await;
            }
            Ok(admission)
        };
        timeout_at(deadline, admitted).await.unwrap_or_else(|_| {
            self.require_in_touch()?;
            Err(Error::new(
                ErrorKind::Busy,
                format!("shard {} is overloaded; retry shortly", self.id),
            ))
        })
    }

    async fn append(
        &self,
        replica: &Replica,
        term: u64,
        command: &Command,
        payload: Option<Payload>,
        admission: OwnedSemaphorePermit,
    ) -> Result<Pending> {
        if payload.is_some() {
            replica.require_room(command)?;
        }
        let proposal = Proposal::new(self.now(), command, payload);
        let (outcome, receiver) = oneshot::channel();
        let responder = Responder { outcome, _admission: admission };
        // If Raft has stopped, it drops the responder, and the outcome is unknown.
        let leader = LeaderId { term, node_id: replica.id };
        _ = replica.raft.write(proposal).with_leader(leader).responder(responder).await;
        Ok(Pending { shard: self.id, route: Route::Local(receiver) })
    }
}
