//! Tercet as a system under test, through its AMQP front end. Entities are made over gRPC.

use std::cell::Cell;
use std::collections::VecDeque;
use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use itertools::Itertools;
use tercet_amqp_codec::{Section, Sections, Writer as Encoder};
use tercet_client::Client;
use tercet_model::AccessKey;
use tercet_workloads::{
    Bodies, QueueReceiver, QueueSender, QueueSystem, Reader, Start, System, Window, Writer,
};

use super::link::{Incoming, Link, Role};
use crate::servers::Servers;
use crate::tercet::TercetCluster;

const BATCH_BYTES: usize = 1_046_528;
/// The most that two data sections add to a body.
const FRAMING_BYTES: usize = 16;
const PREFETCH: u32 = 4000;

pub(crate) struct AmqpClient {
    admin: Client,
    key: AccessKey,
    nodes: Vec<SocketAddr>,
    connections: Cell<usize>,
}

impl AmqpClient {
    pub(crate) fn new(cluster: &TercetCluster) -> Result<Self> {
        let nodes =
            cluster.nodes().nodes().iter().map(|node| node.address().parse()).try_collect()?;
        let (admin, key) = (cluster.client().clone(), cluster.nodes().key().clone());
        Ok(Self { admin, key, nodes, connections: Cell::new(0) })
    }

    /// Takes the nodes in turn, as a load balancer would, so most links miss their leader.
    async fn link(&self, address: &str, role: Role<'_>) -> Result<Link> {
        let turn = self.connections.replace(self.connections.get() + 1);
        Link::open(self.nodes[turn % self.nodes.len()], &self.key, address, role).await
    }

    async fn sender(&self, address: &str) -> Result<BatchSender> {
        let link = self.link(address, Role::Sender).await?;
        Ok(BatchSender {
            link,
            batch: Vec::new(),
            message: Vec::new(),
            sizes: VecDeque::new(),
            accepted: 0,
            stored: 0,
        })
    }
}

impl System for AmqpClient {
    type Writer = BatchSender;
    type Reader = PartitionReader;

    async fn create_hub(&self, hub: &str, partitions: u32, max_bytes: Option<u64>) -> Result<()> {
        System::create_hub(&self.admin, hub, partitions, max_bytes).await
    }

    async fn delete_hub(&self, hub: &str) -> Result<()> {
        System::delete_hub(&self.admin, hub).await
    }

    async fn writer(&self, hub: &str, partition: u32) -> Result<BatchSender> {
        self.sender(&format!("{hub}/Partitions/{partition}")).await
    }

    async fn reader(&self, hub: &str, partition: u32, start: Start) -> Result<PartitionReader> {
        let offset = if start == Start::Earliest { "-1" } else { "@latest" };
        let selector = format!("amqp.annotation.x-opt-offset > '{offset}'");
        let address = format!("{hub}/ConsumerGroups/$Default/Partitions/{partition}");
        self.link(&address, Role::Receiver(Some(&selector))).await.map(PartitionReader)
    }
}

impl QueueSystem for AmqpClient {
    type Sender = BatchSender;
    type Receiver = Completer;

    async fn create_queue(&self, queue: &str) -> Result<()> {
        QueueSystem::create_queue(&self.admin, queue).await
    }

    async fn delete_queue(&self, queue: &str) -> Result<()> {
        self.admin.delete_queue(queue).await
    }

    async fn queue_length(&self, queue: &str) -> Result<u64> {
        self.admin.queue_length(queue).await
    }

    async fn queue_sender(&self, queue: &str) -> Result<BatchSender> {
        self.sender(queue).await
    }

    async fn queue_receiver(&self, queue: &str) -> Result<Completer> {
        Ok(Completer { link: self.link(queue, Role::Receiver(None)).await?, unconfirmed: 0 })
    }
}

pub(crate) struct BatchSender {
    link: Link,
    batch: Vec<u8>,
    message: Vec<u8>,
    /// Of the batches in flight, of which the oldest so many have been accepted.
    sizes: VecDeque<u64>,
    accepted: u32,
    stored: u64,
}

impl BatchSender {
    fn try_add(&mut self, body: &[u8]) -> bool {
        let fits = self.batch.len() + body.len() + FRAMING_BYTES <= BATCH_BYTES;
        if fits {
            self.message.clear();
            Encoder::new(&mut self.message).start(Section::Data).binary(body);
            Encoder::new(&mut self.batch).start(Section::Data).binary(&self.message);
            self.sizes.back_mut().into_iter().for_each(|size| *size += 1);
        }
        fits
    }

    async fn send_with(&mut self, fill: impl FnOnce(&mut Self)) -> Result<()> {
        self.batch.clear();
        self.sizes.push_back(0);
        fill(self);
        self.link.send_batch(&self.batch).await
    }
}

impl Writer for BatchSender {
    fn max_in_flight(&self) -> usize {
        4
    }

    async fn send(&mut self, bodies: &mut Bodies) -> Result<()> {
        self.send_with(|sender| bodies.fill(|body| sender.try_add(body))).await
    }

    /// AMQP's acknowledgements carry no position, so this counts what they were for.
    async fn acknowledged(&mut self) -> Result<u64> {
        while self.accepted == 0 {
            let Incoming::Accepted(count) = self.link.next().await? else {
                bail!("a sender was sent to")
            };
            self.accepted = count;
        }
        self.accepted -= 1;
        self.stored += self.sizes.pop_front().context("a batch was accepted twice")?;
        Ok(self.stored)
    }
}

impl QueueSender for BatchSender {
    fn window(&self) -> Window {
        Window { batches: 4, batch_messages: 1000 }
    }

    async fn send(&mut self, mut bodies: impl Iterator<Item = Bytes>) -> Result<()> {
        self.send_with(|sender| assert!(bodies.all(|body| sender.try_add(&body)), "they fit")).await
    }

    async fn acknowledged(&mut self) -> Result<()> {
        Writer::acknowledged(self).await.map(drop)
    }
}

pub(crate) struct PartitionReader(Link);

impl Reader for PartitionReader {
    async fn next(&mut self) -> Result<Bytes> {
        self.0.ask_for(PREFETCH);
        let Incoming::Message { bytes, .. } = self.0.next().await? else {
            bail!("a reader was answered")
        };
        body_of(&bytes)
    }
}

pub(crate) struct Completer {
    link: Link,
    unconfirmed: u32,
}

impl QueueReceiver for Completer {
    async fn take(&mut self) -> Result<Bytes> {
        self.link.ask_for(PREFETCH);
        loop {
            match self.link.next().await? {
                Incoming::Message { id, bytes } => {
                    self.link.complete(id);
                    self.unconfirmed += 1;
                    return body_of(&bytes);
                }
                Incoming::Accepted(count) => self.unconfirmed -= count,
                Incoming::Attached => {}
            }
        }
    }

    async fn close(mut self) -> Result<()> {
        while self.unconfirmed > 0 {
            let Incoming::Accepted(count) = self.link.next().await? else {
                bail!("a message came twice")
            };
            self.unconfirmed -= count;
        }
        Ok(())
    }
}

fn body_of(message: &Bytes) -> Result<Bytes> {
    let body = Sections::read(message)
        .map_err(anyhow::Error::msg)?
        .body()
        .next()
        .and_then(|(_, data)| data.bytes());
    Ok(message.slice_ref(body.context("a message has no data")?))
}
