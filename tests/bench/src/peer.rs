//! What the peers have in common: their processes, and the sockets of our clients for them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::BytesMut;
use itertools::Itertools;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

const READ_BYTES: usize = 256 << 10;
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const RETRY_FOR: Duration = Duration::from_secs(120);

/// A server, with its output discarded. Dropping it kills it.
pub(crate) struct Process(Child);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        child.map(Self).with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Runs an installer to its end, with its output on standard error.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.stdout(io::stderr()).status();
    let status = status.with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

pub(crate) fn free_addresses(count: usize) -> Result<Vec<SocketAddr>> {
    // All are held at once, so that they differ.
    let listeners: Vec<_> =
        (0..count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).try_collect()?;
    Ok(listeners.iter().map(TcpListener::local_addr).try_collect()?)
}

/// Repeats what fails, or outlasts `patience`, while a cluster starts or elects.
pub(crate) async fn retry<T>(
    patience: Duration,
    attempt: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + RETRY_FOR;
    loop {
        match timeout(patience, attempt()).await.context("there was no answer").flatten() {
            Err(_) if Instant::now() < deadline => sleep(RETRY_INTERVAL).await,
            outcome => return outcome,
        }
    }
}

/// A socket that is read and written in large pieces. Nothing here loses bytes when cancelled.
pub(crate) struct Wire {
    socket: TcpStream,
    pub(crate) input: BytesMut,
    pub(crate) output: BytesMut,
}

impl Wire {
    pub(crate) async fn connect(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, input: BytesMut::new(), output: BytesMut::new() })
    }

    #[inline]
    pub(crate) fn put<const N: usize>(&mut self, parts: [&[u8]; N]) {
        for part in parts {
            self.output.extend_from_slice(part);
        }
    }

    pub(crate) async fn flush(&mut self) -> Result<()> {
        Ok(self.socket.write_all_buf(&mut self.output).await?)
    }

    /// Sends the output, and waits for more input.
    pub(crate) async fn exchange(&mut self) -> Result<()> {
        self.flush().await?;
        self.input.reserve(READ_BYTES);
        let read = self.socket.read_buf(&mut self.input).await?;
        ensure!(read > 0, "the server closed the connection");
        Ok(())
    }
}
