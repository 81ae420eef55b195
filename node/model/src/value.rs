use bytes::Bytes;
use minicbor::{Decode, Encode};

/// The value of a property.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Value {
    /// Present, but without a value.
    #[n(0)]
    Null,
    /// Text.
    #[n(1)]
    String(#[n(0)] String),
    /// A signed integer.
    #[n(2)]
    Int(#[n(0)] i64),
    /// An unsigned integer.
    #[n(3)]
    Uint(#[n(0)] u64),
    /// A floating-point number.
    #[n(4)]
    Double(#[n(0)] f64),
    /// True or false.
    #[n(5)]
    Bool(#[n(0)] bool),
    /// Binary data.
    #[n(6)]
    Bytes(#[cbor(n(0), with = "shared_bytes")] Bytes),
    /// Milliseconds since 1970-01-01T00:00:00Z.
    #[n(7)]
    Timestamp(#[n(0)] i64),
}

impl Value {
    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => size_of::<u64>(),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    &str => String, String => String, i32 => Int, i64 => Int, u32 => Uint, u64 => Uint,
    f64 => Double, bool => Bool, Bytes => Bytes, Vec<u8> => Bytes
);

mod shared_bytes {
    use bytes::Bytes;
    use minicbor::encode::{Error, Write};
    use minicbor::{Decoder, Encoder};

    pub(super) fn encode<C, W: Write>(
        bytes: &Bytes,
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), Error<W::Error>> {
        encoder.bytes(bytes)?.ok()
    }

    pub(super) fn decode<C>(
        decoder: &mut Decoder<'_>,
        _: &mut C,
    ) -> Result<Bytes, minicbor::decode::Error> {
        decoder.bytes().map(Bytes::copy_from_slice)
    }
}
