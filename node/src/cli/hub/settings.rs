//! The options that set a hub up. Each changes one thing, and keeps the rest of its setting.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tercet_client::{
    Capture, CaptureFormat, CaptureWindow, Compaction, Hub, HubSettings, HubUpdate, MaxAge,
    MaxBytes, Switch,
};

use crate::cli::options::{self, UNLIMITED};
use crate::cli::throughput::ThroughputArgs;

#[derive(clap::Args)]
pub(super) struct SettingArgs {
    /// How long events are kept, such as 90s, 12h, 7d or unlimited
    #[arg(long, value_name = "DURATION", value_parser = parse_max_age)]
    retention: Option<MaxAge>,
    /// How much each partition keeps, such as 500MB, 1GiB or unlimited
    #[arg(long, value_name = "SIZE", value_parser = parse_max_bytes)]
    retention_size: Option<MaxBytes>,
    #[command(flatten)]
    capture: CaptureArgs,
    #[command(flatten)]
    compaction: CompactionArgs,
    #[command(flatten)]
    throughput: ThroughputArgs,
}

impl SettingArgs {
    pub(super) fn of_new_hub(&self, partition_count: u32) -> Result<HubSettings> {
        Ok(HubSettings {
            partition_count,
            max_age: self.retention,
            max_bytes: self.retention_size.unwrap_or_default(),
            capture: self.capture.applied_to(None)?,
            compaction: self.compaction.applied_to(None)?,
            throughput: self.throughput.applied_to(None)?.and_then(Switch::on),
        })
    }
}

#[derive(clap::Args)]
pub(in crate::cli) struct ChangeArgs {
    /// Add partitions, to N in all; keys then choose among all of them
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,
    #[command(flatten)]
    settings: SettingArgs,
    /// Turn capture off
    #[arg(long, conflicts_with = "CaptureArgs")]
    no_capture: bool,
    /// Turn compaction off
    #[arg(long, conflicts_with = "CompactionArgs")]
    no_compact: bool,
}

impl ChangeArgs {
    pub(in crate::cli) fn of_new_hub(&self) -> Result<HubSettings> {
        self.settings.of_new_hub(self.partitions.unwrap_or(HubSettings::default().partition_count))
    }

    pub(in crate::cli) fn applied_to(&self, old: &Hub) -> Result<HubUpdate> {
        let SettingArgs { retention, retention_size, capture, compaction, throughput } =
            &self.settings;
        Ok(HubUpdate {
            max_age: *retention,
            max_bytes: *retention_size,
            partition_count: self.partitions,
            capture: options::unless(self.no_capture, capture.applied_to(old.capture.as_ref())?),
            compaction: options::unless(self.no_compact, compaction.applied_to(old.compaction)?),
            throughput: throughput.applied_to(old.throughput)?,
        })
    }
}

#[derive(clap::Args, Default, PartialEq)]
struct CaptureArgs {
    /// Write every event to files here: an object store's URL, or a folder under the nodes'
    /// capture root
    #[arg(long, value_name = "DIR_OR_URL")]
    capture: Option<String>,
    /// avro (the default) or parquet
    #[arg(long, value_name = "FORMAT", value_parser = parse_format)]
    capture_format: Option<CaptureFormat>,
    /// Give each partition a file this often, from 1s to 24h (default: 5m)
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    capture_interval: Option<Duration>,
    /// Or as soon as this much is waiting, from 1kB to 4GiB (default: 300MiB)
    #[arg(long, value_name = "SIZE", value_parser = options::size)]
    capture_size: Option<u64>,
    /// A file's path, with all of {Namespace}, {EventHub}, {PartitionId}, {Year}, {Month}, {Day},
    /// {Hour}, {Minute} and {Second}
    #[arg(long, value_name = "PATTERN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    capture_pattern: Option<String>,
    /// Write a file for an interval without events too
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    capture_empty: Option<bool>,
}

