//! Event Grid's filters, as their author wrote them.

use std::fmt;

use minicbor::{Decode, Encode};

/// Conditions that must all hold for an event. One that is empty is not applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct EventFilter {
    /// The event has one of them.
    #[n(0)]
    pub types: Vec<String>,
    #[n(1)]
    pub subject_begins_with: String,
    #[n(2)]
    pub subject_ends_with: String,
    /// All other text is compared without regard to case.
    #[n(3)]
    pub subject_case_sensitive: bool,
    #[n(4)]
    pub advanced: Vec<AdvancedFilter>,
    /// An advanced filter looks at each item of an array.
    #[n(5)]
    pub on_arrays: bool,
}

/// A test of one value in an event.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct AdvancedFilter {
    /// An attribute such as `subject`, or a path such as `data.size`.
    #[n(0)]
    pub key: String,
    #[n(1)]
    pub operator: EventOperator,
    /// As text, whatever the operator takes. A range is `LOW,HIGH`.
    #[n(2)]
    pub values: Vec<String>,
}

/// The operators of advanced filters, by Azure's names.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Encode,
    Decode,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(ascii_case_insensitive)]
#[cbor(index_only)]
pub enum EventOperator {
    #[n(0)]
    NumberIn,
    #[n(1)]
    NumberNotIn,
    #[n(2)]
    NumberLessThan,
    #[n(3)]
    NumberGreaterThan,
    #[n(4)]
    NumberLessThanOrEquals,
    #[n(5)]
    NumberGreaterThanOrEquals,
    #[n(6)]
    NumberInRange,
    #[n(7)]
    NumberNotInRange,
    #[n(8)]
    BoolEquals,
    #[n(9)]
    StringIn,
    #[n(10)]
    StringNotIn,
    #[n(11)]
    StringContains,
    #[n(12)]
    StringNotContains,
    #[n(13)]
    StringBeginsWith,
    #[n(14)]
    StringNotBeginsWith,
    #[n(15)]
    StringEndsWith,
    #[n(16)]
    StringNotEndsWith,
    #[n(17)]
    IsNullOrUndefined,
    #[n(18)]
    IsNotNull,
}

impl EventOperator {
    /// The operator with this name, in any case.
    pub fn named(name: &str) -> crate::Result<Self> {
        name.parse().map_err(|_| {
            let known = <Self as strum::VariantNames>::VARIANTS.join(", ");
            crate::Error::invalid(format!("there is no operator {name:?}; they are {known}"))
        })
    }
}

/// For people, and for protocols that know only SQL. It is no SQL, so it cannot be sent back as such.
impl fmt::Display for EventFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut terms = Vec::new();
        if !self.types.is_empty() {
            terms.push(format!("type in {:?}", self.types));
        }
        let case = if self.subject_case_sensitive { "exactly " } else { "" };
        for (end, text) in
            [("begins", &self.subject_begins_with), ("ends", &self.subject_ends_with)]
        {
            terms.extend((!text.is_empty()).then(|| format!("subject {end} with {case}{text:?}")));
        }
        for AdvancedFilter { key, operator, values } in &self.advanced {
            let values = if values.is_empty() { String::new() } else { format!(" {values:?}") };
            terms.push(format!("{key} {operator}{values}"));
        }
        terms.extend(self.on_arrays.then(|| "in arrays too".to_owned()));
        write!(f, "event: {}", if terms.is_empty() { "any".into() } else { terms.join(", ") })
    }
}
