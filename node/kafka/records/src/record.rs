//! One record, read where it lies.

use integer_encoding::VarInt;

use crate::Header;

type Checked<T> = Result<T, &'static str>;

const BROKEN: &str = "a record is cut short or has a false length";
/// Kafka's own reader refuses a longer one.
const MAX_VARINT_LEN: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Its offset, counted from the batch's.
    pub position: u32,
    /// Milliseconds since 1970, or -1.
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
    pub(crate) encoded: &'a [u8],
}

impl<'a> Record<'a> {
    /// Names may repeat.
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || pop_header(&mut rest).ok())
    }

    #[inline]
    pub(crate) fn pop(records: &mut &'a [u8], header: &Header) -> Checked<Self> {
        let whole = *records;
        let mut fields = pop_bytes(records)?.ok_or(BROKEN)?;
        let _attributes = fields.split_off_first().ok_or(BROKEN)?;
        let timestamp = header.timestamp(pop_long(&mut fields)?);
        let position = pop_count(&mut fields)?;
        let (key, value) = (pop_bytes(&mut fields)?, pop_bytes(&mut fields)?);
        let (header_count, headers) = (pop_count(&mut fields)?, fields);
        (0..header_count).try_for_each(|_| pop_header(&mut fields).map(drop))?;
        let encoded = &whole[..whole.len() - records.len()];
        let record = Self { position, timestamp, key, value, headers, encoded };
        fields.is_empty().then_some(record).ok_or(BROKEN)
    }
}

fn pop_header<'a>(rest: &mut &'a [u8]) -> Checked<(&'a str, Option<&'a [u8]>)> {
    let name = str::from_utf8(pop_bytes(rest)?.ok_or("a header has no name")?);
    Ok((name.map_err(|_| "a header's name is not UTF-8")?, pop_bytes(rest)?))
}

#[inline]
fn pop_bytes<'a>(rest: &mut &'a [u8]) -> Checked<Option<&'a [u8]>> {
    match pop_int(rest)? {
        -1 => Ok(None),
        len => {
            usize::try_from(len).ok().and_then(|len| rest.split_off(..len)).map(Some).ok_or(BROKEN)
        }
    }
}

#[inline]
fn pop_count(rest: &mut &[u8]) -> Checked<u32> {
    pop_int(rest)?.try_into().map_err(|_| BROKEN)
}

#[inline]
fn pop_int(rest: &mut &[u8]) -> Checked<i32> {
    let (before, number) = (rest.len(), pop_long(rest)?);
    number.try_into().ok().filter(|_| before - rest.len() <= MAX_VARINT_LEN).ok_or(BROKEN)
}

#[inline]
fn pop_long(rest: &mut &[u8]) -> Checked<i64> {
    let (number, len) = i64::decode_var(rest).ok_or(BROKEN)?;
    *rest = &rest[len..];
    Ok(number)
}
