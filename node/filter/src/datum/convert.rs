//! From one type to another.

use std::borrow::Cow;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use tercet_model::Value;

use super::{Datum, Key};
use crate::fault::Cause;

const DAY_MILLIS: u64 = 24 * 3600 * 1000;

impl Datum<'_> {
    pub(crate) fn to_text(&self) -> Result<Cow<'_, str>, Cause> {
        let text = match *self {
            Self::Text(ref text) => return Ok(Cow::Borrowed(text)),
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Uint(value) => value.to_string(),
            Self::Double(value) => value.to_string(),
            Self::Duration(millis) => format_time_span(millis),
            Self::Time(millis) => Timestamp::from_millisecond(millis)
                .map_err(|_| "the time is too far off to be written as text")?
                .to_string(),
            _ => return Err(format!("cannot turn {} into text", self.kind())),
        };
        Ok(text.into())
    }

    pub(super) fn to_time(&self) -> Result<i64, Cause> {
        match self {
            Self::Time(millis) => Ok(*millis),
            Self::Text(text) => parse_time(text)
                .ok_or_else(|| "the text is not a time such as '2026-01-31T12:00:00Z'".into()),
            _ => Err(format!("cannot turn {} into a time", self.kind())),
        }
    }

    pub(crate) fn to_duration(&self) -> Result<i64, Cause> {
        match self {
            Self::Duration(millis) => Ok(*millis),
            Self::Text(text) => parse_duration(text)
                .ok_or_else(|| "the text is not a duration such as '00:05:00' or '5m'".into()),
            _ => Err(format!("cannot turn {} into a duration; write one as '5m'", self.kind())),
        }
    }

    /// What a property holds when it is set to this: the type of its `old` value, if that fits.
    pub(crate) fn into_value(self, old: Option<&Value>) -> Value {
        if let Some(value) = old.and_then(|old| self.with_type_of(old)) {
            return value;
        }
        match self {
            Self::Unknown | Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Int(value) => value.into(),
            Self::Uint(value) => value.into(),
            Self::Double(value) => value.into(),
            Self::Text(text) => text.into_owned().into(),
            Self::Bytes(bytes) => bytes.into_owned().into(),
            Self::Time(millis) => Value::Timestamp(millis),
            Self::Duration(millis) => format_time_span(millis).into(),
        }
    }

    fn with_type_of(&self, model: &Value) -> Option<Value> {
        Some(match (model, self.key()) {
            (Value::String(_), _) => self.to_text().ok()?.into_owned().into(),
            (Value::Timestamp(_), _) => Value::Timestamp(self.to_time().ok()?),
            (Value::Int(_), Key::Integer(value)) => Value::Int(value.try_into().ok()?),
            (Value::Uint(_), Key::Integer(value)) => Value::Uint(value.try_into().ok()?),
            (Value::Int(_), Key::Text(text)) => Value::Int(text.parse().ok()?),
            (Value::Uint(_), Key::Text(text)) => Value::Uint(text.parse().ok()?),
            (Value::Double(_), Key::Text(text)) => Value::Double(text.parse().ok()?),
            (Value::Double(_), _) => Value::Double(self.double()?),
            (Value::Bool(_), Key::Text(text)) => Value::Bool(text.to_lowercase().parse().ok()?),
            _ => return None,
        })
    }
}

/// A time without an offset is in UTC.
fn parse_time(text: &str) -> Option<i64> {
    let civil = |_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
    text.parse().or_else(civil).ok().map(Timestamp::as_millisecond)
}

fn parse_duration(text: &str) -> Option<i64> {
    let duration = parse_time_span(text).or_else(|| {
        text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
    });
    duration?.as_millis().try_into().ok()
}

/// .NET's `[-][d.]h:m:s[.fff]`, in which Azure's rules write a time to live.
fn parse_time_span(text: &str) -> Option<SignedDuration> {
    let (sign, text) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
    let (hours, rest) = text.split_once(':')?;
    let (days, hours) = hours.split_once('.').unwrap_or(("0", hours));
    let (minutes, seconds) = rest.split_once(':')?;
    let span: Span = format!("{sign}P{days}DT{hours}H{minutes}M{seconds}S").parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

fn format_time_span(millis: i64) -> String {
    let sign = if millis < 0 { "-" } else { "" };
    let (days, millis) = (millis.unsigned_abs() / DAY_MILLIS, millis.unsigned_abs() % DAY_MILLIS);
    let (seconds, millis) = (millis / 1000, millis % 1000);
    let days = if days > 0 { format!("{days}.") } else { String::new() };
    let fraction = if millis > 0 { format!(".{millis:03}") } else { String::new() };
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{sign}{days}{hours:02}:{minutes:02}:{seconds:02}{fraction}")
}
