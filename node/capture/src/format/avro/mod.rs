//! Avro files with the schema of Azure's Event Hubs Capture. The file's id is its sync marker.
//!
//! Azure's union of property values lacks three of Tercet's kinds. Such a value is written as a
//! `long`, and the system property `x-tercet-type:NAME` says what it is:
//!
//! | Kind | Written as |
//! |---|---|
//! | `bool` | 0 or 1 |
//! | `timestamp` | milliseconds since 1970 |
//! | `uint` | the number, or a string of its digits if a `long` cannot hold it |

mod decode;
mod encode;
mod record;

pub(super) use decode::decode;
pub(super) use encode::{Encoder, header};

const SCHEMA: &str = include_str!("schema.avsc");

/// How Azure writes `EnqueuedTimeUtc`.
const TIME_FORMAT: &str = "%-m/%-d/%Y %-I:%M:%S %p";

const ENQUEUED_TIME: &str = "x-opt-enqueued-time";
const PARTITION_KEY: &str = "x-opt-partition-key";
const TYPE_PREFIX: &str = "x-tercet-type:";

/// A kind of value that Azure's union lacks.
#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum ExtraType {
    Bool,
    Timestamp,
    Uint,
}
