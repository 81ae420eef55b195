//! What batches of events and of messages have in common.

use std::fmt;
use std::sync::Arc;

use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Error, ErrorKind, Result};
use tercet_proto::{batch, messages, v1};

/// An event or a message, in its wire form.
pub(crate) trait Item {
    const NOUN: &str;

    /// The bytes that it adds to a batch.
    fn framed_len(&self) -> usize;

    fn push_to(&self, batch: &mut Vec<u8>);
}

impl Item for v1::Event {
    const NOUN: &str = "event";

    fn framed_len(&self) -> usize {
        batch::encoded_len(self)
    }

    fn push_to(&self, batch: &mut Vec<u8>) {
        batch::push(batch, self);
    }
}

impl Item for v1::Message {
    const NOUN: &str = "message";

    fn framed_len(&self) -> usize {
        messages::encoded_len(self)
    }

    fn push_to(&self, batch: &mut Vec<u8>) {
        messages::push(batch, self);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub bytes: usize,
    pub items: usize,
}

impl Size {
    pub(crate) fn reaches(self, bound: Self) -> bool {
        self.bytes >= bound.bytes || self.items >= bound.items
    }
}

/// Items back to back, within the size of a batch. Clones share the bytes.
#[derive(Clone, Default)]
pub(crate) struct Encoded {
    bytes: Arc<Vec<u8>>,
    items: usize,
}

impl Encoded {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Arc::new(Vec::with_capacity(bytes.min(MAX_BATCH_BYTES))), items: 0 }
    }

    /// Says whether there was room. Fails if no batch can hold `item`.
    pub(crate) fn try_add<I: Item>(&mut self, item: &I) -> Result<bool> {
        let item_bytes = item.framed_len();
        if item_bytes > MAX_BATCH_BYTES {
            let message = format!(
                "the {} takes {item_bytes} bytes when encoded; the limit is {MAX_BATCH_BYTES}",
                I::NOUN
            );
            return Err(Error::new(ErrorKind::BatchTooLarge, message));
        }
        let total = self.bytes.len() + item_bytes;
        if total > MAX_BATCH_BYTES {
            return Ok(false);
        }
        let bytes = Arc::make_mut(&mut self.bytes);
        if total > bytes.capacity() {
            // Powers of two end at the limit, where plain doubling would overshoot it.
            bytes.reserve_exact(total.next_power_of_two() - bytes.len());
        }
        item.push_to(bytes);
        self.items += 1;
        Ok(true)
    }

    pub(crate) fn size(&self) -> Size {
        Size { bytes: self.bytes.len(), items: self.items }
    }

    pub(crate) fn require_items(&self, nouns: &str) -> Result<()> {
        let empty = || Error::new(ErrorKind::MalformedBatch, format!("the batch holds no {nouns}"));
        (self.items > 0).then_some(()).ok_or_else(empty)
    }
}

impl AsRef<[u8]> for Encoded {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.size().fmt(f)
    }
}
