//! The typed values in a rule's parameters and properties.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use tercet_model::{Parameter, Result, Value};

use crate::request::{not_a, number};
use crate::time::{instant, iso_duration, parse_iso};
use crate::xml::Element;

const SCHEMA: &str = "http://www.w3.org/2001/XMLSchema";

/// An empty list is left out.
pub(super) fn describe(
    name: &str,
    values: impl IntoIterator<Item = (String, Parameter)>,
) -> Option<Element> {
    let pair = |(key, value)| {
        Element::new("KeyValueOfstringanyType").with("Key", key).holding([describe_one(value)])
    };
    Some(Element::new(name).holding(values.into_iter().map(pair)))
        .filter(|it| !it.children.is_empty())
}

fn describe_one(parameter: Parameter) -> Element {
    // The JavaScript SDK needs a prefix of four characters.
    let typed = |kind: &str, text: String| {
        Element::leaf("Value", text)
            .attributed("i:type", format!("d6p1:{kind}"))
            .attributed("xmlns:d6p1", SCHEMA)
    };
    let value = match parameter {
        Parameter::Duration(duration) => return typed("duration", iso_duration(duration)),
        Parameter::Value(value) => value,
    };
    match value {
        Value::Null => typed("string", String::new()).attributed("i:nil", true),
        Value::String(text) => typed("string", text),
        Value::Int(number) if i32::try_from(number).is_ok() => typed("int", number.to_string()),
        Value::Int(number) => typed("long", number.to_string()),
        Value::Uint(number) => typed("unsignedLong", number.to_string()),
        Value::Double(number) => typed("double", format!("{number:?}").replace("inf", "INF")),
        Value::Bool(flag) => typed("boolean", flag.to_string()),
        Value::Bytes(bytes) => typed("base64Binary", BASE64_STANDARD.encode(bytes)),
        Value::Timestamp(millis) => typed("dateTime", instant(millis).to_string()),
    }
}

pub(super) fn read(list: Option<Element>) -> Result<BTreeMap<String, Parameter>> {
    let pair = |mut pair: Element| {
        let key = pair.require_text("Key")?;
        let value = pair.take("Value").map_or(Ok(Parameter::Value(Value::Null)), read_one)?;
        pair.finish(&[]).map(|()| (key, value))
    };
    list.unwrap_or_default().children.into_iter().map(pair).collect()
}

fn read_one(value: Element) -> Result<Parameter> {
    let (kind, text) = (value.declared_type(), value.text.trim());
    let refusal = || not_a(kind, "Value", text);
    Ok(Parameter::Value(match kind {
        "duration" => return value.duration().map(Parameter::Duration),
        "string" | "" => Value::String(value.text.clone()),
        "byte" | "short" | "int" | "long" => Value::Int(number("Value", text)?),
        "unsignedByte" | "unsignedShort" | "unsignedInt" | "unsignedLong" => {
            Value::Uint(number("Value", text)?)
        }
        "float" | "double" => Value::Double(number("Value", text)?),
        "boolean" => Value::Bool(value.flag()?),
        "base64Binary" => BASE64_STANDARD.decode(text).map_err(|_| refusal())?.into(),
        "dateTime" => Value::Timestamp(parse_iso(text).ok_or_else(refusal)?.as_millisecond()),
        _ => return Err(not_a("type that a rule can hold", "the type of Value", kind)),
    }))
}
