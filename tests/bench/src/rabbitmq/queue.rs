//! Quorum queues, with persistent messages, confirms, and an acknowledgement for each message.
//!
//! A client connects to the first node, which leads each queue that is declared there.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use tercet_workloads::{QueueReceiver, QueueSender, QueueSystem, Window};

use super::channel::{Channel, EMPTY_TABLE, arguments_of};
use super::frame::{BODY, CONTENT_HEADER, METHOD, Method, long_string, short_string};
use crate::peer::retry;

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
const CONSUMER: &str = "c";
// Larger ones are slower.
const WINDOW: Window = Window { batches: 5, batch_messages: 100 };
const PREFETCH: u16 = 500;

/// An obsolete field that opens the arguments of most methods.
const TICKET: &[u8] = &[0, 0];
const PASSIVE: u8 = 1;
const DURABLE: u8 = 2;
const NO_FLAGS: u8 = 0;
/// What precedes the length of a body: the class `basic`, and a weight.
const CONTENT_CLASS: &[u8] = &[0, 60, 0, 0];
/// What follows it: the one property, a delivery mode.
const PERSISTENT: &[u8] = &[0x10, 0, 2];

pub(crate) struct QuorumQueues {
    node: SocketAddr,
    follower: SocketAddr,
    /// Those that served earlier requests.
    idle_channels: RefCell<Vec<Channel>>,
}

impl QuorumQueues {
    /// Waits for the nodes, and fails unless they are one cluster.
    pub(super) async fn connect(nodes: &[SocketAddr]) -> Result<Self> {
        let mut channels = Vec::new();
        for &node in nodes {
            channels.push(retry(OPEN_TIMEOUT, async || Channel::open(node).await).await?);
        }
        let client = Self { node: nodes[0], follower: nodes[1], idle_channels: RefCell::default() };
        client.create_queue("probe").await?;
        for &node in nodes {
            let look = async || {
                let probe = declaration("probe", PASSIVE);
                Channel::open(node).await?.call(Method::QUEUE_DECLARE, &[&probe]).await
            };
            retry(OPEN_TIMEOUT, look).await.context("a node has not joined the others")?;
        }
        client.delete_queue("probe").await?;
        Ok(client)
    }

    /// A client of the second node.
    pub(crate) fn through_follower(&self) -> Self {
        Self { node: self.follower, idle_channels: RefCell::default(), ..*self }
    }

    async fn call(&self, method: Method, arguments: &[&[u8]]) -> Result<Bytes> {
        let idle = self.idle_channels.borrow_mut().pop();
        let mut channel = match idle {
            Some(channel) => channel,
            None => Channel::open(self.node).await?,
        };
        let answer = channel.call(method, arguments).await?;
        self.idle_channels.borrow_mut().push(channel);
        Ok(answer)
    }
}

fn declaration(queue: &str, flags: u8) -> Vec<u8> {
    let quorum = [&short_string("x-queue-type")[..], b"S", &long_string(b"quorum")].concat();
    [TICKET, &short_string(queue), &[flags], &long_string(&quorum)].concat()
}

impl QueueSystem for QuorumQueues {
    type Sender = Publisher;
    type Receiver = Consumer;

    async fn create_queue(&self, queue: &str) -> Result<()> {
        self.call(Method::QUEUE_DECLARE, &[&declaration(queue, DURABLE)]).await.map(drop)
    }

    async fn delete_queue(&self, queue: &str) -> Result<()> {
        self.call(Method::QUEUE_DELETE, &[TICKET, &short_string(queue), &[NO_FLAGS]])
            .await
            .map(drop)
    }

    async fn queue_length(&self, queue: &str) -> Result<u64> {
        let mut answer = self.call(Method::QUEUE_DECLARE, &[&declaration(queue, PASSIVE)]).await?;
        skip_short_string(&mut answer);
        Ok(answer.get_u32().into())
    }

