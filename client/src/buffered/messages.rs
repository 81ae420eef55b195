//! Buffering for a queue or topic.

use tercet_model::{Entity, Error, Message, PartitionId, Result};

use super::bounds::Bounds;
use super::{Buffered, Outlet, Unacknowledged};
use crate::encoded::Encoded;
use crate::sender::to_wire;
use crate::{Client, Delivery, Sender, Sent};

/// Sends messages to one queue or topic, and batches them by itself, as a
/// [`BufferedProducer`](crate::BufferedProducer) does events. A batch of which a topic would make
/// too many copies is divided.
///
/// A failure stops it, so that no message overtakes those that failed, until it is
/// [resumed](Self::resume). Call [`flush`](Self::flush) before dropping it, or the messages that
/// still wait are lost.
///
/// ```no_run
/// # use tercet_client::{Client, Message};
/// # async fn example(client: Client) -> tercet_client::Result<()> {
/// let sender = client.buffered_sender("jobs").await?;
/// for n in 0..1_000_000 {
///     sender.send(&Message::new(n.to_string())).await?;
/// }
/// sender.flush().await
/// # }
/// ```
#[derive(Debug)]
pub struct BufferedSender(Buffered<Sender>);

impl Client {
    /// A sender that gathers messages into batches for a queue or topic.
    pub async fn buffered_sender(&self, name: &str) -> Result<BufferedSender> {
        Ok(BufferedSender(Buffered::new(self.sender(name).await?)))
    }
}

impl BufferedSender {
    /// The queue or topic, as it was when the sender was made.
    pub fn entity(&self) -> &Entity {
        self.0.outlet().entity()
    }

    /// Accepts `message`, waiting while the buffer is full.
    ///
    /// If this call fails or is cancelled, the message was not accepted. It fails if the entity
    /// could not take the message, or with the failure that has stopped the sender.
    pub async fn send(&self, message: &Message) -> Result<()> {
        self.0.accept(self.entity().partition_for(message)?, &to_wire(message)?).await
    }

    /// Leaves a number out of the count that [`Unacknowledged`] goes by, to keep it in step with an
    /// input whose records do not all become messages. The number shares the next message's fate.
    pub fn skip_number(&self) {
        self.0.skip_number();
    }

    /// Waits until every message accepted so far is acknowledged. After a failure, waits until
    /// nothing is in flight and returns that failure.
    pub async fn flush(&self) -> Result<()> {
        self.0.flush().await
    }

    /// How many of the messages acknowledged so far were discarded as duplicates.
    pub fn duplicates(&self) -> u64 {
        self.0.outlet().duplicates()
    }

    /// Resolves when a failure stops the sender.
    pub async fn failed(&self) -> Error {
        self.0.failed().await
    }

    /// After a failure, gives up the messages that are not acknowledged, says which they are, and
    /// accepts new ones. Does nothing otherwise.
    pub async fn resume(&self) -> Unacknowledged {
        self.0.resume().await
    }

    /// Sends nothing more, and says which of the accepted messages are not acknowledged.
    pub fn stop(self) -> Unacknowledged {
        self.0.stop()
    }
}

impl Outlet for Sender {
    type Receipt = Sent;

    fn shape(&self) -> (u32, Bounds) {
        (self.entity().settings.partition_count, Bounds::with_batches_of(self.batch_messages()))
    }

    async fn take(&self, partition: Option<PartitionId>, batch: Encoded) -> Result<Delivery<Sent>> {
        self.submit(partition, batch, true).await
    }
}
