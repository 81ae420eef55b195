//! The transport between nodes.
//!
//! Each kind of traffic has a connection of its own, so that a vote never waits behind a batch, nor
//! a batch behind a snapshot.

mod forward;
mod gossip;
mod greeting;
mod mend;
mod network;
mod news;
mod reads;
mod replicate;
mod service;
mod snapshot;
pub(crate) mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tercet_engine::map::Member;
use tercet_model::{NodeId, ShardId};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};

pub(crate) use self::forward::{Forwarder, loses_the_lead};
pub(crate) use self::network::ShardNetwork;
pub(crate) use self::news::News;
pub(crate) use self::reads::{Wanted, read_here};
use self::wire::Target;
use self::wire::peer_client::PeerClient;
use crate::Config;
use crate::agreed_time::AgreedTime;
use crate::map::Directory;
use crate::raft::{LogId, ReplicaId};

const APPEND_PATH: &str = "/tercet.peer.v1.Peer/Append";
const SIGNATURE: &str = "tercet-peer";
/// Windows this large never hold a sender back; the protocols above bound what is in flight.
const WINDOW: u32 = 32 << 20;
const MAX_FRAME: u32 = 2 << 20;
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
    /// Reads for a node that has no replica.
    Read,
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
    config: Arc<Config>,
    directory: Arc<Directory>,
    /// The address that each node was last called at, and a transport for each [`Traffic`].
    links: Mutex<BTreeMap<NodeId, (String, [Transport; 5])>>,
    /// What nodes that had fallen silent have said of themselves. It may be news to the map.
    redirected: Mutex<BTreeMap<NodeId, Member>>,
    pub time: AgreedTime,
}

impl Peers {
    pub(crate) fn new(config: Arc<Config>, directory: Arc<Directory>) -> Self {
        let time = AgreedTime::new(config.seams.clock.clone());
        Self { config, directory, links: Mutex::default(), redirected: Mutex::default(), time }
    }

    /// Those on the map.
    pub(crate) fn nodes(&self) -> Vec<NodeId> {
        self.directory
            .map()
            .nodes
            .keys()
            .copied()
            .filter(|&node| node != self.config.node)
            .collect()
    }

    pub(crate) fn redirect(&self, member: Member) {
        if self.directory.map().nodes.contains_key(&member.id) {
            self.redirected.lock().insert(member.id, member);
        }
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
        let (map, mut links) = (self.directory.map(), self.links.lock());
        let redirected = self.redirected.lock();
        let member = self.config.member(node).or(redirected.get(&node)).or(map.nodes.get(&node));
        let Some(Member { peer_address, .. }) = member.filter(|_| !map.removed.contains(&node))
        else {
            links.remove(&node);
            return Err(Status::not_found("no such node"));
        };
        if links.get(&node).is_none_or(|(address, _)| address != peer_address) {
            let endpoint = endpoint(peer_address)?;
            let transports = std::array::from_fn(|_| self.connect(&endpoint, Some(node)));
            links.insert(node, (peer_address.clone(), transports));
        }
        Ok(links[&node].1[traffic as usize].clone())
    }

    fn connect(&self, endpoint: &Endpoint, node: Option<NodeId>) -> Transport {
        let signature = self.config.keys[0].sign(&salutation(&self.config, node));
        let signature = Signature(signature.parse().expect("Base64 is valid in a header"));
        Transport::new(self.config.seams.network.channel(endpoint.clone()), signature)
    }
}

fn endpoint(address: &str) -> Result<Endpoint, Status> {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).ok();
    let is_bare = |it: &Endpoint| {
        it.uri().port().is_some() && it.uri().authority().is_some_and(|it| it == address)
    };
    let endpoint = endpoint.filter(is_bare);
    Ok(endpoint
        .ok_or_else(|| Status::invalid_argument("the address is not HOST:PORT"))?
        .connect_timeout(CALL_TIMEOUT)
        .initial_stream_window_size(WINDOW)
        .initial_connection_window_size(WINDOW)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT))
}

/// The text that a caller signs, for `node` or for whichever node of the cluster answers.
fn salutation(config: &Config, node: Option<NodeId>) -> String {
    let node = node.map_or_else(|| "any".to_owned(), |node| node.to_string());
    format!("peer {node} in {}", config.name)
}

/// Gives up on a call that should be answered at once.
async fn promptly<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    let answered = tokio::time::timeout(CALL_TIMEOUT, call).await;
    Ok(answered.map_err(|_| Status::deadline_exceeded("it does not answer"))??.into_inner())
}
