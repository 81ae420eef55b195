//! Event Grid's filter, as the options of a rule and as a table in a file or in JSON.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tercet_client::{AdvancedFilter, EventFilter, EventOperator};

#[derive(clap::Args, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct EventArgs {
    /// Take events of this type; may be repeated
    #[arg(long = "event-type", value_name = "TYPE")]
    types: Vec<String>,
    /// Take events whose subject begins so
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    subject_begins_with: String,
    /// Take events whose subject ends so
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    subject_ends_with: String,
    /// Let case count in those two
    #[arg(long)]
    subject_case_sensitive: bool,
    /// Take events for which this is true, such as "data.size NumberGreaterThan 5" or
    /// "data.city StringIn Oslo 'New York'"; may be repeated
    #[arg(long = "advanced-filter", value_name = "KEY OPERATOR VALUE...")]
    advanced: Vec<String>,
    /// Let advanced filters look at each item of an array
    #[arg(long = "filter-on-arrays")]
    on_arrays: bool,
}

impl EventArgs {
    pub(super) fn to_filter(&self) -> Result<EventFilter> {
        Ok(EventFilter {
            types: self.types.clone(),
            subject_begins_with: self.subject_begins_with.clone(),
            subject_ends_with: self.subject_ends_with.clone(),
            subject_case_sensitive: self.subject_case_sensitive,
            advanced: self.advanced.iter().map(|text| advanced(text)).collect::<Result<_>>()?,
            on_arrays: self.on_arrays,
        })
    }
}

impl From<EventFilter> for EventArgs {
    fn from(filter: EventFilter) -> Self {
        let words = |AdvancedFilter { key, operator, values }| {
            shell_words::join([key, operator.to_string()].into_iter().chain(values))
        };
        Self {
            types: filter.types,
            subject_begins_with: filter.subject_begins_with,
            subject_ends_with: filter.subject_ends_with,
            subject_case_sensitive: filter.subject_case_sensitive,
            advanced: filter.advanced.into_iter().map(words).collect(),
            on_arrays: filter.on_arrays,
        }
    }
}

/// Its words are quoted as in a shell.
fn advanced(text: &str) -> Result<AdvancedFilter> {
    let flaw = || format!("the advanced filter {text:?} does not read KEY OPERATOR VALUE...");
    // A shell would take the rest for a comment if a word began with `#`.
    let words = shell_words::split(&text.replace('#', "_#")).with_context(flaw)?;
    let mut words = words.into_iter().map(|word| word.replace("_#", "#"));
    let (key, operator) = words.next().zip(words.next()).with_context(flaw)?;
    Ok(AdvancedFilter { key, operator: EventOperator::named(&operator)?, values: words.collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_begins_no_comment() {
        let filter = advanced("data.colour StringIn red #fff 'no #' a_#").unwrap();
        assert_eq!(filter.values, ["red", "#fff", "no #", "a_#"]);
    }
}
