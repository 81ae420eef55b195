//! The Config.json of Microsoft's emulators of Event Hubs and Service Bus.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;
use tercet_azure_http::{as_limit, parse_iso_duration};
use toml::{Table, Value};

use super::file::{Entry, Manifest};
use super::rules::RuleEntry;
use super::settings::time;
use crate::cli::options::{OFF, UNLIMITED};
use crate::cli::output::Text;

/// The defaults of the emulator's schema, which are not Azure's. Its time to live of an hour is left
/// out, since that would delete messages unasked.
const DEFAULT_MAX_DELIVERIES: u32 = 3;
const DEFAULT_DUPLICATE_WINDOW: Duration = Duration::from_secs(20);

pub(super) fn read(text: &str) -> Result<Manifest> {
    let json: Json = json5::from_str(text)?;
    let config = get(&json, "UserConfig")
        .context("a JSON file must be an emulator's Config.json, which has UserConfig")?;
    let mut manifest = Manifest::default();
    for namespace in items(config, "NamespaceConfig")?.iter().chain(items(config, "Namespaces")?) {
        manifest.hubs.extend(each(namespace, "Entities", hub)?);
        manifest.queues.extend(each(namespace, "Queues", inbox)?);
        manifest.topics.extend(each(namespace, "Topics", entity)?);
    }
    Ok(manifest)
}

/// .NET reads names in any case.
fn get<'a>(object: &'a Json, name: &str) -> Option<&'a Json> {
    let found = object.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value).filter(|value| !value.is_null())
}

fn items<'a>(object: &'a Json, list: &str) -> Result<&'a [Json]> {
    get(object, list).map_or(Ok(&[]), |it| {
        it.as_array().map(Vec::as_slice).with_context(|| format!("{list} is no list"))
    })
}

fn each<T>(object: &Json, list: &str, read: fn(String, &Json) -> Result<T>) -> Result<Vec<T>> {
    let named = |item| {
        let name = get(item, "Name")
            .and_then(Json::as_str)
            .with_context(|| format!("one of {list} has no Name"))?;
        read(name.to_owned(), item).with_context(|| Text(name.to_owned()).to_string())
    };
    items(object, list)?.iter().map(named).collect()
}

/// Numbers and flags may be quoted.
fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn hub(name: String, hub: &Json) -> Result<Entry> {
    let settings =
        get(hub, "PartitionCount").map(|count| ("partitions".to_owned(), text(count).into()));
    let groups = each(hub, "ConsumerGroups", |name, _| Ok(name))?;
    Ok(Entry { name, settings: settings.into_iter().collect(), groups, ..Entry::default() })
}

/// A queue or a subscription.
fn inbox(name: String, inbox: &Json) -> Result<Entry> {
    let mut entry = entity(name, inbox)?;
    entry.settings.entry("max_deliveries").or_insert(DEFAULT_MAX_DELIVERIES.into());
    Ok(entry)
}

fn entity(name: String, entity: &Json) -> Result<Entry> {
    let mut settings = Table::new();
    let (mut window, mut detects_duplicates) = (None, None);
    let properties = get(entity, "Properties").and_then(Json::as_object).into_iter().flatten();
    for (property, value) in properties.filter(|(_, value)| !value.is_null()) {
        let (text, in_property) = (text(value), || Text(property.clone()).to_string());
        let flag = || text.to_lowercase().parse::<bool>().with_context(in_property);
        let duration = || duration(&text).with_context(in_property);
        let limit =
            |none: &str| duration().map(|it| as_limit(it).map_or_else(|| Value::from(none), time));
        let target = || if text.is_empty() { Value::from(false) } else { text.as_str().into() };
        let (setting, value) = match &*property.to_lowercase() {
            "lockduration" => ("lock", time(duration()?)),
            "maxdeliverycount" => ("max_deliveries", text.as_str().into()),
            "defaultmessagetimetolive" => ("ttl", limit(UNLIMITED)?),
            "autodeleteonidle" => ("delete_when_idle", limit(OFF)?),
            "deadletteringonmessageexpiration" => ("dead_letter_expired", flag()?.into()),
            "deadletteringonfilterevaluationexceptions" => {
                ("dead_letter_rule_errors", flag()?.into())
            }
            "requiressession" => ("sessions", flag()?.into()),
            "forwardto" => ("forward_to", target()),
            "forwarddeadletteredmessagesto" => ("forward_dead_letters_to", target()),
            "usermetadata" => ("metadata", text.as_str().into()),
            "maxsizeinmegabytes" => ("max_size", format!("{text} MiB").into()),
            // Hints on speed and order, which change nothing here.
            "enablebatchedoperations" | "enableexpress" | "supportordering" => continue,
            "duplicatedetectionhistorytimewindow" => {
                window = Some(duration()?);
                continue;
            }
            "requiresduplicatedetection" => {
                detects_duplicates = Some(flag()?);
                continue;
            }
            _ => bail!("there is no property {}", in_property()),
        };
        settings.insert(setting.to_owned(), value);
    }
    let window =
        |is_on| if is_on { time(window.unwrap_or(DEFAULT_DUPLICATE_WINDOW)) } else { OFF.into() };
    settings.extend(detects_duplicates.map(|is_on| ("duplicate_window".to_owned(), window(is_on))));
    let rules = Some(each(entity, "Rules", rule)?).filter(|rules| !rules.is_empty());
    Ok(Entry {
        name,
        settings,
        rules,
        subscriptions: each(entity, "Subscriptions", inbox)?,
        ..Entry::default()
    })
}

fn duration(iso_8601: &str) -> Result<Duration> {
    parse_iso_duration(&iso_8601.trim().to_uppercase())
        .context("a duration is written as in ISO 8601, such as PT5M or P14D")
}

fn rule(name: String, rule: &Json) -> Result<RuleEntry> {
    let properties = get(rule, "Properties").context("the rule has no Properties")?;
    let sql = |part| {
        get(properties, part)
            .and_then(|it| get(it, "SqlExpression"))
            .map(text)
            .filter(|it| !it.is_empty())
    };
    let mut entry = RuleEntry { name, action: sql("Action"), ..RuleEntry::default() };
    let kind = get(properties, "FilterType").map(text).unwrap_or_default();
    if kind.eq_ignore_ascii_case("Sql") {
        entry.filter = Some(sql("SqlFilter").context("the rule has no SqlFilter")?);
        return Ok(entry);
    }
    let wanted = get(properties, "CorrelationFilter").and_then(Json::as_object);
    for (name, value) in
        wanted.context("the rule has neither a SqlFilter nor a CorrelationFilter")?
    {
        let field = match &*name.to_lowercase() {
            _ if value.is_null() || value == "" => continue,
            "properties" => {
                entry.properties = serde_json::from_value::<BTreeMap<_, _>>(value.clone())?;
                continue;
            }
            "label" | "subject" => "subject",
            "correlationid" => "correlation_id",
            "messageid" => "message_id",
            "contenttype" => "content_type",
            "to" => "to",
            "replyto" => "reply_to",
            "sessionid" => "session_id",
            "replytosessionid" => "reply_to_session_id",
            _ => bail!("a CorrelationFilter has no {}", Text(name.clone())),
        };
        entry.correlation.insert(field.to_owned(), text(value));
    }
    Ok(entry)
}
