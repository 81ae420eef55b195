//! The rules by which a subscription takes a topic's messages, as their author wrote them.

use std::collections::BTreeMap;
use std::time::Duration;

use minicbor::{Decode, Encode};

use crate::{EventFilter, Field, RuleName, Value};

/// Defaults to `$Default`, which takes every message.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Rule {
    #[n(0)]
    pub name: RuleName,
    #[n(1)]
    pub filter: Filter,
    /// A rule with an action makes a copy of its own.
    #[n(2)]
    pub action: Option<Sql>,
}

/// Which messages a rule takes.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub enum Filter {
    /// Every one.
    #[default]
    #[n(0)]
    All,
    /// Those for which the condition is true.
    #[n(1)]
    Sql(#[n(0)] Sql),
    /// Those with all of some values.
    #[n(2)]
    Correlation(#[n(0)] Correlation),
    /// Those that pass one of Event Grid's filters.
    #[n(3)]
    Event(#[n(0)] Box<EventFilter>),
}

/// A condition or an action.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Sql {
    #[n(0)]
    pub text: String,
    /// What each `@name` stands for, with or without the `@`.
    #[n(1)]
    pub parameters: BTreeMap<String, Parameter>,
}

/// A constant that SQL text refers to.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Parameter {
    /// Whatever a property can hold.
    #[n(0)]
    Value(#[n(0)] Value),
    /// To add to times, or to compare with their differences.
    #[n(1)]
    Duration(#[n(0)] Duration),
}

/// Values that a message must have: at least one.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Correlation {
    #[n(0)]
    pub fields: BTreeMap<Field, String>,
    #[n(1)]
    pub properties: BTreeMap<String, Value>,
}

impl Rule {
    /// Whether it is run for each message, where others are looked up.
    pub fn has_sql(&self) -> bool {
        matches!(self.filter, Filter::Sql(_) | Filter::Event(_)) || self.action.is_some()
    }
}

impl Sql {
    /// Text without parameters.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), parameters: BTreeMap::new() }
    }
}
