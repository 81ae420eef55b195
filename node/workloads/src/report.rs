//! What a run measured.

use std::cell::RefCell;
use std::fmt;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// The figures of one run. Bytes are those of the bodies, and a megabyte is 1,000,000 of them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Report {
    pub messages: u64,
    pub seconds: f64,
    pub messages_per_second: f64,
    pub megabytes_per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:.0} messages/s, {:.1} MB/s, p50 {:.3} ms, p99 {:.3} ms ({} in {:.1} s)",
            self.messages_per_second,
            self.megabytes_per_second,
            self.p50_ms,
            self.p99_ms,
            self.messages,
            self.seconds
        )
    }
}

/// Counts events or messages and their latencies, for a whole run.
pub struct Meter {
    started: Instant,
    body_bytes: usize,
    latencies_ns: RefCell<Histogram<u64>>,
}

impl Meter {
    pub fn start(body_bytes: usize) -> Self {
        let latencies_ns = Histogram::new(3).expect("three significant digits are supported");
        Self { started: Instant::now(), body_bytes, latencies_ns: latencies_ns.into() }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Counts `events` that have been under way `since` then.
    pub fn record(&self, since: Instant, events: u64) {
        let latency_ns = since.elapsed().as_nanos() as u64;
        self.latencies_ns.borrow_mut().record_n(latency_ns, events).expect("the histogram grows");
    }

    pub fn finish(self) -> Report {
        let seconds = self.elapsed().as_secs_f64();
        let latencies_ns = self.latencies_ns.into_inner();
        let messages_per_second = latencies_ns.len() as f64 / seconds;
        Report {
            messages: latencies_ns.len(),
            seconds,
            messages_per_second,
            megabytes_per_second: messages_per_second * self.body_bytes as f64 / 1e6,
            p50_ms: latencies_ns.value_at_quantile(0.5) as f64 / 1e6,
            p99_ms: latencies_ns.value_at_quantile(0.99) as f64 / 1e6,
        }
    }
}
