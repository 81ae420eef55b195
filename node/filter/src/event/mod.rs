//! Event Grid's filters. They become the same tree as any other, with leaves that look into JSON.

mod compile;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::{Bound, RangeBounds};

use serde_json::Value as Json;
use tercet_events::{Event, Provenance, SYNONYMS};
use tercet_model::EventSchema;

pub(crate) use self::compile::compile;
use crate::Facts;
use crate::budget::Budget;
use crate::fault::Cause;

#[derive(Clone, Debug)]
pub(crate) struct EventTest {
    /// In lower case.
    attribute: String,
    /// What Event Grid's schema means by that, unless the event has an extension of the very name.
    synonym: Option<&'static str>,
    /// The keys of objects within it.
    path: Vec<String>,
    on_arrays: bool,
    wanted: Wanted,
}

/// A value of another type is never what is wanted.
#[derive(Clone, Debug)]
enum Wanted {
    /// But for `null`.
    Anything,
    Bool(bool),
    Number(Vec<(Bound<f64>, Bound<f64>)>),
    /// The values are in lower case, unless the case counts.
    Text {
        place: Place,
        values: Vec<String>,
        case_counts: bool,
    },
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Whole,
    Start,
    End,
    Anywhere,
}

/// A message as a CloudEvent. Each member is parsed when a rule first looks at it.
pub(crate) struct EventView(Vec<(String, String, OnceCell<Option<Json>>)>);

impl EventView {
    pub(crate) fn of(facts: Facts<'_>) -> Self {
        let provenance = Provenance { topic: "", number: 0, enqueued: facts.enqueued };
        let event = Event::of(facts.message, provenance)
            .into_schema(EventSchema::CloudEvents, facts.enqueued);
        let member =
            |(name, json): (&str, &str)| (name.to_owned(), json.to_owned(), OnceCell::new());
        Self(event.members().map(member).collect())
    }

    fn get(&self, attribute: &str, budget: &Budget) -> Result<Option<&Json>, Cause> {
        budget.spend(self.0.len())?;
        let Some((_, json, parsed)) = self.0.iter().find(|it| it.0 == attribute) else {
            return Ok(None);
        };
        let parsed = parsed.get_or_init(|| serde_json::from_str(json).ok()).as_ref();
        let unreadable = || "the event has more than 127 levels, or a number beyond 10^308".into();
        parsed.map(Some).ok_or_else(unreadable)
    }
}

/// What CloudEvents call an attribute of Event Grid's schema, if that differs.
fn synonym(name: &str) -> Option<&'static str> {
    let mut synonyms = SYNONYMS.into_iter().chain([("eventId", "id")]);
    synonyms.find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|it| it.1)
}

impl EventTest {
    pub(crate) fn holds(&self, event: &EventView, budget: &Budget) -> Result<bool, Cause> {
        let mut found = event.get(&self.attribute, budget)?;
        if let (None, Some(name)) = (found, self.synonym) {
            found = event.get(name, budget)?;
        }
        for key in &self.path {
            let Some(Json::Object(object)) = found else { return Ok(false) };
            found = object.get(key);
            if found.is_none() {
                budget.spend(object.len() * key.len())?;
                found = object.iter().find(|it| it.0.eq_ignore_ascii_case(key)).map(|it| it.1);
            }
        }
        let values = match found {
            None => &[],
            Some(Json::Array(items)) if self.on_arrays => &items[..],
            Some(value) => std::slice::from_ref(value),
        };
        for value in values {
            if self.wanted.takes(value, budget)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Wanted {
    fn takes(&self, value: &Json, budget: &Budget) -> Result<bool, Cause> {
        budget.spend(1)?;
        Ok(match (self, value) {
            (Self::Anything, _) => !value.is_null(),
            (Self::Bool(wanted), Json::Bool(flag)) => wanted == flag,
            (Self::Number(ranges), Json::Number(number)) => {
                budget.spend(ranges.len())?;
                number.as_f64().is_some_and(|it| ranges.iter().any(|range| range.contains(&it)))
            }
            (Self::Text { place, values, case_counts }, Json::String(text)) => {
                let passes = if matches!(place, Place::Anywhere) { 1 + values.len() } else { 1 };
                budget.spend(text.len() * passes + values.len())?;
                let text = if *case_counts { Cow::from(text) } else { lower_case(text).into() };
                values.iter().any(|value| match place {
                    Place::Whole => text == **value,
                    Place::Start => text.starts_with(value),
                    Place::End => text.ends_with(value),
                    Place::Anywhere => text.contains(value),
                })
            }
            _ => false,
        })
    }
}

/// Letter by letter, so that a part of a word comes out as it does within the word.
fn lower_case(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).collect()
}
