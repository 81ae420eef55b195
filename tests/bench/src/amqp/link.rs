//! A connection with one link: as little of AMQP 1.0 as the workloads need.

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};
use bytes::{Buf, Bytes};
use tercet_amqp_codec::{Item, Writer};
use tercet_model::AccessKey;

use crate::peer::Wire;

const OPEN: u64 = 0x10;
const BEGIN: u64 = 0x11;
const ATTACH: u64 = 0x12;
const FLOW: u64 = 0x13;
const TRANSFER: u64 = 0x14;
const DISPOSITION: u64 = 0x15;
const DETACH: u64 = 0x16;
const CLOSE: u64 = 0x18;
const ACCEPTED: u64 = 0x24;
const SOURCE: u64 = 0x28;
const TARGET: u64 = 0x29;
const SASL_INIT: u64 = 0x41;
const SASL_OUTCOME: u64 = 0x44;

const HEADER_BYTES: usize = 8;
const FRAME_BYTES: usize = 64 << 10;
const PAYLOAD_BYTES: usize = FRAME_BYTES - 64;
/// Credit alone holds the server back.
const WINDOW: u32 = i32::MAX as u32;
/// Azure's message format for a message whose data sections are messages.
const BATCH_FORMAT: u32 = 0x8001_3700;

pub(super) enum Role<'a> {
    Sender,
    /// With a selector, which says where in a partition to start.
    Receiver(Option<&'a str>),
}

/// What the server has sent. Anything else that it may send is passed over, or is an error.
pub(super) enum Incoming {
    Message {
        id: u32,
        bytes: Bytes,
    },
    /// So many deliveries have been accepted.
    Accepted(u32),
    Attached,
}

pub(super) struct Link {
    wire: Wire,
    batches_sent: u32,
    frames_sent: u32,
    received: u32,
    frames_received: u32,
    /// The id and the first frames of a message that takes several.
    unfinished: Option<(u32, Vec<u8>)>,
}

impl Link {
    pub(super) async fn open(
        node: SocketAddr,
        key: &AccessKey,
        address: &str,
        role: Role<'_>,
    ) -> Result<Self> {
        let wire = Wire::connect(node).await?;
        let mut link = Self {
            wire,
            batches_sent: 0,
            frames_sent: 0,
            received: 0,
            frames_received: 0,
            unfinished: None,
        };
        let credentials = format!("\0{}\0{}", key.name(), key.secret().expose());
        link.wire.put([b"AMQP\x03\x01\x00\x00"]);
        link.frame(SASL_INIT, &[], |it| _ = it.symbol("PLAIN").binary(credentials.as_bytes()));
        link.wire.put([b"AMQP\x00\x01\x00\x00"]);
        link.frame(OPEN, &[], |it| _ = it.string("tercet-bench").null().uint(FRAME_BYTES as u32));
        link.frame(BEGIN, &[], |it| _ = it.null().uint(0).uint(WINDOW).uint(WINDOW));
        link.frame(ATTACH, &[], |it| {
            // A receiver settles second, so that each completion is confirmed.
            it.string(address).uint(0).flag(matches!(role, Role::Receiver(_))).ubyte(0).ubyte(1);
            it.described(SOURCE).list(|source| {
                source.string(address).nulls(6);
                if let Role::Receiver(Some(selector)) = role {
                    let name = "apache.org:selector-filter:string";
                    source
                        .map(|it| _ = it.symbol(name).described(0x468c_0000_0004).string(selector));
                }
            });
            it.described(TARGET).list(|target| _ = target.string(address)).nulls(2).uint(0);
        });
        ensure!(matches!(link.next().await?, Incoming::Attached), "{address} was not attached");
        Ok(link)
    }

