//! The benchmark workloads, written once for Tercet and the systems it is compared with.
//!
//! A [`System`] supplies hubs, writers and readers, and a [`QueueSystem`] queues, senders and
//! receivers. Everything that could favour one system lives here instead: the payloads, the pacing,
//! the clocks and the checks on what was stored and read.
//!
//! The generator may share its cores with the servers, so it is made for one thread: partitions
//! are futures of a single task, and no payload is made or allocated during a run.

mod bodies;
mod ingest;
mod metronome;
mod packing;
mod pipeline;
mod queue;
mod replay;
mod report;
mod system;
mod tail;
mod tercet;
#[cfg(test)]
mod tests;
mod trial;
mod workload;

pub use bodies::Bodies;
pub use ingest::{fill, ingest, one_at_a_time};
pub use packing::Packing;
pub use queue::{
    BatchSender, Entry, Ledger, QueueCycle, QueueReceiver, QueueSender, QueueSystem,
    SettlingReceiver, Window,
};
pub use replay::replay;
pub use report::{Meter, Report};
pub use system::{Reader, Start, System, Writer};
pub use tercet::PartitionWriter;
pub use trial::Trial;
pub use workload::Workload;
