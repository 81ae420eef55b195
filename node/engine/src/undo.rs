//! Takes back what a command has written, for one that cannot check everything beforehand.

use std::borrow::Cow;
use std::ops::Range;

use tercet_model::{Error, Result};

use crate::context::Context;
use crate::table::{Rows, Table, TableMut};

/// Does `work`, and leaves no trace of it if it fails.
pub(crate) fn on_refusal<T>(
    cx: &mut Context<'_>,
    work: impl FnOnce(&mut Context<'_>) -> Result<T>,
) -> Result<T> {
    let mut journal =
        Journal { table: cx.table, overwritten: Vec::new(), payloads: Vec::new(), fault: None };
    let outcome = work(&mut Context {
        table: &mut journal,
        stamp: cx.stamp,
        effects: cx.effects,
        budget: cx.budget,
    });
    let Journal { table, overwritten, payloads, fault } = journal;
    if let Some(fault) = fault {
        return Err(fault);
    } else if outcome.is_ok() {
        for (index, is_kept) in payloads {
            if is_kept { table.keep_payload(index) } else { table.release_payload(index) }
        }
    } else {
        for (key, old) in overwritten.into_iter().rev() {
            match old {
                Some(old) => table.put(key, old),
                None => table.delete(key),
            }
        }
    }
    outcome
}

struct Journal<'a> {
    table: &'a mut dyn TableMut,
    overwritten: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Put off until the end, since a release is for good.
    payloads: Vec<(u64, bool)>,
    fault: Option<Error>,
}

impl Journal<'_> {
    fn remember(&mut self, key: &[u8]) {
        match self.table.get(key) {
            Ok(old) => self.overwritten.push((key.to_vec(), old.map(Cow::into_owned))),
            Err(fault) => self.fault = Some(fault),
        }
    }
}

impl Table for Journal<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        self.table.get(key)
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> Rows<'_> {
        self.table.scan(keys)
    }
}

impl TableMut for Journal<'_> {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.remember(&key);
        self.table.put(key, value);
    }

    fn insert(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.overwritten.push((key.clone(), None));
        self.table.insert(key, value);
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.remember(&key);
        self.table.delete(key);
    }

    fn keep_payload(&mut self, index: u64) {
        self.payloads.push((index, true));
    }

    fn release_payload(&mut self, index: u64) {
        self.payloads.push((index, false));
    }
}
