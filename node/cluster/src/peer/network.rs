//! openraft's view of the other replicas of one shard.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EmptyNode, RaftNetworkFactory};
use tercet_model::{NodeId, ShardId};
use tokio::time::Instant;
use tonic::Status;

use super::wire::{self, AppendRequest, Target, TransferRequest, required};
use super::{Client, Peers, Traffic, promptly, replicate, snapshot};
use crate::raft::{ReplicaId, SnapshotData, Types, Vote};
use crate::replica::{Mender, Pace, Rooms};

type Called<T> = Result<T, RPCError<Types>>;

pub(crate) struct ShardNetwork {
    pub shard: ShardId,
    pub peers: Arc<Peers>,
    /// The first entry that the shard's upkeep wants the log to keep.
    pub first_kept: Arc<AtomicU64>,
    pub mender: Mender,
    pub rooms: Arc<Rooms>,
    pub pace: Arc<Pace>,
    /// The leader is to send nothing for now.
    pub is_hushed: Arc<AtomicBool>,
}

impl RaftNetworkFactory<Types> for ShardNetwork {
    type Network = Link;

    async fn new_client(&mut self, replica: ReplicaId, _: &EmptyNode) -> Link {
        let target = Target::new(self.shard, replica);
        Link {
            target,
            peers: Arc::clone(&self.peers),
            first_kept: Arc::clone(&self.first_kept),
            mender: self.mender.clone(),
            rooms: Arc::clone(&self.rooms),
            pace: Arc::clone(&self.pace),
            is_hushed: Arc::clone(&self.is_hushed),
            is_for_heartbeats: false,
        }
    }

    async fn new_heartbeat_client(&mut self, replica: ReplicaId, node: &EmptyNode) -> Link {
        Link { is_for_heartbeats: true, ..self.new_client(replica, node).await }
    }
}

pub(crate) struct Link {
    target: Target,
    peers: Arc<Peers>,
    first_kept: Arc<AtomicU64>,
    mender: Mender,
    rooms: Arc<Rooms>,
    pace: Arc<Pace>,
    is_hushed: Arc<AtomicBool>,
    is_for_heartbeats: bool,
}

fn unreachable(status: Status) -> RPCError<Types> {
    Unreachable::new(&status).into()
}

impl Link {
    fn client(&self, traffic: Traffic) -> Result<Client, Status> {
        self.peers.client(self.node(), traffic)
    }

    fn node(&self) -> NodeId {
        ReplicaId(self.target.replica).node()
    }

    fn meter(&self) -> impl Fn(usize) + use<> {
        self.pace.meter(ReplicaId(self.target.replica))
    }

    async fn heartbeat(
        &self,
        request: AppendEntriesRequest<Types>,
    ) -> Result<AppendResult<Types>, Status> {
        let needs_all = self.rooms.needs_all();
        let request = AppendRequest { needs_all, ..AppendRequest::new(self.target, request) };
        let response = promptly(self.client(Traffic::Control)?.heartbeat(request)).await?;
        self.rooms.hear(ReplicaId(self.target.replica), response.room());
        response.into_result()
    }

    async fn request_vote(
        &self,
        request: VoteRequest<Types>,
        trial: bool,
    ) -> Result<VoteResponse<Types>, Status> {
        if self.mender.store.log().doubt().is_some() {
            return Err(Status::unavailable("this replica may lack what it has confirmed"));
        }
        let request = wire::VoteRequest {
            target: Some(self.target),
            trial,
            vote: Some(request.vote.into()),
            last: request.last_log_id.map(Into::into),
            transfer_from: request.leadership_transfer_from.map(Into::into),
        };
        let asked = Instant::now();
        let response = promptly(self.client(Traffic::Control)?.request_vote(request)).await?;
        self.peers.time.hear(self.node(), response.clock, asked);
        let vote: Vote = required(response.vote)?;
        Ok(VoteResponse::new(vote, response.last.map(Into::into), response.granted))
    }
}

impl NetStreamAppend<Types> for Link {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Called<BoxStream<'s, Called<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let link = &*self;
        if link.is_hushed.load(Ordering::Relaxed) {
            let hushed = Status::unavailable("the leader is letting the others elect another");
            return std::future::ready(Err(unreachable(hushed))).boxed();
        }
        let results = if link.is_for_heartbeats {
            requests.then(|request| link.heartbeat(request)).boxed()
        } else {
            let transport = link.peers.transport(link.node(), Traffic::Log);
            replicate::send(transport, link.target, &link.first_kept, link.meter(), requests)
                .boxed()
        };
        std::future::ready(Ok(results.map_err(unreachable).boxed())).boxed()
    }
}

impl NetVote<Types> for Link {
    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Called<VoteResponse<Types>> {
        self.request_vote(request, false).await.map_err(unreachable)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Called<VoteResponse<Types>> {
        self.request_vote(request, true).await.map_err(unreachable)
    }
}

impl NetTransferLeader<Types> for Link {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Called<TransferLeaderResponse<Types>> {
        let request = TransferRequest {
            target: Some(self.target),
            from: Some((*request.from_leader()).into()),
            to: request.to_node_id().0,
            last: request.last_log_id().map(|&id| id.into()),
        };
        let mut client = self.client(Traffic::Control).map_err(unreachable)?;
        promptly(client.transfer_leader(request)).await.map(|_| Ok(())).map_err(unreachable)
    }
}

impl NetSnapshot<Types> for Link {
    type SnapshotData = SnapshotData;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let client = self.client(Traffic::Snapshot).map_err(unreachable)?;
        tokio::select! {
            sent = snapshot::send(client, &self.mender, self.target, vote, snapshot, self.meter()) => {
                Ok(SnapshotResponse::new(sent.map_err(unreachable)?))
            }
            closed = cancel => Err(closed.into()),
        }
    }
}

impl NetBackoff<Types> for Link {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}
