//! The fields of a Protocol Buffers message, borrowed from it. prost's decoder would allocate.

use bytes::Buf;
use prost::encoding::{self, WireType};

pub(super) type Checked<T> = std::result::Result<T, &'static str>;

const BROKEN: &str = "a field is cut short or is not Protocol Buffers";
pub(super) const WRONG_TYPE: &str = "a field has the wrong type";

pub(super) enum Field<'a> {
    Delimited(&'a [u8]),
    Varint(u64),
    Fixed32,
    Fixed64(u64),
}

#[inline]
pub(super) fn next_field<'a>(message: &mut &'a [u8]) -> Checked<(u32, Field<'a>)> {
    let (number, wire_type) = encoding::decode_key(message).map_err(|_| BROKEN)?;
    let field = match wire_type {
        WireType::LengthDelimited => {
            let len = prost::decode_length_delimiter(&mut *message).map_err(|_| BROKEN)?;
            Field::Delimited(message.split_off(..len).ok_or(BROKEN)?)
        }
        // Groups nest, and readers differ in how deep they follow them.
        WireType::StartGroup | WireType::EndGroup => return Err(WRONG_TYPE),
        WireType::Varint => Field::Varint(encoding::decode_varint(message).map_err(|_| BROKEN)?),
        WireType::ThirtyTwoBit => message.split_off(..4).map(|_| Field::Fixed32).ok_or(BROKEN)?,
        WireType::SixtyFourBit => Field::Fixed64(message.try_get_u64_le().map_err(|_| BROKEN)?),
    };
    Ok((number, field))
}
