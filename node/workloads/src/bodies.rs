//! Incompressible payloads that cost nothing to make.

use std::sync::LazyLock;

use anyhow::{Result, ensure};

/// Several times the largest batch, so that no batch repeats itself.
const POOL_BYTES: usize = 4 << 20;
/// Enough of a random body to tell it from the others.
const FINGERPRINT_BYTES: usize = 8;

static POOL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut pool = vec![0; POOL_BYTES];
    rand::fill(&mut pool[..]);
    pool
});

/// Random bytes that depend on `number` alone, and differ from those of its neighbours.
pub(crate) fn random_bytes(number: u64, length: usize) -> &'static [u8] {
    let slot = number % (POOL_BYTES / length) as u64;
    &POOL[slot as usize * length..][..length]
}

/// The bodies of one partition's events. Within a process the sequence is always the same, so a
/// reader knows what must come next.
pub struct Bodies {
    pool: &'static [u8],
    /// The part of the pool that is left in this round; never less than one body.
    rest: &'static [u8],
    body_bytes: usize,
    taken: u64,
    allowed: u64,
}

impl Bodies {
    pub(crate) fn new(body_bytes: usize, allowed: u64) -> Self {
        let pool = &POOL[..POOL_BYTES - POOL_BYTES % body_bytes];
        Self { pool, rest: pool, body_bytes, taken: 0, allowed }
    }

    /// The size of each body.
    pub fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    /// How many may be sent now.
    pub fn remaining(&self) -> u64 {
        self.allowed - self.taken
    }

    /// Offers bodies to `try_add` one by one, until it declines one or none is left.
    #[inline]
    pub fn fill(&mut self, mut try_add: impl FnMut(&'static [u8]) -> bool) {
        while self.has_more() && try_add(self.peek()) {
            self.advance();
        }
    }

    /// Takes the next body, which a reader claims to have `received`.
    #[inline]
    pub(crate) fn check(&mut self, received: &[u8]) -> Result<()> {
        ensure!(
            received.len() == self.body_bytes
                && received[..FINGERPRINT_BYTES] == self.peek()[..FINGERPRINT_BYTES],
            "event {} of a partition is not the one that was sent",
            self.taken
        );
        self.advance();
        Ok(())
    }

    pub(crate) fn allow(&mut self, more: u64) {
        self.allowed += more;
    }

    #[inline]
    pub(crate) fn has_more(&self) -> bool {
        self.taken < self.allowed
    }

    pub(crate) fn taken(&self) -> u64 {
        self.taken
    }

    #[inline]
    fn peek(&self) -> &'static [u8] {
        &self.rest[..self.body_bytes]
    }

    #[inline]
    fn advance(&mut self) {
        self.taken += 1;
        self.rest = &self.rest[self.body_bytes..];
        if self.rest.is_empty() {
            self.rest = self.pool;
        }
    }
}
