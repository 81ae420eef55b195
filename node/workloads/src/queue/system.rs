//! What a queue workload needs of the system under test.
#![expect(async_fn_in_trait, reason = "workloads run on one thread, so nothing has to be Send")]

use anyhow::Result;
use bytes::Bytes;

/// A cluster that keeps replicated queues.
pub trait QueueSystem {
    type Sender: QueueSender;
    type Receiver: QueueReceiver;

    async fn create_queue(&self, queue: &str) -> Result<()>;

    /// Deletes the queue, if it exists.
    async fn delete_queue(&self, queue: &str) -> Result<()>;

    /// How many messages a queue holds that has no receivers.
    async fn queue_length(&self, queue: &str) -> Result<u64>;

    async fn queue_sender(&self, queue: &str) -> Result<Self::Sender>;

    async fn queue_receiver(&self, queue: &str) -> Result<Self::Receiver>;
}

/// How much one sender leaves unacknowledged.
#[derive(Clone, Copy)]
pub struct Window {
    pub batches: u32,
    pub batch_messages: u32,
}

/// Sends to one queue.
pub trait QueueSender {
    /// What suits the system, for bodies of 1,024 bytes.
    fn window(&self) -> Window;

    /// Sends a batch, and does not wait for the acknowledgement.
    async fn send(&mut self, bodies: impl Iterator<Item = Bytes>) -> Result<()>;

    /// Waits until the oldest unacknowledged batch is stored.
    async fn acknowledged(&mut self) -> Result<()>;
}

/// Competes for the messages of one queue.
pub trait QueueReceiver {
    /// Waits for a locked message, sets out to complete it by its own token, and returns its body.
    /// Loses nothing when cancelled.
    async fn take(&mut self) -> Result<Bytes>;

    /// Sees the completions through, as far as the system confirms them.
    async fn close(self) -> Result<()>;
}
