//! What the harness needs of a running cluster, and what Linux says that it has used.

use anyhow::{Context, Result};
use itertools::Itertools;
use procfs::process::{Process, Status};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::options::Contender;

/// The size of every cluster, and the number of copies it keeps.
pub(crate) const NODES: usize = 3;

pub(crate) trait Servers {
    type Client;

    fn contender(&self) -> Contender;

    fn client(&self) -> &Self::Client;

    fn pids(&self) -> Vec<u32>;

    /// Waits until leadership has come to rest.
    async fn settle(&self);

    /// User and system time so far, summed over the nodes.
    fn cpu_seconds(&self) -> Result<f64> {
        self.pids().into_iter().map(cpu_seconds).sum()
    }

    /// Resident memory now, summed over the nodes.
    fn memory_bytes(&self) -> Result<u64> {
        self.pids().into_iter().map(|pid| memory_bytes(pid, |status| status.vmrss)).sum()
    }

    /// The most resident memory that any node has had.
    fn peak_memory_bytes(&self) -> Result<u64> {
        let peak = |pid| memory_bytes(pid, |status| status.vmhwm);
        self.pids().into_iter().map(peak).fold_ok(0, u64::max)
    }
}

/// Raises this process's limit on open files as far as it goes.
pub(crate) fn allow_many_connections() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

pub(crate) fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = process(pid)?.stat()?;
    Ok((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64)
}

fn memory_bytes(pid: u32, kibibytes: fn(Status) -> Option<u64>) -> Result<u64> {
    Ok(kibibytes(process(pid)?.status()?).context("a node has died")? * 1024)
}

fn process(pid: u32) -> Result<Process> {
    Process::new(pid.cast_signed()).context("a node has died")
}
