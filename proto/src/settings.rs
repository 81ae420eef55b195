//! A hub's settings, to and from their wire form, where each has a value that means "off".

use tercet_model::{
    Capture, CaptureFormat, CaptureWindow, Compaction, Error, MaxAge, MaxBytes, Switch, Throughput,
};

use crate::v1::{self, capture};
use crate::{from_duration, to_duration};

/// A setting that is off when it is absent.
pub fn from_setting<Wire, T>(setting: Option<Wire>) -> Result<Option<T>, Error>
where
    Switch<T>: TryFrom<Wire, Error = Error>,
{
    Ok(setting.map(Switch::try_from).transpose()?.and_then(Switch::on))
}

/// The wire form of a change to such a setting.
pub fn to_setting<T: Into<Wire>, Wire: Default>(change: Switch<T>) -> Wire {
    change.on().map(T::into).unwrap_or_default()
}

impl From<MaxAge> for v1::TimeRetention {
    fn from(max_age: MaxAge) -> Self {
        Self { max_age: max_age.get().map(to_duration) }
    }
}

impl TryFrom<v1::TimeRetention> for MaxAge {
    type Error = Error;

    fn try_from(retention: v1::TimeRetention) -> Result<Self, Error> {
        retention.max_age.map(from_duration).map_or(Ok(Self::UNLIMITED), Self::new)
    }
}

impl From<MaxBytes> for v1::SizeRetention {
    fn from(max_bytes: MaxBytes) -> Self {
        Self { max_bytes_per_partition: max_bytes.get() }
    }
}

impl TryFrom<v1::SizeRetention> for MaxBytes {
    type Error = Error;

    fn try_from(retention: v1::SizeRetention) -> Result<Self, Error> {
        retention.max_bytes_per_partition.map_or(Ok(Self::UNLIMITED), Self::new)
    }
}

impl From<Capture> for v1::Capture {
    fn from(Capture { target, format, window, pattern }: Capture) -> Self {
        let format = match format {
            CaptureFormat::Avro => capture::Format::Avro,
            CaptureFormat::Parquet => capture::Format::Parquet,
        };
        Self {
            target,
            format: format.into(),
            interval: Some(to_duration(window.interval)),
            size: Some(window.size),
            pattern,
            write_empty: window.write_empty,
        }
    }
}

impl TryFrom<v1::Capture> for Switch<Capture> {
    type Error = Error;

    fn try_from(capture: v1::Capture) -> Result<Self, Error> {
        if capture == v1::Capture::default() {
            return Ok(Self::Off);
        }
        let v1::Capture { target, format, interval, size, pattern, write_empty } = capture;
        if target.is_empty() {
            return Err(Error::invalid("the capture settings have no target"));
        }
        let format = match capture::Format::try_from(format) {
            Ok(capture::Format::Avro) => CaptureFormat::Avro,
            Ok(capture::Format::Parquet) => CaptureFormat::Parquet,
            Err(_) => return Err(Error::invalid(format!("{format} is not a capture format"))),
        };
        let default = Capture::new(target);
        let window = CaptureWindow {
            interval: interval.map_or(default.window.interval, from_duration),
            size: size.unwrap_or(default.window.size),
            write_empty,
        };
        let pattern = if pattern.is_empty() { default.pattern } else { pattern };
        Ok(Self::On(Capture { target: default.target, format, window: window.checked()?, pattern }))
    }
}

impl From<Compaction> for v1::Compaction {
    fn from(compaction: Compaction) -> Self {
        let tombstone_retention = Some(to_duration(compaction.tombstone_retention()));
        Self { enabled: true, tombstone_retention }
    }
}

impl TryFrom<v1::Compaction> for Switch<Compaction> {
    type Error = Error;

    fn try_from(compaction: v1::Compaction) -> Result<Self, Error> {
        match (compaction.enabled, compaction.tombstone_retention) {
            (false, None) => Ok(Self::Off),
            (false, Some(_)) => Err(Error::invalid("a tombstone retention needs compaction")),
            (true, None) => Ok(Self::On(Compaction::default())),
            (true, Some(time)) => Compaction::new(from_duration(time)).map(Self::On),
        }
    }
}

impl From<Throughput> for v1::Throughput {
    fn from(throughput: Throughput) -> Self {
        Self { units: throughput.units(), max_units: throughput.max_units() }
    }
}

impl TryFrom<v1::Throughput> for Switch<Throughput> {
    type Error = Error;

    fn try_from(throughput: v1::Throughput) -> Result<Self, Error> {
        match throughput {
            v1::Throughput { units: 0, max_units: None } => Ok(Self::Off),
            v1::Throughput { units, max_units } => Throughput::new(units, max_units).map(Self::On),
        }
    }
}
