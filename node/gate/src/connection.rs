//! A connection that has passed the gate.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tercet_audit::Origin;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep, sleep_until};
use tonic::transport::server::Connected;

/// What the first bytes say is spoken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http2,
    Amqp,
    /// HTTP/1.1, or on a port of its own whatever that is for.
    Other,
}

impl Protocol {
    pub(crate) fn of(start: &[u8]) -> Self {
        match start.first_chunk() {
            Some(b"PRI ") => Self::Http2,
            Some(b"AMQP") => Self::Amqp,
            _ => Self::Other,
        }
    }
}

/// A connection's part of the gate's limits.
pub(crate) struct Permits {
    _open: OwnedSemaphorePermit,
    unauthenticated: Option<(OwnedSemaphorePermit, Pin<Box<Sleep>>)>,
}

impl Permits {
    pub(crate) fn new(
        open: OwnedSemaphorePermit,
        unauthenticated: OwnedSemaphorePermit,
        deadline: Instant,
    ) -> Self {
        let unauthenticated = Some((unauthenticated, Box::pin(sleep_until(deadline))));
        Self { _open: open, unauthenticated }
    }
}

trait Duplex: AsyncRead + AsyncWrite + Send + Sync {}

impl<S: AsyncRead + AsyncWrite + Send + Sync> Duplex for S {}

pub struct Connection {
    pub origin: Arc<Origin>,
    pub protocol: Protocol,
    stream: Pin<Box<dyn Duplex>>,
    permits: Permits,
}

impl Connection {
    pub(crate) fn new(
        stream: impl AsyncRead + AsyncWrite + Send + Sync + 'static,
        origin: Origin,
        protocol: Protocol,
        permits: Permits,
    ) -> Self {
        Self { origin: Arc::new(origin), protocol, stream: Box::pin(stream), permits }
    }

    /// The stream, unless the caller's time to authenticate is over.
    fn in_time(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut dyn Duplex>> {
        let unauthenticated = &mut self.permits.unauthenticated;
        unauthenticated.take_if(|_| self.origin.is_authenticated());
        if unauthenticated
            .as_mut()
            .is_some_and(|(_, deadline)| deadline.as_mut().poll(cx).is_ready())
        {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(self.stream.as_mut())
    }
}

impl Connected for Connection {
    type ConnectInfo = Arc<Origin>;

    fn connect_info(&self) -> Arc<Origin> {
        Arc::clone(&self.origin)
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.in_time(cx)?.poll_read(cx, buf)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.in_time(cx)?.poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.in_time(cx)?.poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.in_time(cx)?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.in_time(cx)?.poll_shutdown(cx)
    }
}
