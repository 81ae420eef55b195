//! `tercet rule`, and the options for the first rule of a subscription.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value as Json, json};
use tercet_client::{Correlation, EntityKind, Filter, Parameter, Rule, RuleName, Sql};

use super::confirm::Confirmation;
use super::event_filter::EventArgs;
use super::fields::FieldArgs;
use super::json::to_json;
use super::output::{Format, Record, Seconds, Text, cell};
use super::{ConnectionArgs, names, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a rule; a subscription takes each message that any of its rules takes
    Create {
        #[arg(value_name = "TOPIC/NAME")]
        subscription: String,
        #[arg(value_name = "RULE")]
        name: RuleName,
        /// Take the place of a rule of that name, so that no message falls between the two
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        rule: Box<RuleArgs>,
    },
    /// List a subscription's rules
    List {
        #[arg(value_name = "TOPIC/NAME")]
        subscription: String,
        #[command(flatten)]
        format: Format,
    },
    /// Delete a rule; the messages that it has taken stay
    Delete {
        #[arg(value_name = "TOPIC/NAME")]
        subscription: String,
        #[arg(value_name = "RULE")]
        name: RuleName,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rule")]
pub(crate) struct RuleArgs {
    /// Take the messages for which this is true, such as "region = 'eu' AND amount > 100"
    /// [default: all]
    #[arg(long, value_name = "SQL", value_parser = super::options::sql, allow_hyphen_values = true)]
    filter: Option<String>,
    /// Change the copy that is taken, such as "SET tier = 'gold'"
    #[arg(long = "action", value_name = "SQL", value_parser = super::options::sql)]
    sql_action: Option<String>,
    #[command(
        flatten,
        next_help_heading = "Correlation filter (instead of --filter, values that a message must all have)"
    )]
    correlation: FieldArgs,
    #[command(
        flatten,
        next_help_heading = "Event Grid filter (instead of --filter, conditions that must all hold)"
    )]
    event: EventArgs,
}

impl RuleArgs {
    pub(super) fn named(self, name: RuleName) -> Result<Rule> {
        let (fields, properties) = (self.correlation.fields(), self.correlation.properties()?);
        let correlation = Some(Correlation { fields, properties });
        let correlation = correlation.filter(|it| *it != Correlation::default());
        ensure!(
            self.filter.is_none() || correlation.is_none(),
            "a rule has either --filter or a correlation filter; put all conditions in --filter"
        );
        let sql = self.filter.map(Sql::new).map(Filter::Sql);
        let event = Some(&self.event).filter(|it| **it != EventArgs::default());
        let filter = or_event(sql.or(correlation.map(Filter::Correlation)), event)?;
        Ok(Rule { name, filter, action: self.sql_action.map(Sql::new) })
    }
}

/// The one filter of a rule.
pub(super) fn or_event(other: Option<Filter>, event: Option<&EventArgs>) -> Result<Filter> {
    let Some(event) = event else { return Ok(other.unwrap_or_default()) };
    ensure!(other.is_none(), "a rule that has an Event Grid filter can have no other kind");
    Ok(Filter::Event(Box::new(event.to_filter()?)))
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    let find = async |name: &str| names::entity(&client, name, &[EntityKind::Subscription]).await;
    match args.action {
        Action::Create { subscription, name, replace, format, rule } => {
            let (rule, subscription) = (rule.named(name)?, find(&subscription).await?);
            if replace {
                client.replace_rule(&subscription, rule.clone()).await?;
            } else {
                client.create_rule(&subscription, rule.clone()).await?;
            }
            // `$Default` comes first by name.
            let first = client.rules(&subscription).try_next().await?;
            if rule.filter != Filter::All && first == Some(Rule::default()) {
                note(format_args!(
                    "warning: the rule $Default still takes every message; remove it with \
                     `tercet rule delete {} '$Default' --yes`",
                    subscription.path
                ));
            }
            format.print(&[RuleRecord::from(rule)])
        }
        Action::List { subscription, format } => {
            let rules = client.rules(find(&subscription).await?).map_ok(RuleRecord::from);
            format.print(&rules.try_collect::<Vec<_>>().await?)
        }
        Action::Delete { subscription, name, confirmation } => {
            let subscription = find(&subscription).await?;
            confirmation.ask(&format!(
                "deletes rule {name} of {subscription}, which then misses what only that rule takes"
            ))?;
            client.delete_rule(&subscription, name.as_str()).await?;
            note(format_args!("deleted rule {name} of {subscription}"));
            Ok(())
        }
    }
}

#[derive(Serialize)]
struct RuleRecord {
    name: String,
    filter: Option<Text>,
    correlation: Option<CorrelationRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<EventArgs>,
    #[serde(skip)]
    event_in_words: Option<Text>,
    action: Option<Text>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    filter_parameters: BTreeMap<String, Json>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    action_parameters: BTreeMap<String, Json>,
}

#[derive(Serialize)]
struct CorrelationRecord {
    #[serde(flatten)]
    fields: BTreeMap<String, Json>,
    properties: BTreeMap<String, Json>,
}

impl From<Rule> for RuleRecord {
    fn from(Rule { name, filter, action }: Rule) -> Self {
        let (sql, correlation, event) = match filter {
            Filter::All => (None, None, None),
            Filter::Sql(sql) => (Some(sql), None, None),
            Filter::Correlation(correlation) => (None, Some(correlation), None),
            Filter::Event(event) => (None, None, Some(*event)),
        };
        let (event_in_words, event) = event.map(|it| (Text(it.to_string()), it.into())).unzip();
        let correlation = correlation.map(|Correlation { fields, properties }| CorrelationRecord {
            fields: fields.into_iter().map(|(it, text)| (it.to_string(), text.into())).collect(),
            properties: properties.into_iter().map(|(name, it)| (name, to_json(it))).collect(),
        });
        let ((filter, filter_parameters), (action, action_parameters)) =
            (parts(sql), parts(action));
        let name = name.to_string();
        Self {
            name,
            filter,
            correlation,
            event,
            event_in_words,
            action,
            filter_parameters,
            action_parameters,
        }
    }
}

fn parts(sql: Option<Sql>) -> (Option<Text>, BTreeMap<String, Json>) {
    let Some(Sql { text, parameters }) = sql else { return Default::default() };
    let parameters = parameters.into_iter().map(|(name, parameter)| match parameter {
        Parameter::Value(value) => (name, to_json(value)),
        Parameter::Duration(time) => (name, json!({"seconds": Seconds(time)})),
    });
    (Some(Text(text)), parameters.collect())
}

impl Record for RuleRecord {
    const HEADER: &str = "RULE\tFILTER\tACTION";

    fn row(&self) -> String {
        let filter =
            match (self.filter.as_ref().or(self.event_in_words.as_ref()), &self.correlation) {
                (Some(sql), _) => sql.to_string(),
                (_, Some(CorrelationRecord { fields, properties })) => {
                    let pairs = fields.iter().chain(properties);
                    let pairs = pairs.map(|(name, value)| format!("{name}={value}")).join(" ");
                    format!("correlation: {}", Text(pairs))
                }
                _ => "all messages".to_owned(),
            };
        format!("{}\t{filter}\t{}", self.name, cell(self.action.as_ref()))
    }
}
