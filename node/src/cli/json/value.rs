//! Properties and bodies in JSON.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tercet_client::Value;

/// The one field that holds a body.
#[derive(Serialize)]
pub(crate) enum Body<'a> {
    #[serde(rename = "body")]
    Text(&'a str),
    #[serde(rename = "body_base64")]
    Binary(String),
    #[serde(rename = "body")]
    Null(()),
}

impl<'a> Body<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Binary(BASE64_STANDARD.encode(bytes)), Self::Text)
    }
}

/// The values that JSON has no type for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tagged {
    Uint(u64),
    /// `NaN`, `inf` or `-inf`.
    Double(String),
    Base64(String),
    TimestampMs(i64),
}

pub(super) fn read_properties(
    properties: BTreeMap<String, Json>,
) -> Result<BTreeMap<String, Value>> {
    let read = |(name, json)| {
        from_json(json).with_context(|| format!("property {name:?}")).map(|value| (name, value))
    };
    properties.into_iter().map(read).collect()
}

pub(crate) fn to_json(value: Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::String(text) => text.into(),
        Value::Bool(flag) => flag.into(),
        Value::Int(number) => number.into(),
        Value::Double(number) if number.is_finite() => number.into(),
        Value::Double(number) => json!(Tagged::Double(number.to_string())),
        Value::Uint(number) => json!(Tagged::Uint(number)),
        Value::Bytes(bytes) => json!(Tagged::Base64(BASE64_STANDARD.encode(bytes))),
        Value::Timestamp(millis) => json!(Tagged::TimestampMs(millis)),
    }
}

pub(crate) fn from_json(json: Json) -> Result<Value> {
    Ok(match json {
        Json::Null => Value::Null,
        Json::String(text) => text.into(),
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => (number.as_i64().map(Value::Int))
            .or_else(|| number.as_u64().map(Value::Uint))
            .or_else(|| number.as_f64().map(Value::Double))
            .context("the number is out of range")?,
        Json::Array(_) => bail!("a value cannot be an array"),
        Json::Object(_) => match serde_json::from_value(json)? {
            Tagged::Uint(number) => Value::Uint(number),
            Tagged::Double(text) => Value::Double(text.parse()?),
            Tagged::Base64(text) => BASE64_STANDARD.decode(text)?.into(),
            Tagged::TimestampMs(millis) => Value::Timestamp(millis),
        },
    })
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::num::f64::{INFINITE, NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
    use proptest::prelude::*;

    use super::*;

    pub(crate) const TEXT: &str = "(?s).{0,8}";

    pub(crate) fn bodies() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![vec(any::<u8>(), 0..8), TEXT.prop_map(String::into_bytes)]
    }

    pub(crate) fn properties() -> impl Strategy<Value = BTreeMap<String, Value>> {
        let value = prop_oneof![
            Just(Value::Null),
            TEXT.prop_map(Value::String),
            any::<i64>().prop_map(Value::Int),
            prop_oneof![0..9u64, any::<u64>()].prop_map(Value::Uint),
            (POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO | INFINITE).prop_map(Value::Double),
            any::<bool>().prop_map(Value::Bool),
            bodies().prop_map(Value::from),
            any::<i64>().prop_map(Value::Timestamp),
        ];
        btree_map(TEXT, value, 0..4)
    }
}
