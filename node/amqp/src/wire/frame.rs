//! Frames, in both directions.

use bytes::{Buf, Bytes, BytesMut};
use tercet_amqp_codec::{Item, Writer};

use crate::fault::{Fault, Result};

/// Azure's.
pub(super) const MAX_FRAME_BYTES: usize = 64 << 10;
const HEADER_BYTES: usize = 8;
/// What a client must take before it has said more.
pub(super) const MIN_FRAME_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Performative {
    Open = 0x10,
    Begin,
    Attach,
    Flow,
    Transfer,
    Disposition,
    Detach,
    End,
    Close,
    SaslMechanisms = 0x40,
    SaslInit,
    SaslOutcome = 0x44,
}

/// Those that a client sends.
const INCOMING: [(Performative, &str); 10] = [
    (Performative::Transfer, "amqp:transfer:list"),
    (Performative::Disposition, "amqp:disposition:list"),
    (Performative::Flow, "amqp:flow:list"),
    (Performative::Open, "amqp:open:list"),
    (Performative::Begin, "amqp:begin:list"),
    (Performative::Attach, "amqp:attach:list"),
    (Performative::Detach, "amqp:detach:list"),
    (Performative::End, "amqp:end:list"),
    (Performative::Close, "amqp:close:list"),
    (Performative::SaslInit, "amqp:sasl-init:list"),
];

impl Performative {
    pub(super) fn of(fields: Item<'_>) -> Result<Self> {
        let (number, name) = (fields.descriptor().number::<u64>(), fields.descriptor().text());
        let known = INCOMING
            .into_iter()
            .find(|&(it, its_name)| Some(it as u64) == number || Some(its_name) == name);
        known
            .filter(|_| fields.is_list())
            .map(|it| it.0)
            .ok_or_else(|| Fault::malformed("a frame holds no known performative"))
    }
}

pub(super) struct Frame {
    pub channel: u16,
    /// Empty in a heartbeat.
    pub body: Bytes,
}

impl Frame {
    /// Refuses a size as soon as it is read, before anything waits for so many bytes.
    pub(super) fn split_off(input: &mut BytesMut) -> Result<Option<Self>> {
        let Some(mut header) = input.get(..HEADER_BYTES) else { return Ok(None) };
        let (size, body_at) = (header.get_u32() as usize, 4 * usize::from(header.get_u8()));
        let (_kind, channel) = (header.get_u8(), header.get_u16());
        if size > MAX_FRAME_BYTES || !(HEADER_BYTES..=size).contains(&body_at) {
            let description = format!(
                "a frame claims {size} bytes with a header of {body_at}; the limit is {MAX_FRAME_BYTES}"
            );
            return Err(Fault::new("amqp:connection:framing-error", 400, description));
        }
        Ok((input.len() >= size)
            .then(|| Self { channel, body: input.split_to(size).freeze().slice(body_at..) }))
    }
}

pub(super) struct Output {
    pub bytes: Vec<u8>,
    /// The most that the client takes.
    pub max_frame_bytes: usize,
}

impl Default for Output {
    fn default() -> Self {
        Self { bytes: Vec::new(), max_frame_bytes: MIN_FRAME_BYTES }
    }
}

impl Output {
    /// `fields` must write every field, since Python's SDK takes none to be missing.
    pub(super) fn frame(
        &mut self,
        channel: u16,
        performative: Performative,
        fields: impl FnOnce(&mut Writer<'_>),
    ) {
        self.frame_with(channel, performative, fields, &[]);
    }

    pub(super) fn frame_with(
        &mut self,
        channel: u16,
        performative: Performative,
        fields: impl FnOnce(&mut Writer<'_>),
        payload: &[u8],
    ) {
        let (start, is_sasl) =
            (self.bytes.len(), performative as u64 >= Performative::SaslMechanisms as u64);
        self.bytes.extend([0, 0, 0, 0, 2, is_sasl.into()].into_iter().chain(channel.to_be_bytes()));
        Writer::new(&mut self.bytes).described(performative as u64).list(fields);
        self.bytes.extend_from_slice(payload);
        let size = (self.bytes.len() - start) as u32;
        self.bytes[start..start + 4].copy_from_slice(&size.to_be_bytes());
    }

    pub(super) fn empty_frame(&mut self) {
        self.bytes.extend([0, 0, 0, 8, 2, 0, 0, 0]);
    }
}
