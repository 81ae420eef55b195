//! A node's ports, each behind its gate.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::Stream;
use futures::future::join_all;
use tercet_cluster::Network;
use tercet_gate::{CertificateFiles, Certificates, Connection, Gate, Rules};
use tokio::net::{TcpListener, TcpSocket};
use tonic::transport::{Channel, Endpoint};

use super::config::{Config, Port};

const BACKLOG: u32 = 4096;
/// Apart from the clients' limit, so that a node that has reached that can still be watched.
const MAX_CONSOLE_CONNECTIONS: usize = 1024;

pub(super) struct Gates {
    clients: Arc<Gate>,
    console: Arc<Gate>,
    peers: Arc<Gate>,
}

impl Gates {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let load = |files: Option<CertificateFiles>| files.map(Certificates::load).transpose();
        let for_clients = load(config.tls.clone().map(Into::into)).context("tls")?;
        let for_peers = load(config.peer_tls.clone().map(Into::into)).context("peer_tls")?;
        let rules = config.client_rules()?;
        let of_console = Rules { max_connections: MAX_CONSOLE_CONNECTIONS, ..rules.clone() };
        Ok(Self {
            clients: Gate::new(rules, for_clients.clone()),
            console: Gate::new(of_console, for_clients),
            peers: Gate::new(config.peer_rules(), for_peers),
        })
    }

    pub(super) fn named(&self) -> [(&'static str, Arc<Gate>); 3] {
        [
            ("clients", self.clients.clone()),
            ("console", self.console.clone()),
            ("peers", self.peers.clone()),
        ]
    }

    /// The way to the other nodes.
    pub(super) fn network(&self) -> Arc<dyn Network> {
        Arc::new(ToPeers(self.peers.certificates().cloned()))
    }

    pub(super) async fn keep_certificates_current(&self) {
        let certificates =
            [&self.clients, &self.peers].into_iter().filter_map(|gate| gate.certificates());
        join_all(certificates.map(|it| it.keep_current())).await;
        std::future::pending().await
    }

    pub(super) fn listen(&self, config: &Config) -> Result<Ports<'_>> {
        let bind_all = |(port, numbers): (Port, Vec<u16>)| {
            let addresses =
                numbers.into_iter().map(|number| SocketAddr::new(config.listen, number));
            let listeners =
                addresses.map(|it| bind(it).with_context(|| format!("cannot listen on {it}")));
            Ok((port, listeners.collect::<Result<_>>()?))
        };
        Ok(Ports {
            gates: self,
            listeners: config.bound_ports()?.into_iter().map(bind_all).collect::<Result<_>>()?,
        })
    }
}

pub(super) struct Ports<'a> {
    gates: &'a Gates,
    listeners: BTreeMap<Port, Vec<TcpListener>>,
}

impl Ports<'_> {
    /// Those that come to `port`. If that is not served, the stream ends at once.
    pub(super) fn connections(
        &mut self,
        port: Port,
    ) -> impl Stream<Item = Connection> + Unpin + use<> {
        let gate = match port {
            Port::Peer => &self.gates.peers,
            Port::Console => &self.gates.console,
            _ => &self.gates.clients,
        };
        gate.connections(self.listeners.remove(&port).unwrap_or_default())
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// With mutual TLS, if there are certificates for it.
struct ToPeers(Option<Arc<Certificates>>);

impl Network for ToPeers {
    fn channel(&self, endpoint: Endpoint) -> Channel {
        let Some(certificates) = self.0.clone() else {
            return tercet_tls::plain_channel(&endpoint);
        };
        tercet_tls::channel(&endpoint, move || certificates.for_dialling())
    }
}
