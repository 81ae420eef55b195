//! User properties as headers, whose values are JSON.

use std::collections::BTreeMap;
use std::fmt::Write;

use axum::http::{Extensions, HeaderMap, HeaderName, HeaderValue};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use tercet_model::{Error, Result, Value};

use super::BROKER_PROPERTIES;
use crate::spelling;
use crate::time::{http_date_of, instant, parse_http_date};

/// Headers that mean something to HTTP, to a proxy or to a browser.
const RESERVED: &[&str] = &[
    "accept",
    "age",
    "allow",
    "alt-svc",
    "authorization",
    BROKER_PROPERTIES,
    "cache-control",
    "clear-site-data",
    "connection",
    "cookie",
    "date",
    "etag",
    "expect",
    "expires",
    "forwarded",
    "from",
    "host",
    "http2-settings",
    "keep-alive",
    "last-modified",
    "link",
    "location",
    "max-forwards",
    "origin",
    "pragma",
    "range",
    "referer",
    "refresh",
    "retry-after",
    "server",
    "set-cookie",
    "strict-transport-security",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "user-agent",
    "vary",
    "via",
    "warning",
    "www-authenticate",
    "x-real-ip",
    "x-sendfile",
];
const RESERVED_PREFIXES: &[&str] = &[
    "accept-",
    "access-control-",
    "content-",
    "if-",
    "proxy-",
    "sec-",
    "servicebus",
    "x-accel-",
    "x-forwarded-",
    "x-ms-",
];

fn is_property(name: &HeaderName) -> bool {
    let name = name.as_str();
    !RESERVED.contains(&name) && !RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

pub(super) async fn read_headers(
    headers: &HeaderMap,
    extensions: &Extensions,
) -> Result<BTreeMap<String, Value>> {
    let spellings =
        spelling::of(headers.keys().filter(|name| is_property(name)), extensions).await?;
    let read = |(name, value): (&String, &HeaderValue)| {
        let text = str::from_utf8(value.as_bytes());
        let text = text.map_err(|_| Error::invalid(format!("the header {name} is not UTF-8")))?;
        let typed = serde_json::from_str(text).ok().and_then(from_json);
        Ok((name.clone(), typed.unwrap_or_else(|| text.into())))
    };
    headers
        .iter()
        .filter_map(|(name, value)| Some((spellings.get(name)?, value)))
        .map(read)
        .collect()
}

/// Leaves out those whose names no header of a message may have.
pub(super) fn write_headers(properties: BTreeMap<String, Value>, headers: &mut HeaderMap) {
    for (name, value) in properties {
        if let Some(name) = HeaderName::try_from(name).ok().filter(is_property) {
            // A map has room for 24,000, and no client would read as many.
            _ = headers.try_append(name, header_value(&to_json(value)));
        }
    }
}

/// A property holds no array or object.
pub(super) fn from_json(json: Json) -> Option<Value> {
    Some(match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => signed.into(),
            (None, Some(unsigned)) => unsigned.into(),
            (None, None) => number.as_f64()?.into(),
        },
        // Only text that would come back the same is a time.
        Json::String(text) => match parse_http_date(&text).filter(|&it| http_date_of(it) == text) {
            Some(time) => Value::Timestamp(time.as_millisecond()),
            None => text.into(),
        },
        Json::Array(_) | Json::Object(_) => return None,
    })
}

fn to_json(value: Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::String(text) => text.into(),
        Value::Int(number) => number.into(),
        Value::Uint(number) => number.into(),
        Value::Double(number) if number.is_finite() => number.into(),
        Value::Double(number) => number.to_string().into(),
        Value::Bool(flag) => flag.into(),
        Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Value::Timestamp(millis) => http_date_of(instant(millis)).into(),
    }
}

/// In ASCII, since clients read other bytes of a header as Latin-1.
pub(super) fn header_value(json: &Json) -> HeaderValue {
    let mut ascii = String::new();
    for unit in json.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(printable @ b' '..=b'~') => ascii.push(printable.into()),
            _ => _ = write!(ascii, "\\u{unit:04x}"),
        }
    }
    ascii.try_into().expect("it is printable ASCII")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_property_can_neither_break_out_of_its_header_nor_pose_as_one_of_http() {
        let text = Value::from("a\r\nlocation: b\u{7f}é😀");
        let names = ["note", "Set-Cookie", "Content-Length", "two words"];
        let mut headers = HeaderMap::new();
        write_headers(names.map(|name| (name.to_owned(), text.clone())).into(), &mut headers);
        assert_eq!(headers.len(), 1);
        assert_eq!(
            read_headers(&headers, &Extensions::new()).await,
            Ok([("note".to_owned(), text)].into())
        );
    }
}
