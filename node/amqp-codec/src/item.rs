//! One encoded value, read in place.

use crate::code::*;

/// How deep lists, maps and arrays may lie within each other.
pub const MAX_DEPTH: u32 = 64;
/// Nulls and booleans in an array may take no bytes, so a few could stand for billions.
const MAX_WEIGHTLESS: usize = 256;

/// Why bytes are not AMQP.
pub type Flaw = &'static str;

const CUT_SHORT: Flaw = "a value is cut short";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    /// Encoded; empty if it has none.
    pub(crate) descriptor: &'a [u8],
    pub(crate) code: u8,
    /// All that follows the code.
    pub(crate) data: &'a [u8],
}

impl<'a> Item<'a> {
    pub const NULL: Item<'static> = Item { descriptor: &[], code: NULL, data: &[] };

    /// Removes the first value from `input`, and checks all of it.
    pub fn read(input: &mut &'a [u8]) -> Result<Self, Flaw> {
        let item = Self::split_off(input)?;
        item.check(MAX_DEPTH).map(|()| item)
    }

    /// The first value in bytes that have been [read](Self::read) before, or else null.
    pub fn of(mut checked: &'a [u8]) -> Self {
        Self::split_off(&mut checked).unwrap_or(Item::NULL)
    }

    #[inline]
    pub(crate) fn split_off(input: &mut &'a [u8]) -> Result<Self, Flaw> {
        let (descriptor, code) = constructor(input)?;
        Ok(Self { descriptor, code, data: data(code, input)? })
    }

    fn check(self, depth: u32) -> Result<(), Flaw> {
        match self.code {
            STRING_8 | STRING | SYMBOL_8 | SYMBOL => {
                self.text().map(drop).ok_or("a text is not UTF-8")
            }
            LIST_8 | LIST | MAP_8 | MAP | ARRAY_8 | ARRAY => {
                let depth = depth.checked_sub(1).ok_or("values are nested more than 64 deep")?;
                let mut members = self.members()?;
                if self.is_map() && members.left % 2 == 1 {
                    return Err("a map has a key without a value");
                } else if members.left > members.rest.len().max(MAX_WEIGHTLESS) {
                    return Err("a list, map or array claims more values than it has bytes");
                }
                while let Some(member) = members.try_next()? {
                    member.check(depth)?;
                }
                members
                    .rest
                    .is_empty()
                    .then_some(())
                    .ok_or("a list, map or array has bytes to spare")
            }
            NULL..=LIST_0
            | UBYTE..=BOOL
            | USHORT
            | SHORT
            | UINT..=DECIMAL_32
            | ULONG..=DECIMAL_64
            | DECIMAL_128
            | UUID
            | BINARY_8
            | BINARY => Ok(()),
            _ => Err("a value has an unknown type"),
        }
    }

    pub fn is_null(self) -> bool {
        self.code == NULL
    }

    pub fn is_list(self) -> bool {
        matches!(self.code, LIST_0 | LIST_8 | LIST)
    }

    pub fn is_map(self) -> bool {
        matches!(self.code, MAP_8 | MAP)
    }

    /// A number or a symbol that says what the value means, or else null.
    pub fn descriptor(self) -> Self {
        Self::of(self.descriptor)
    }

    /// The number of its descriptor, which may be given as the symbol that `names` has for it.
    pub fn described_as(self, names: &[(u64, &str)]) -> Option<u64> {
        let descriptor = self.descriptor();
        descriptor
            .number()
            .or_else(|| Some(names.iter().find(|it| Some(it.1) == descriptor.text())?.0))
    }

    pub fn bare(self) -> Self {
        Self { descriptor: &[], ..self }
    }

    pub fn flag(self) -> Option<bool> {
        match self.code {
            TRUE | FALSE => Some(self.code == TRUE),
            BOOL => Some(self.data != [0]),
            _ => None,
        }
    }

    /// An integer of any width or a timestamp, if it fits. Clients differ in which they send.
    #[inline]
    pub fn number<T: TryFrom<i128>>(self) -> Option<T> {
        let unsigned = || self.data.iter().fold(0, |number, &byte| number << 8 | i128::from(byte));
        let number = match self.code {
            UINT_0 | ULONG_0 | UBYTE | UINT_8 | ULONG_8 | USHORT | UINT | ULONG => unsigned(),
            BYTE | INT_8 | LONG_8 | SHORT | INT | LONG | TIMESTAMP => {
                let unused_bits = 128 - 8 * self.data.len();
                unsigned() << unused_bits >> unused_bits
            }
            _ => return None,
        };
        number.try_into().ok()
    }

