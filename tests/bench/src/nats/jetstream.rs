//! JetStream as a system under test. A partition is a stream, with three replicas on disk.
//!
//! NATS gets every advantage that a client can give it: short names, large writes, and a
//! connection per stream to the node that leads it.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tercet_workloads::{Bodies, Reader, Start, System, Writer};
use tokio::time::{Instant, sleep, timeout};

use super::connection::{Connection, unique_name};
use crate::servers::NODES;

const IN_FLIGHT_MESSAGES: usize = 4000;
const MESSAGES_PER_WRITE: usize = 250;

/// A cluster that is electing a leader drops requests without an answer.
const READY_TIMEOUT: Duration = Duration::from_millis(50);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const RETRY_FOR: Duration = Duration::from_secs(30);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

/// The client of a cluster that holds one hub at a time, whose name it can therefore leave out.
pub(crate) struct JetStream {
    nodes: BTreeMap<String, SocketAddr>,
}

/// The name of a partition's stream, and its one subject.
fn stream_of(partition: u32) -> String {
    format!("p{partition}")
}

impl JetStream {
    pub(super) fn new(nodes: BTreeMap<String, SocketAddr>) -> Self {
        Self { nodes }
    }

    /// Waits until the cluster answers.
    pub(super) async fn ready(&self) -> Result<()> {
        retry(READY_TIMEOUT, async || self.request_once("INFO", &json!({})).await).await.map(drop)
    }

    async fn request(&self, api: &str, body: Value) -> Result<Value> {
        let reply = retry(REQUEST_TIMEOUT, async || self.request_once(api, &body).await).await;
        reply.with_context(|| format!("NATS failed {api}"))
    }

    async fn request_once(&self, api: &str, body: &Value) -> Result<Value> {
        let any_node = *self.nodes.values().next().context("a cluster has nodes")?;
        let mut connection = Connection::open(any_node, unique_name()).await?;
        let body = body.to_string();
        let line = connection.publish_line(&format!("$JS.API.{api}"), body.len());
        connection.publish(&line, body.as_bytes());
        let reply: Value = serde_json::from_slice(&connection.receive().await?)?;
        ensure!(reply["error"].is_null(), "{}", reply["error"]);
        Ok(reply)
    }

    /// The node that leads a stream or a consumer, from the server's description of it.
    fn leader_in(&self, info: &Value) -> Result<SocketAddr> {
        let leader = info["cluster"]["leader"].as_str().and_then(|name| self.nodes.get(name));
        leader.copied().with_context(|| format!("NATS names no leader in {info}"))
    }

    async fn stream_leader(&self, stream: &str) -> Result<SocketAddr> {
        self.leader_in(&self.request(&format!("STREAM.INFO.{stream}"), json!({})).await?)
    }

    /// Creates an ordered consumer, JetStream's fastest kind: one replica, in memory, pushing
    /// under flow control, without acknowledgements. It starts when its subject has a subscriber.
    async fn create_consumer(&self, stream: &str, start: Start) -> Result<(String, SocketAddr)> {
        let name = unique_name();
        let config = json!({
            "name": name,
            "deliver_subject": name,
            "deliver_policy": if start == Start::Earliest { "all" } else { "new" },
            "ack_policy": "none",
            "flow_control": true,
            "idle_heartbeat": HEARTBEAT_INTERVAL.as_nanos(),
            "num_replicas": 1,
            "mem_storage": true,
        });
        let body = json!({ "stream_name": stream, "config": config });
        let info = self.request(&format!("CONSUMER.CREATE.{stream}.{name}"), body).await?;
        Ok((name, self.leader_in(&info)?))
    }
}

impl System for JetStream {
    type Writer = Publisher;
    type Reader = Subscriber;

    async fn create_hub(&self, _: &str, partitions: u32, max_bytes: Option<u64>) -> Result<()> {
        for stream in (0..partitions).map(stream_of) {
            let config = json!({
                "name": stream,
                "subjects": [stream],
                "storage": "file",
                "num_replicas": NODES,
                "max_bytes": max_bytes,
            });
            self.request(&format!("STREAM.CREATE.{stream}"), config).await?;
        }
        Ok(())
    }

    async fn delete_hub(&self, _: &str) -> Result<()> {
        let names = self.request("STREAM.NAMES", json!({})).await?;
        for stream in names["streams"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            self.request(&format!("STREAM.DELETE.{stream}"), json!({})).await?;
        }
        Ok(())
    }

    async fn writer(&self, _: &str, partition: u32) -> Result<Publisher> {
        let subject = stream_of(partition);
        let connection =
            Connection::open(self.stream_leader(&subject).await?, unique_name()).await?;
        Ok(Publisher { connection, subject, awaited: VecDeque::new() })
    }

    async fn reader(&self, _: &str, partition: u32, start: Start) -> Result<Subscriber> {
        let stream = stream_of(partition);
        let leader = self.stream_leader(&stream).await?;
        loop {
            let (name, node) = self.create_consumer(&stream, start).await?;
            // A consumer lands on any replica, but only the leader has new messages at once.
            if start == Start::Earliest || node == leader {
                return Ok(Subscriber(Connection::open(node, name).await?));
            }
            self.request(&format!("CONSUMER.DELETE.{stream}.{name}"), json!({})).await?;
        }
    }
}

async fn retry<T>(patience: Duration, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + RETRY_FOR;
    loop {
        match timeout(patience, attempt()).await.context("NATS did not answer").flatten() {
            Err(_) if Instant::now() < deadline => sleep(RETRY_INTERVAL).await,
            outcome => return outcome,
        }
    }
}

/// Publishes to one stream. A batch is the messages of one write, each acknowledged by itself.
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

impl Writer for Publisher {
    const WINDOW: usize = IN_FLIGHT_MESSAGES / MESSAGES_PER_WRITE;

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
        self.awaited.push_back(messages);
        self.connection.flush().await
    }

    async fn acknowledged(&mut self) -> Result<u64> {
        loop {
            let reply = self.connection.receive().await?;
            if !reply.starts_with(br#"{"stream""#) {
                bail!("NATS refused a message: {}", String::from_utf8_lossy(&reply));
            }
            self.awaited[0] -= 1;
            if self.awaited[0] == 0 {
                self.awaited.pop_front();
                return Ok(serde_json::from_slice::<Acknowledgement>(&reply)?.seq);
            }
        }
    }
}

/// Takes what one consumer pushes.
pub(crate) struct Subscriber(Connection);

impl Reader for Subscriber {
    async fn next(&mut self) -> Result<Bytes> {
        self.0.receive().await
    }
}
