//! The workloads by name, and the shape of each.

/// A load to put on a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Workload {
    /// Write events of 1,024 bytes to 4 partitions, as fast as they are acknowledged
    #[value(name = "ingest-1k")]
    #[strum(serialize = "ingest-1k")]
    Ingest1k,
    /// The same with events of 100 bytes
    #[value(name = "ingest-100")]
    #[strum(serialize = "ingest-100")]
    Ingest100,
    /// Write one event at a time, and time its acknowledgement
    AckLatency,
    /// Store 1 GB in 4 partitions, then read it from the start
    Replay,
    /// Write 50,000 events a second, and time each from due to received
    TailLatency,
}

impl Workload {
    /// The size of each event's body.
    pub fn body_bytes(self) -> usize {
        if self == Self::Ingest100 { 100 } else { 1024 }
    }

    /// How many partitions it uses.
    pub fn partitions(self) -> u32 {
        if self == Self::AckLatency { 1 } else { 4 }
    }
}
