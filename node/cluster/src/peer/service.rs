//! Answers the other nodes.

use std::sync::Arc;

use async_stream::try_stream;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use itertools::iproduct;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest};
use tercet_audit::{Attempt, Origin};
use tercet_engine::{decode, encode};
use tercet_framing::{Incoming, Route};
use tercet_model::ShardId;
use tercet_model::limits::REQUEST_TIMEOUT;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::Instant;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::Connected;
use tonic::{Request, Response, Status, Streaming};

use super::wire::peer_server::{Peer, PeerServer};
use super::wire::snapshot_request::Step;
use super::wire::{self, Target, required};
use super::{
    APPEND_PATH, MAX_FRAME, PING_INTERVAL, PING_TIMEOUT, SIGNATURE, WINDOW, mend, news, reads,
    salutation, snapshot,
};
use crate::raft::ReplicaId;
use crate::replica::Replica;
use crate::{Cluster, pipeline};

type Answer<T> = Result<Response<T>, Status>;
type Answers<T> = BoxStream<'static, Result<T, Status>>;

impl Cluster {
    /// Serves the other nodes on `connections`, until that stream ends.
    pub(crate) async fn serve_peers<Io>(
        self: Arc<Self>,
        connections: impl Stream<Item = std::io::Result<Io>>,
    ) -> Result<(), tonic::transport::Error>
    where
        Io: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    {
        let config = self.config();
        let (keys, salutations) =
            (config.keys.clone(), [Some(config.node), None].map(|node| salutation(config, node)));
        let authenticate = move |request: Request<()>| {
            let origin = request.extensions().get::<Arc<Origin>>().cloned().unwrap_or_default();
            let signature = request.metadata().get(SIGNATURE).and_then(|value| value.to_str().ok());
            let mut expected = iproduct!(&keys, &salutations);
            if signature.is_some_and(|it| expected.any(|(key, text)| key.has_signed(text, it))) {
                origin.note_authenticated();
                return Ok(request);
            }
            let why = "the nodes differ in `cluster.name`, `cluster.key` or their version, or the address is another node's";
            Attempt::by_stranger(&origin, "call as a node").refused(why);
            Err(Status::unauthenticated(why))
        };
        let service = Service(self);
        let others = PeerServer::new(service.clone())
            .max_decoding_message_size(tercet_framing::MAX_MESSAGE_BYTES);
        let handler = move |request: http::Request<Body>| {
            std::future::ready(Ok(service.clone().append(Incoming::requests(request.into_body()))))
        };
        let service = Route { path: APPEND_PATH, handler, others };
        Server::builder()
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_frame_size(MAX_FRAME)
            .http2_keepalive_interval(Some(5 * PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .serve_with_incoming(InterceptedService::new(service, authenticate), connections)
            .await
    }
}

#[derive(Clone)]
struct Service(Arc<Cluster>);

impl Service {
    fn replica(&self, target: Option<Target>) -> Result<Arc<Replica>, Status> {
        let Target { shard, replica } = required(target)?;
        let found = self.0.shard(ShardId(shard)).ok().and_then(|shard| shard.replica());
        found
            .filter(|it| it.id == ReplicaId(replica))
            .ok_or_else(|| Status::not_found("this node no longer has that replica"))
    }

    /// `Append`, which bypasses tonic's decoder so that payloads are not copied.
    fn append(
        self,
        mut requests: Incoming<wire::AppendRequest>,
    ) -> impl Stream<Item = Result<wire::AppendResponse, Status>> {
        try_stream! {
            let Some(first) = requests.message().await? else { return };
            let (raft, rooms, _lifeline) = self.replica(first.target).map(|it| (it.raft.clone(), Arc::clone(&it.rooms), it.lifeline()))?;
            let fits = move |request: &wire::AppendRequest| {
                !rooms.is_left_behind() || request.entries.iter().all(|entry| entry.payload.is_none())
            };
            // A request that cannot be used ends the stream, and the leader starts over.
            let requests = futures::stream::iter([Ok(first)]).chain(requests);
            let requests = tokio_stream::StreamExt::map_while(requests, move |request| {
                AppendEntriesRequest::try_from(request.ok().filter(&fits)?).ok()
            });
            for await result in raft.stream_append(requests) {
                yield result.map_err(failed)?.into();
            }
        }
    }

    async fn submit(
        &self,
        request: wire::ForwardRequest,
    ) -> Result<impl Future<Output = Result<wire::ForwardResponse, Status>> + use<>, Status> {
        let replica = self.replica(request.target)?;
        let shard = self.0.shard(replica.shard).map_err(failed)?;
        let command = decode(&request.command).map_err(failed)?;
        let payload = request.payload.map(TryInto::try_into).transpose()?;
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        let pending =
            shard.submit_forwarded(&replica, request.term, &command, payload, deadline).await;
        Ok(async move {
            let outcome = async { pending?.outcome(deadline).await };
            Ok(wire::ForwardResponse { outcome: encode(&outcome.await).into() })
        })
    }
}

fn failed(cause: impl ToString) -> Status {
    Status::unavailable(cause.to_string())
}

#[tonic::async_trait]
impl Peer for Service {
    async fn heartbeat(
        &self,
        request: Request<wire::AppendRequest>,
    ) -> Answer<wire::AppendResponse> {
        let request = request.into_inner();
        let (replica, needs_all) = (self.replica(request.target)?, request.needs_all);
        let result = replica.raft.append_entries(request.try_into()?).await.map_err(failed)?;
        replica.rooms.set_needs_all(needs_all);
        let room = replica.rooms.own().into();
        Ok(Response::new(wire::AppendResponse { room, ..result.into() }))
    }

    async fn request_vote(
        &self,
        request: Request<wire::VoteRequest>,
    ) -> Answer<wire::VoteResponse> {
        let wire::VoteRequest { target, trial, vote, last, transfer_from } = request.into_inner();
        let replica = self.replica(target)?;
        if !replica.may_support(last.map(Into::into)) {
            return Err(failed("the candidate may lack what this replica has confirmed"));
        }
        let raft = &replica.raft;
        let request = openraft::raft::VoteRequest {
            vote: required(vote)?,
            last_log_id: last.map(Into::into),
            leadership_transfer_from: transfer_from.map(Into::into),
        };
        let response = if trial { raft.pre_vote(request).await } else { raft.vote(request).await };
        let response = response.map_err(failed)?;
        Ok(Response::new(wire::VoteResponse {
            vote: Some(response.vote.into()),
            granted: response.vote_granted,
            clock: Some(self.0.peers.time.reading()),
            last: response.last_log_id.map(Into::into),
        }))
    }

    async fn transfer_leader(
        &self,
        request: Request<wire::TransferRequest>,
    ) -> Answer<wire::TransferResponse> {
        let wire::TransferRequest { target, from, to, last } = request.into_inner();
        let request =
            TransferLeaderRequest::new(required(from)?, ReplicaId(to), last.map(Into::into));
        let raft = &self.replica(target)?.raft;
        raft.handle_transfer_leader(request).await.map_err(failed)?.map_err(failed)?;
        Ok(Response::new(wire::TransferResponse {}))
    }

    async fn send_snapshot(
        &self,
        request: Request<Streaming<wire::SnapshotRequest>>,
    ) -> Answer<Answers<wire::SnapshotResponse>> {
        let mut requests = request.into_inner();
        let Step::Start(start) = snapshot::next_step(&mut requests).await? else {
            return Err(snapshot::out_of_turn());
        };
        let replica = self.replica(start.target)?;
        Ok(Response::new(snapshot::receive(replica, start, requests).boxed()))
    }

    async fn forward(
        &self,
        request: Request<Streaming<wire::ForwardRequest>>,
    ) -> Answer<Answers<wire::ForwardResponse>> {
        let service = self.clone();
        let submitted = request.into_inner().and_then(move |request| {
            let service = service.clone();
            async move { service.submit(request).await }
        });
        Ok(Response::new(pipeline(submitted).boxed()))
    }

    async fn read_index(&self, request: Request<Target>) -> Answer<wire::LogId> {
        let replica = self.replica(Some(request.into_inner()))?;
        Ok(Response::new(replica.read_index().await.map_err(failed)?.into()))
    }

    async fn read(&self, request: Request<wire::ReadRequest>) -> Answer<wire::ReadResponse> {
        let request = request.into_inner();
        reads::answer(&*self.replica(request.target)?, request).await.map(Response::new)
    }

    async fn follow(&self, request: Request<wire::FollowRequest>) -> Answer<Answers<wire::News>> {
        let shard = self.0.shard(ShardId(request.into_inner().shard)).map_err(failed)?;
        Ok(Response::new(news::publish(shard).boxed()))
    }

    async fn fetch_copies(
        &self,
        request: Request<wire::CopiesRequest>,
    ) -> Answer<wire::CopiesResponse> {
        let shard = self.0.shard(ShardId(request.get_ref().shard)).map_err(failed)?;
        mend::copies(&shard, request.into_inner()).await.map(Response::new)
    }

    async fn find_log_end(&self, request: Request<wire::LogEndRequest>) -> Answer<wire::LogEnd> {
        let shard = self.0.shard(ShardId(request.get_ref().shard)).map_err(failed)?;
        mend::log_end(&shard).map(Response::new)
    }

    async fn greet(&self, request: Request<wire::Greeting>) -> Answer<wire::Greeting> {
        let caller = decode(&request.get_ref().member).map_err(failed)?;
        let greeting = self.0.peers.answer_greeting(request.into_inner())?;
        self.0.note_caller(caller);
        Ok(Response::new(wire::Greeting { room: self.0.volume.space().room.into(), ..greeting }))
    }

    async fn inspect(&self, request: Request<wire::InspectRequest>) -> Answer<wire::Report> {
        Ok(Response::new(self.0.report(request.into_inner().probe).await))
    }

    async fn tell(&self, request: Request<wire::Gossip>) -> Answer<wire::TellResponse> {
        _ = self.0.heard.send(request.into_inner().content);
        Ok(Response::new(wire::TellResponse {}))
    }
}
