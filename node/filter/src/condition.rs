//! A compiled filter.

use tercet_model::{Changes, Correlation, Error, ErrorKind, EventFilter, Result, Sql};

use crate::datum::Datum;
use crate::eval::{Scope, Subject, for_any_message};
use crate::system::System;
use crate::tree::{Predicate, Property};
use crate::{Facts, Fault, event, syntax};

const NOUN: &str = "filter";

/// A test of messages.
#[derive(Debug)]
pub struct Condition {
    pub(crate) predicate: Predicate,
    /// For faults to quote. Empty if it was not written in SQL.
    text: Box<str>,
}

impl Condition {
    /// Refuses text that is not a condition, with [`ErrorKind::InvalidFilter`].
    pub fn compile(sql: &Sql) -> Result<Self> {
        let predicate = syntax::condition(sql).map_err(|flaw| flaw.refusal(NOUN, &sql.text))?;
        let condition = Self { predicate, text: sql.text.as_str().into() };
        if condition.predicate.is_constant()
            && let Ok(truth) = for_any_message(|facts| condition.matches(facts))
        {
            return Ok(Self::constant(truth));
        }
        Ok(condition)
    }

    /// Whether it is true for the message, as opposed to false or unknown.
    pub fn matches(&self, facts: Facts<'_>) -> Result<bool, Fault> {
        self.holds(&Subject::new(facts))
    }

    pub(crate) fn holds(&self, subject: &Subject<'_>) -> Result<bool, Fault> {
        let scope = Scope { subject, changes: &Changes::default() };
        scope.is(&self.predicate, true).map_err(|flaw| flaw.fault(NOUN, &self.text))
    }

    pub(crate) fn constant(truth: bool) -> Self {
        let predicate = if truth { Predicate::TRUE } else { Predicate::FALSE };
        Self { predicate, text: Box::default() }
    }

    pub(crate) fn is_never_true(&self) -> bool {
        matches!(&self.predicate, Predicate::Any(terms) if terms.is_empty())
    }

    pub(crate) fn event(filter: &EventFilter) -> Result<Self> {
        let refusal = |cause| Error::new(ErrorKind::InvalidFilter, cause);
        Ok(Self { predicate: event::compile(filter).map_err(refusal)?, text: Box::default() })
    }

    pub(crate) fn correlation(Correlation { fields, properties }: &Correlation) -> Result<Self> {
        let has = |property, value: Datum<'_>| Predicate::Has(property, value.into_owned());
        let fields = (fields.iter()).map(|(&field, text)| {
            has(Property::System(System::Field(field)), text.as_str().into())
        });
        let properties = (properties.iter())
            .map(|(name, value)| has(Property::User(name.as_str().into()), value.into()));
        let terms: Vec<_> = fields.chain(properties).collect();
        if terms.is_empty() {
            let message = "a correlation filter needs at least one property to compare";
            return Err(Error::new(ErrorKind::InvalidFilter, message));
        }
        Ok(Self { predicate: Predicate::All(terms), text: Box::default() })
    }
}
