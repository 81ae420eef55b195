mod actions;
mod conditions;
mod events;
mod generated;
mod like;
mod limits;
mod refusals;
mod routing;
pub(crate) mod strategies;

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};
use tercet_model::{
    Changes, EntityId, Field, Filter, Message, Parameter, Route, Rule, Sql, Timestamp, Value,
};

use crate::{Condition, Facts, Fault, Router, Subscriber};

/// 2026-01-01T00:00:00Z.
const NEW_YEAR: i64 = 1_767_225_600_000;
const HOUR: Duration = Duration::from_hours(1);

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), ..Config::default() }
}

pub(crate) fn facts(message: &Message) -> Facts<'_> {
    let enqueued = Timestamp(NEW_YEAR as u64);
    Facts { message, enqueued, sequence_number: Some(7), failed_deliveries: 2 }
}

/// A message with a property of every type.
fn order() -> Message {
    let message = Message { priority: 3, time_to_live: Some(HOUR), ..Message::new("body") };
    message
        .with(Field::Subject, "Order")
        .with(Field::CorrelationId, "c-1")
        .with_property("color", "red")
        .with_property("Quantity", 10)
        .with_property("count", 4_u32)
        .with_property("price", 2.5)
        .with_property("paid", true)
        .with_property("nothing", Value::Null)
        .with_property("blob", vec![1, 2])
        .with_property("placed", Value::Timestamp(NEW_YEAR - 90_000))
        .with_property("which", "COLOR")
        .with_property("Größe", "groß")
        .with_property("a b]\"", 1)
}

/// Text that may use some parameters.
fn sql(text: &str) -> Sql {
    let parameters = [
        ("@color", Parameter::Value("red".into())),
        ("NewYear", Parameter::Value(Value::Timestamp(NEW_YEAR))),
        ("@hour", Parameter::Duration(HOUR)),
        ("@blob", Parameter::Value(vec![1, 2].into())),
    ];
    Sql { parameters: parameters.map(|(name, it)| (name.to_owned(), it)).into(), ..Sql::new(text) }
}

fn matches(text: &str, message: &Message) -> Result<bool, Fault> {
    let condition = Condition::compile(&sql(text)).unwrap_or_else(|error| panic!("{error}"));
    condition.matches(facts(message))
}

/// `None` is unknown.
fn truth(text: &str, message: &Message) -> Option<bool> {
    let is = |text: &str| matches(text, message).unwrap_or_else(|fault| panic!("{fault}"));
    match (is(text), is(&format!("NOT ({text})"))) {
        (true, true) => panic!("{text} is both true and false"),
        (false, false) => None,
        (truth, _) => Some(truth),
    }
}

fn rule(name: &str, filter: &str, action: Option<&str>) -> Rule {
    Rule { name: name.parse().unwrap(), filter: Filter::Sql(sql(filter)), action: action.map(sql) }
}

pub(crate) fn subscriber(id: u64, rules: impl Into<Vec<Rule>>) -> Subscriber {
    let rules = rules.into();
    Subscriber { id: EntityId(id), catch_all: false, dead_letter_rule_errors: true, rules }
}

fn route(subscribers: impl Into<Vec<Subscriber>>, message: &Message) -> Route {
    Router::new(subscribers.into()).unwrap().route(facts(message))
}

/// What an action changes, or why the message is dead.
fn act(action: &str, message: &Message) -> Result<Changes, String> {
    let mut route = route([subscriber(1, [rule("r", "1=1", Some(action))])], message);
    assert_eq!(route.copies.len(), 1);
    let copy = route.copies.remove(0);
    let changes = *copy.changes.unwrap();
    if copy.is_dead { Err(description(&changes)) } else { Ok(changes) }
}

fn description(changes: &Changes) -> String {
    match &changes.properties[Message::DEAD_LETTER_DESCRIPTION] {
        Some(Value::String(text)) => text.clone(),
        other => panic!("{other:?} describes nothing"),
    }
}

#[track_caller]
fn assert_says(error: impl ToString, part: &str) {
    let error = error.to_string();
    assert!(error.contains(part), "{part:?} is not in: {error}");
}
