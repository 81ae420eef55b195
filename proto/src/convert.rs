//! Conversions between the model's values and their wire form.

use std::time::Duration;

use tercet_model::{Error, MaxAge, MaxBytes, Position, Timestamp};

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

impl From<MaxAge> for v1::TimeRetention {
    fn from(max_age: MaxAge) -> Self {
        let max_age = max_age.get().map(|age| prost_types::Duration {
            seconds: age.as_secs() as i64,
            nanos: age.subsec_nanos() as i32,
        });
        Self { max_age }
    }
}

impl TryFrom<v1::TimeRetention> for MaxAge {
    type Error = Error;

    fn try_from(retention: v1::TimeRetention) -> Result<Self, Error> {
        // A negative age becomes zero, which is refused as too short.
        retention.max_age.map_or(Ok(Self::UNLIMITED), |age| {
            Self::new(Duration::try_from(age).unwrap_or_default())
        })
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
