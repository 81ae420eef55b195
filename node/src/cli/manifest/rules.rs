//! Rules as the file has them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tercet_client::{Correlation, EventFilter, Filter, Parameter, Rule, Sql, Value};

use crate::cli::event_filter::EventArgs;
use crate::cli::json::{from_json, to_json};
use crate::cli::output::Seconds;
use crate::cli::rule::or_event;

type Values = BTreeMap<String, Json>;

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleEntry {
    pub name: String,
    pub filter: Option<String>,
    pub action: Option<String>,
    /// System properties that a message must have, such as `subject`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub correlation: BTreeMap<String, String>,
    /// User properties that it must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: Values,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub filter_parameters: Values,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub action_parameters: Values,
    /// Event Grid's filter.
    pub event: Option<EventArgs>,
}

impl RuleEntry {
    pub(super) fn of(rule: &Rule) -> Self {
        let split = |sql: Option<&Sql>| {
            let parameters = sql
                .iter()
                .flat_map(|it| &it.parameters)
                .map(|(name, it)| (name.clone(), write(it)));
            (sql.map(|it| it.text.clone()), parameters.collect())
        };
        let mut entry = Self { name: rule.name.to_string(), ..Self::default() };
        (entry.action, entry.action_parameters) = split(rule.action.as_ref());
        match &rule.filter {
            Filter::All => {}
            Filter::Event(filter) => entry.event = Some(EventFilter::clone(filter).into()),
            Filter::Sql(sql) => (entry.filter, entry.filter_parameters) = split(Some(sql)),
            Filter::Correlation(Correlation { fields, properties }) => {
                entry.correlation =
                    fields.iter().map(|(field, text)| (field.to_string(), text.clone())).collect();
                entry.properties =
                    properties.iter().map(|(name, it)| (name.clone(), write_value(it))).collect();
            }
        }
        entry
    }

    pub(super) fn to_rule(&self) -> Result<Rule> {
        let join = |text: &Option<String>, parameters: &Values| {
            let parameters = read_all(parameters, read)?;
            ensure!(text.is_some() || parameters.is_empty(), "it has parameters without their SQL");
            Ok(text.clone().map(|text| Sql { text, parameters }))
        };
        let field = |(name, text): (&String, &String)| {
            Ok((
                name.parse().ok().with_context(|| format!("{name} is no system property"))?,
                text.clone(),
            ))
        };
        let fields = self.correlation.iter().map(field).collect::<Result<_>>()?;
        let correlation =
            Some(Correlation { fields, properties: read_all(&self.properties, read_value)? });
        let (sql, correlation) = (
            join(&self.filter, &self.filter_parameters)?,
            correlation.filter(|it| *it != Correlation::default()),
        );
        ensure!(
            sql.is_none() || correlation.is_none(),
            "it has both a filter and a correlation; put all conditions in the filter"
        );
        let filter = or_event(
            sql.map(Filter::Sql).or(correlation.map(Filter::Correlation)),
            self.event.as_ref(),
        )?;
        Ok(Rule {
            name: self.name.parse()?,
            filter,
            action: join(&self.action, &self.action_parameters)?,
        })
    }
}

fn read_all<T>(values: &Values, read: fn(&Json) -> Result<T>) -> Result<BTreeMap<String, T>> {
    values
        .iter()
        .map(|(name, it)| Ok((name.clone(), read(it).with_context(|| format!("{name:?}"))?)))
        .collect()
}

fn write(parameter: &Parameter) -> Json {
    match parameter {
        Parameter::Value(value) => write_value(value),
        Parameter::Duration(time) => json!({"seconds": Seconds(*time)}),
    }
}

fn read(json: &Json) -> Result<Parameter> {
    match json["seconds"].as_f64() {
        Some(seconds) => Ok(Parameter::Duration(Duration::try_from_secs_f64(seconds)?)),
        None => read_value(json).map(Parameter::Value),
    }
}

/// TOML has no null.
fn write_value(value: &Value) -> Json {
    if *value == Value::Null { json!({"null": true}) } else { to_json(value.clone()) }
}

fn read_value(json: &Json) -> Result<Value> {
    if json["null"] == true { Ok(Value::Null) } else { from_json(json.clone()) }
}
