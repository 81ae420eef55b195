//! A buffer that prost writes into, and that takes over large fields instead of copying them.

use std::collections::VecDeque;

use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut, Bytes, BytesMut};

/// A field of this size gets a frame of its own. Below it, a copy costs less than another frame.
pub const LARGE_FIELD: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Rope {
    pieces: VecDeque<Bytes>,
    tail: BytesMut,
}

impl Rope {
    /// Whether it holds enough to be worth sending before more is added.
    pub(crate) fn is_ripe(&self) -> bool {
        !self.pieces.is_empty() || self.tail.len() >= LARGE_FIELD
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.tail.is_empty()
    }

    pub(crate) fn pop(&mut self) -> Option<Bytes> {
        self.pieces.pop_front().or_else(|| self.take_tail())
    }

    fn take_tail(&mut self) -> Option<Bytes> {
        (!self.tail.is_empty()).then(|| self.tail.split().freeze())
    }
}

// SAFETY: the three methods that the trait's contract concerns are those of `tail`, unchanged.
#[expect(unsafe_code, reason = "`BufMut` is an unsafe trait")]
unsafe impl BufMut for Rope {
    fn remaining_mut(&self) -> usize {
        self.tail.remaining_mut()
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.tail.chunk_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has initialised `count` bytes of the chunk, which was `tail`'s.
        unsafe { self.tail.advance_mut(count) }
    }

    fn put_slice(&mut self, bytes: &[u8]) {
        self.tail.put_slice(bytes);
    }

    /// prost passes `Bytes` fields here, for which `copy_to_bytes` only counts a reference.
    fn put<T: Buf>(&mut self, mut field: T) {
        if field.remaining() < LARGE_FIELD {
            return self.tail.put(field);
        }
        let before = self.take_tail();
        self.pieces.extend(before.into_iter().chain([field.copy_to_bytes(field.remaining())]));
    }
}
