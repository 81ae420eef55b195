//! Batches of a queue's or topic's messages.

use bytes::Bytes;
use tercet_engine::Encoding;
use tercet_model::limits::MAX_BATCH_MESSAGES;
use tercet_model::{Changes, Error, ErrorKind, Message, Result};
use tercet_proto::{batch, messages as native};

use super::amqp;
use crate::queues::Items;

/// Checks a batch of messages that a client has sent, and decodes it.
pub(crate) fn accept_messages(encoding: Encoding, bytes: Bytes) -> Result<(Items, Vec<Message>)> {
    batch::check_size(&bytes)?;
    let (mut rest, mut lens, mut decoded) = (bytes.clone(), Vec::new(), Vec::new());
    while !rest.is_empty() {
        if decoded.len() == MAX_BATCH_MESSAGES {
            let message = format!("the batch holds more than {MAX_BATCH_MESSAGES} messages");
            return Err(Error::new(ErrorKind::BatchTooLarge, message));
        }
        let before = rest.len();
        let message =
            pop(encoding, &mut rest).and_then(|message| message.check().map(|()| message));
        decoded.push(message.map_err(|error| in_message(decoded.len(), &error))?);
        lens.push((before - rest.len()) as u32);
    }
    Ok((Items { bytes, lens }, decoded))
}

/// Says which message of its batch `error` is about.
pub(crate) fn in_message(position: usize, error: &Error) -> Error {
    Error::new(error.kind(), format!("message {position} of the batch: {error}"))
}

/// Decodes stored events or messages one by one. Ends after an error.
pub(crate) fn messages(
    encoding: Encoding,
    mut bytes: Bytes,
) -> impl Iterator<Item = Result<Message>> {
    std::iter::from_fn(move || {
        let message = (!bytes.is_empty()).then(|| pop(encoding, &mut bytes))?;
        Some(message.inspect_err(|_| bytes.clear()))
    })
}

/// The messages with the `changes`, and what `edit` then does to all but their bodies. What is left
/// alone keeps its form.
pub(crate) fn revise_messages(
    encoding: Encoding,
    bytes: Bytes,
    changes: Option<&Changes>,
    edit: impl Fn(&mut Message),
) -> Result<Items> {
    let edit = |message: &mut Message| {
        changes.inspect(|changes| changes.apply_to(message));
        edit(message);
    };
    rebuild(bytes, |rest, batch| {
        if encoding == Encoding::Amqp {
            return amqp::revise(rest, batch, changes, edit);
        }
        let mut message = native::pop(rest)?;
        edit(&mut message);
        native::push(batch, &message.into());
        Ok(())
    })
}

pub(crate) fn convert_messages(from: Encoding, bytes: Bytes, to: Encoding) -> Result<Items> {
    rebuild(bytes, |rest, batch| {
        let message = pop(from, rest)?;
        match to {
            Encoding::Amqp => amqp::push(batch, &message, true),
            _ => native::push(batch, &message.into()),
        }
        Ok(())
    })
}

fn pop(encoding: Encoding, bytes: &mut Bytes) -> Result<Message> {
    match encoding {
        Encoding::Amqp => amqp::pop(bytes),
        _ => native::pop(bytes),
    }
}

/// `move_one` takes the first message from what is left, and adds it to the new batch.
fn rebuild(
    mut bytes: Bytes,
    move_one: impl Fn(&mut Bytes, &mut Vec<u8>) -> Result<()>,
) -> Result<Items> {
    let (mut batch, mut lens) = (Vec::with_capacity(bytes.len()), Vec::new());
    while !bytes.is_empty() {
        let before = batch.len();
        move_one(&mut bytes, &mut batch)?;
        lens.push((batch.len() - before) as u32);
    }
    Ok(Items::new(batch, lens))
}
