//! Conversions between the model's values and their wire form.

use std::time::Duration;

use tercet_model::{CaptureProgress, Error, Lag, PartitionInfo, Position, Timestamp};

use crate::v1::{self, position};

/// The wire form of a time.
pub fn to_timestamp(time: Timestamp) -> prost_types::Timestamp {
    let since_epoch = Duration::from_millis(time.0);
    prost_types::Timestamp {
        seconds: since_epoch.as_secs() as i64,
        nanos: since_epoch.subsec_nanos() as i32,
    }
}

/// The first millisecond at or after `time`, and no earlier than 1970.
pub fn from_timestamp(time: prost_types::Timestamp) -> Timestamp {
    let nanos = i128::from(time.seconds) * 1_000_000_000 + i128::from(time.nanos);
    let millis = u128::try_from(nanos).unwrap_or(0).div_ceil(1_000_000);
    Timestamp(millis.try_into().unwrap_or(u64::MAX))
}

/// The wire form of a duration.
pub fn to_duration(duration: Duration) -> prost_types::Duration {
    prost_types::Duration {
        seconds: duration.as_secs().try_into().unwrap_or(i64::MAX),
        nanos: duration.subsec_nanos() as i32,
    }
}

/// A negative duration becomes zero, which every setting refuses as too short.
pub fn from_duration(duration: prost_types::Duration) -> Duration {
    duration.try_into().unwrap_or_default()
}

/// The model's value for an enum's number on the wire.
pub fn from_enum<Wire: TryFrom<i32>, T: From<Wire>>(number: i32, noun: &str) -> Result<T, Error> {
    let unknown = |_| Error::invalid(format!("{number} is not a known {noun}"));
    Wire::try_from(number).map(T::from).map_err(unknown)
}

/// Converts both ways between two enums whose variants have the same names.
macro_rules! same_variants {
    ($model:ty, $wire:ty: $($variant:ident),*) => {
        impl From<$model> for $wire {
            fn from(value: $model) -> Self {
                match value { $(<$model>::$variant => Self::$variant),* }
            }
        }

        impl From<$wire> for $model {
            fn from(value: $wire) -> Self {
                match value { $(<$wire>::$variant => Self::$variant),* }
            }
        }
    };
}
pub(crate) use same_variants;

impl From<Position> for v1::Position {
    fn from(position: Position) -> Self {
        let kind = match position {
            Position::Earliest => position::Kind::Edge(position::Edge::Earliest.into()),
            Position::Latest => position::Kind::Edge(position::Edge::Latest.into()),
            Position::Offset(offset) => position::Kind::Offset(offset),
            Position::Time(time) => position::Kind::Time(to_timestamp(time)),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<v1::Position> for Position {
    type Error = Error;

    fn try_from(position: v1::Position) -> Result<Self, Error> {
        Ok(match position.kind {
            None => Self::Earliest,
            Some(position::Kind::Edge(edge)) => match position::Edge::try_from(edge) {
                Ok(position::Edge::Earliest) => Self::Earliest,
                Ok(position::Edge::Latest) => Self::Latest,
                Err(_) => return Err(Error::invalid(format!("{edge} is not a start edge"))),
            },
            Some(position::Kind::Offset(offset)) => Self::Offset(offset),
            Some(position::Kind::Time(time)) => Self::Time(from_timestamp(time)),
        })
    }
}

impl From<PartitionInfo> for v1::Partition {
    fn from(partition: PartitionInfo) -> Self {
        let capture = |CaptureProgress { next_offset, lag, fault }| v1::CaptureProgress {
            next_offset,
            lag: lag.events,
            lag_time: Some(to_duration(lag.time)),
            fault: fault.unwrap_or_default(),
        };
        Self {
            id: partition.id,
            first_offset: partition.first_offset,
            end_offset: partition.end_offset,
            first_time: partition.first_time.map(to_timestamp),
            last_time: partition.last_time.map(to_timestamp),
            bytes: partition.bytes,
            capture: partition.capture.map(capture),
            compacted_offset: partition.compacted_offset,
        }
    }
}

impl From<v1::Partition> for PartitionInfo {
    fn from(partition: v1::Partition) -> Self {
        let capture = |v1::CaptureProgress { next_offset, lag, lag_time, fault }| CaptureProgress {
            next_offset,
            lag: Lag { events: lag, time: from_duration(lag_time.unwrap_or_default()) },
            fault: Some(fault).filter(|fault| !fault.is_empty()),
        };
        Self {
            id: partition.id,
            first_offset: partition.first_offset,
            end_offset: partition.end_offset,
            first_time: partition.first_time.map(from_timestamp),
            last_time: partition.last_time.map(from_timestamp),
            bytes: partition.bytes,
            capture: partition.capture.map(capture),
            compacted_offset: partition.compacted_offset,
        }
    }
}