    async fn queue_sender(&self, queue: &str) -> Result<Publisher> {
        let mut channel = Channel::open(self.node).await?;
        channel.call(Method::CONFIRM_SELECT, &[&[NO_FLAGS]]).await?;
        let target = [TICKET, &short_string(""), &short_string(queue), &[NO_FLAGS]].concat();
        Ok(Publisher { channel, target, sent: 0, batch_ends: VecDeque::new(), confirmed: 0 })
    }

    async fn queue_receiver(&self, queue: &str) -> Result<Consumer> {
        let mut channel = Channel::open(self.node).await?;
        let any_size = [0; 4];
        channel.call(Method::BASIC_QOS, &[&any_size, &PREFETCH.to_be_bytes(), &[NO_FLAGS]]).await?;
        let consume =
            [TICKET, &short_string(queue), &short_string(CONSUMER), &[NO_FLAGS], EMPTY_TABLE];
        channel.call(Method::BASIC_CONSUME, &consume).await?;
        Ok(Consumer { channel, tag: 0 })
    }
}

fn skip_short_string(arguments: &mut Bytes) {
    let length = arguments.get_u8();
    arguments.advance(length.into());
}

/// Publishes to one queue. A batch is the messages of one write.
pub(crate) struct Publisher {
    channel: Channel,
    /// The arguments of each `basic.publish`.
    target: Vec<u8>,
    sent: u64,
    /// What `sent` was after each batch in flight.
    batch_ends: VecDeque<u64>,
    confirmed: u64,
}

impl QueueSender for Publisher {
    fn window(&self) -> Window {
        WINDOW
    }

    async fn send(&mut self, bodies: impl Iterator<Item = Bytes>) -> Result<()> {
        for body in bodies {
            let length = (body.len() as u64).to_be_bytes();
            self.channel.put_method(Method::BASIC_PUBLISH, &self.target);
            self.channel.put(CONTENT_HEADER, &[CONTENT_CLASS, &length, PERSISTENT]);
            self.channel.put(BODY, &[&body]);
            self.sent += 1;
        }
        self.batch_ends.push_back(self.sent);
        self.channel.flush().await
    }

    async fn acknowledged(&mut self) -> Result<()> {
        while self.confirmed < self.batch_ends[0] {
            let mut confirm = self.channel.expect(Method::BASIC_ACK).await?;
            let (tag, covers_earlier) = (confirm.get_u64(), confirm.get_u8() != 0);
            ensure!(covers_earlier || tag == self.confirmed + 1, "RabbitMQ confirmed out of order");
            self.confirmed = tag;
        }
        self.batch_ends.pop_front();
        Ok(())
    }
}

/// Acknowledgements leave whenever the input runs dry.
pub(crate) struct Consumer {
    channel: Channel,
    /// That of the delivery whose frames are arriving.
    tag: u64,
}

impl QueueReceiver for Consumer {
    async fn take(&mut self) -> Result<Bytes> {
        loop {
            let frame = self.channel.receive().await?;
            match frame.kind {
                CONTENT_HEADER => {}
                // Our bodies fit one frame.
                BODY => {
                    let ack = [&Method::BASIC_ACK.id()[..], &self.tag.to_be_bytes(), &[NO_FLAGS]];
                    self.channel.put(METHOD, &ack);
                    return Ok(frame.payload);
                }
                _ => {
                    let mut delivery = arguments_of(Method::BASIC_DELIVER, frame)?;
                    skip_short_string(&mut delivery);
                    self.tag = delivery.get_u64();
                }
            }
        }
    }

    /// Whatever is unacknowledged then goes back into the queue, where it shows in its length.
    async fn close(mut self) -> Result<()> {
        // A channel that merely closes drops the acknowledgements that it has held back.
        self.channel.call(Method::BASIC_CANCEL, &[&short_string(CONSUMER), &[NO_FLAGS]]).await?;
        let (success, no_cause) = (200_u16.to_be_bytes(), [0; 4]);
        let reason = [&success[..], &short_string(""), &no_cause];
        self.channel.call(Method::CHANNEL_CLOSE, &reason).await.map(drop)
    }
}
