//! `[storage]`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use tercet_cluster::DiskCare;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StorageConfig {
    /// Disk space is taken and given back in files of this size.
    pub segment_size: Option<ByteSize>,
    /// How much Raft log a shard keeps for a replica that is behind.
    pub catch_up_size: Option<ByteSize>,
    /// The disk counts as no larger than this.
    pub max_size: Option<ByteSize>,
    /// Free space that sends may not use.
    pub reserve: Option<ByteSize>,
    /// How often everything stored is read back, such as "7d".
    pub scrub_interval: Option<String>,
}

impl StorageConfig {
    pub(super) fn check(&self) -> Result<()> {
        let segment_sizes = ByteSize::mib(2)..=ByteSize::gib(1);
        ensure!(
            self.segment_size.is_none_or(|size| segment_sizes.contains(&size)),
            "storage.segment_size must lie between 2 MiB and 1 GiB"
        );
        self.care().map(drop)
    }

    pub(crate) fn care(&self) -> Result<DiskCare> {
        let (max_size, reserve) = (self.max_size.map(|it| it.0), self.reserve.map(|it| it.0));
        ensure!(
            max_size.is_none_or(|max_size| reserve.unwrap_or(0) < max_size),
            "storage.max_size must be larger than storage.reserve"
        );
        let scrub_interval = self.scrub_interval.as_deref().map(humantime::parse_duration);
        let scrub_interval = scrub_interval.transpose().context("storage.scrub_interval")?;
        let scrub_interval = scrub_interval.unwrap_or(DiskCare::default().scrub_interval);
        ensure!(
            (Duration::from_secs(1)..=Duration::from_hours(366 * 24)).contains(&scrub_interval),
            "storage.scrub_interval must lie between 1 second and 1 year"
        );
        Ok(DiskCare { max_size, reserve, scrub_interval })
    }
}
