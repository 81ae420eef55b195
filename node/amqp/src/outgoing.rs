//! What a client sends, as the broker's batches.

use bytes::Bytes;
use tercet_amqp_codec::{PARTITION_KEY, Section, Sections, Writer};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Entity, Error, ErrorKind, Field, PartitionId, partition_for_key};
use tercet_proto::batch;

use crate::fault::{Fault, Result};
use crate::wire::Delivery;

/// Azure's: each data section of the envelope holds a whole message.
const BATCH_FORMAT: u32 = 0x8001_3700;
/// What a delivery may grow to when its key is written into each event.
const MAX_KEYED_BYTES: usize = 8 * MAX_BATCH_BYTES;

/// Messages that have been checked, and go to one partition together or not at all.
#[derive(Default)]
pub(crate) struct Consignment {
    pub route: Route,
    pub count: usize,
    /// A batch of `Encoding::Amqp`.
    pub bytes: Vec<u8>,
}

/// Consignments with the same one can share a batch.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum Route {
    #[default]
    Any,
    Key(String),
    Partition(PartitionId),
}

impl Consignment {
    /// For a hub with `partition_count`. The events get the `publisher`'s name or the envelope's key as
    /// their key.
    pub(crate) fn of_events(
        delivery: &Delivery,
        publisher: Option<&str>,
        partition_count: u32,
    ) -> Result<Self> {
        let mut consignment = Self::with_room_for(delivery);
        let (envelope, messages) = open(delivery)?;
        let shared_key = envelope.annotations.get(PARTITION_KEY).text();
        if publisher.is_some_and(|name| shared_key.is_some_and(|key| key != name)) {
            return Err(Fault::not_allowed(
                "a publisher's events have its name as their partition key",
            ));
        }
        let (shared_key, home) =
            (publisher.or(shared_key), |key: &str| partition_for_key(key, partition_count));
        for message in messages {
            let sections = Sections::read(message).map_err(Fault::malformed)?;
            let own_key = sections.annotations.get(PARTITION_KEY).text();
            match shared_key.filter(|&key| Some(key) != own_key) {
                None => consignment.push(message),
                Some(key) => consignment.push_keyed(&sections, key)?,
            }
            match (&consignment.route, shared_key.or(own_key)) {
                (Route::Any, Some(key)) => consignment.route = Route::Key(key.to_owned()),
                // Events that are sent on still have the keys that they came with. Azure goes by the
                // envelope alone.
                (Route::Key(first), Some(key)) if first != key && home(first) != home(key) => {
                    consignment.route = Route::Partition(rand::random_range(0..partition_count));
                }
                _ => {}
            }
        }
        consignment.unless_empty()
    }

    fn push_keyed(&mut self, event: &Sections<'_>, key: &str) -> Result<()> {
        let old = event.to_head();
        let new = old.clone().with(Field::PartitionKey, key);
        self.push(&Writer::encode(|out| event.write_revised(&old, &new, out)));
        if self.bytes.len() > MAX_KEYED_BYTES {
            let message =
                format!("with the key in each event, the batch takes over {MAX_KEYED_BYTES} bytes");
            return Err(Error::new(ErrorKind::BatchTooLarge, message).into());
        }
        Ok(())
    }

    /// For a queue or topic.
    pub(crate) fn of_messages(delivery: &Delivery, entity: &Entity) -> Result<Self> {
        let mut consignment = Self::with_room_for(delivery);
        open(delivery)?.1.try_for_each(|message| consignment.push_for(entity, message))?;
        consignment.unless_empty()
    }

    /// Checks a message here, so that it cannot fail the others that share its batch.
    pub(crate) fn push_for(&mut self, entity: &Entity, message: &[u8]) -> Result<()> {
        let head = Sections::read(message).map_err(Fault::malformed)?.to_head();
        head.check()?;
        let chosen = entity.partition_for(&head)?.filter(|_| entity.settings.partition_count > 1);
        match (chosen.map(Route::Partition), &self.route) {
            (Some(route), Route::Any) => self.route = route,
            (Some(route), earlier) if route != *earlier => {
                return Err(Fault::argument(format!(
                    "{entity} is partitioned, so a batch's messages need the same session id or partition key"
                )));
            }
            _ => {}
        }
        self.push(message);
        Ok(())
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        // The log's cache goes by length, not by capacity.
        self.bytes.into_boxed_slice().into()
    }

    fn with_room_for(delivery: &Delivery) -> Self {
        Self { bytes: Vec::with_capacity(delivery.payload.len() + 4), ..Self::default() }
    }

    fn push(&mut self, message: &[u8]) {
        batch::push_item(&mut self.bytes, message);
        self.count += 1;
    }

    fn unless_empty(self) -> Result<Self> {
        if self.count == 0 { Err(Fault::argument("the batch holds no message")) } else { Ok(self) }
    }
}

/// Cuts events that have grown by their key into batches.
pub(crate) fn batches(mut events: Bytes) -> tercet_model::Result<Vec<Bytes>> {
    let mut batches = Vec::new();
    while events.len() > MAX_BATCH_BYTES {
        let mut len = 0;
        for event in batch::items(&events) {
            let longer = len + event?.0.len();
            if longer > MAX_BATCH_BYTES && len > 0 {
                break;
            }
            len = longer;
        }
        batches.push(events.split_to(len));
    }
    batches.extend(Some(events).filter(|rest| !rest.is_empty()));
    Ok(batches)
}

/// The envelope, and the messages in it. A single message is its own envelope.
pub(crate) fn open(
    Delivery { format, payload, .. }: &Delivery,
) -> Result<(Sections<'_>, impl Iterator<Item = &[u8]>)> {
    let envelope = Sections::read(payload).map_err(Fault::malformed)?;
    let is_batch = *format == BATCH_FORMAT;
    if !is_batch && *format != 0 {
        return Err(Fault::unsupported(format!("message format {format:#x} is not supported")));
    } else if is_batch && envelope.body().any(|(section, _)| section != Section::Data) {
        return Err(Fault::malformed("a batch holds something other than data sections"));
    }
    let inner = envelope.body().filter(move |_| is_batch).filter_map(|(_, data)| data.bytes());
    Ok((envelope, inner.chain((!is_batch).then_some(&payload[..]))))
}
