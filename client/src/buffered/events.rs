//! Buffering for a hub.

use tercet_model::{Error, Hub, PartitionId, Receipt, Result, partition_for_key};

use super::bounds::Bounds;
use super::{Buffered, Outlet, Unacknowledged};
use crate::encoded::Encoded;
use crate::{Client, Delivery, Event, Producer};

/// Sends events to one hub, and batches them by itself.
///
/// There is no linger timer. An event leaves at once if nothing is in flight to its destination;
/// otherwise it joins a batch that leaves when that is acknowledged, or when it is full. At most
/// 8 MiB wait here, however many partitions there are. For a throttled hub a batch holds a tenth of
/// a second's worth of its units, and a second's worth waits.
///
/// The guarantees are those of [`Producer`], and so a failure stops this producer too. Call
/// [`flush`](Self::flush) before dropping it, or the events that still wait are lost.
///
/// ```no_run
/// # use tercet_client::{Client, Event};
/// # async fn example(client: Client) -> tercet_client::Result<()> {
/// let producer = client.buffered_producer("readings").await?;
/// for n in 0..1_000_000 {
///     producer.send(&Event::new(n.to_string()).with_key("sensor-7")).await?;
/// }
/// if let Err(error) = producer.flush().await {
///     eprintln!("{error}: {:?}", producer.stop());
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct BufferedProducer(Buffered<Producer>);

impl Client {
    /// A producer of single events for `hub`.
    pub async fn buffered_producer(&self, hub: &str) -> Result<BufferedProducer> {
        Ok(BufferedProducer(Buffered::new(self.producer(hub).await?)))
    }
}

impl BufferedProducer {
    /// The hub, as it was when the producer was made.
    pub fn hub(&self) -> &Hub {
        self.0.outlet().hub()
    }

    /// Accepts `event` for the partition that its key chooses, or for any if it has no key.
    /// Otherwise like [`send_to`](Self::send_to).
    pub async fn send(&self, event: &Event) -> Result<()> {
        let count = self.0.outlet().partition_count();
        self.0.accept(event.key().map(|key| partition_for_key(key, count)), &event.0).await
    }

    /// Accepts `event` for `partition`, waiting while the buffer is full.
    ///
    /// If this call fails or is cancelled, the event was not accepted. It fails if the event is too
    /// large, or with the failure that has stopped the producer.
    pub async fn send_to(&self, partition: PartitionId, event: &Event) -> Result<()> {
        self.0.outlet().require(partition).await?;
        self.0.accept(Some(partition), &event.0).await
    }

    /// Leaves a number out of the count that [`Unacknowledged`] goes by, to keep it in step with
    /// an input whose records do not all become events. The number shares the next event's fate.
    pub fn skip_number(&self) {
        self.0.skip_number();
    }

    /// Waits until every event accepted so far is acknowledged. After a failure, waits until
    /// nothing is in flight and returns that failure.
    pub async fn flush(&self) -> Result<()> {
        self.0.flush().await
    }

    /// Resolves when a failure stops the producer.
    pub async fn failed(&self) -> Error {
        self.0.failed().await
    }

    /// Sends nothing more, and says which of the accepted events are not acknowledged.
    pub fn stop(self) -> Unacknowledged {
        self.0.stop()
    }
}

impl Outlet for Producer {
    type Receipt = Receipt;

    fn shape(&self) -> (u32, Bounds) {
        (self.partition_count(), Bounds::under(self.allowance()))
    }

    async fn take(&self, partition: Option<PartitionId>, batch: Encoded) -> Result<Delivery> {
        self.submit(partition, batch).await
    }
}
