//! The transport between nodes.
//!
//! Each kind of traffic has a connection of its own, so that a vote never waits behind a batch, nor
//! a batch behind a snapshot.

mod forward;
mod gossip;
mod network;
mod replicate;
mod service;
mod snapshot;
pub(crate) mod wire;

use std::collections::BTreeMap;
use std::time::Duration;

use tercet_model::{NodeId, ShardId};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};

pub(crate) use self::forward::Forwarder;
pub(crate) use self::network::ShardNetwork;
use self::wire::peer_client::PeerClient;
use self::wire::{InspectRequest, Report, Target};
use crate::agreed_time::AgreedTime;
use crate::data_dir::Identity;
use crate::raft::{LogId, ReplicaId};
use crate::{Config, OpenError};

const APPEND_PATH: &str = "/tercet.peer.v1.Peer/Append";
const SIGNATURE: &str = "tercet-peer";
/// Windows this large never hold a sender back; the protocols above bound what is in flight.
const WINDOW: u32 = 32 << 20;
const MAX_FRAME: u32 = 2 << 20;
const MAX_MESSAGE: usize = 16 << 20;
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// A connection whose ping goes unanswered for this long is closed, which fails all its calls.
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const CALL_TIMEOUT: Duration = Duration::from_secs(1);

type Transport = InterceptedService<Channel, Signature>;
type Client = PeerClient<Transport>;

#[derive(Clone, Copy)]
enum Traffic {
    Control,
    Log,
    Snapshot,
    Forward,
}

#[derive(Clone)]
struct Signature(AsciiMetadataValue);

impl Interceptor for Signature {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(SIGNATURE, self.0.clone());
        Ok(request)
    }
}

/// The other nodes.
pub(crate) struct Peers {
    /// By [`Traffic`].
    transports: BTreeMap<NodeId, [Transport; 4]>,
    pub time: AgreedTime,
}

impl Peers {
    pub(crate) fn new(config: &Config) -> Result<Self, OpenError> {
        let mut peers = BTreeMap::new();
        for member in config.members.iter().filter(|member| member.id != config.node) {
            let endpoint = Endpoint::from_shared(format!("http://{}", member.peer_address))
                .map_err(|_| OpenError::Address(member.peer_address.clone()))?
                .connect_timeout(CALL_TIMEOUT)
                .initial_stream_window_size(WINDOW)
                .initial_connection_window_size(WINDOW)
                .http2_keep_alive_interval(PING_INTERVAL)
                .keep_alive_timeout(PING_TIMEOUT);
            let signature = config.key.sign(&Identity::of(config).greeting(member.id.0));
            let signature = Signature(signature.parse().expect("Base64 is valid in a header"));
            let connect = |_| {
                let channel = config.seams.network.channel(endpoint.clone());
                Transport::new(channel, signature.clone())
            };
            peers.insert(member.id, std::array::from_fn(connect));
        }
        Ok(Self { transports: peers, time: AgreedTime::new(config.seams.clock.clone()) })
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.transports.keys().copied()
    }

    pub(crate) async fn inspect(&self, node: NodeId, probe: bool) -> Result<Report, String> {
        let call =
            async { self.client(node, Traffic::Control)?.inspect(InspectRequest { probe }).await };
        promptly(call).await.map_err(|status| status.message().to_owned())
    }

    pub(crate) async fn read_index(
        &self,
        shard: ShardId,
        leader: ReplicaId,
    ) -> Result<LogId, Status> {
        let mut client = self.client(leader.node(), Traffic::Control)?;
        Ok(promptly(client.read_index(Target::new(shard, leader))).await?.into())
    }

    fn client(&self, node: NodeId, traffic: Traffic) -> Result<Client, Status> {
        self.transport(node, traffic).map(Client::new)
    }

    fn transport(&self, node: NodeId, traffic: Traffic) -> Result<Transport, Status> {
        let transports =
            self.transports.get(&node).ok_or_else(|| Status::not_found("no such node"))?;
        Ok(transports[traffic as usize].clone())
    }
}

/// Gives up on a call that should be answered at once.
async fn promptly<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    let answered = tokio::time::timeout(CALL_TIMEOUT, call).await;
    Ok(answered.map_err(|_| Status::deadline_exceeded("it does not answer"))??.into_inner())
}
