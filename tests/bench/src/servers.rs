//! What the harness needs of a running cluster, and what Linux says that it has used.

use anyhow::{Context, Result};
use itertools::Itertools;
use procfs::process::Process;
use tercet_workloads::System;

use crate::options::Contender;

/// The size of every cluster, and the number of copies it keeps.
pub(crate) const NODES: usize = 3;

pub(crate) trait Servers {
    const CONTENDER: Contender;
    type Client: System;

    fn client(&self) -> &Self::Client;

    fn pids(&self) -> Vec<u32>;

    /// Waits until leadership has come to rest.
    async fn settle(&self);

    /// User and system time so far, summed over the nodes.
    fn cpu_seconds(&self) -> Result<f64> {
        self.pids().into_iter().map(cpu_seconds).sum()
    }

    /// The most resident memory that any node has had.
    fn peak_memory_bytes(&self) -> Result<u64> {
        self.pids().into_iter().map(peak_memory_bytes).fold_ok(0, u64::max)
    }
}

pub(crate) fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = process(pid)?.stat()?;
    Ok((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64)
}

fn peak_memory_bytes(pid: u32) -> Result<u64> {
    let kibibytes = process(pid)?.status()?.vmhwm.context("a node has died")?;
    Ok(kibibytes * 1024)
}

fn process(pid: u32) -> Result<Process> {
    Process::new(pid.cast_signed()).context("a node has died")
}
