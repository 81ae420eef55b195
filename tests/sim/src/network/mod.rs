//! Connections between hosts, which behave as TCP's do.
//!
//! Bytes arrive whole and in order, or the connection breaks. A partition loses none: it holds
//! them, as retransmission would, until it heals or an end gives up.

mod socket;
mod wires;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tercet_model::NodeId;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tonic::transport::{Channel, Endpoint, Uri};

pub(crate) use self::socket::Socket;
use self::wires::Wires;
use crate::fault::Fault;

/// How soon a request to connect that got no answer is repeated.
const CONNECT_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Host {
    Clients,
    Node(NodeId),
}

impl From<NodeId> for Host {
    fn from(node: NodeId) -> Self {
        Self::Node(node)
    }
}

/// Every node listens on both, at `node-ID:PORT`.
#[derive(Clone, Copy)]
pub(crate) enum Port {
    Client = 5672,
    Peer = 7672,
}

impl Port {
    pub(crate) fn of(self, node: NodeId) -> String {
        format!("node-{node}:{}", self as u16)
    }
}

#[derive(Clone)]
pub(crate) struct Network(Arc<Mutex<Wires>>);

impl Network {
    /// Bytes take up to `max_latency`, and arrive no sooner than the next tick.
    pub(crate) fn new(max_latency: Duration) -> Self {
        Self(Arc::new(Mutex::new(Wires::new(max_latency))))
    }

    /// The connections to a port, which is closed when the stream is dropped.
    pub(crate) fn listen(
        &self,
        node: NodeId,
        port: Port,
    ) -> impl Stream<Item = io::Result<Socket>> + use<> {
        let (listener, mut accepted) = mpsc::unbounded_channel();
        self.0.lock().listeners.insert(port.of(node), listener);
        futures::stream::poll_fn(move |context| accepted.poll_recv(context).map(|it| it.map(Ok)))
    }

    pub(crate) fn seen_from(&self, host: impl Into<Host>) -> Interface {
        Interface { network: self.clone(), host: host.into() }
    }

    pub(crate) fn set_faults(&self, faults: &[Fault]) {
        self.0.lock().faults = faults.to_vec();
    }

    /// Breaks each connection between two hosts for which `is_hit` holds.
    pub(crate) fn reset(&self, is_hit: impl FnMut(Host, Host) -> bool) {
        self.0.lock().reset(is_hit);
    }

    /// Hands over the bytes that are due.
    pub(crate) fn deliver(&self) {
        self.0.lock().deliver();
    }

    /// Stands for every byte that has been sent, and for when and where.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.0.lock().fingerprint()
    }
}

/// One host's way into the network.
#[derive(Clone)]
pub(crate) struct Interface {
    network: Network,
    host: Host,
}

impl Interface {
    async fn connect(self, uri: Uri) -> io::Result<TokioIo<Socket>> {
        let Self { network, host } = self;
        let node = uri.host().and_then(|name| name.strip_prefix("node-")?.parse().ok());
        let callee = Host::Node(NodeId(node.ok_or(io::ErrorKind::HostUnreachable)?));
        loop {
            let round_trip = network.0.lock().round_trip(host, callee);
            sleep(round_trip.unwrap_or(CONNECT_RETRY)).await;
            if round_trip.is_some() {
                break;
            }
        }
        let address = uri.authority().map_or("", |authority| authority.as_str());
        let listener = network.0.lock().listeners.get(address).cloned();
        let listener = listener.ok_or(io::ErrorKind::ConnectionRefused)?;
        let (near, far) = Socket::pair(&network, host, callee);
        listener.send(far).map_err(|_| io::ErrorKind::ConnectionRefused)?;
        Ok(TokioIo::new(near))
    }
}

impl tercet_cluster::Network for Interface {
    fn channel(&self, endpoint: Endpoint) -> Channel {
        let interface = self.clone();
        let connect = tower::service_fn(move |uri| interface.clone().connect(uri));
        endpoint.connect_with_connector_lazy(connect)
    }
}
