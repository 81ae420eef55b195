//! What a condition demands of a message, as far as an index can tell.
//!
//! A rule may be skipped if one of the terms of its `AND` is not true, and neither that term nor one
//! before it would fail. A comparison of a property with a constant fails only if the property is of
//! another kind. So the terms that have this form give the index two things: values to look for,
//! and the kinds that it must find for that to be enough.

use crate::datum::{Comparison, Datum, Key, Kind};
use crate::system::System;
use crate::tree::{Expr, PatternSource, Predicate, Property};

/// From here on, several integers are equal to one double.
const INEXACT_DOUBLES: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// Values of properties, of which a message must have at least one.
pub(super) type Choice<'a> = Vec<(&'a Property, Key<'a>)>;

#[derive(Default)]
pub(super) struct Demands<'a> {
    pub(super) choices: Vec<Choice<'a>>,
    /// The choices count only if each of these properties is of its kind, `NULL` or missing.
    pub(super) kinds: Vec<(&'a Property, Kind)>,
}

impl<'a> Demands<'a> {
    pub(super) fn of(predicate: &'a Predicate) -> Self {
        let mut demands = Self::default();
        demands.add(predicate, &mut Vec::new());
        demands
    }

    /// `None` at the first term that could fail. `kinds` are those needed since the last choice.
    fn add(&mut self, term: &'a Predicate, kinds: &mut Vec<(&'a Property, Kind)>) -> Option<()> {
        if let Predicate::All(terms) = term {
            return terms.iter().try_for_each(|term| self.add(term, kinds));
        }
        make_safe(term, kinds)?;
        if let Some(choice) = choice(term) {
            self.choices.push(choice);
            self.kinds.append(kinds);
        }
        Some(())
    }
}

/// Adds the kinds with which `term` cannot fail or spend shared steps. `None` if there are none.
fn make_safe<'a>(term: &'a Predicate, kinds: &mut Vec<(&'a Property, Kind)>) -> Option<()> {
    let mut require = |value: &'a Expr, kind: Kind| {
        match value {
            Expr::Constant(constant) if constant.kind() == kind => {}
            _ if kind == Kind::Null => _ = property(value)?,
            _ => kinds.push((property(value)?, kind)),
        }
        Some(())
    };
    match term {
        Predicate::All(terms) | Predicate::Any(terms) => {
            terms.iter().try_for_each(|term| make_safe(term, kinds))
        }
        Predicate::Not(term) => make_safe(term, kinds),
        Predicate::Has(..) => Some(()),
        Predicate::Event(_) => None,
        Predicate::Exists(value) | Predicate::IsNull(value) => require(value, Kind::Null),
        Predicate::Compare { left, comparison, right, .. } => {
            let (value, constant) = with_constant(left, right)?;
            comparison.applies_to(constant.kind()).then_some(())?;
            require(value, constant.kind())
        }
        Predicate::In { value, list, .. } => {
            list.iter().try_for_each(|item| require(value, constant(item)?.kind()))
        }
        Predicate::Like { value, pattern, .. } => match &**pattern {
            PatternSource::Constant(pattern) if !pattern.searches() => require(value, Kind::Text),
            _ => None,
        },
    }
}

/// Without one of these values, a safe `term` is not true.
fn choice(term: &Predicate) -> Option<Choice<'_>> {
    match term {
        Predicate::Has(property, value) => Some(vec![(property, value.key())]),
        Predicate::Compare { left, comparison: Comparison::Equal, right, .. } => {
            let (value, constant) = with_constant(left, right)?;
            equal_to(property(value)?, constant)
        }
        Predicate::In { value, list, .. } => {
            union(list.iter().map(|item| equal_to(property(value)?, constant(item)?)))
        }
        Predicate::Any(terms) => union(terms.iter().map(choice)),
        Predicate::All(terms) => terms.iter().find_map(choice),
        _ => None,
    }
}

fn union<'a>(choices: impl Iterator<Item = Option<Choice<'a>>>) -> Option<Choice<'a>> {
    Some(choices.collect::<Option<Vec<_>>>()?.concat())
}

/// The exact values that `=` finds equal to `constant`, which rounds integers to meet doubles.
fn equal_to<'a>(property: &'a Property, constant: &'a Datum<'_>) -> Option<Choice<'a>> {
    let mut choice = vec![(property, constant.key())];
    match constant.double().filter(|double| double.abs() >= INEXACT_DOUBLES) {
        Some(_) if matches!(constant, Datum::Double(_)) => return None,
        Some(rounded) => choice.push((property, Key::of_double(rounded))),
        None => {}
    }
    Some(choice)
}

fn with_constant<'a>(left: &'a Expr, right: &'a Expr) -> Option<(&'a Expr, &'a Datum<'static>)> {
    constant(right).map(|it| (left, it)).or_else(|| Some((right, constant(left)?)))
}

fn constant(expr: &Expr) -> Option<&Datum<'static>> {
    match expr {
        Expr::Constant(value) => Some(value),
        _ => None,
    }
}

/// A property that can always be read.
fn property(expr: &Expr) -> Option<&Property> {
    match expr {
        Expr::Property(_, Property::System(System::SequenceNumber)) => None,
        Expr::Property(_, property) => Some(property),
        _ => None,
    }
}
