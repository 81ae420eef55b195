//! Tercet's queues, through the client library as any program would use it.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use tercet_client::{
    Client, Delivery, ErrorKind, Inbox, Message, ReceiveOptions, ReceivedMessage, Receiver, Sender,
    Sent, Settings, Settling,
};

use super::{QueueReceiver, QueueSender, QueueSystem, Window};
use crate::Packing;

const PACKING: Packing = Packing::new(4, 1000);
const PREFETCH: u32 = 4000;
/// The most settlements of one receiver that await their outcome.
const MAX_UNCONFIRMED: usize = 20_000;

impl QueueSystem for Client {
    type Sender = BatchSender;
    type Receiver = SettlingReceiver;

    async fn create_queue(&self, queue: &str) -> Result<()> {
        Client::create_queue(self, queue, Settings::default()).await?;
        Ok(())
    }

    async fn delete_queue(&self, queue: &str) -> Result<()> {
        match self.delete_entity(queue).await {
            Err(error) if error.kind() == ErrorKind::EntityNotFound => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    async fn queue_length(&self, queue: &str) -> Result<u64> {
        let counts = self.counts(queue).await?;
        let waiting = counts.delayed + counts.deferred + counts.scheduled + counts.dead_letters;
        Ok(counts.active + counts.locked + waiting)
    }

    async fn queue_sender(&self, queue: &str) -> Result<BatchSender> {
        Ok(BatchSender::new(self.sender(queue).await?, PACKING))
    }

    async fn queue_receiver(&self, queue: &str) -> Result<SettlingReceiver> {
        SettlingReceiver::open(&self.inbox(queue).await?, None).await
    }
}

/// Sends batches of up to 1 MB.
pub struct BatchSender {
    sender: Sender,
    packing: Packing,
    deliveries: VecDeque<Delivery<Sent>>,
}

impl BatchSender {
    pub fn new(sender: Sender, packing: Packing) -> Self {
        Self { sender, packing, deliveries: VecDeque::new() }
    }
}

impl QueueSender for BatchSender {
    fn window(&self) -> Window {
        self.packing.window
    }

    async fn send(&mut self, bodies: impl Iterator<Item = Bytes>) -> Result<()> {
        let mut batch = self.sender.batch();
        for body in bodies {
            let message = self.packing.dress(Message::new(body), Message::with_property);
            ensure!(batch.try_add(&message)?, "the bodies do not fit one batch");
        }
        self.deliveries.push_back(self.sender.send_batch(batch).await?);
        Ok(())
    }

    async fn acknowledged(&mut self) -> Result<()> {
        self.deliveries.pop_front().expect("a batch is in flight").await?;
        Ok(())
    }
}

/// Receives at full speed. It settles each message by itself, and checks the outcome later.
pub struct SettlingReceiver {
    receiver: Receiver,
    unconfirmed: VecDeque<Settling>,
}

impl SettlingReceiver {
    /// With a `limit`, it takes no more messages than that from the cluster.
    pub async fn open(inbox: &Inbox, limit: Option<u64>) -> Result<Self> {
        let options = ReceiveOptions { prefetch: PREFETCH, limit, delete: false };
        Ok(Self { receiver: inbox.receiver(options).await?, unconfirmed: VecDeque::new() })
    }

    /// Waits for a message, and has `settle` deal with it. Loses nothing when cancelled.
    pub async fn take_with(
        &mut self,
        settle: impl FnOnce(&ReceivedMessage) -> Result<Settling>,
    ) -> Result<ReceivedMessage> {
        self.confirm_all_but(MAX_UNCONFIRMED - 1).await?;
        let message = self.receiver.try_next().await?.context("the receiver has ended")?;
        self.unconfirmed.push_back(settle(&message)?);
        Ok(message)
    }

    async fn confirm_all_but(&mut self, newest: usize) -> Result<()> {
        while self.unconfirmed.len() > newest {
            (&mut self.unconfirmed[0]).await?;
            self.unconfirmed.pop_front();
        }
        Ok(())
    }
}

impl QueueReceiver for SettlingReceiver {
    async fn take(&mut self) -> Result<Bytes> {
        Ok(self.take_with(|message| Ok(message.complete())).await?.into_stored().message.body)
    }

    async fn close(mut self) -> Result<()> {
        self.confirm_all_but(0).await?;
        self.receiver.close().await?;
        Ok(())
    }
}
