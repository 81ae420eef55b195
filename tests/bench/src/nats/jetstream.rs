//! JetStream as a system under test. A partition is a stream, with three replicas on disk.
//!
//! NATS gets every advantage that a client can give it: short names, large writes, and a
//! connection per stream to the node that leads it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde_json::{Value, json};
use tercet_workloads::{Reader, Start, System};

use super::connection::{Connection, unique_name};
use super::publisher::Publisher;
use crate::peer::retry;
use crate::servers::NODES;

/// A cluster that is electing a leader drops requests without an answer.
const READY_TIMEOUT: Duration = Duration::from_millis(50);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

/// The client of a cluster that holds one hub at a time, whose name it can therefore leave out.
pub(crate) struct JetStream {
    nodes: BTreeMap<String, SocketAddr>,
    pub(super) syncs: bool,
}

/// The name of a partition's stream, and its one subject.
fn stream_of(partition: u32) -> String {
    format!("p{partition}")
}

impl JetStream {
    pub(super) fn new(nodes: BTreeMap<String, SocketAddr>, syncs: bool) -> Self {
        Self { nodes, syncs }
    }

    /// Waits until the cluster answers.
    pub(super) async fn ready(&self) -> Result<()> {
        retry(READY_TIMEOUT, async || self.request_once("INFO", &json!({})).await).await.map(drop)
    }

    pub(super) async fn request(&self, api: &str, body: Value) -> Result<Value> {
        let reply = retry(REQUEST_TIMEOUT, async || self.request_once(api, &body).await).await;
        reply.with_context(|| format!("NATS failed {api}"))
    }

    async fn request_once(&self, api: &str, body: &Value) -> Result<Value> {
        let any_node = *self.nodes.values().next().context("a cluster has nodes")?;
        let mut connection = Connection::open(any_node, unique_name()).await?;
        let body = body.to_string();
        let line = connection.publish_line(&format!("$JS.API.{api}"), body.len());
        connection.publish(&line, body.as_bytes());
        let reply: Value = serde_json::from_slice(&connection.receive().await?.payload)?;
        ensure!(reply["error"].is_null(), "{}", reply["error"]);
        Ok(reply)
    }

    /// The node that leads a stream or a consumer, from the server's description of it.
    pub(super) fn leader_in(&self, info: &Value) -> Result<SocketAddr> {
        let leader = info["cluster"]["leader"].as_str().and_then(|name| self.nodes.get(name));
        leader.copied().with_context(|| format!("NATS names no leader in {info}"))
    }

    pub(super) async fn stream_leader(&self, stream: &str) -> Result<SocketAddr> {
        self.leader_in(&self.request(&format!("STREAM.INFO.{stream}"), json!({})).await?)
    }

    /// Connects to the leader of a stream whose one subject is its name.
    pub(super) async fn publisher(&self, stream: String) -> Result<Publisher> {
        let connection =
            Connection::open(self.stream_leader(&stream).await?, unique_name()).await?;
        Ok(Publisher::new(connection, stream))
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
        self.publisher(stream_of(partition)).await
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

/// Takes what one consumer pushes.
pub(crate) struct Subscriber(Connection);

impl Reader for Subscriber {
    async fn next(&mut self) -> Result<Bytes> {
        Ok(self.0.receive().await?.payload)
    }
}
