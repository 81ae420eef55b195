//! Equality and order.

use std::cmp::Ordering;

use super::{Datum, Kind};
use crate::budget::Budget;
use crate::fault::Cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// The same for two values if they are exactly equal, whichever types of number they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key<'a> {
    Unknown,
    Null,
    Bool(bool),
    Integer(i128),
    DoubleBits(u64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Time(i64),
    Duration(i64),
}

impl Comparison {
    /// Whether it is defined for two values of this kind.
    pub(crate) fn applies_to(self, kind: Kind) -> bool {
        matches!(self, Self::Equal | Self::NotEqual) || !matches!(kind, Kind::Bool | Kind::Bytes)
    }

    /// `None` is unknown.
    pub(crate) fn apply(
        self,
        left: &Datum<'_>,
        right: &Datum<'_>,
        budget: &Budget,
    ) -> Result<Option<bool>, Cause> {
        let order = match (left, right) {
            (Datum::Unknown, _) | (_, Datum::Unknown) => return Ok(None),
            (Datum::Null, _) | (_, Datum::Null) => match self {
                // As in Azure, and unlike in SQL, NULL is equal to itself and to nothing else.
                Self::Equal | Self::NotEqual => Some(left.kind().cmp(&right.kind())),
                _ => return Ok(None),
            },
            _ => order(left, right, budget)?,
        };
        if !self.applies_to(left.kind()) {
            return Err(format!("{} has no order; use = or <>", left.kind()));
        }
        // Only NaN has no place in the order.
        Ok(Some(order.map_or(self == Self::NotEqual, |order| match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        })))
    }
}

fn order(left: &Datum<'_>, right: &Datum<'_>, budget: &Budget) -> Result<Option<Ordering>, Cause> {
    budget.spend(left.size().min(right.size()))?;
    let pay_for_parsing = || budget.spend_on_building(left.size() + right.size());
    Ok(Some(match (left, right) {
        (Datum::Text(left), Datum::Text(right)) => left.cmp(right),
        (Datum::Bytes(left), Datum::Bytes(right)) => left.cmp(right),
        (Datum::Bool(left), Datum::Bool(right)) => left.cmp(right),
        (Datum::Time(_), Datum::Time(_) | Datum::Text(_)) | (Datum::Text(_), Datum::Time(_)) => {
            pay_for_parsing()?;
            left.to_time()?.cmp(&right.to_time()?)
        }
        (Datum::Duration(_), Datum::Duration(_) | Datum::Text(_))
        | (Datum::Text(_), Datum::Duration(_)) => {
            pay_for_parsing()?;
            left.to_duration()?.cmp(&right.to_duration()?)
        }
        _ => match (left.integer().zip(right.integer()), left.double().zip(right.double())) {
            (Some((left, right)), _) => left.cmp(&right),
            (_, Some((left, right))) => return Ok(left.partial_cmp(&right)),
            _ => return Err(format!("cannot compare {} with {}", left.kind(), right.kind())),
        },
    }))
}

impl Datum<'_> {
    pub(crate) fn key(&self) -> Key<'_> {
        match *self {
            Self::Unknown => Key::Unknown,
            Self::Null => Key::Null,
            Self::Bool(value) => Key::Bool(value),
            Self::Int(value) => Key::Integer(value.into()),
            Self::Uint(value) => Key::Integer(value.into()),
            Self::Double(value) => Key::of_double(value),
            Self::Text(ref text) => Key::Text(text),
            Self::Bytes(ref bytes) => Key::Bytes(bytes),
            Self::Time(millis) => Key::Time(millis),
            Self::Duration(millis) => Key::Duration(millis),
        }
    }
}

impl Key<'_> {
    pub(crate) fn of_double(value: f64) -> Self {
        if value.fract() == 0.0 && value.abs() < i128::MAX as f64 {
            Self::Integer(value as i128)
        } else {
            Self::DoubleBits(value.to_bits())
        }
    }
}
