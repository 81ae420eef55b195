//! Where a call comes from, and the audit log of changes and refusals.
//!
//! Records are `tracing` events with the target [`TARGET`].
//!
//! # Invariants
//!
//! - A record never holds a key or a token.
//! - Every change is recorded. Refusals are limited by the second, and the next one that is recorded
//!   says how many were left out.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub const TARGET: &str = "audit";

/// Strangers can cause refusals, and must not be able to fill the disk with them.
const MAX_REFUSALS_PER_SECOND: u32 = 20;
const MAX_TEXT_CHARS: usize = 600;

/// The other end of a connection.
#[derive(Debug, Default)]
pub struct Origin {
    /// That of the client itself, if a trusted proxy has told it.
    pub address: Option<SocketAddr>,
    pub is_encrypted: bool,
    is_loopback: bool,
    is_authenticated: AtomicBool,
}

impl Origin {
    pub fn new(address: SocketAddr) -> Self {
        let is_loopback = address.ip().to_canonical().is_loopback();
        Self { address: Some(address), is_loopback, ..Self::default() }
    }

    /// The `client` of which this proxy tells. Another machine's loopback is not this one's.
    pub fn passing_on(self, client: SocketAddr) -> Self {
        let client = Self::new(client);
        Self { is_loopback: self.is_loopback && client.is_loopback, ..client }
    }

    /// Whether the connection has never left this machine.
    pub fn is_loopback(&self) -> bool {
        self.is_loopback
    }

    /// Lets the connection outlive the time that strangers are given.
    pub fn note_authenticated(&self) {
        self.is_authenticated.store(true, Ordering::Relaxed);
    }

    pub fn is_authenticated(&self) -> bool {
        self.is_authenticated.load(Ordering::Relaxed)
    }
}

/// Something that a caller has tried to do.
pub struct Attempt<'a> {
    pub origin: &'a Origin,
    /// The policy or the subject that the caller has proven to be.
    pub who: &'a str,
    pub operation: &'a str,
    pub resource: &'a str,
}

impl<'a> Attempt<'a> {
    /// One by a caller that is not known yet.
    pub fn by_stranger(origin: &'a Origin, operation: &'a str) -> Self {
        Self { origin, who: "", operation, resource: "" }
    }

    /// Records a change of settings or keys, with what came of it.
    pub fn changed(&self, detail: &str, outcome: &str) {
        let Self { who, operation, resource, .. } = *self;
        let (from, detail, outcome) = (self.from(), brief(detail), brief(outcome));
        let who = brief(who);
        tracing::info!(target: TARGET, from, who, operation, resource, detail, outcome, "change");
    }

    /// Records that access was refused.
    pub fn refused(&self, why: &str) {
        static REFUSALS: Mutex<Option<Second>> = Mutex::new(None);
        let Some(left_out) = REFUSALS.lock().get_or_insert_with(Second::new).admit() else {
            return;
        };
        let (from, operation, left_out) = (self.from(), self.operation, Some(left_out));
        let (who, resource, why) = (brief(self.who), brief(self.resource), brief(why));
        let left_out = left_out.filter(|&count| count > 0);
        tracing::info!(target: TARGET, from, who, operation, resource, why, left_out, "refusal");
    }

    fn from(&self) -> String {
        self.origin.address.map(|address| address.to_string()).unwrap_or_default()
    }
}

fn brief(text: &str) -> &str {
    text.char_indices().nth(MAX_TEXT_CHARS).map_or(text, |(end, _)| &text[..end])
}

struct Second {
    began: Instant,
    recorded: u32,
    left_out: u64,
}

impl Second {
    fn new() -> Self {
        Self { began: Instant::now(), recorded: 0, left_out: 0 }
    }

    /// If one more may be recorded, how many were left out before it.
    fn admit(&mut self) -> Option<u64> {
        if self.began.elapsed() >= Duration::from_secs(1) {
            (self.began, self.recorded) = (Instant::now(), 0);
        }
        if self.recorded == MAX_REFUSALS_PER_SECOND {
            self.left_out += 1;
            return None;
        }
        self.recorded += 1;
        Some(std::mem::take(&mut self.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_is_on_this_machine_only_if_its_proxy_is_too() {
        let [here, there] = ["127.0.0.1:1", "10.0.0.1:1"].map(|it| it.parse().unwrap());
        let ways = [(here, here), (here, there), (there, here)];
        let is_here =
            ways.map(|(proxy, client)| Origin::new(proxy).passing_on(client).is_loopback());
        assert_eq!(is_here, [true, false, false]);
    }

    #[test]
    fn a_flood_is_cut_off_and_the_next_record_says_by_how_much() {
        let far_ahead = Instant::now() + Duration::from_hours(1);
        let mut second = Second { began: far_ahead, ..Second::new() };
        assert_eq!((0..100).filter_map(|_| second.admit()).count(), 20);
        second.began = Instant::now() - Duration::from_secs(1);
        assert_eq!([second.admit(), second.admit()], [Some(80), Some(0)]);
    }
}
