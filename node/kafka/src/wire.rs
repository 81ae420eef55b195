//! Decodes requests and encodes answers.

use std::ops::Range;

use anyhow::anyhow;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::Hangup;

/// How much of a request may be numbers and lengths, as opposed to names and batches. Decoded, they take
/// up to a hundred times as much.
const MAX_STRUCTURE_BYTES: usize = 512 << 10;
/// It is only ever shown.
const MAX_CLIENT_ID_CHARS: usize = 256;

/// An answer without its length, in pieces.
pub(crate) type Answer = Vec<Bytes>;

#[derive(Clone)]
pub(crate) struct Request {
    pub key: ApiKey,
    pub version: i16,
    pub client_id: String,
    /// Of the whole frame.
    pub len: usize,
    correlation_id: i32,
    body: Bytes,
}

impl Request {
    pub(crate) fn read(frame: Bytes) -> Result<Self, Hangup> {
        let mut start = &frame[..];
        let (key, version) = (start.try_get_i16()?, start.try_get_i16()?);
        let key = ApiKey::try_from(key).map_err(|()| anyhow!("there is no request {key}"))?;
        let (len, mut rest) = (frame.len(), Bounded::new(frame));
        let header = RequestHeader::decode(&mut rest, key.request_header_version(version))?;
        let client_id = header.client_id.as_deref().unwrap_or_default().chars();
        let client_id = client_id.filter(|it| !it.is_control()).take(MAX_CLIENT_ID_CHARS).collect();
        Ok(Self {
            key,
            version,
            client_id,
            len,
            correlation_id: header.correlation_id,
            body: rest.bytes,
        })
    }

    pub(crate) fn decode<Body: Decodable>(&mut self) -> Result<Body, Hangup> {
        decode(std::mem::take(&mut self.body), self.version)
    }

    /// What precedes the body of the answer.
    pub(crate) fn answer_header(&self) -> Result<BytesMut, Hangup> {
        let (header, mut bytes) = (ResponseHeader::default(), BytesMut::new());
        let version = self.key.response_header_version(self.version);
        header.with_correlation_id(self.correlation_id).encode(&mut bytes, version)?;
        Ok(bytes)
    }

    pub(crate) fn answer(&self, body: &impl Encodable) -> Result<Answer, Hangup> {
        let mut bytes = self.answer_header()?;
        body.encode(&mut bytes, self.version)?;
        Ok(vec![bytes.freeze()])
    }
}

pub(crate) fn decode<Body: Decodable>(bytes: Bytes, version: i16) -> Result<Body, Hangup> {
    Body::decode(&mut Bounded::new(bytes), version)
}

/// Puts the length before an answer, and joins its small pieces.
pub(crate) fn frame(answer: Answer) -> Vec<Bytes> {
    const WORTH_A_COPY: usize = 16 << 10;
    let (mut pieces, mut joined) = (Vec::new(), BytesMut::new());
    joined.put_u32(answer.iter().map(Bytes::len).sum::<usize>() as u32);
    for piece in answer {
        if piece.len() <= WORTH_A_COPY {
            joined.put(piece);
        } else {
            pieces.extend([joined.split().freeze(), piece]);
        }
    }
    pieces.push(joined.freeze());
    pieces
}

/// Seems to end once [`MAX_STRUCTURE_BYTES`] have been read as numbers. The decoder believes no array to
/// be longer than what remains.
struct Bounded {
    bytes: Bytes,
    structure_left: usize,
}

impl Bounded {
    fn new(bytes: Bytes) -> Self {
        Self { bytes, structure_left: MAX_STRUCTURE_BYTES }
    }
}

impl Buf for Bounded {
    fn remaining(&self) -> usize {
        self.bytes.len().min(self.structure_left)
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.structure_left -= count;
        self.bytes.advance(count);
    }
}

impl ByteBuf for Bounded {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.peek_bytes(range)
    }

    fn get_bytes(&mut self, len: usize) -> Bytes {
        self.bytes.get_bytes(len)
    }

    fn try_get_bytes(&mut self, len: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.bytes.try_get_bytes(len)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::{MetadataRequest, ProduceRequest};

    use super::*;

    #[test]
    fn a_request_may_be_large_in_batches_but_not_in_parts() {
        let mut produce =
            vec![0xff, 0xff, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, b'a', 0, 0, 0, 1, 0, 0, 0, 0];
        produce.put_u32(4 << 20);
        produce.put_bytes(0, 4 << 20);
        let produce: ProduceRequest = decode(produce.into(), 3).unwrap();
        assert_eq!(
            produce.topic_data[0].partition_data[0].records.as_ref().unwrap().len(),
            4 << 20
        );

        let empty_names = |count: usize| {
            let body = [&(count as u32).to_be_bytes()[..], &vec![0; 2 * count]].concat();
            decode::<MetadataRequest>(body.into(), 1).map(|it| it.topics.unwrap().len()).ok()
        };
        assert_eq!([10_000, 300_000, 8_000_000].map(empty_names), [Some(10_000), None, None]);
    }
}