    pub(super) async fn send_batch(&mut self, batch: &[u8]) -> Result<()> {
        let (id, frames) = (self.batches_sent, batch.len().div_ceil(PAYLOAD_BYTES));
        for (frame, payload) in batch.chunks(PAYLOAD_BYTES).enumerate() {
            self.frame(TRANSFER, payload, |it| {
                it.uint(0).uint(id).binary(&id.to_be_bytes()).uint(BATCH_FORMAT);
                it.flag(false).flag(frame + 1 < frames);
            });
        }
        (self.batches_sent, self.frames_sent) = (id + 1, self.frames_sent + frames as u32);
        self.wire.flush().await
    }

    /// Keeps up to `prefetch` messages on their way. It is called before each is taken.
    pub(super) fn ask_for(&mut self, prefetch: u32) {
        let (received, frames, sent) = (self.received, self.frames_received, self.frames_sent);
        if received.is_multiple_of(prefetch / 4) {
            self.frame(FLOW, &[], |it| {
                it.uint(frames).uint(WINDOW).uint(sent).uint(WINDOW);
                it.uint(0).uint(received).uint(prefetch);
            });
        }
    }

    /// A frame for each message, as Azure's SDKs write.
    pub(super) fn complete(&mut self, id: u32) {
        self.frame(DISPOSITION, &[], |it| {
            it.flag(true).uint(id).null().flag(false).described(ACCEPTED).list(|_| {});
        });
    }

    /// Loses nothing when cancelled.
    pub(super) async fn next(&mut self) -> Result<Incoming> {
        loop {
            let Some(frame) = self.split_frame() else {
                self.wire.exchange().await?;
                continue;
            };
            let mut payload = &frame[..];
            if payload.is_empty() {
                continue;
            }
            let fields = Item::read(&mut payload).map_err(anyhow::Error::msg)?;
            let [first, second, third, _, fifth, sixth] = fields.fields();
            match fields.descriptor().number().unwrap_or(0) {
                TRANSFER => {
                    let (id, has_more) =
                        (second.number().unwrap_or_default(), sixth.flag() == Some(true));
                    if let Some(message) = self.assemble(id, frame.slice_ref(payload), has_more) {
                        return Ok(message);
                    }
                }
                DISPOSITION if fifth.descriptor().number() == Some(ACCEPTED) => {
                    let from: u32 = second.number().unwrap_or_default();
                    return Ok(Incoming::Accepted(third.number().unwrap_or(from) - from + 1));
                }
                ATTACH => return Ok(Incoming::Attached),
                SASL_OUTCOME if first.number() == Some(0) => {}
                SASL_OUTCOME | DISPOSITION | DETACH..=CLOSE => {
                    bail!("the node refused: {}", frame.escape_ascii())
                }
                _ => {}
            }
        }
    }

    /// Takes a transfer frame, and returns the message that it ends.
    fn assemble(&mut self, mut id: u32, mut bytes: Bytes, has_more: bool) -> Option<Incoming> {
        self.frames_received += 1;
        if has_more || self.unfinished.is_some() {
            self.unfinished.get_or_insert((id, Vec::new())).1.extend_from_slice(&bytes);
            let (first_id, whole) = self.unfinished.take_if(|_| !has_more)?;
            (id, bytes) = (first_id, Bytes::from(whole));
        }
        self.received += 1;
        Some(Incoming::Message { id, bytes })
    }

    fn split_frame(&mut self) -> Option<Bytes> {
        let input = &mut self.wire.input;
        while input.len() >= HEADER_BYTES && input.starts_with(b"AMQP") {
            input.advance(HEADER_BYTES);
        }
        let size = input.get(..HEADER_BYTES)?.get_u32() as usize;
        (input.len() >= size).then(|| input.split_to(size).freeze().split_off(HEADER_BYTES))
    }

    fn frame(&mut self, performative: u64, payload: &[u8], fields: impl FnOnce(&mut Writer<'_>)) {
        let fields = Writer::encode(|it| _ = it.described(performative).list(fields));
        let size = (HEADER_BYTES + fields.len() + payload.len()) as u32;
        let kind = [2, u8::from(performative == SASL_INIT), 0, 0];
        self.wire.put([&size.to_be_bytes(), &kind, &fields, payload]);
    }
}
