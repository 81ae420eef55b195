//! Stored events and messages, with what Azure tells a receiver about them.

use bytes::Bytes;
use siphasher::sip128::SipHasher13;
use tercet_amqp_codec::{SCHEDULED, Section, Sections, Writer};
use tercet_broker::{Delivered, Encoding};
use tercet_model::{LockToken, MessageState, Offset, SequenceNumber, Source, Timestamp};
use tercet_proto::batch;

use crate::fault::{Fault, Result};

const SEQUENCE_NUMBER: &str = "x-opt-sequence-number";
const ENQUEUED_TIME: &str = "x-opt-enqueued-time";
const LOCK_TOKEN: &str = "x-opt-lock-token";
/// A message that is sent on still has those that it was received with.
const OF_THE_BROKER: [&str; 7] = [
    SEQUENCE_NUMBER,
    ENQUEUED_TIME,
    "x-opt-offset",
    "x-opt-sequence-number-epoch",
    "x-opt-enqueue-sequence-number",
    "x-opt-locked-until",
    "x-opt-message-state",
];
/// To a stored message, as it is delivered.
const MAX_ADDED_BYTES: usize = 400;
/// 9999-12-31, after which no SDK has dates.
const LATEST: u64 = 253_402_300_799_000;
/// What Azure says for a partition that has no event: the start of the year 1.
const NEVER: i64 = -62_135_596_800_000;

pub(crate) fn millis(Timestamp(time): Timestamp) -> i64 {
    time.min(LATEST).cast_signed()
}

/// The newest event of a partition.
#[derive(Clone, Copy)]
pub(crate) struct Newest {
    pub end_offset: Offset,
    pub enqueued: Option<Timestamp>,
}

impl Newest {
    /// Writes the entries that `$management` and the runtime metrics share, each key by `key`.
    pub(crate) fn write<'o>(
        self,
        map: &mut Writer<'o>,
        key: for<'w> fn(&'w mut Writer<'o>, &str) -> &'w mut Writer<'o>,
    ) {
        let last = self.end_offset.cast_signed() - 1;
        key(map, "last_enqueued_sequence_number").long(last);
        key(map, "last_enqueued_offset").string(itoa::Buffer::new().format(last));
        key(map, "last_enqueued_time_utc").timestamp(self.enqueued.map_or(NEVER, millis));
    }
}

pub(crate) fn write_event(
    out: &mut Vec<u8>,
    stored: &[u8],
    (offset, enqueued): (Offset, Timestamp),
    metrics: Option<(Newest, Timestamp)>,
) -> Result<()> {
    let (event, out) = (Sections::read(stored).map_err(Fault::malformed)?, &mut Writer::new(out));
    out.section(Section::Header, event.header);
    let is_metric =
        |key: &str| key.starts_with("last_enqueued_") || key == "runtime_info_retrieval_time_utc";
    match metrics {
        None => out.section(Section::DeliveryAnnotations, event.delivery_annotations),
        Some((newest, now)) => out.start(Section::DeliveryAnnotations).revised_map(
            event.delivery_annotations,
            is_metric,
            |map| {
                newest.write(map, Writer::symbol);
                map.symbol("runtime_info_retrieval_time_utc").timestamp(millis(now));
            },
        ),
    };
    out.start(Section::Annotations).revised_map(
        event.annotations,
        |key| OF_THE_BROKER.contains(&key),
        |map| {
            map.symbol(SEQUENCE_NUMBER).long(offset.cast_signed());
            map.symbol("x-opt-offset").string(itoa::Buffer::new().format(offset));
            map.symbol(ENQUEUED_TIME).timestamp(millis(enqueued));
        },
    );
    event.write_rest(out.section(Section::Properties, event.properties));
    Ok(())
}

/// The messages of a run, to be taken one by one.
pub(crate) struct Unpacked {
    run: Delivered,
    /// Of the queue or topic, in lower case.
    entity: String,
}

impl Unpacked {
    /// A message in a session is locked for as long as the session is.
    pub(crate) fn new(
        run: Delivered,
        source: &Source,
        session_until: Option<Timestamp>,
    ) -> Result<Self> {
        let run = run.into_encoding(Encoding::Amqp)?;
        let run = Delivered { until: run.until.or(session_until), ..run };
        Ok(Self { run, entity: source.path.name.folded() })
    }

