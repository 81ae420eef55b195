//! A JetStream queue: a stream with `workqueue` retention, and one replicated pull consumer whose
//! messages are acknowledged one by one. The consumer is created with the first receiver.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use serde_json::json;
use tercet_workloads::{QueueReceiver, QueueSender, QueueSystem, Window, Writer};

use super::connection::{Connection, unique_name};
use super::jetstream::JetStream;
use super::publisher::Publisher;
use crate::peer::retry;
use crate::servers::NODES;

const CONSUMER: &str = "c";
// Larger windows and requests are slower.
const WINDOW: Window = Window { batches: 2, batch_messages: 250 };
const WINDOW_WITH_SYNC: Window = Window { batches: 8, batch_messages: 250 };
const REQUESTED_AT_ONCE: u32 = 250;

/// A short name, since it travels with every message and acknowledgement. The names of a run's
/// queues differ at their ends.
fn stream_of(queue: &str) -> &str {
    &queue[queue.len().saturating_sub(5)..]
}

impl JetStream {
    /// Creates the queue's consumer unless it exists, and returns the node that leads it.
    async fn pull_consumer(&self, stream: &str) -> Result<SocketAddr> {
        let config = json!({
            "durable_name": CONSUMER,
            "ack_policy": "explicit",
            "max_ack_pending": -1,
            "num_replicas": NODES,
        });
        let body = json!({ "stream_name": stream, "config": config });
        let api = format!("CONSUMER.CREATE.{stream}.{CONSUMER}");
        // The answer may come before the first election.
        retry(Duration::MAX, async || self.leader_in(&self.request(&api, body.clone()).await?))
            .await
    }
}

impl QueueSystem for JetStream {
    type Sender = Sender;
    type Receiver = Puller;

    async fn create_queue(&self, queue: &str) -> Result<()> {
        let stream = stream_of(queue);
        let config = json!({
            "name": stream,
            "subjects": [stream],
            "storage": "file",
            "num_replicas": NODES,
            "retention": "workqueue",
        });
        self.request(&format!("STREAM.CREATE.{stream}"), config).await.map(drop)
    }

    async fn delete_queue(&self, queue: &str) -> Result<()> {
        self.request(&format!("STREAM.DELETE.{}", stream_of(queue)), json!({})).await.map(drop)
    }

    async fn queue_length(&self, queue: &str) -> Result<u64> {
        let info = self.request(&format!("STREAM.INFO.{}", stream_of(queue)), json!({})).await?;
        info["state"]["messages"]
            .as_u64()
            .with_context(|| format!("NATS gives no length in {info}"))
    }

    async fn queue_sender(&self, queue: &str) -> Result<Sender> {
        let window = if self.syncs { WINDOW_WITH_SYNC } else { WINDOW };
        Ok(Sender { publisher: self.publisher(stream_of(queue).into()).await?, window })
    }

    async fn queue_receiver(&self, queue: &str) -> Result<Puller> {
        let stream = stream_of(queue);
        let connection = Connection::open(self.pull_consumer(stream).await?, unique_name()).await?;
        let request = json!({ "batch": REQUESTED_AT_ONCE }).to_string();
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{CONSUMER}");
        let request_line = connection.publish_line(&subject, request.len());
        Ok(Puller { connection, request_line, request, credit: 0 })
    }
}

pub(crate) struct Sender {
    publisher: Publisher,
    window: Window,
}

impl QueueSender for Sender {
    fn window(&self) -> Window {
        self.window
    }

    async fn send(&mut self, bodies: impl Iterator<Item = Bytes>) -> Result<()> {
        self.publisher.send_all(bodies).await
    }

    async fn acknowledged(&mut self) -> Result<()> {
        self.publisher.acknowledged().await.map(drop)
    }
}

/// Keeps two requests for messages open. Acknowledgements leave whenever the input runs dry.
pub(crate) struct Puller {
    connection: Connection,
    request_line: String,
    request: String,
    /// The messages that were asked for and have not come.
    credit: u32,
}

impl QueueReceiver for Puller {
    async fn take(&mut self) -> Result<Bytes> {
        while self.credit <= REQUESTED_AT_ONCE {
            self.connection.publish(&self.request_line, self.request.as_bytes());
            self.credit += REQUESTED_AT_ONCE;
        }
        let message = self.connection.receive().await?;
        self.credit -= 1;
        self.connection.signal(message.reply_to().context("a NATS delivery has no reply subject")?);
        Ok(message.payload)
    }

    async fn close(mut self) -> Result<()> {
        self.connection.flush().await
    }
}
