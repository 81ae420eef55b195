//! A snapshot's chunk as a backup stores it.

use std::io;

use bytes::Bytes;
use minicbor::bytes::ByteSlice;
use minicbor::{CborLen, Decode, Encode};

use crate::codec::{damaged, decode};
use crate::segment::Payload;
use crate::snapshot::Chunk;

#[derive(Encode, Decode, CborLen)]
struct Stored<'a> {
    #[n(0)]
    live: Vec<u64>,
    /// Each with its index and its checksum.
    #[b(1)]
    payloads: Vec<(u64, u32, &'a ByteSlice)>,
    #[b(2)]
    rows: Vec<(&'a ByteSlice, &'a ByteSlice)>,
}

impl Chunk {
    pub fn to_bytes(&self) -> Bytes {
        let payloads = self.payloads.iter();
        let stored = Stored {
            live: self.live.clone(),
            payloads: payloads
                .map(|(at, it)| (*at, it.checksum(), it.bytes()[..].into()))
                .collect(),
            rows: self.rows.iter().map(|(key, value)| (key[..].into(), value[..].into())).collect(),
        };
        let mut bytes = Vec::with_capacity(minicbor::len(&stored));
        minicbor::encode(&stored, &mut bytes).expect("writing to a vector cannot fail");
        bytes.into()
    }

    /// Checks the payloads, and does not copy them.
    pub fn from_bytes(bytes: &Bytes) -> io::Result<Self> {
        let Stored { live, payloads, rows } = decode(bytes)?;
        let verify = |(index, checksum, content): (u64, u32, &ByteSlice)| {
            let payload = Payload::verified(bytes.slice_ref(content), checksum);
            Ok((index, payload.ok_or_else(|| damaged(format!("payload {index} is damaged")))?))
        };
        Ok(Self {
            live,
            payloads: payloads.into_iter().map(verify).collect::<io::Result<_>>()?,
            rows: rows.into_iter().map(|(key, value)| (key.to_vec(), value.to_vec())).collect(),
        })
    }
}