    pub fn uuid(self) -> Option<u128> {
        Some(u128::from_be_bytes(self.data.try_into().ok().filter(|_| self.code == UUID)?))
    }

    /// Those of a binary, a string or a symbol.
    #[inline]
    pub fn bytes(self) -> Option<&'a [u8]> {
        match self.code >> 4 {
            0xa => self.data.get(1..),
            0xb => self.data.get(4..),
            _ => None,
        }
    }

    /// The same, if they are UTF-8.
    #[inline]
    pub fn text(self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// Those of a list or an array, or a map's keys and values in turn. Anything else has none.
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        let mut members = self.members().unwrap_or_default();
        std::iter::from_fn(move || members.try_next().ok()?)
    }

    /// For a field that holds one value or an array of them.
    pub fn one_or_many(self) -> impl Iterator<Item = Self> {
        let one = Some(self).filter(|it| it.code < LIST_8 && !it.is_null());
        one.into_iter().chain(self.items())
    }

    /// The first of a list's items. Those that it lacks are null.
    pub fn fields<const N: usize>(self) -> [Self; N] {
        let mut items = self.items();
        std::array::from_fn(|_| items.next().unwrap_or(Item::NULL))
    }

    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let mut items = if self.is_map() { self } else { Item::NULL }.items();
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    /// The value of a map's entry.
    pub fn find(self, key: &str) -> Option<Self> {
        self.entries()
            .find(|(name, _)| name.bytes() == Some(key.as_bytes()))
            .map(|(_, value)| value)
    }

    /// The same, or else null.
    pub fn get(self, key: &str) -> Self {
        self.find(key).unwrap_or(Item::NULL)
    }

    fn members(self) -> Result<Members<'a>, Flaw> {
        let width = match self.code {
            LIST_8 | MAP_8 | ARRAY_8 => 1,
            LIST | MAP | ARRAY => 4,
            _ => return Ok(Members::default()),
        };
        let mut rest = self.data.get(width..).ok_or(CUT_SHORT)?;
        let left = length(rest.split_off(..width).ok_or(CUT_SHORT)?);
        // Some clients leave the type out of an empty array.
        let has_type = self.code >= ARRAY_8 && (left > 0 || !rest.is_empty());
        let shared = has_type.then(|| constructor(&mut rest)).transpose()?;
        Ok(Members { left, shared, rest })
    }
}

#[derive(Clone, Default)]
struct Members<'a> {
    left: usize,
    /// The descriptor and code of all in an array.
    shared: Option<(&'a [u8], u8)>,
    rest: &'a [u8],
}

impl<'a> Members<'a> {
    #[inline]
    fn try_next(&mut self) -> Result<Option<Item<'a>>, Flaw> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let (descriptor, code) = self.shared.map_or_else(|| constructor(&mut self.rest), Ok)?;
        Ok(Some(Item { descriptor, code, data: data(code, &mut self.rest)? }))
    }
}

#[inline]
fn constructor<'a>(input: &mut &'a [u8]) -> Result<(&'a [u8], u8), Flaw> {
    let next = |input: &mut &[u8]| input.split_off_first().copied().ok_or(CUT_SHORT);
    let code = next(input)?;
    if code != DESCRIBED {
        return Ok((&[], code));
    }
    let start = *input;
    match next(input)? {
        code @ (ULONG_0 | ULONG_8 | ULONG | SYMBOL_8 | SYMBOL | STRING_8) => data(code, input)?,
        _ => return Err("a descriptor is neither a number nor a symbol"),
    };
    Ok((&start[..start.len() - input.len()], next(input)?))
}

#[inline]
fn data<'a>(code: u8, input: &mut &'a [u8]) -> Result<&'a [u8], Flaw> {
    let prefixed = |width| input.get(..width).map(|prefix| width + length(prefix)).ok_or(CUT_SHORT);
    let len = match code >> 4 {
        4 => 0,
        fixed @ 5..=9 => 1 << (fixed - 5),
        0xa | 0xc | 0xe => prefixed(1)?,
        0xb | 0xd | 0xf => prefixed(4)?,
        _ => return Err("a value has an unknown type"),
    };
    input.split_off(..len).ok_or(CUT_SHORT)
}

fn length(big_endian: &[u8]) -> usize {
    big_endian.iter().fold(0, |len, &byte| len << 8 | usize::from(byte))
}
