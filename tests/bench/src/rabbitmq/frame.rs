//! As much of AMQP 0-9-1's framing as sending and receiving take.

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};

/// A frame's type, channel and length.
const HEADER_BYTES: usize = 7;
const END: u8 = 0xce;

pub(super) const METHOD: u8 = 1;
pub(super) const CONTENT_HEADER: u8 = 2;
pub(super) const BODY: u8 = 3;

/// A class and a method of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Method(pub(super) u16, pub(super) u16);

impl Method {
    pub(super) const CONNECTION_START: Self = Self(10, 10);
    pub(super) const CONNECTION_TUNE: Self = Self(10, 30);
    pub(super) const CONNECTION_OPEN: Self = Self(10, 40);
    pub(super) const CHANNEL_OPEN: Self = Self(20, 10);
    pub(super) const CHANNEL_CLOSE: Self = Self(20, 40);
    pub(super) const QUEUE_DECLARE: Self = Self(50, 10);
    pub(super) const QUEUE_DELETE: Self = Self(50, 40);
    pub(super) const BASIC_QOS: Self = Self(60, 10);
    pub(super) const BASIC_CONSUME: Self = Self(60, 20);
    pub(super) const BASIC_CANCEL: Self = Self(60, 30);
    pub(super) const BASIC_PUBLISH: Self = Self(60, 40);
    pub(super) const BASIC_DELIVER: Self = Self(60, 60);
    pub(super) const BASIC_ACK: Self = Self(60, 80);
    pub(super) const CONFIRM_SELECT: Self = Self(85, 10);

    /// The method that answers this one.
    pub(super) fn ok(self) -> Self {
        Self(self.0, self.1 + 1)
    }

    /// The bytes that open its frame's payload.
    pub(super) fn id(self) -> [u8; 4] {
        (u32::from(self.0) << 16 | u32::from(self.1)).to_be_bytes()
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Frame {
    pub(super) kind: u8,
    pub(super) payload: Bytes,
}

impl Frame {
    /// Takes the first frame off `input`, if all of it has arrived.
    #[inline]
    pub(super) fn take(input: &mut BytesMut) -> Result<Option<Self>> {
        let Some(&[kind, _, _, length @ ..]) = input.first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(length) as usize;
        let Some(&end) = input.get(HEADER_BYTES + length) else { return Ok(None) };
        ensure!(end == END, "RabbitMQ sent a frame without an end");
        input.advance(HEADER_BYTES);
        let payload = input.split_to(length).freeze();
        input.advance(1);
        Ok(Some(Self { kind, payload }))
    }

    /// Appends a frame whose payload is the `parts` together.
    #[inline]
    pub(super) fn put(output: &mut BytesMut, kind: u8, channel: u16, parts: &[&[u8]]) {
        output.put_u8(kind);
        output.put_u16(channel);
        output.put_u32(parts.iter().map(|part| part.len() as u32).sum());
        parts.iter().for_each(|part| output.put_slice(part));
        output.put_u8(END);
    }
}

pub(super) fn short_string(text: &str) -> Vec<u8> {
    let length = u8::try_from(text.len()).expect("our names are short");
    [&[length], text.as_bytes()].concat()
}

/// Also the form of a table, whose fields are the `bytes`.
pub(super) fn long_string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let mut wire = BytesMut::new();
        Frame::put(&mut wire, METHOD, 1, &[&Method::CHANNEL_OPEN.id(), &short_string("")]);
        assert_eq!(wire[..], *b"\x01\0\x01\0\0\0\x05\0\x14\0\x0a\0\xce");
        Frame::put(&mut wire, BODY, 1, &[&[END; 2]]);

        let (mut input, mut frames) = (BytesMut::new(), Vec::new());
        for byte in wire {
            input.extend([byte]);
            frames.extend(Frame::take(&mut input).unwrap());
        }
        let frame = |kind, payload| Frame { kind, payload: Bytes::from_static(payload) };
        assert_eq!(frames, [frame(METHOD, b"\0\x14\0\x0a\0"), frame(BODY, &[END; 2])]);
        assert!(input.is_empty());
    }
}
