//! Numbered bodies, and the account of which have come back.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::bodies::random_bytes;

/// Enough for 12 days of microseconds.
const FIELD_BYTES: usize = 5;
/// A body opens with its number and its time. The rest is random.
const HEADER_BYTES: usize = 2 * FIELD_BYTES;

/// Issues bodies, and takes each back once. Its memory follows the span of those that are out.
pub struct Ledger {
    opened: Instant,
    body_bytes: usize,
    /// Used again as soon as the last body is dropped.
    buffer: RefCell<BytesMut>,
    account: RefCell<Account>,
}

#[derive(Default)]
struct Account {
    /// Every body before this one is back.
    first_out: u64,
    /// For that one and each later one.
    is_back: VecDeque<bool>,
    outstanding: u64,
}

/// What a body says about itself.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Counted from 0, in the order of issue.
    pub number: u64,
    pub issued: Instant,
}

impl Ledger {
    /// A ledger of bodies of this size: 10 bytes or more.
    pub fn new(body_bytes: usize) -> Self {
        assert!(body_bytes >= HEADER_BYTES, "a body of {body_bytes} bytes cannot be numbered");
        let (buffer, account) = Default::default();
        Self { opened: Instant::now(), body_bytes, buffer, account }
    }

    /// The size of each body.
    pub fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    /// How many were issued and have not come back.
    pub fn outstanding(&self) -> u64 {
        self.account.borrow().outstanding
    }

    /// The next body.
    pub fn issue(&self) -> Bytes {
        let (mut account, mut buffer) = (self.account.borrow_mut(), self.buffer.borrow_mut());
        let number = account.first_out + account.is_back.len() as u64;
        account.is_back.push_back(false);
        account.outstanding += 1;

        buffer.reserve(self.body_bytes);
        buffer.put_uint(number, FIELD_BYTES);
        buffer.put_uint(self.opened.elapsed().as_micros() as u64, FIELD_BYTES);
        buffer.put_slice(self.filling(number));
        buffer.split().freeze()
    }

    /// Takes a body back. Fails unless it is whole, and was out.
    pub fn redeem(&self, mut body: &[u8]) -> Result<Entry> {
        ensure!(body.len() == self.body_bytes, "a message came back with {} bytes", body.len());
        let (number, issued_us) = (body.get_uint(FIELD_BYTES), body.get_uint(FIELD_BYTES));
        ensure!(body == self.filling(number), "message {number} came back changed");

        let mut account = self.account.borrow_mut();
        let twice = || format!("message {number} was received twice");
        let position = number.checked_sub(account.first_out).with_context(twice)?;
        let is_back = account.is_back.get_mut(position as usize);
        let is_back = is_back.with_context(|| format!("message {number} was never sent"))?;
        ensure!(!std::mem::replace(is_back, true), twice());
        account.outstanding -= 1;
        while account.is_back.pop_front_if(|is_back| *is_back).is_some() {
            account.first_out += 1;
        }
        Ok(Entry { number, issued: self.opened + Duration::from_micros(issued_us) })
    }

    fn filling(&self, number: u64) -> &'static [u8] {
        &random_bytes(number, self.body_bytes)[HEADER_BYTES..]
    }
}
