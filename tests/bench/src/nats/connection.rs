//! A connection to one NATS server, subscribed to one subject.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::frame::{CRLF, Frame};

const CONNECT: &str = r#"CONNECT {"verbose":false,"headers":true,"no_responders":true}"#;
const READ_BYTES: usize = 256 << 10;
/// The status of heartbeats and of requests for flow control.
const CONTROL: &[u8] = b"NATS/1.0 100";

/// A subject or a name that no one else uses. Short, since it travels with every message.
pub(super) fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("u{:x}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub(super) struct Connection {
    socket: TcpStream,
    inbox: String,
    input: BytesMut,
    output: BytesMut,
}

impl Connection {
    /// Connects, and subscribes to `inbox`.
    pub(super) async fn open(address: SocketAddr, inbox: String) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let output = format!("{CONNECT}\r\nSUB {inbox} 1\r\n").as_str().into();
        let mut connection = Self { socket, inbox, input: BytesMut::new(), output };
        connection.flush().await?;
        Ok(connection)
    }

    /// The line that precedes a payload whose reply is to come to the inbox.
    pub(super) fn publish_line(&self, subject: &str, payload_bytes: usize) -> String {
        format!("PUB {subject} {} {payload_bytes}\r\n", self.inbox)
    }

    /// Queues a message for the next flush.
    #[inline]
    pub(super) fn publish(&mut self, line: &str, payload: &[u8]) {
        for part in [line.as_bytes(), payload, CRLF] {
            self.output.extend_from_slice(part);
        }
    }

    pub(super) async fn flush(&mut self) -> Result<()> {
        Ok(self.socket.write_all_buf(&mut self.output).await?)
    }

    /// Waits for the next payload in the inbox, and meanwhile answers pings and flow control.
    /// Loses nothing when cancelled.
    pub(super) async fn receive(&mut self) -> Result<Bytes> {
        loop {
            match Frame::take(&mut self.input)? {
                Some(Frame::Message(payload)) => return Ok(payload),
                Some(Frame::Status { headers, .. }) if !headers.starts_with(CONTROL) => {
                    bail!("NATS answered {}", headers.trim_ascii_end().escape_ascii())
                }
                Some(Frame::Status { reply_to: Some(subject), .. }) => {
                    self.publish(&format!("PUB {subject} 0\r\n"), &[]);
                }
                Some(Frame::Ping) => self.output.extend_from_slice(b"PONG\r\n"),
                Some(Frame::Status { .. } | Frame::Info) => {}
                None => {
                    self.flush().await?;
                    self.input.reserve(READ_BYTES);
                    let read = self.socket.read_buf(&mut self.input).await?;
                    ensure!(read > 0, "NATS closed the connection");
                }
            }
        }
    }
}
