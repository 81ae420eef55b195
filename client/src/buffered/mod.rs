//! Sending single events and messages, which [`buffer`] gathers into batches for an [`Outlet`].

mod bounds;
mod buffer;
mod events;
mod messages;

use std::fmt;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use tercet_model::{Error, PartitionId, Result};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::bounds::Bounds;
use self::buffer::Buffer;
pub use self::buffer::Unacknowledged;
pub use self::events::BufferedProducer;
pub use self::messages::BufferedSender;
use crate::Delivery;
use crate::encoded::{Encoded, Item};

/// Where batches go when they are due.
trait Outlet: fmt::Debug + Send + Sync + 'static {
    type Receipt: Send;

    /// The partitions and the bounds, as they are now.
    fn shape(&self) -> (u32, Bounds);

    /// Sends `batch` to `partition`, or else to any.
    fn take(
        &self,
        partition: Option<PartitionId>,
        batch: Encoded,
    ) -> impl Future<Output = Result<Delivery<Self::Receipt>>> + Send;
}

struct Buffered<O> {
    shared: Arc<Shared<O>>,
    _dispatcher: AbortOnDropHandle<()>,
}

struct Shared<O> {
    outlet: O,
    buffer: Mutex<Buffer>,
    /// Wakes the dispatcher: a batch may be due.
    due: Notify,
    /// Wakes callers: a batch has left the buffer or was settled.
    progress: Notify,
}

impl<O: Outlet> Buffered<O> {
    fn new(outlet: O) -> Self {
        let (partition_count, bounds) = outlet.shape();
        let buffer = Mutex::new(Buffer::new(partition_count, bounds));
        let shared =
            Arc::new(Shared { outlet, buffer, due: Notify::new(), progress: Notify::new() });
        let dispatcher = AbortOnDropHandle::new(tokio::spawn(shared.clone().dispatch()));
        Self { shared, _dispatcher: dispatcher }
    }

    fn outlet(&self) -> &O {
        &self.shared.outlet
    }

    async fn accept(&self, partition: Option<PartitionId>, item: &impl Item) -> Result<()> {
        let became_due = self.shared.wait_for(|buffer| buffer.push(partition, item).transpose());
        if became_due.await? {
            self.shared.due.notify_one();
        }
        Ok(())
    }

    fn skip_number(&self) {
        self.shared.buffer.lock().skip_number();
    }

    async fn flush(&self) -> Result<()> {
        let mark = self.shared.buffer.lock().mark();
        self.shared.wait_for(|buffer| buffer.flushed(mark)).await
    }

    async fn failed(&self) -> Error {
        self.shared.wait_for(|buffer| buffer.failure().cloned()).await
    }

    async fn resume(&self) -> Unacknowledged {
        self.shared.wait_for(Buffer::resume).await
    }

    fn stop(self) -> Unacknowledged {
        self.shared.buffer.lock().stop()
    }
}

impl<O: Outlet> fmt::Debug for Buffered<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outlet().fmt(f)
    }
}

impl<O: Outlet> Shared<O> {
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
        // The outlet bounds how many are in flight.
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
        let delivery = self.outlet.take(partition, batch).await;
        async move {
            let outcome = async { delivery?.await }.await;
            let (partition_count, bounds) = self.outlet.shape();
            let mut buffer = self.buffer.lock();
            buffer.adapt(partition_count, bounds);
            let became_due = buffer.settle(id, outcome.map(drop));
            drop(buffer);
            if became_due {
                self.due.notify_one();
            }
            self.progress.notify_waiters();
        }
    }
}
