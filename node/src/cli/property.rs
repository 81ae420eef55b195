//! The argument of `--property`: `NAME=VALUE`, or `NAME:TYPE=VALUE`.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use tercet_client::Value;

use super::{note, time};

const TYPES: &str = "string, int, uint, double, bool, time or base64";

#[derive(Clone, Debug)]
pub(super) struct Property {
    name: String,
    value: Value,
    has_type: bool,
}

impl FromStr for Property {
    type Err = Error;

    fn from_str(argument: &str) -> Result<Self> {
        let (name, text) = argument.split_once('=').context("expected NAME=VALUE")?;
        let (name, kind) = name.rsplit_once(':').map_or((name, None), |it| (it.0, Some(it.1)));
        ensure!(!name.is_empty(), "the name is empty");
        ensure!(name == name.trim(), "the name starts or ends with a space");
        let value = kind.map_or_else(|| Ok(infer(text)), |kind| convert(text, kind))?;
        Ok(Self { name: name.to_owned(), value, has_type: kind.is_some() })
    }
}

/// Warns of those that look like numbers and are not, since a filter could not compare them.
pub(super) fn by_name(properties: &[Property]) -> Result<BTreeMap<String, Value>> {
    let mut values = BTreeMap::new();
    for Property { name, value, has_type } in properties {
        let is_new = values.insert(name.clone(), value.clone()).is_none();
        ensure!(is_new, "the property {name:?} is given twice");
        if let (Value::String(text), false) = (value, has_type)
            && is_decimal(text)
        {
            let number = if text.parse::<i64>().is_ok() { "int" } else { "double" };
            note(format_args!(
                "warning: {name}={text} stays text, as a number would be spelled otherwise; \
                 choose with {name}:{number}={text} or {name}:string={text}"
            ));
        }
    }
    Ok(values)
}

/// A number or a boolean only if it would be printed just so, which loses nothing.
fn infer(text: &str) -> Value {
    let int = text.parse().ok().filter(|int: &i64| int.to_string() == text);
    let double = text.parse().ok().filter(|double: &f64| format!("{double:?}") == text);
    (int.map(Value::Int))
        .or(double.filter(|_| is_decimal(text)).map(Value::Double))
        .or(text.parse().ok().map(Value::Bool))
        .unwrap_or_else(|| text.into())
}

fn is_decimal(text: &str) -> bool {
    text.parse::<f64>().is_ok() && !text.contains(char::is_alphabetic)
}

fn convert(text: &str, kind: &str) -> Result<Value> {
    Ok(match kind {
        "string" => text.into(),
        "int" => Value::Int(text.parse()?),
        "uint" => Value::Uint(text.parse()?),
        "double" => Value::Double(text.parse()?),
        "bool" => Value::Bool(text.to_lowercase().parse()?),
        "time" => Value::Timestamp(time::parse_instant(text)?.as_millisecond()),
        "base64" => BASE64_STANDARD.decode(text)?.into(),
        _ => bail!("the type {kind:?} is none of {TYPES}; a name that holds `:` needs a type too"),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn value(argument: &str) -> Value {
        argument.parse::<Property>().unwrap().value
    }

    #[test]
    fn plain_numbers_and_booleans_get_their_types() {
        let values = ["a=150", "a=-3", "a=0", "a=99.5", "a=100.0", "a=true"].map(value);
        let expected: [Value; _] =
            [150.into(), (-3).into(), 0.into(), 99.5.into(), 100.0.into(), true.into()];
        assert_eq!(values, expected);
    }

    #[test]
    fn all_else_stays_as_it_was_typed() {
        let long = "12345678901234567890";
        for text in ["eu", "", "007", "1.10", "+49", "-0", "1e21", "NaN", "inf", "b=c", " 1", long]
        {
            assert_eq!(value(&format!("a={text}")), text.into());
        }
    }

    #[test]
    fn a_type_can_be_forced() {
        assert_eq!(value("zip:string=10115"), "10115".into());
        assert_eq!(value("price:double=1.10"), 1.1.into());
        assert_eq!(value("agent:int=007"), 7.into());
        assert_eq!(value("due:time=1970-01-01T00:00:01Z"), Value::Timestamp(1000));
        assert_eq!("ce:type:string=a:b".parse::<Property>().unwrap().name, "ce:type");
        for argument in ["a", "=1", "a =1", "a:flaot=1", "a:int=1.5", "a:uint=-1", "a:base64=!"] {
            assert!(argument.parse::<Property>().is_err(), "{argument}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_inferred_number_keeps_its_spelling(text in "[-+]?[0-9]{0,20}[.e]?[0-9]{0,3}") {
            let printed = match infer(&text) {
                Value::Int(number) => number.to_string(),
                Value::Double(number) => format!("{number:?}"),
                Value::String(text) => text,
                other => panic!("{other:?}"),
            };
            prop_assert_eq!(printed, text);
        }
    }
}
