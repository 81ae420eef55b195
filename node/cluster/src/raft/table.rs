//! The store's rows, as the engine wants them.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use tercet_engine::{Rows, Table, TableMut};
use tercet_model::{Error, ErrorKind, Result};
use tercet_store::{Transaction, View};

pub(crate) struct Reader<'a>(pub View<'a>);

pub(crate) struct Writer<'a, 'b>(pub &'a mut Transaction<'b>);

fn fault(error: io::Error) -> Error {
    Error::new(ErrorKind::StorageFault, format!("cannot read the state: {error}"))
}

fn scan(view: View<'_>, keys: Range<Vec<u8>>) -> Rows<'_> {
    Box::new(view.scan(keys).map(|row| row.map_err(fault)))
}

impl Table for Reader<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        self.0.get(key).map_err(fault)
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> Rows<'_> {
        scan(self.0, keys)
    }
}

impl Table for Writer<'_, '_> {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        self.0.view().get(key).map_err(fault)
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> Rows<'_> {
        scan(self.0.view(), keys)
    }
}

impl TableMut for Writer<'_, '_> {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.0.put(key, value);
    }

    fn insert(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.0.insert(key, value);
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.0.delete(key);
    }

    fn keep_payload(&mut self, index: u64) {
        self.0.keep_payload(index);
    }

    fn release_payload(&mut self, index: u64) {
        self.0.release_payload(index);
    }
}
