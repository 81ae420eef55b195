//! Building batches of events.

use std::fmt;

use tercet_model::{Error, PartitionId, Result, partition_for_key};
use tercet_proto::batch;

use crate::Event;
use crate::encoded::Encoded;

/// Events that are stored together or not at all, at consecutive offsets of one partition.
///
/// Events are encoded as they are added, and clones share those bytes.
///
/// ```
/// use tercet_client::{Event, EventBatch};
///
/// let (mut batch, event) = (EventBatch::new(), Event::new(vec![0; 1000]));
/// while batch.try_add(&event)? {}
/// assert_eq!(batch.len(), 1042);
/// # tercet_client::Result::<()>::Ok(())
/// ```
#[derive(Clone, Default)]
pub struct EventBatch {
    pub(crate) encoded: Encoded,
    has_keys: bool,
}

impl EventBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty batch with memory for `bytes` of encoded events.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { encoded: Encoded::with_capacity(bytes), has_keys: false }
    }

    /// Adds `event` and returns `true`, or returns `false` if that would take the batch past
    /// 1,048,576 bytes.
    ///
    /// Fails with [`BatchTooLarge`](crate::ErrorKind::BatchTooLarge) if no batch can hold the
    /// event.
    pub fn try_add(&mut self, event: &Event) -> Result<bool> {
        let is_added = self.encoded.try_add(&event.0)?;
        self.has_keys |= is_added && event.key().is_some();
        Ok(is_added)
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.encoded.size().items
    }

    /// Whether there are no events.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size that counts against the limit.
    pub fn encoded_len(&self) -> usize {
        self.encoded.size().bytes
    }

    /// The partition that the events' keys choose, if any has a key.
    pub(crate) fn keyed_partition(&self, partition_count: u32) -> Result<Option<PartitionId>> {
        let (mut chosen, mut agreed) = (None, true);
        if self.has_keys {
            batch::validate(self.as_ref(), |key| {
                let partition = partition_for_key(key, partition_count);
                agreed &= *chosen.get_or_insert(partition) == partition;
            })?;
        }
        let split =
            || Error::invalid("the batch's keys choose different partitions; split it by key");
        agreed.then_some(chosen).ok_or_else(split)
    }
}

/// The encoded `tercet.v1.EventBatch`.
impl AsRef<[u8]> for EventBatch {
    fn as_ref(&self) -> &[u8] {
        self.encoded.as_ref()
    }
}

impl fmt::Debug for EventBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EventBatch({} events, {} bytes)", self.len(), self.encoded_len())
    }
}

#[cfg(test)]
mod tests {
    use tercet_model::ErrorKind;
    use tercet_model::limits::MAX_BATCH_BYTES;

    use super::*;

    #[test]
    fn the_size_limit_is_exact() {
        let mut batch = EventBatch::new();
        let too_large = batch.try_add(&Event::new(vec![0; MAX_BATCH_BYTES - 7]));
        assert_eq!(too_large.unwrap_err().kind(), ErrorKind::BatchTooLarge);
        assert_eq!(batch.try_add(&Event::new(vec![0; MAX_BATCH_BYTES - 10])), Ok(true));
        assert_eq!(batch.try_add(&Event::new("x")), Ok(false));
        assert_eq!(batch.try_add(&Event::new("")), Ok(true));
        assert_eq!(batch.encoded_len(), MAX_BATCH_BYTES);
        assert_eq!(batch::validate(batch.as_ref(), |_| {}), Ok(2));
    }

    #[test]
    fn adding_to_a_batch_leaves_its_clone_alone() {
        let mut batch = EventBatch::new();
        batch.try_add(&Event::new("a")).unwrap();
        let clone = batch.clone();
        batch.try_add(&Event::new("b")).unwrap();
        assert_eq!(batch::validate(clone.as_ref(), |_| {}), Ok(1));
    }

    #[test]
    fn keys_must_agree_on_the_partition() {
        let mut batch = EventBatch::new();
        batch.try_add(&Event::new("")).unwrap();
        assert_eq!(batch.keyed_partition(1024), Ok(None));
        batch.try_add(&Event::new("").with_key("a")).unwrap();
        assert_eq!(batch.keyed_partition(1024), Ok(Some(partition_for_key("a", 1024))));
        batch.try_add(&Event::new("").with_key("b")).unwrap();
        assert_eq!(batch.keyed_partition(1), Ok(Some(0)));
        assert_eq!(batch.keyed_partition(1024).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}
