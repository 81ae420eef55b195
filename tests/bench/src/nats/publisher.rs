//! Publishes to one stream. A batch is the messages of one write, each acknowledged by itself.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde::Deserialize;
use tercet_workloads::{Bodies, Writer};

use super::connection::Connection;

const IN_FLIGHT_MESSAGES: usize = 4000;
const MESSAGES_PER_WRITE: usize = 250;

pub(crate) struct Publisher {
    connection: Connection,
    subject: String,
    /// How many acknowledgements each batch in flight still awaits.
    awaited: VecDeque<usize>,
}

#[derive(Deserialize)]
struct Acknowledgement {
    /// The message's place in its stream, counted from 1.
    seq: u64,
}

impl Publisher {
    pub(super) fn new(connection: Connection, subject: String) -> Self {
        Self { connection, subject, awaited: VecDeque::new() }
    }

    /// Sends bodies of one size as a batch.
    pub(super) async fn send_all(&mut self, bodies: impl Iterator<Item = Bytes>) -> Result<()> {
        let (mut line, mut messages) = (None, 0);
        for body in bodies {
            let line =
                line.get_or_insert_with(|| self.connection.publish_line(&self.subject, body.len()));
            self.connection.publish(line, &body);
            messages += 1;
        }
        self.end_batch(messages).await
    }

    async fn end_batch(&mut self, messages: usize) -> Result<()> {
        self.awaited.push_back(messages);
        self.connection.flush().await
    }
}

impl Writer for Publisher {
    fn max_in_flight(&self) -> usize {
        IN_FLIGHT_MESSAGES / MESSAGES_PER_WRITE
    }

    async fn send(&mut self, bodies: &mut Bodies) -> Result<()> {
        let line = self.connection.publish_line(&self.subject, bodies.body_bytes());
        let mut messages = 0;
        bodies.fill(|body| {
            let has_room = messages < MESSAGES_PER_WRITE;
            if has_room {
                self.connection.publish(&line, body);
                messages += 1;
            }
            has_room
        });
        self.end_batch(messages).await
    }

    async fn acknowledged(&mut self) -> Result<u64> {
        loop {
            let reply = self.connection.receive().await?.payload;
            let is_stored = reply.starts_with(br#"{"stream""#);
            ensure!(is_stored, "NATS refused a message: {}", String::from_utf8_lossy(&reply));
            self.awaited[0] -= 1;
            if self.awaited[0] == 0 {
                self.awaited.pop_front();
                return Ok(serde_json::from_slice::<Acknowledgement>(&reply)?.seq);
            }
        }
    }
}
