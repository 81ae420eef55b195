//! A connection to one NATS server, subscribed to one subject.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail};

use super::frame::{CRLF, Frame, Message};
use crate::peer::Wire;

const CONNECT: &str = r#"CONNECT {"verbose":false,"headers":true,"no_responders":true}"#;
/// The status of heartbeats and of requests for flow control.
const CONTROL: &[u8] = b"NATS/1.0 100";

/// A subject or a name that no one else uses. Short, since it travels with every message.
pub(super) fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("u{:x}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub(super) struct Connection {
    wire: Wire,
    inbox: String,
}

impl Connection {
    /// Connects, and subscribes to `inbox`.
    pub(super) async fn open(address: SocketAddr, inbox: String) -> Result<Self> {
        let mut wire = Wire::connect(address).await?;
        wire.output.extend_from_slice(format!("{CONNECT}\r\nSUB {inbox} 1\r\n").as_bytes());
        wire.flush().await?;
        Ok(Self { wire, inbox })
    }

    /// The line that precedes a payload whose reply is to come to the inbox.
    pub(super) fn publish_line(&self, subject: &str, payload_bytes: usize) -> String {
        format!("PUB {subject} {} {payload_bytes}\r\n", self.inbox)
    }

    /// Queues a message for the next flush.
    #[inline]
    pub(super) fn publish(&mut self, line: &str, payload: &[u8]) {
        self.wire.put([line.as_bytes(), payload, CRLF]);
    }

    /// Queues an empty message that expects no reply.
    #[inline]
    pub(super) fn signal(&mut self, subject: &[u8]) {
        self.wire.put([b"PUB ", subject, b" 0\r\n", CRLF]);
    }

    pub(super) async fn flush(&mut self) -> Result<()> {
        self.wire.flush().await
    }

    /// Waits for the next message in the inbox, and meanwhile answers pings and flow control.
    /// Loses nothing when cancelled.
    pub(super) async fn receive(&mut self) -> Result<Message> {
        loop {
            match Frame::take(&mut self.wire.input)? {
                Some(Frame::Message(message)) => return Ok(message),
                Some(Frame::Status { headers, .. }) if !headers.starts_with(CONTROL) => {
                    bail!("NATS answered {}", headers.trim_ascii_end().escape_ascii())
                }
                Some(Frame::Status { reply_to: Some(subject), .. }) => {
                    self.signal(subject.as_bytes())
                }
                Some(Frame::Ping) => self.wire.put([b"PONG", CRLF]),
                Some(Frame::Status { .. } | Frame::Info) => {}
                None => self.wire.exchange().await?,
            }
        }
    }
}
