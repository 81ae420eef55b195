//! Sending single events, which [`buffer`] gathers into batches for a [`Producer`].

mod bounds;
mod buffer;

use std::fmt;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use tercet_model::{Error, Hub, PartitionId, Result, partition_for_key};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::buffer::Buffer;
pub use self::buffer::Unacknowledged;
use crate::{Client, Event, Producer};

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
pub struct BufferedProducer {
    shared: Arc<Shared>,
    _dispatcher: AbortOnDropHandle<()>,
}

struct Shared {
    producer: Producer,
    buffer: Mutex<Buffer>,
    /// Wakes the dispatcher: a batch may be due.
    due: Notify,
    /// Wakes callers: a batch has left the buffer or was settled.
    progress: Notify,
}

impl Client {
    /// A producer of single events for `hub`.
    pub async fn buffered_producer(&self, hub: &str) -> Result<BufferedProducer> {
        let producer = self.producer(hub).await?;
        let buffer = Mutex::new(Buffer::new(producer.partition_count(), producer.allowance()));
        let shared =
            Arc::new(Shared { producer, buffer, due: Notify::new(), progress: Notify::new() });
        let dispatcher = AbortOnDropHandle::new(tokio::spawn(shared.clone().dispatch()));
        Ok(BufferedProducer { shared, _dispatcher: dispatcher })
    }
}

impl BufferedProducer {
    /// The hub, as it was when the producer was made.
    pub fn hub(&self) -> &Hub {
        self.shared.producer.hub()
    }

    /// Accepts `event` for the partition that its key chooses, or for any if it has no key.
    /// Otherwise like [`send_to`](Self::send_to).
    pub async fn send(&self, event: &Event) -> Result<()> {
        let count = self.shared.producer.partition_count();
        self.accept(event.key().map(|key| partition_for_key(key, count)), event).await
    }

    /// Accepts `event` for `partition`, waiting while the buffer is full.
    ///
    /// If this call fails or is cancelled, the event was not accepted. It fails if the event is too
    /// large, or with the failure that has stopped the producer.
    pub async fn send_to(&self, partition: PartitionId, event: &Event) -> Result<()> {
        self.shared.producer.require(partition).await?;
        self.accept(Some(partition), event).await
    }

    async fn accept(&self, partition: Option<PartitionId>, event: &Event) -> Result<()> {
        let became_due = self.shared.wait_for(|buffer| buffer.push(partition, event).transpose());
        if became_due.await? {
            self.shared.due.notify_one();
        }
        Ok(())
    }

    /// Leaves a number out of the count that [`Unacknowledged`] goes by, to keep it in step with
    /// an input whose records do not all become events. The number shares the next event's fate.
    pub fn skip_number(&self) {
        self.shared.buffer.lock().skip_number();
    }

    /// Waits until every event accepted so far is acknowledged. After a failure, waits until
    /// nothing is in flight and returns that failure.
    pub async fn flush(&self) -> Result<()> {
        let mark = self.shared.buffer.lock().mark();
        self.shared.wait_for(|buffer| buffer.flushed(mark)).await
    }

    /// Resolves when a failure stops the producer.
    pub async fn failed(&self) -> Error {
        self.shared.wait_for(|buffer| buffer.failure().cloned()).await
    }

    /// Sends nothing more, and says which of the accepted events are not acknowledged.
    pub fn stop(self) -> Unacknowledged {
        self.shared.buffer.lock().stop()
    }
}

impl fmt::Debug for BufferedProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferedProducer").field("hub", self.hub()).finish_non_exhaustive()
    }
}

impl Shared {
    async fn wait_for<T>(&self, mut ready: impl FnMut(&mut Buffer) -> Option<T>) -> T {
        // Most calls need not wait, and so need not subscribe.
        let mut progress = None;
        loop {
            if let Some(value) = ready(&mut self.buffer.lock()) {
                return value;
            }
            if let Some(progress) = progress.take() {
                progress.await;
            }
            progress = Some(self.progress.notified());
        }
    }

    async fn dispatch(self: Arc<Self>) {
        let sent = futures::stream::repeat(()).then(|()| self.send_next());
        // The producer bounds how many are in flight.
        sent.for_each_concurrent(None, |settled| settled).await;
    }

    /// Sends the next batch that is due, and returns the future that settles it.
    async fn send_next(&self) -> impl Future<Output = ()> {
        let (id, partition, batch) = loop {
            if let Some(due) = self.buffer.lock().take_due() {
                break due;
            }
            self.due.notified().await;
        };
        self.progress.notify_waiters();
        let delivery = match partition {
            Some(partition) => self.producer.send_to(partition, batch).await,
            None => self.producer.send(batch).await,
        };
        async move {
            let outcome = async { delivery?.await }.await;
            let mut buffer = self.buffer.lock();
            buffer.adapt(self.producer.partition_count(), self.producer.allowance());
            let became_due = buffer.settle(id, outcome.map(drop));
            drop(buffer);
            if became_due {
                self.due.notify_one();
            }
            self.progress.notify_waiters();
        }
    }
}
