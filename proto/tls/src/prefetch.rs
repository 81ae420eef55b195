//! A stream that reads ahead, and holds no buffer while it is idle.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;

pub struct Prefetch<S> {
    stream: S,
    unread: BytesMut,
    ahead_bytes: usize,
}

impl<S: AsyncRead + Unpin> Prefetch<S> {
    /// Reads of less than `ahead_bytes` are served from one of that size.
    pub fn new(stream: S, ahead_bytes: usize) -> Self {
        Self { stream, unread: BytesMut::new(), ahead_bytes }
    }

    pub fn set_ahead(&mut self, bytes: usize) {
        self.ahead_bytes = bytes;
    }

    /// At least `len` of the next bytes, which later reads get again.
    pub async fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        while self.unread.len() < len {
            if self.stream.read_buf(&mut self.unread).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(&self.unread)
    }

    /// Passes over bytes that have been peeked at.
    pub fn skip(&mut self, len: usize) {
        self.unread.advance(len);
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Prefetch<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, unread, ahead_bytes } = self.get_mut();
        if unread.is_empty() {
            let mut spent = std::mem::take(unread);
            if buf.remaining() >= *ahead_bytes {
                return Pin::new(stream).poll_read(cx, buf);
            }
            spent.reserve(*ahead_bytes);
            ready!(poll_read_buf(Pin::new(stream), cx, &mut spent))?;
            *unread = spent;
        }
        let len = unread.len().min(buf.remaining());
        buf.put_slice(&unread[..len]);
        unread.advance(len);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Prefetch<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
