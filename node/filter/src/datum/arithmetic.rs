//! Sums of numbers, times and text.

use super::{Datum, Kind};
use crate::budget::Budget;
use crate::fault::Cause;
use crate::limits::MAX_JOINED_BYTES;

const OVERFLOW: &str = "the result does not fit in 64 bits";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum Operator {
    #[strum(to_string = "+")]
    Add,
    #[strum(to_string = "-")]
    Subtract,
    #[strum(to_string = "*")]
    Multiply,
    #[strum(to_string = "/")]
    Divide,
    #[strum(to_string = "%")]
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Operator {
    pub(crate) fn apply<'a>(
        self,
        left: Datum<'a>,
        right: &Datum<'_>,
        budget: &Budget,
    ) -> Result<Datum<'a>, Cause> {
        use Datum::{Duration, Text, Time, Uint};
        use Operator::{Add, Subtract};

        let millis = |left: i64, right: i64| signed(self.on_integers(left.into(), right.into())?);
        match (&left, self, right) {
            _ if left.kind() == Kind::Null || right.kind() == Kind::Null => Ok(Datum::Unknown),
            (Text(_), Add, _) | (_, Add, Text(_)) => join(&left, right, budget),
            (&Time(a), Add | Subtract, &Duration(b)) | (&Duration(a), Add, &Time(b)) => {
                millis(a, b).map(Time)
            }
            (&Time(a), Subtract, &Time(b)) | (&Duration(a), Add | Subtract, &Duration(b)) => {
                millis(a, b).map(Duration)
            }
            _ => match (left.integer().zip(right.integer()), left.double().zip(right.double())) {
                (Some((a, b)), _) => {
                    let result = self.on_integers(a, b)?;
                    let is_unsigned = matches!((&left, right), (Uint(_), _) | (_, Uint(_)));
                    match u64::try_from(result) {
                        Ok(result) if is_unsigned => Ok(Uint(result)),
                        _ => signed(result).map(Datum::Int),
                    }
                }
                (_, Some((a, b))) => Ok(Datum::Double(self.on_doubles(a, b))),
                _ => Err(format!("cannot apply {self} to {} and {}", left.kind(), right.kind())),
            },
        }
    }

    fn on_integers(self, left: i128, right: i128) -> Result<i128, &'static str> {
        match self {
            Self::Add => Ok(left + right),
            Self::Subtract => Ok(left - right),
            Self::Multiply => left.checked_mul(right).ok_or(OVERFLOW),
            Self::Divide | Self::Remainder if right == 0 => Err("division by zero"),
            Self::Divide => Ok(left / right),
            Self::Remainder => Ok(left % right),
        }
    }

    fn on_doubles(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
        }
    }
}

impl Sign {
    pub(crate) fn apply(self, operand: Datum<'_>) -> Result<Datum<'_>, Cause> {
        match (self, &operand) {
            (_, Datum::Unknown | Datum::Null) => Ok(Datum::Unknown),
            (Self::Minus, &Datum::Int(value)) => signed(-i128::from(value)).map(Datum::Int),
            (Self::Minus, &Datum::Uint(value)) => signed(-i128::from(value)).map(Datum::Int),
            (Self::Minus, &Datum::Double(value)) => Ok(Datum::Double(-value)),
            (Self::Minus, &Datum::Duration(millis)) => {
                signed(-i128::from(millis)).map(Datum::Duration)
            }
            _ if matches!(operand.kind(), Kind::Number | Kind::Duration) => Ok(operand),
            _ => Err(format!("{} cannot have a sign", operand.kind())),
        }
    }
}

fn signed(value: i128) -> Result<i64, Cause> {
    value.try_into().map_err(|_| OVERFLOW.into())
}

fn join(left: &Datum<'_>, right: &Datum<'_>, budget: &Budget) -> Result<Datum<'static>, Cause> {
    let (left, right) = (left.to_text()?, right.to_text()?);
    let bytes = left.len() + right.len();
    if bytes > MAX_JOINED_BYTES {
        return Err(format!("+ would make more than {MAX_JOINED_BYTES} bytes of text"));
    }
    budget.spend_on_building(bytes)?;
    Ok(Datum::Text([left, right].concat().into()))
}
