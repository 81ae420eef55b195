//! Evaluates the tree for a message.

use std::cell::OnceCell;

use tercet_model::{Changes, Message, Timestamp};
use unicase::UniCase;

use crate::Facts;
use crate::budget::Budget;
use crate::datum::{Comparison, Datum};
use crate::event::EventView;
use crate::fault::{At, Cause, Flaw};
use crate::like::Pattern;
use crate::properties::{Entry, Properties};
use crate::tree::{Expr, PatternSource, Predicate, Property};

/// What all the rules that look at one message share.
pub(crate) struct Subject<'a> {
    pub(crate) facts: Facts<'a>,
    pub(crate) properties: Properties<'a>,
    pub(crate) budget: Budget,
    /// Read when a rule first looks at it.
    event: OnceCell<EventView>,
}

/// A message as it is after some changes.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'s, 'a> {
    pub(crate) subject: &'s Subject<'a>,
    pub(crate) changes: &'s Changes,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(facts: Facts<'a>) -> Self {
        Self {
            facts,
            properties: Properties::new(&facts.message.properties),
            budget: Budget::new(),
            event: OnceCell::new(),
        }
    }
}

/// Runs `work` that does not depend on the message.
pub(crate) fn for_any_message<T>(work: impl FnOnce(Facts<'_>) -> T) -> T {
    let message = &Message::default();
    work(Facts { message, enqueued: Timestamp(0), sequence_number: None, failed_deliveries: 0 })
}

impl<'s> Scope<'s, '_> {
    /// Whether the predicate is `wanted`. One that is unknown is neither true nor false.
    ///
    /// Asking this way gives three-valued logic, and stops at the first term that settles it.
    pub(crate) fn is(self, predicate: &'s Predicate, wanted: bool) -> Result<bool, Flaw> {
        let budget = &self.subject.budget;
        let truth = match predicate {
            Predicate::All(terms) | Predicate::Any(terms) => {
                let needs_each = matches!(predicate, Predicate::All(_)) == wanted;
                for term in terms {
                    if self.is(term, wanted)? != needs_each {
                        return Ok(!needs_each);
                    }
                }
                return Ok(needs_each);
            }
            Predicate::Not(term) => return self.is(term, !wanted),
            Predicate::Exists(value) => Some(!matches!(self.value(value)?, Datum::Unknown)),
            Predicate::IsNull(value) => {
                Some(matches!(self.value(value)?, Datum::Unknown | Datum::Null))
            }
            Predicate::Has(property, value) => {
                Some(self.read(property).is_ok_and(|found| found.key() == value.key()))
            }
            Predicate::Event(test) => {
                let event = self.subject.event.get_or_init(|| EventView::of(self.subject.facts));
                Some(At(0).blame(test.holds(event, budget))?)
            }
            Predicate::Compare { at, left, comparison, right } => {
                at.blame(comparison.apply(&self.value(left)?, &self.value(right)?, budget))?
            }
            Predicate::In { at, value, list } => self.is_in(*at, &self.value(value)?, list)?,
            Predicate::Like { at, value, pattern } => {
                self.is_like(*at, &self.value(value)?, pattern)?
            }
        };
        Ok(truth == Some(wanted))
    }

    fn is_in(self, at: At, value: &Datum<'_>, list: &'s [Expr]) -> Result<Option<bool>, Flaw> {
        let mut truth = Some(false);
        for item in list {
            let item = self.value(item)?;
            match at.blame(Comparison::Equal.apply(value, &item, &self.subject.budget))? {
                Some(true) => return Ok(Some(true)),
                Some(false) => {}
                None => truth = None,
            }
        }
        Ok(truth)
    }

    fn is_like(
        self,
        at: At,
        value: &Datum<'_>,
        source: &'s PatternSource,
    ) -> Result<Option<bool>, Flaw> {
        let budget = &self.subject.budget;
        let text = match value {
            Datum::Text(text) => text,
            Datum::Unknown => return Ok(None),
            Datum::Null => return Ok(Some(false)),
            other => return Err(at.flaw(format!("LIKE needs text, not {}", other.kind()))),
        };
        let pattern = match source {
            PatternSource::Constant(pattern) => pattern,
            PatternSource::Computed { pattern, escape } => {
                let pattern = self.value(pattern)?;
                let escape = escape.as_ref().map(|escape| self.value(escape)).transpose()?;
                if escape
                    .iter()
                    .chain([&pattern])
                    .any(|it| matches!(it, Datum::Unknown | Datum::Null))
                {
                    return Ok(None);
                }
                at.blame(budget.spend_on_building(pattern.size()))?;
                &at.blame(Pattern::new(&pattern, escape.as_ref()))?
            }
        };
        at.blame(pattern.matches(text, budget)).map(Some)
    }

    pub(crate) fn value(self, expr: &'s Expr) -> Result<Datum<'s>, Flaw> {
        let budget = &self.subject.budget;
        match expr {
            Expr::Constant(value) => Ok(value.borrowed()),
            Expr::Property(at, property) => at.blame(self.read(property)),
            Expr::Lookup(at, name) => at.blame(self.look_up(&self.value(name)?)),
            Expr::NewId => {
                let id = uuid::Builder::from_random_bytes(rand::random()).into_uuid();
                Ok(Datum::Text(id.to_string().into()))
            }
            Expr::Signed(at, sign, operand) => at.blame(sign.apply(self.value(operand)?)),
            Expr::Chain(first, rest) => {
                rest.iter().try_fold(self.value(first)?, |left, (at, operator, right)| {
                    at.blame(operator.apply(left, &self.value(right)?, budget))
                })
            }
        }
    }

    fn read(self, property: &Property) -> Result<Datum<'s>, Cause> {
        match property {
            Property::System(system) => system.read(self.subject.facts, self.changes),
            Property::User(name) => self.read_user(name),
        }
    }

    fn look_up(self, name: &Datum<'_>) -> Result<Datum<'s>, Cause> {
        match name {
            Datum::Text(name) => {
                self.subject.budget.spend_on_building(name.len())?;
                self.read_user(name)
            }
            Datum::Unknown | Datum::Null => Ok(Datum::Unknown),
            other => Err(format!("the name of a property must be text, not {}", other.kind())),
        }
    }

    fn read_user(self, name: &str) -> Result<Datum<'s>, Cause> {
        Ok(self.user_property(name)?.map_or(Datum::Unknown, |(_, value)| value.into()))
    }

    /// A user property, with its name as it is spelled there.
    pub(crate) fn user_property(self, name: &str) -> Result<Option<Entry<'s>>, Cause> {
        if self.changes.properties.is_empty() {
            return Ok(self.subject.properties.get(name));
        }
        self.subject.budget.spend_on_names(name, self.changes)?;
        // A change covers all spellings of a name, and leaves one at most.
        let (folded, mut is_removed) = (UniCase::new(name), false);
        for (other, value) in &self.changes.properties {
            if UniCase::new(other) == folded {
                match value {
                    Some(value) => return Ok(Some((other, value))),
                    None => is_removed = true,
                }
            }
        }
        Ok(if is_removed { None } else { self.subject.properties.get(name) })
    }
}
