//! The `sys.` properties.

use std::time::Duration;

use tercet_model::{Changes, Field, Timestamp};

use crate::Facts;
use crate::datum::Datum;
use crate::fault::{Cause, excerpt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum System {
    Field(Field),
    TimeToLive,
    Priority,
    Size,
    Scheduled,
    Enqueued,
    Expires,
    SequenceNumber,
    DeliveryCount,
}

/// A system property that an action may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Writable {
    Field(Field),
    TimeToLive,
}

/// The spellings of Azure's service and of its SDKs.
const NAMES: &[(&str, System)] = &[
    ("MessageId", System::Field(Field::MessageId)),
    ("CorrelationId", System::Field(Field::CorrelationId)),
    ("Label", System::Field(Field::Subject)),
    ("Subject", System::Field(Field::Subject)),
    ("ContentType", System::Field(Field::ContentType)),
    ("To", System::Field(Field::To)),
    ("ReplyTo", System::Field(Field::ReplyTo)),
    ("SessionId", System::Field(Field::SessionId)),
    ("ReplyToSessionId", System::Field(Field::ReplyToSessionId)),
    ("PartitionKey", System::Field(Field::PartitionKey)),
    ("DeadLetterSource", System::Field(Field::DeadLetterSource)),
    ("TimeToLive", System::TimeToLive),
    ("Priority", System::Priority),
    ("Size", System::Size),
    ("ScheduledEnqueueTimeUtc", System::Scheduled),
    ("ScheduledEnqueueTime", System::Scheduled),
    ("EnqueuedTimeUtc", System::Enqueued),
    ("EnqueuedTime", System::Enqueued),
    ("ExpiresAtUtc", System::Expires),
    ("ExpiresAt", System::Expires),
    ("SequenceNumber", System::SequenceNumber),
    ("DeliveryCount", System::DeliveryCount),
];

impl System {
    /// Ignores underscores, so that the names in Tercet's own API work too.
    pub(crate) fn named(name: &str) -> Result<Self, Cause> {
        let bare = name.replace('_', "");
        let found = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(&bare));
        found.map(|&(_, system)| system).ok_or_else(|| {
            format!("there is no system property {}; a user property needs no sys.", excerpt(name))
        })
    }

    pub(crate) fn writable(self) -> Result<Writable, Cause> {
        match self {
            Self::TimeToLive => Ok(Writable::TimeToLive),
            Self::Field(field)
                if !matches!(field, Field::PartitionKey | Field::DeadLetterSource) =>
            {
                Ok(Writable::Field(field))
            }
            _ => Err("an action cannot change this system property".into()),
        }
    }

    /// Its value once `changes` have been made. One that is not set is `NULL`, as in Azure.
    pub(crate) fn read<'a>(
        self,
        facts: Facts<'a>,
        changes: &'a Changes,
    ) -> Result<Datum<'a>, Cause> {
        let message = facts.message;
        let time_to_live = changes.time_to_live.or(message.time_to_live);
        let time = |time: Timestamp| Datum::Time(time.0.try_into().unwrap_or(i64::MAX));
        let value = match self {
            Self::Field(field) => {
                let changed = changes.fields.get(&field).map(Option::as_deref);
                changed.unwrap_or_else(|| message.field(field)).map(Datum::from)
            }
            Self::TimeToLive => time_to_live.map(Datum::from),
            Self::Priority => Some(Datum::Int(message.priority.into())),
            Self::Size => Some(Datum::Int(message.body.len() as i64)),
            Self::Scheduled => message.scheduled.map(time),
            Self::Enqueued => Some(time(facts.enqueued)),
            Self::Expires => time_to_live.map(|duration| time(facts.enqueued + duration)),
            Self::SequenceNumber => Some(Datum::Uint(
                facts
                    .sequence_number
                    .ok_or("a message is numbered only after its rules have run")?,
            )),
            Self::DeliveryCount => Some(Datum::Int(i64::from(facts.failed_deliveries) + 1)),
        };
        Ok(value.unwrap_or(Datum::Null))
    }
}

impl Writable {
    /// The changes that give it `value`. `NULL` clears text, and an unknown value does nothing.
    pub(crate) fn assign(self, value: &Datum<'_>) -> Result<Changes, Cause> {
        let mut changes = Changes::default();
        match (self, value) {
            (_, Datum::Unknown) | (Self::TimeToLive, Datum::Null) => {}
            (Self::TimeToLive, _) => changes.time_to_live = Some(time_to_live(value)?),
            (Self::Field(field), Datum::Null) => changes.fields = [(field, None)].into(),
            (Self::Field(field), _) => {
                let text = value.to_text()?;
                field.check(&text).map_err(|error| error.to_string())?;
                changes.fields = [(field, Some(text.into_owned()))].into();
            }
        }
        Ok(changes)
    }
}

fn time_to_live(value: &Datum<'_>) -> Result<Duration, Cause> {
    match value.to_duration()? {
        millis @ 1.. => Ok(Duration::from_millis(millis.unsigned_abs())),
        _ => Err("a time to live is a millisecond or more".into()),
    }
}
