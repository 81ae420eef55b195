//! Checks one of Event Grid's filters, and makes its tree.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use tercet_model::{AdvancedFilter, EventFilter, EventOperator};

use super::{EventTest, Place, Wanted, lower_case, synonym};
use crate::fault::{Cause, excerpt};
use crate::tree::Predicate;

/// These three are Azure's.
const MAX_FILTERS: usize = 25;
const MAX_VALUES: usize = 25;
const MAX_VALUE_LEN: usize = 512;

pub(crate) fn compile(filter: &EventFilter) -> Result<Predicate, Cause> {
    let values = || filter.advanced.iter().flat_map(|it| &it.values);
    if filter.advanced.len() > MAX_FILTERS || values().count() > MAX_VALUES {
        return Err(format!(
            "a rule has at most {MAX_FILTERS} advanced filters, with {MAX_VALUES} values in all"
        ));
    } else if values().any(|value| value.chars().count() > MAX_VALUE_LEN) {
        return Err(format!(
            "a value in an advanced filter has at most {MAX_VALUE_LEN} characters"
        ));
    } else if filter.types.iter().any(String::is_empty) {
        return Err("no event has an empty type; name none to take every type".into());
    }
    let mut terms = Vec::new();
    if !filter.types.is_empty() {
        terms.push(test("type", false, text(Place::Whole, &filter.types, false)));
    }
    for (place, part) in
        [(Place::Start, &filter.subject_begins_with), (Place::End, &filter.subject_ends_with)]
    {
        let wanted = text(place, std::slice::from_ref(part), filter.subject_case_sensitive);
        terms.extend((!part.is_empty()).then(|| test("subject", false, wanted)));
    }
    for each in &filter.advanced {
        let named = |cause| format!("{} of {} {cause}", each.operator, excerpt(&each.key));
        terms.push(advanced(each, filter.on_arrays).map_err(named)?);
    }
    Ok(Predicate::All(terms))
}

fn advanced(filter: &AdvancedFilter, on_arrays: bool) -> Result<Predicate, Cause> {
    use EventOperator::*;
    let AdvancedFilter { key, operator, values } = filter;
    if key.split('.').any(str::is_empty) {
        return Err("needs a key such as subject or data.size".into());
    }
    let is_present = || test(key, false, Wanted::Anything);
    let only = || if let [only] = &values[..] { Ok(only) } else { Err("takes one value") };
    let numbers = |read: fn(&str) -> Result<_, Cause>| {
        values.iter().map(|it| read(it)).collect::<Result<_, _>>().map(Wanted::Number)
    };
    let limit = || number(only()?);
    let wanted = match operator {
        IsNullOrUndefined | IsNotNull if !values.is_empty() => return Err("takes no value".into()),
        IsNullOrUndefined => return Ok(Predicate::Not(is_present().into())),
        IsNotNull => return Ok(is_present()),
        _ if values.is_empty() => return Err("needs a value".into()),
        NumberIn | NumberNotIn => numbers(|it| number(it).map(|it| (Included(it), Included(it))))?,
        NumberInRange | NumberNotInRange => numbers(range)?,
        NumberLessThan => Wanted::Number(vec![(Unbounded, Excluded(limit()?))]),
        NumberLessThanOrEquals => Wanted::Number(vec![(Unbounded, Included(limit()?))]),
        NumberGreaterThan => Wanted::Number(vec![(Excluded(limit()?), Unbounded)]),
        NumberGreaterThanOrEquals => Wanted::Number(vec![(Included(limit()?), Unbounded)]),
        BoolEquals => {
            Wanted::Bool(only()?.to_ascii_lowercase().parse().or(Err("takes true or false"))?)
        }
        StringIn | StringNotIn => text(Place::Whole, values, false),
        StringContains | StringNotContains => text(Place::Anywhere, values, false),
        StringBeginsWith | StringNotBeginsWith => text(Place::Start, values, false),
        StringEndsWith | StringNotEndsWith => text(Place::End, values, false),
    };
    let matches = test(key, on_arrays, wanted);
    Ok(match operator {
        NumberNotIn | StringNotIn => Predicate::Not(matches.into()),
        // In Azure, a key that is missing satisfies only the two above.
        NumberNotInRange | StringNotContains | StringNotBeginsWith | StringNotEndsWith => {
            Predicate::All(vec![is_present(), Predicate::Not(matches.into())])
        }
        _ => matches,
    })
}

fn test(key: &str, on_arrays: bool, wanted: Wanted) -> Predicate {
    let mut keys = key.split('.');
    let attribute = keys.next().unwrap_or_default().to_ascii_lowercase();
    let (synonym, path) = (synonym(&attribute), keys.map(str::to_owned).collect());
    Predicate::Event(Box::new(EventTest { attribute, synonym, path, on_arrays, wanted }))
}

fn text(place: Place, values: &[String], case_counts: bool) -> Wanted {
    let values = values.iter().map(|it| if case_counts { it.clone() } else { lower_case(it) });
    Wanted::Text { place, values: values.collect(), case_counts }
}

fn number(text: &str) -> Result<f64, Cause> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| format!("takes numbers, not {}", excerpt(text)))
}

fn range(text: &str) -> Result<(Bound<f64>, Bound<f64>), Cause> {
    match text.split_once(',').map(|(low, high)| (number(low), number(high))) {
        Some((Ok(low), Ok(high))) if low <= high => Ok((Included(low), Included(high))),
        _ => Err(format!("takes ranges such as 1,10, not {}", excerpt(text))),
    }
}
