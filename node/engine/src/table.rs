//! The rows that the engine works on, and typed access to them.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;

use minicbor::{Decode, Encode};
use tercet_model::{Error, ErrorKind, Result};

/// Keys and values, in the order of the keys.
pub type Rows<'a> = Box<dyn Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + 'a>;

pub trait Table {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>>;
    fn scan(&self, keys: Range<Vec<u8>>) -> Rows<'_>;
}

pub trait TableMut: Table {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>);
    /// Puts a row that is known to be absent. If it is soon deleted, it need never be stored.
    fn insert(&mut self, key: Vec<u8>, value: Vec<u8>);
    fn delete(&mut self, key: Vec<u8>);
    /// Keeps the payload of the entry being applied, which has `index`, until it is released.
    fn keep_payload(&mut self, index: u64);
    fn release_payload(&mut self, index: u64);
}

/// The stored form of a command, reply or row.
pub fn encode(value: &impl Encode<()>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    minicbor::encode(value, &mut bytes).expect("writing to a vector cannot fail");
    bytes
}

pub fn decode<'a, T: Decode<'a, ()>>(bytes: &'a [u8]) -> Result<T> {
    minicbor::decode(bytes).map_err(|error| {
        let message = format!("a record is damaged or comes from a later version: {error}");
        Error::new(ErrorKind::StorageFault, message)
    })
}

/// The key of a row that holds a `T`, or a prefix of such keys.
pub(crate) struct Key<T> {
    bytes: Vec<u8>,
    row: PhantomData<T>,
}

impl<T> Key<T> {
    pub(crate) fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { bytes, row: PhantomData }
    }

    pub(crate) fn tagged(tag: u8) -> Self {
        let mut bytes = Vec::with_capacity(48);
        bytes.push(tag);
        Self::from_bytes(bytes)
    }

    pub(crate) fn and(mut self, part: impl AsRef<[u8]>) -> Self {
        self.bytes.extend_from_slice(part.as_ref());
        self
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// All keys that start with this one.
    pub(crate) fn range(self) -> Range<Vec<u8>> {
        let last = self.bytes.iter().rposition(|&byte| byte < u8::MAX).expect("no tag is 255");
        let mut end = self.bytes[..=last].to_vec();
        end[last] += 1;
        self.bytes..end
    }

    pub(crate) fn delete(self, table: &mut dyn TableMut) {
        table.delete(self.bytes);
    }
}

impl<T: Encode<()> + for<'a> Decode<'a, ()>> Key<T> {
    pub(crate) fn get(&self, table: &dyn Table) -> Result<Option<T>> {
        table.get(&self.bytes)?.as_deref().map(decode).transpose()
    }

    pub(crate) fn put(self, table: &mut dyn TableMut, row: &T) {
        table.put(self.bytes, encode(row));
    }

    /// For a row that is known to be absent.
    pub(crate) fn insert(self, table: &mut dyn TableMut, row: &T) {
        table.insert(self.bytes, encode(row));
    }

    /// The rows whose keys start with this one.
    pub(crate) fn scan(self, table: &dyn Table) -> impl Iterator<Item = Result<(Self, T)>> {
        self.scan_from(table, [])
    }

    /// The same, from the key that continues with `start`.
    pub(crate) fn scan_from(
        self,
        table: &dyn Table,
        start: impl AsRef<[u8]>,
    ) -> impl Iterator<Item = Result<(Self, T)>> {
        let mut keys = self.range();
        keys.start.extend_from_slice(start.as_ref());
        Self::scan_keys(table, keys)
    }

    /// The rows whose keys continue with a number in `numbers`.
    pub(crate) fn scan_numbers(
        self,
        table: &dyn Table,
        numbers: Range<u64>,
    ) -> impl Iterator<Item = Result<(Self, T)>> {
        let key = |number: u64| [&self.bytes[..], &number.to_be_bytes()].concat();
        Self::scan_keys(table, key(numbers.start)..key(numbers.end.max(numbers.start)))
    }

    fn scan_keys(
        table: &dyn Table,
        keys: Range<Vec<u8>>,
    ) -> impl Iterator<Item = Result<(Self, T)>> {
        table
            .scan(keys)
            .map(|row| row.and_then(|(key, row)| Ok((Self::from_bytes(key), decode(&row)?))))
    }
}
