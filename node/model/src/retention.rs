use std::time::Duration;

use minicbor::{Decode, Encode};

use crate::{Error, Result};

/// How much of each partition a hub keeps. Events go as soon as either limit says so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Retention {
    /// The limit by time.
    #[n(0)]
    pub max_age: MaxAge,
    /// The limit by size.
    #[n(1)]
    pub max_bytes: MaxBytes,
}

/// How long events are kept. Defaults to 7 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct MaxAge(#[n(0)] Option<Duration>);

impl MaxAge {
    /// Keeps events for ever.
    pub const UNLIMITED: Self = Self(None);

    /// Refuses less than a second and more than 10,000 years, where protobuf's durations end.
    pub fn new(age: Duration) -> Result<Self> {
        if !(1..=315_576_000_000).contains(&age.as_secs()) {
            return Err(Error::invalid(
                "a retention time must lie between 1 second and 10,000 years, or be unlimited",
            ));
        }
        Ok(Self(Some(age)))
    }

    /// The limit, if there is one.
    pub fn get(self) -> Option<Duration> {
        self.0
    }
}

impl Default for MaxAge {
    fn default() -> Self {
        Self(Some(Duration::from_secs(7 * 24 * 3600)))
    }
}

/// How many bytes of batches each partition keeps. Defaults to no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct MaxBytes(#[n(0)] Option<u64>);

impl MaxBytes {
    /// Keeps any amount.
    pub const UNLIMITED: Self = Self(None);

    /// Refuses zero, which is more likely meant as "no limit" than as "keep nothing".
    pub fn new(bytes: u64) -> Result<Self> {
        if bytes == 0 {
            return Err(Error::invalid("a retention size must be above zero, or unlimited"));
        }
        Ok(Self(Some(bytes)))
    }

    /// The limit, if there is one.
    pub fn get(self) -> Option<u64> {
        self.0
    }
}

/// Keeps only the newest event of each key in a partition, and every event without a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Compaction {
    #[n(0)]
    tombstone_retention: Duration,
}

impl Compaction {
    /// Refuses less than a second and more than 10,000 years.
    pub fn new(tombstone_retention: Duration) -> Result<Self> {
        MaxAge::new(tombstone_retention).map(|_| Self { tombstone_retention }).map_err(|_| {
            Error::invalid("a tombstone retention must lie between 1 second and 10,000 years")
        })
    }

    /// How long a tombstone stays after the events that it deletes have gone. Default: 24 hours.
    pub fn tombstone_retention(self) -> Duration {
        self.tombstone_retention
    }
}

impl Default for Compaction {
    fn default() -> Self {
        Self { tombstone_retention: Duration::from_hours(24) }
    }
}
