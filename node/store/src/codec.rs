//! CBOR, in which everything but payloads and fixed headers is stored.

use std::fmt::Display;
use std::io;

use minicbor::{Decode, Encode};

pub(crate) fn encode(value: &impl Encode<()>) -> Vec<u8> {
    minicbor::to_vec(value).expect("writing to a vector cannot fail")
}

pub(crate) fn decode<'a, T: Decode<'a, ()>>(bytes: &'a [u8]) -> io::Result<T> {
    // It has passed a checksum, so it is as it was written.
    minicbor::decode(bytes)
        .map_err(|error| too_new(format_args!("a record is unreadable: {error}")))
}

/// The error for stored data that is not what was written.
pub(crate) fn damaged(what: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

/// Whether `error` says that stored data is not what was written. Trying again will not help.
pub fn is_damage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}

/// The error for stored data that is intact, and that only a later version can read.
pub(crate) fn too_new(what: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, what.to_string())
}

/// `Bytes` as a CBOR byte string. Decoding copies, so the value pins no larger buffer.
pub(crate) mod shared_bytes {
    use bytes::Bytes;
    use minicbor::encode::{Error, Write};
    use minicbor::{Decoder, Encoder};

    pub(crate) fn encode<C, W: Write>(
        bytes: &Bytes,
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), Error<W::Error>> {
        encoder.bytes(bytes)?.ok()
    }

    pub(crate) fn decode<C>(
        decoder: &mut Decoder<'_>,
        _: &mut C,
    ) -> Result<Bytes, minicbor::decode::Error> {
        decoder.bytes().map(Bytes::copy_from_slice)
    }
}