    /// Of those that are left.
    pub(crate) fn tokens(&self) -> impl Iterator<Item = LockToken> + use<> {
        self.run.tokens()
    }

    /// At most what each of those that are left will take.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = usize> {
        batch::items(&self.run.bytes).flatten().map(|(_, stored)| stored.len() + MAX_ADDED_BYTES)
    }

    pub(crate) fn len(&self) -> usize {
        self.run.count() as usize
    }

    /// Replaces `out` by the next message, if there is one, and returns its lock token, if it has one.
    pub(crate) fn pop_into(
        &mut self,
        out: &mut Vec<u8>,
        shown_as: Option<MessageState>,
    ) -> Result<Option<Option<u128>>> {
        let Some(message) = self.run.messages.next() else { return Ok(None) };
        let token = self.run.lock.map(|lock| LockToken { lock, message }.into());
        let (_, stored) = batch::split_first(&mut self.run.bytes)?;
        out.clear();
        self.write(out, &stored, message, token, shown_as.unwrap_or(self.run.state))?;
        Ok(Some(token))
    }

    fn write(
        &self,
        out: &mut Vec<u8>,
        stored: &Bytes,
        number: SequenceNumber,
        token: Option<u128>,
        state: MessageState,
    ) -> Result<()> {
        let Delivered { enqueued, expiry, failures, until, .. } = self.run;
        let (message, out) =
            (Sections::read(stored).map_err(Fault::malformed)?, &mut Writer::new(out));
        out.start(Section::Header).revised_list::<5>(message.header, |list, at| {
            match (at, expiry) {
                // To AMQP none means 4, and a message that is sent on would overtake others.
                (1, _) if message.header.fields::<2>()[1].is_null() => _ = list.ubyte(0),
                (2, Some(expiry)) => {
                    _ = list.uint(expiry.since(enqueued).as_millis().try_into().unwrap_or(u32::MAX))
                }
                (4, _) => _ = list.uint(failures),
                _ => {}
            }
        });
        if token.is_some() || !message.delivery_annotations.is_null() {
            out.start(Section::DeliveryAnnotations).revised_map(
                message.delivery_annotations,
                |key| key == LOCK_TOKEN,
                |map| _ = token.map(|token| map.symbol(LOCK_TOKEN).uuid(token)),
            );
        }
        out.start(Section::Annotations).revised_map(
            message.annotations,
            |key| key == SCHEDULED || OF_THE_BROKER.contains(&key),
            |map| {
                // Python's SDK sends it on as a long, which those for .NET and Java cannot read.
                if let Some(time) = message.annotations.get(SCHEDULED).number() {
                    map.symbol(SCHEDULED).timestamp(millis(Timestamp(time)));
                }
                map.symbol(SEQUENCE_NUMBER).long(number.cast_signed());
                map.symbol("x-opt-enqueue-sequence-number").long(number.cast_signed());
                map.symbol(ENQUEUED_TIME).timestamp(millis(enqueued));
                map.symbol("x-opt-message-state").int(match state {
                    MessageState::Deferred => 1,
                    MessageState::Scheduled => 2,
                    _ => 0,
                });
                if let Some(until) = until.filter(|_| self.run.state == MessageState::Locked) {
                    map.symbol("x-opt-locked-until").timestamp(millis(until));
                }
            },
        );
        let [id] = message.properties.fields();
        out.start(Section::Properties).revised_list::<13>(message.properties, |list, at| {
            match (at, expiry) {
                (0, _) if id.is_null() => _ = list.string(self.id_of(number, &mut [0; 32])),
                // SDKs take the time to live from these two.
                (8, Some(expiry)) => _ = list.timestamp(millis(expiry)),
                (9, Some(_)) => _ = list.timestamp(millis(enqueued)),
                _ => {}
            }
        });
        message.write_rest(out);
        Ok(())
    }

    /// Azure gives an id to a message that has none, and programs rely on it to know one again.
    fn id_of<'b>(&self, number: SequenceNumber, buffer: &'b mut [u8; 32]) -> &'b str {
        let hash =
            SipHasher13::new_with_keys(number, self.run.enqueued.0).hash(self.entity.as_bytes());
        uuid::Uuid::from_u128(hash.into()).simple().encode_lower(buffer)
    }
}
