//! The values that expressions have, and what can be done with them.

mod arithmetic;
mod compare;
mod convert;

use std::borrow::Cow;
use std::time::Duration;

pub(crate) use arithmetic::{Operator, Sign};
pub(crate) use compare::{Comparison, Key};
use tercet_model::Value;

/// A [`Value`] that may be borrowed, or be one of the things that no property holds.
#[derive(Clone, Debug)]
pub(crate) enum Datum<'a> {
    /// A missing user property, or anything computed from one.
    Unknown,
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// In milliseconds since 1970.
    Time(i64),
    /// In milliseconds.
    Duration(i64),
}

/// Two values of one kind can always be tested for equality.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(crate) enum Kind {
    /// Also the kind of an unknown value. It can be compared with every other.
    #[strum(to_string = "NULL")]
    Null,
    #[strum(to_string = "a boolean")]
    Bool,
    #[strum(to_string = "a number")]
    Number,
    #[strum(to_string = "text")]
    Text,
    #[strum(to_string = "binary data")]
    Bytes,
    #[strum(to_string = "a time")]
    Time,
    #[strum(to_string = "a duration")]
    Duration,
}

impl Datum<'_> {
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Unknown | Self::Null => Kind::Null,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) | Self::Uint(_) | Self::Double(_) => Kind::Number,
            Self::Text(_) => Kind::Text,
            Self::Bytes(_) => Kind::Bytes,
            Self::Time(_) => Kind::Time,
            Self::Duration(_) => Kind::Duration,
        }
    }

    /// The bytes of text or binary data.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }

    pub(crate) fn borrowed(&self) -> Datum<'_> {
        match self {
            Self::Text(text) => Datum::Text(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Datum::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    pub(crate) fn into_owned(self) -> Datum<'static> {
        match self {
            Self::Unknown => Datum::Unknown,
            Self::Null => Datum::Null,
            Self::Bool(value) => Datum::Bool(value),
            Self::Int(value) => Datum::Int(value),
            Self::Uint(value) => Datum::Uint(value),
            Self::Double(value) => Datum::Double(value),
            Self::Text(text) => Datum::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Datum::Bytes(bytes.into_owned().into()),
            Self::Time(millis) => Datum::Time(millis),
            Self::Duration(millis) => Datum::Duration(millis),
        }
    }

    fn integer(&self) -> Option<i128> {
        match *self {
            Self::Int(value) => Some(value.into()),
            Self::Uint(value) => Some(value.into()),
            _ => None,
        }
    }

    /// Any number, rounded as C# promotes it.
    pub(crate) fn double(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::Uint(value) => Some(value as f64),
            Self::Double(value) => Some(value),
            _ => None,
        }
    }
}

impl<'a> From<&'a Value> for Datum<'a> {
    fn from(value: &'a Value) -> Self {
        match *value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(value),
            Value::Int(value) => Self::Int(value),
            Value::Uint(value) => Self::Uint(value),
            Value::Double(value) => Self::Double(value),
            Value::String(ref text) => Self::Text(text.into()),
            Value::Bytes(ref bytes) => Self::Bytes(Cow::Borrowed(bytes)),
            Value::Timestamp(millis) => Self::Time(millis),
        }
    }
}

impl<'a> From<&'a str> for Datum<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Duration> for Datum<'_> {
    /// Saturates.
    fn from(duration: Duration) -> Self {
        Self::Duration(duration.as_millis().try_into().unwrap_or(i64::MAX))
    }
}
