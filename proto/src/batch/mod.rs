//! Encoded batches of events or messages, handled without decoding them.
//!
//! A batch is its items back to back, each behind a tag and a length. Any run of whole items is
//! therefore a batch too.

mod events;
mod fields;
#[cfg(test)]
mod tests;

use bytes::{BufMut, Bytes};
use prost::encoding::{self, WireType};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Error, ErrorKind, Result};

pub use self::events::{EventView, Outline, ValueView, encoded_len, outlines, pop, push, validate};
use self::fields::{Checked, Field, next_field};

/// The number of the one field that `EventBatch` and `MessageBatch` have.
pub(crate) const ITEMS: u32 = 1;

/// The `take` items that follow the first `skip`.
pub fn slice(batch: &Bytes, skip: u64, take: u64) -> Result<Bytes> {
    let mut rest = &batch[..];
    let mut pass = |count| {
        (0..count).try_for_each(|_| next_item(&mut rest).map(drop)).map_err(malformed)?;
        Ok(batch.len() - rest.len())
    };
    Ok(batch.slice(pass(skip)?..pass(take)?))
}

/// Removes the first item of a batch of events or messages that is not empty, and returns it twice:
/// as a batch of its own, and without its tag and length. Nothing is decoded or copied.
#[inline]
pub fn split_first(batch: &mut Bytes) -> Result<(Bytes, Bytes)> {
    let mut rest = &batch[..];
    let len = next_item(&mut rest).map_err(malformed)?.len();
    let framed = batch.split_to(batch.len() - rest.len());
    let bare = framed.slice(framed.len() - len..);
    Ok((framed, bare))
}

/// Adds an item that is encoded already, in whichever form.
pub fn push_item(batch: &mut impl BufMut, item: &[u8]) {
    encoding::encode_key(ITEMS, WireType::LengthDelimited, batch);
    encoding::encode_varint(item.len() as u64, batch);
    batch.put_slice(item);
}

/// Each item twice, as by [`split_first`]. Ends after an error.
pub fn items(mut batch: &[u8]) -> impl Iterator<Item = Result<(&[u8], &[u8])>> {
    std::iter::from_fn(move || {
        let whole = batch;
        let item = (!batch.is_empty()).then(|| next_item(&mut batch))?;
        let item = item.map(|bare| (&whole[..whole.len() - batch.len()], bare));
        Some(item.inspect_err(|_| batch = &[]).map_err(malformed))
    })
}

/// Succeeds if a batch of events or messages is neither empty nor too large.
pub fn check_size(batch: &[u8]) -> Result<()> {
    if batch.len() > MAX_BATCH_BYTES {
        let message =
            format!("the batch takes {} bytes; the limit is {MAX_BATCH_BYTES}", batch.len());
        return Err(Error::new(ErrorKind::BatchTooLarge, message));
    }
    if batch.is_empty() { Err(malformed("it holds no events or messages")) } else { Ok(()) }
}

/// The error for a batch with this flaw.
pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::MalformedBatch, format!("the batch is malformed: {cause}"))
}

#[inline]
fn next_item<'a>(batch: &mut &'a [u8]) -> Checked<&'a [u8]> {
    match next_field(batch)? {
        (ITEMS, Field::Delimited(item)) => Ok(item),
        _ => Err("it has a field other than its list of items"),
    }
}
