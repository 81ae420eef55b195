//! The way into a node, for every port and protocol.
//!
//! A [`Gate`] turns a listener into [`Connection`]s. It applies the address rules, bounds how many
//! are open, and ends TLS. A front end gets a stream of plain bytes, and knows nothing of that.
//!
//! # Invariants
//!
//! - No plain text comes from or goes to another machine, unless the [`Rules`] allow it.
//! - A connection on which nobody has authenticated within [`TIME_TO_AUTHENTICATE`] is closed.

mod certificates;
mod connection;
mod http;
mod rules;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use futures::future::select_all;
use proxy_header::{ParseConfig, ProxyHeader};
use tercet_audit::{Attempt, Origin};
use tercet_tls::{BULK_BYTES, Prefetch};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

pub use self::certificates::{CertificateFiles, Certificates};
use self::connection::Permits;
pub use self::connection::{Connection, Protocol};
pub use self::http::serve_http;
pub use self::rules::{PlainText, Rules};

pub const TIME_TO_AUTHENTICATE: Duration = Duration::from_secs(20);
/// Further ones wait in the kernel's backlog.
const MAX_UNAUTHENTICATED: usize = 4096;
const TLS_HANDSHAKE: u8 = 0x16;
/// The second version's header starts so. The first cannot be told from HTTP as early.
const PROXY_HEADER: u8 = b'\r';
/// The shortest start by which protocols differ.
const TELLING_BYTES: usize = 4;
const PAUSE_WITHOUT_FILES: Duration = Duration::from_millis(100);

pub struct Gate {
    rules: Rules,
    certificates: Option<Arc<Certificates>>,
    open: Arc<Semaphore>,
    unauthenticated: Arc<Semaphore>,
}

impl Gate {
    pub fn new(rules: Rules, certificates: Option<Arc<Certificates>>) -> Arc<Self> {
        let open = Arc::new(Semaphore::new(rules.max_connections));
        let unauthenticated = Arc::new(Semaphore::new(MAX_UNAUTHENTICATED));
        Arc::new(Self { rules, certificates, open, unauthenticated })
    }

    pub fn open_connections(&self) -> usize {
        self.rules.max_connections - self.open.available_permits()
    }

    pub fn certificates(&self) -> Option<&Arc<Certificates>> {
        self.certificates.as_ref()
    }

    /// Those that pass. Dropping the stream closes the `listeners`.
    pub fn connections(
        self: &Arc<Self>,
        listeners: Vec<TcpListener>,
    ) -> impl Stream<Item = Connection> + Unpin + use<> {
        let (admitted, mut connections) = mpsc::unbounded_channel();
        let task = tokio::spawn(Arc::clone(self).accept(listeners, admitted));
        let task = AbortOnDropHandle::new(task);
        futures::stream::poll_fn(move |cx| {
            let _running = &task;
            connections.poll_recv(cx)
        })
    }

    async fn accept(
        self: Arc<Self>,
        listeners: Vec<TcpListener>,
        admitted: mpsc::UnboundedSender<Connection>,
    ) {
        while !listeners.is_empty()
            && let Ok(unauthenticated) = Arc::clone(&self.unauthenticated).acquire_owned().await
        {
            let accepts = listeners.iter().map(|listener| Box::pin(listener.accept()));
            let Ok((socket, address)) = select_all(accepts).await.0 else {
                sleep(PAUSE_WITHOUT_FILES).await;
                continue;
            };
            let Ok(open) = Arc::clone(&self.open).try_acquire_owned() else {
                let limit = self.rules.max_connections;
                refuse(address, &format!("the node has {limit} connections, which is the limit"));
                continue;
            };
            let deadline = Instant::now() + TIME_TO_AUTHENTICATE;
            let permits = Permits::new(open, unauthenticated, deadline);
            let (gate, admitted) = (Arc::clone(&self), admitted.clone());
            tokio::spawn(async move {
                // Whoever goes away or stays silent, as health checks do, is of no interest.
                if let Ok(Ok(connection)) =
                    timeout_at(deadline, gate.admit(socket, address, permits)).await
                {
                    _ = admitted.send(connection);
                }
            });
        }
    }

    async fn admit(
        &self,
        socket: TcpStream,
        mut address: SocketAddr,
        permits: Permits,
    ) -> io::Result<Connection> {
        socket.set_nodelay(true)?;
        let mut socket = Prefetch::new(socket, 0);
        let mut origin = Origin::new(address);
        if self.rules.is_proxy(address.ip())
            && socket.peek(1).await?[0] == PROXY_HEADER
            && let Some(client) = proxied_address(&mut socket).await?
        {
            (origin, address) = (origin.passing_on(client), client);
        }
        if !self.rules.admit(address.ip()) {
            return Err(refuse(address, "the address is not allowed"));
        }
        let first = socket.peek(1).await?[0];
        if first == PROXY_HEADER && !self.rules.is_proxy(address.ip()) {
            return Err(refuse(
                address,
                "a PROXY header, from an address not in `clients.proxies`",
            ));
        }
        if first != TLS_HANDSHAKE {
            if !self.rules.plain_text.admits(&origin) {
                return Err(refuse(address, "the connection does not use TLS"));
            }
            let protocol = Protocol::of(socket.peek(TELLING_BYTES).await?);
            return Ok(Connection::new(socket, origin, protocol, permits));
        }
        let Some(certificates) = &self.certificates else {
            return Err(refuse(
                address,
                "the connection uses TLS, and the port has no certificate",
            ));
        };
        socket.set_ahead(BULK_BYTES);
        let handshake = TlsAcceptor::from(certificates.for_accepting())
            .accept_with(socket, |it| it.set_buffer_limit(Some(BULK_BYTES)));
        let secured = handshake.await.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => refuse(address, &format!("TLS failed: {error}")),
            _ => error,
        })?;
        origin.is_encrypted = true;
        let mut secured = Prefetch::new(secured, 0);
        let protocol = Protocol::of(secured.peek(TELLING_BYTES).await?);
        Ok(Connection::new(secured, origin, protocol, permits))
    }
}

/// Reads a header of HAProxy's PROXY protocol. A proxy's own calls name no address.
async fn proxied_address(socket: &mut Prefetch<TcpStream>) -> io::Result<Option<SocketAddr>> {
    let mut len = 1;
    loop {
        let start = socket.peek(len).await?;
        match ProxyHeader::parse(start, ParseConfig::default()) {
            Ok((header, len)) => {
                let source = header.proxied_address().map(|it| it.source);
                socket.skip(len);
                return Ok(source);
            }
            Err(proxy_header::Error::BufferTooShort) => len = start.len() + 1,
            Err(error) => return Err(io::Error::other(error)),
        }
    }
}

fn refuse(address: SocketAddr, why: &str) -> io::Error {
    Attempt::by_stranger(&Origin::new(address), "connect").refused(why);
    io::ErrorKind::PermissionDenied.into()
}
