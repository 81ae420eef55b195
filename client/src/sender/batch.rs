//! Building batches of messages.

use std::fmt;
use std::sync::Arc;

use tercet_model::{Entity, Error, Message, PartitionId, Result};
use tercet_proto::v1;

use crate::encoded::Encoded;

/// Messages that are stored together or not at all, in one partition. It comes from
/// [`Sender::batch`](crate::Sender::batch).
///
/// Messages are encoded as they are added, and clones share those bytes.
#[derive(Clone)]
pub struct MessageBatch {
    entity: Arc<Entity>,
    max_messages: usize,
    partition: Option<PartitionId>,
    encoded: Encoded,
}

impl MessageBatch {
    pub(super) fn new(entity: Arc<Entity>, max_messages: usize) -> Self {
        Self { entity, max_messages, partition: None, encoded: Encoded::default() }
    }

    /// Adds `message` and returns `true`, or returns `false` if the batch is full: at 1,048,576
    /// bytes or 10,000 messages.
    ///
    /// Fails if the entity could not take the message, or if it belongs in another partition than
    /// those before it.
    pub fn try_add(&mut self, message: &Message) -> Result<bool> {
        let partition = self.entity.partition_for(message)?.or(self.partition);
        if self.partition.is_some() && partition != self.partition {
            let flaw =
                "the batch's messages choose different partitions; split it by session or key";
            return Err(Error::invalid(flaw));
        }
        let is_added =
            self.len() < self.max_messages && self.encoded.try_add(&to_wire(message)?)?;
        if is_added {
            self.partition = partition;
        }
        Ok(is_added)
    }

    /// The number of messages.
    pub fn len(&self) -> usize {
        self.encoded.size().items
    }

    /// Whether there are no messages.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size that counts against the limit.
    pub fn encoded_len(&self) -> usize {
        self.encoded.size().bytes
    }

    /// The partition that the messages choose, if any does, and the messages.
    pub(super) fn for_entity(self, entity: &Entity) -> Result<(Option<PartitionId>, Encoded)> {
        if entity.id != self.entity.id {
            return Err(Error::invalid(format!("the batch was made for {}", self.entity)));
        }
        Ok((self.partition, self.encoded))
    }
}

impl fmt::Debug for MessageBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MessageBatch({} messages, {} bytes)", self.len(), self.encoded_len())
    }
}

/// Checks here, so that a bad message does not fail its neighbours in a batch.
#[inline]
pub(crate) fn to_wire(message: &Message) -> Result<v1::Message> {
    message.check().map(|()| message.clone().into())
}
