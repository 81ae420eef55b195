//! What a run found and exercised. It is the last line of the run's output.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::{panic, process};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tercet_faults::History;

use crate::os;

/// By heading and name.
pub(crate) type Counts = BTreeMap<String, BTreeMap<String, u64>>;

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Report {
    pub violation: Option<String>,
    /// Stands for the history and all traffic, or for the violation. Two runs of one seed have the same.
    pub fingerprint: u64,
    pub simulated_millis: u64,
    pub counts: Counts,
}

static COUNTS: Mutex<Counts> = Mutex::new(BTreeMap::new());

pub(crate) fn count(heading: &str, name: &str, times: u64) {
    add(&mut COUNTS.lock(), heading, name, times);
}

pub(crate) fn add(counts: &mut Counts, heading: &str, name: &str, times: u64) {
    *counts.entry(heading.into()).or_default().entry(name.into()).or_default() += times;
}

/// A panic is a violation wherever it happens, though a runtime would swallow it.
pub(crate) fn fail_on_panic() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        print(panic);
        fail(panic)
    }));
}

pub(crate) fn fail(violation: impl Display) -> ! {
    let violation = violation.to_string();
    end(fingerprint((&violation, os::elapsed())), Some(violation))
}

pub(crate) fn pass(traffic: u64, history: &History) -> ! {
    end(fingerprint((traffic, history.to_string())), None)
}

fn fingerprint(of: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(of)
}

fn end(fingerprint: u64, violation: Option<String>) -> ! {
    let (simulated_millis, counts) = (os::elapsed().as_millis() as u64, COUNTS.lock().clone());
    let report = Report { violation, fingerprint, simulated_millis, counts };
    println!("{}", serde_json::to_string(&report).expect("its keys are text"));
    // RocksDB's threads may be at work, and must not see its statics destroyed.
    _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    process::abort()
}