impl CaptureArgs {
    /// The new setting, if any option was given.
    fn applied_to(&self, old: Option<&Capture>) -> Result<Option<Capture>> {
        if *self == Self::default() {
            return Ok(None);
        }
        let base = old.cloned().or_else(|| self.capture.clone().map(Capture::new));
        let base = base.context("the capture options need a target; pass --capture DIR_OR_URL")?;
        let window = CaptureWindow {
            interval: self.capture_interval.unwrap_or(base.window.interval),
            size: self.capture_size.unwrap_or(base.window.size),
            write_empty: self.capture_empty.unwrap_or(base.window.write_empty),
        };
        Ok(Some(Capture {
            target: self.capture.clone().unwrap_or(base.target),
            format: self.capture_format.unwrap_or(base.format),
            window,
            pattern: self.capture_pattern.clone().unwrap_or(base.pattern),
        }))
    }
}

#[derive(clap::Args)]
struct CompactionArgs {
    /// Keep only the newest event of each key
    #[arg(long)]
    compact: bool,
    /// How long a compacted hub keeps a tombstone (default: 24h)
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    tombstone_retention: Option<Duration>,
}

impl CompactionArgs {
    /// The new setting, if any option was given.
    fn applied_to(&self, old: Option<Compaction>) -> Result<Option<Compaction>> {
        let Some(retention) = self.tombstone_retention else {
            return Ok(self.compact.then(|| old.unwrap_or_default()));
        };
        ensure!(self.compact || old.is_some(), "--tombstone-retention needs --compact");
        Ok(Some(Compaction::new(retention)?))
    }
}

fn parse_max_age(text: &str) -> Result<MaxAge> {
    if text.eq_ignore_ascii_case(UNLIMITED) {
        return Ok(MaxAge::UNLIMITED);
    }
    Ok(MaxAge::new(humantime::parse_duration(text)?)?)
}

fn parse_max_bytes(text: &str) -> Result<MaxBytes> {
    if text.eq_ignore_ascii_case(UNLIMITED) {
        return Ok(MaxBytes::UNLIMITED);
    }
    Ok(MaxBytes::new(options::size(text)?)?)
}

fn parse_format(text: &str) -> Result<CaptureFormat> {
    text.parse().context("expected avro or parquet")
}

#[cfg(test)]
pub(super) mod tests {
    use clap::Parser;
    use tercet_model::{HubId, Retention, Timestamp};

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        change: ChangeArgs,
    }

    fn parse(options: &str) -> Result<ChangeArgs> {
        Ok(Line::try_parse_from(["update"].into_iter().chain(options.split_whitespace()))?.change)
    }

    /// A hub that was created with `options`.
    pub(crate) fn hub(options: &str) -> Hub {
        let new = parse(options).unwrap().settings.of_new_hub(4).unwrap();
        Hub {
            id: HubId(1),
            name: "orders".parse().unwrap(),
            partition_count: new.partition_count,
            retention: Retention {
                max_age: new.max_age.unwrap_or_default(),
                max_bytes: new.max_bytes,
            },
            created: Timestamp(0),
            shards: Vec::new(),
            capture: new.capture,
            compaction: new.compaction,
            throughput: new.throughput,
        }
    }

    pub(crate) fn changed(old: &Hub, options: &str) -> Result<HubUpdate> {
        parse(options)?.applied_to(old)
    }

    #[test]
    fn one_capture_option_keeps_the_others() {
        let old = hub("--capture a --capture-format parquet --capture-empty --capture-size 1MB");
        let new = hub("--capture b --capture-format parquet --capture-size 1MB");
        let expected = HubUpdate { capture: new.capture.map(Switch::On), ..HubUpdate::default() };
        assert_eq!(changed(&old, "--capture b --capture-empty=false").unwrap(), expected);
    }

    #[test]
    fn an_option_of_a_setting_that_is_off_is_refused() {
        let flaw = |options| changed(&hub(""), options).unwrap_err().to_string();
        assert!(flaw("--capture-interval 1s").contains("pass --capture"));
        assert!(flaw("--tombstone-retention 1s").contains("needs --compact"));
        assert!(flaw("--no-capture --capture-empty").contains("cannot be used with"));
        assert!(flaw("--no-compact --compact").contains("cannot be used with"));
    }

    #[test]
    fn a_retention_without_a_unit_or_of_nothing_is_refused() {
        assert!(parse_max_age("7").unwrap_err().to_string().contains("unit"));
        assert!(parse_max_age("0s").is_err());
        assert!(parse_max_bytes("0GB").is_err());
    }
}
