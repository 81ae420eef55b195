use std::time::Duration;

use minicbor::{Decode, Encode};

use crate::{Error, Lag, Offset, Result};

/// Where and how a hub's events are written to files.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Capture {
    /// A folder or an object store's URL, under one of the nodes' capture roots.
    #[n(0)]
    pub target: String,
    /// The kind of file.
    #[n(1)]
    pub format: CaptureFormat,
    /// When a partition gets its next file.
    #[n(2)]
    pub window: CaptureWindow,
    /// The path of a file within the target, without its extension.
    #[n(3)]
    pub pattern: String,
}

impl Capture {
    /// Azure's.
    pub const DEFAULT_PATTERN: &str =
        "{Namespace}/{EventHub}/{PartitionId}/{Year}/{Month}/{Day}/{Hour}/{Minute}/{Second}";

    /// Avro files under `target`, with the default window and pattern.
    pub fn new(target: impl Into<String>) -> Self {
        Self {
            target: target.into(),
            format: CaptureFormat::default(),
            window: CaptureWindow::default(),
            pattern: Self::DEFAULT_PATTERN.to_owned(),
        }
    }

    /// Whether a file would lie in the same place under both.
    pub fn names_files_as(&self, other: &Self) -> bool {
        (&self.target, self.format, &self.pattern) == (&other.target, other.format, &other.pattern)
    }
}

/// A kind of capture file. Its name is the file's extension.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, strum::Display, strum::EnumString,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[cbor(index_only)]
pub enum CaptureFormat {
    /// With the schema of Azure's Event Hubs Capture.
    #[default]
    #[n(0)]
    Avro,
    /// With a column for each part of an event.
    #[n(1)]
    Parquet,
}

/// A window ends by time or by size, whichever comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct CaptureWindow {
    /// From 1 second to 24 hours. Default: 5 minutes.
    #[n(0)]
    pub interval: Duration,
    /// In bytes of stored batches, from 1,000 to 4 GiB. Default: 300 MiB.
    #[n(1)]
    pub size: u64,
    /// Whether a window without events gets a file too. Default: no.
    #[n(2)]
    pub write_empty: bool,
}

impl CaptureWindow {
    /// Refuses an interval or a size that is out of range.
    pub fn checked(self) -> Result<Self> {
        if !(Duration::from_secs(1)..=Duration::from_hours(24)).contains(&self.interval) {
            return Err(Error::invalid(
                "a capture interval must lie between 1 second and 24 hours",
            ));
        }
        if !(1000..=4 << 30).contains(&self.size) {
            return Err(Error::invalid("a capture size must lie between 1,000 bytes and 4 GiB"));
        }
        Ok(self)
    }
}

impl Default for CaptureWindow {
    fn default() -> Self {
        Self { interval: Duration::from_mins(5), size: 300 << 20, write_empty: false }
    }
}

/// How far capture has come in one partition.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct CaptureProgress {
    /// The events before this offset are in files.
    #[n(0)]
    pub next_offset: Offset,
    /// The events that are not.
    #[n(1)]
    pub lag: Lag,
    /// Why the last attempt to write a file failed, if it did.
    #[n(2)]
    pub fault: Option<String>,
}
