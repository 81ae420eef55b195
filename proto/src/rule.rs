//! A subscription's rules, to and from their wire form.

use itertools::Itertools;
use tercet_model::{
    AdvancedFilter, Correlation, Error, EventFilter, EventOperator, Field, Filter, Parameter,
    Result, Rule, RuleName, Sql,
};

use crate::messages::convert_values;
use crate::v1::sql::parameter::Kind;
use crate::v1::{self, event_filter, rule, sql};
use crate::{from_duration, to_duration};

impl From<Parameter> for sql::Parameter {
    fn from(parameter: Parameter) -> Self {
        let kind = match parameter {
            Parameter::Value(value) => Kind::Value(value.into()),
            Parameter::Duration(duration) => Kind::Duration(to_duration(duration)),
        };
        Self { kind: Some(kind) }
    }
}

impl From<sql::Parameter> for Parameter {
    fn from(parameter: sql::Parameter) -> Self {
        match parameter.kind.unwrap_or_else(|| Kind::Value(v1::Value::default())) {
            Kind::Value(value) => Self::Value(value.into()),
            Kind::Duration(duration) => Self::Duration(from_duration(duration)),
        }
    }
}

impl From<Sql> for v1::Sql {
    fn from(Sql { text, parameters }: Sql) -> Self {
        Self { text, parameters: convert_values(parameters) }
    }
}

impl From<v1::Sql> for Sql {
    fn from(v1::Sql { text, parameters }: v1::Sql) -> Self {
        Self { text, parameters: convert_values(parameters) }
    }
}

impl From<EventFilter> for v1::EventFilter {
    fn from(filter: EventFilter) -> Self {
        let advanced = |AdvancedFilter { key, operator, values }| event_filter::Advanced {
            key,
            operator: operator.to_string(),
            values,
        };
        Self {
            types: filter.types,
            subject_begins_with: filter.subject_begins_with,
            subject_ends_with: filter.subject_ends_with,
            subject_case_sensitive: filter.subject_case_sensitive,
            advanced: filter.advanced.into_iter().map(advanced).collect(),
            on_arrays: filter.on_arrays,
        }
    }
}

impl TryFrom<v1::EventFilter> for EventFilter {
    type Error = Error;

    fn try_from(wire: v1::EventFilter) -> Result<Self> {
        let advanced = |event_filter::Advanced { key, operator, values }| {
            Ok(AdvancedFilter { key, operator: EventOperator::named(&operator)?, values })
        };
        Ok(Self {
            types: wire.types,
            subject_begins_with: wire.subject_begins_with,
            subject_ends_with: wire.subject_ends_with,
            subject_case_sensitive: wire.subject_case_sensitive,
            advanced: wire.advanced.into_iter().map(advanced).collect::<Result<_>>()?,
            on_arrays: wire.on_arrays,
        })
    }
}

impl From<Rule> for v1::Rule {
    fn from(Rule { name, filter, action }: Rule) -> Self {
        let filter = match filter {
            Filter::All => None,
            Filter::Sql(sql) => Some(rule::Filter::Sql(sql.into())),
            Filter::Event(filter) => Some(rule::Filter::Event((*filter).into())),
            Filter::Correlation(Correlation { fields, properties }) => {
                Some(rule::Filter::Correlation(rule::Correlation {
                    fields: fields.into_iter().map(|(it, text)| (it.to_string(), text)).collect(),
                    properties: convert_values(properties),
                }))
            }
        };
        Self { name: name.to_string(), filter, action: action.map(Into::into) }
    }
}

impl TryFrom<v1::Rule> for Rule {
    type Error = Error;

    fn try_from(v1::Rule { name, filter, action }: v1::Rule) -> Result<Self> {
        let field = |(name, text): (String, String)| {
            let unknown = |_| {
                let known = Field::ALL.iter().join(", ");
                Error::invalid(format!("{name:?} is not a system property; they are {known}"))
            };
            Ok((name.parse().map_err(unknown)?, text))
        };
        let filter = match filter {
            None => Filter::All,
            Some(rule::Filter::Sql(sql)) => Filter::Sql(sql.into()),
            Some(rule::Filter::Event(filter)) => Filter::Event(Box::new(filter.try_into()?)),
            Some(rule::Filter::Correlation(rule::Correlation { fields, properties })) => {
                Filter::Correlation(Correlation {
                    fields: fields.into_iter().map(field).collect::<Result<_>>()?,
                    properties: convert_values(properties),
                })
            }
        };
        let name = if name.is_empty() { RuleName::default() } else { name.parse()? };
        Ok(Self { name, filter, action: action.map(Into::into) })
    }
}
