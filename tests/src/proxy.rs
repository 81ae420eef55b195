//! A TCP proxy on loopback that misbehaves on request.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const CHUNK_BYTES: usize = 64 << 10;
/// In each direction of a connection. Beyond that, the sender waits.
const CHUNKS_IN_FLIGHT: usize = 256;

/// What a [`Proxy`] does with its connections. Bytes that it holds back arrive when the condition
/// ends, as TCP's retransmissions do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    /// Passes everything on.
    #[default]
    Clear,
    /// Ends them, and each new one at once.
    Cut,
    /// Holds back everything.
    BlackHole,
    /// Passes on what the caller sends, and holds back the replies.
    NoReplies,
    /// Passes everything on this much later.
    Delay(Duration),
    /// Passes on this many bytes a second, in each direction of each connection.
    Narrow(u32),
}

/// Changes a chunk of what a caller sends. It is told the number of the connection.
pub type Tamper = Arc<dyn Fn(u64, &mut [u8]) + Send + Sync>;

/// Passes connections on to one address, from tasks of the present runtime, until it is dropped.
pub struct Proxy {
    address: SocketAddr,
    controls: watch::Sender<Controls>,
    _acceptor: JoinSet<()>,
}

#[derive(Clone, Default)]
struct Controls {
    condition: Condition,
    resets: u64,
    tamper: Option<Tamper>,
}

impl Proxy {
    /// Listens on a free port, for `target`.
    pub fn to(target: &str) -> Self {
        let target: SocketAddr = target.parse().unwrap();
        assert!(target.ip().is_loopback(), "{target} is not on this machine");
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let ((controls, watched), mut acceptor) = (watch::channel(<_>::default()), JoinSet::new());
        acceptor.spawn(accept(TcpListener::from_std(listener).unwrap(), target, watched));
        Self { address, controls, _acceptor: acceptor }
    }

    /// Its own `HOST:PORT`.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// Applies to its present connections and to later ones.
    pub fn set(&self, condition: Condition) {
        self.controls.send_modify(|controls| controls.condition = condition);
    }

    /// Ends its present connections, and loses what they hold back.
    pub fn reset(&self) {
        self.controls.send_modify(|controls| controls.resets += 1);
    }

    /// Has requests changed from now on.
    pub fn tamper(&self, tamper: Tamper) {
        self.controls.send_modify(|controls| controls.tamper = Some(tamper));
    }
}

async fn accept(listener: TcpListener, target: SocketAddr, controls: watch::Receiver<Controls>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((caller, _)) = listener.accept().await else { continue };
        connections.spawn(relay(caller, target, controls.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn relay(
    mut caller: TcpStream,
    target: SocketAddr,
    mut controls: watch::Receiver<Controls>,
) -> io::Result<()> {
    let (resets, watched) = (controls.borrow().resets, controls.clone());
    let relaying = async {
        let mut callee = TcpStream::connect(target).await?;
        [&caller, &callee].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
        let number = u64::from(caller.peer_addr()?.port());
        let ((requests, to_caller), (replies, to_callee)) = (caller.split(), callee.split());
        tokio::select! {
            ended = pump(requests, to_callee, Way::Requests(number), watched.clone()) => ended,
            ended = pump(replies, to_caller, Way::Replies, watched) => ended,
        }
    };
    tokio::select! {
        biased;
        _ = controls.wait_for(|it| it.condition == Condition::Cut || it.resets != resets) => Ok(()),
        ended = relaying => ended,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// With the connection's number.
    Requests(u64),
    Replies,
}

/// Carries one direction up to its end, which is held back and delayed like any bytes.
async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    way: Way,
    mut controls: watch::Receiver<Controls>,
) -> io::Result<()> {
    let (chunks, mut in_flight) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let reading = async move {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            _ = chunks.send((Instant::now(), buffer[..length].to_vec())).await;
            if length == 0 {
                return std::future::pending().await;
            }
        }
    };
    let writing = async {
        let mut busy_until = Instant::now();
        while let Some((arrived, mut chunk)) = in_flight.recv().await {
            let is_open = |it: &Controls| match it.condition {
                Condition::Cut | Condition::BlackHole => false,
                Condition::NoReplies => way != Way::Replies,
                Condition::Clear | Condition::Delay(_) | Condition::Narrow(_) => true,
            };
            let now = controls.wait_for(is_open).await.map_err(io::Error::other)?.clone();
            if let Condition::Delay(delay) = now.condition {
                sleep_until(arrived + delay).await;
            }
            if let Condition::Narrow(rate) = now.condition {
                busy_until =
                    arrived.max(busy_until) + Duration::from_secs(chunk.len() as u64) / rate;
                sleep_until(busy_until).await;
            }
            if let (Some(tamper), Way::Requests(number)) = (now.tamper, way) {
                tamper(number, &mut chunk);
            }
            if chunk.is_empty() {
                break;
            }
            to.write_all(&chunk).await?;
        }
        Ok(())
    };
    tokio::select! {
        never = reading => never,
        ended = writing => ended,
    }
}
