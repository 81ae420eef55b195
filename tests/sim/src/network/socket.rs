//! One end of a connection.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use super::wires::PipeId;
use super::{Host, Network};

pub(crate) struct Socket {
    network: Network,
    outgoing: PipeId,
}

impl Socket {
    /// The caller's end and the callee's.
    pub(super) fn pair(network: &Network, caller: Host, callee: Host) -> (Self, Self) {
        let call = network.0.lock().connect(caller, callee);
        let end = |outgoing| Self { network: network.clone(), outgoing };
        (end(call), end(call.opposite()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut wires = self.network.0.lock();
        let pipe = wires.pipes.get_mut(&self.outgoing.opposite()).expect("it lasts as its reader");
        match pipe.arrived.front_mut() {
            _ if pipe.is_reset => return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
            None => {
                pipe.reader = Some(context.waker().clone());
                return Poll::Pending;
            }
            Some(close) if close.is_empty() => {}
            Some(bytes) => {
                buffer.put_slice(&bytes.split_to(bytes.len().min(buffer.remaining())));
                pipe.arrived.pop_front_if(|bytes| bytes.is_empty());
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Never waits: HTTP/2's windows bound what is under way.
impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut wires = self.network.0.lock();
        if wires.pipes[&self.outgoing.opposite()].is_reset {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        } else if !bytes.is_empty() {
            wires.send(self.outgoing, Bytes::copy_from_slice(bytes));
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.network.0.lock().send(self.outgoing, Bytes::new());
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut wires = self.network.0.lock();
        wires.send(self.outgoing, Bytes::new());
        wires.pipes.remove(&self.outgoing.opposite());
    }
}

impl Connected for Socket {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}
