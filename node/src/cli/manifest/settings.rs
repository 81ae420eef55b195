//! Settings as tables. They are read by the parsers of the commands' options, so both take the same.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytesize::ByteSize;
use clap::{Args, Command};
use itertools::Itertools;
use tercet_client::{EntityKind, Hub, Settings, Throughput, Webhook};
use toml::{Table, Value};

use crate::cli::options::{OFF, UNLIMITED};
use crate::cli::output::{Seconds, Text, Time};

const SECRETS: [&str; 2] = ["webhook", "webhook_header"];

/// The options that `table` stands for.
pub(super) fn options<A: Args>(table: &Table) -> Result<A> {
    let mut command =
        A::augment_args(Command::new("").no_binary_name(true).disable_help_flag(true));
    let mut words = Vec::new();
    for (key, value) in table {
        let find = |name: &str| command.get_arguments().find(|it| it.get_long() == Some(name));
        let name = key.replace('_', "-");
        let Some(option) = find(&name).filter(|_| !name.starts_with("no-")) else {
            let mut known = command
                .get_arguments()
                .filter_map(|it| it.get_long())
                .filter(|it| !it.starts_with("no-"));
            bail!(
                "there is no setting {}; it has {}",
                Text(key.clone()),
                known.join(", ").replace('-', "_")
            );
        };
        let negation = format!("no-{}", name.trim_end_matches("-to"));
        match (value, option.get_action().takes_values()) {
            (Value::Boolean(false), _) if find(&negation).is_some() => {
                words.push(format!("--{negation}"))
            }
            (Value::Boolean(is_on), false) => words.extend(is_on.then(|| format!("--{name}"))),
            (Value::Boolean(true), true) if find(&negation).is_some() => {
                bail!("{key} takes a name, or false")
            }
            (Value::String(text), true) => words.push(format!("--{name}={text}")),
            (Value::Datetime(time), true) => words.push(format!("--{name}={time}")),
            (Value::Integer(_) | Value::Boolean(_), true) => {
                words.push(format!("--{name}={value}"))
            }
            (Value::Array(items), true) if !items.is_empty() => {
                for item in items {
                    words.push(format!(
                        "--{name}={}",
                        item.as_str().with_context(|| format!("{key} lists strings"))?
                    ));
                }
            }
            (Value::Array(_), true) if find(&negation).is_some() => {
                words.push(format!("--{negation}"))
            }
            (_, true) => bail!("{key} takes no {}", value.type_str()),
            (_, false) => bail!("{key} takes true or false"),
        }
    }
    let matches = command.try_get_matches_from_mut(words).map_err(|error| {
        let text = error.to_string();
        anyhow!("{}", text.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    A::from_arg_matches(&matches).context("the settings cannot be read")
}

/// What differs, in words.
pub(super) fn changes(old: &Table, new: &Table) -> Vec<String> {
    let shown = |value: Option<&Value>| {
        value.map_or_else(|| "none".to_owned(), |it| Text(it.to_string()).to_string())
    };
    let changed = old.keys().chain(new.keys()).unique().filter(|&key| old.get(key) != new.get(key));
    let describe = |key: &String| match SECRETS.contains(&&**key) {
        true => format!("{key} (not shown)"),
        false => format!("{key} {} -> {}", shown(old.get(key)), shown(new.get(key))),
    };
    changed.map(describe).collect()
}

pub(super) fn of_throughput(throughput: Option<Throughput>) -> Table {
    table([
        ("throughput_units", or(throughput.map(|it| it.units().into()), UNLIMITED)),
        (
            "max_throughput_units",
            or(throughput.and_then(Throughput::max_units).map(Into::into), OFF),
        ),
    ])
}

pub(super) fn of_hub(hub: &Hub) -> Table {
    let mut settings = table([
        ("partitions", hub.partition_count.into()),
        ("retention", or(hub.retention.max_age.get().map(time), UNLIMITED)),
        ("retention_size", or(hub.retention.max_bytes.get().map(size), UNLIMITED)),
        ("capture", or(hub.capture.as_ref().map(|it| it.target.as_str().into()), false)),
        ("compact", hub.compaction.is_some().into()),
    ]);
    settings.extend(of_throughput(hub.throughput));
    settings.extend(
        hub.compaction.map(|it| ("tombstone_retention".into(), time(it.tombstone_retention()))),
    );
    if let Some(capture) = &hub.capture {
        settings.extend(table([
            ("capture_format", capture.format.to_string().into()),
            ("capture_interval", time(capture.window.interval)),
            ("capture_size", size(capture.window.size)),
            ("capture_pattern", capture.pattern.as_str().into()),
            ("capture_empty", capture.window.write_empty.into()),
        ]));
    }
    settings
}

pub(super) fn of_entity(kind: EntityKind, it: &Settings) -> Table {
    let target = |name: &Option<tercet_client::EntityName>| {
        or(name.as_ref().map(|it| it.as_str().into()), false)
    };
    let mut settings = table([
        ("ttl", or(it.time_to_live.map(time), UNLIMITED)),
        ("delete_when_idle", or(it.delete_when_idle.map(time), OFF)),
        ("status", it.status.to_string().into()),
        ("metadata", it.metadata.as_str().into()),
    ]);
    settings.extend(match kind {
        EntityKind::Subscription => table([
            ("catch_all", it.catch_all.into()),
            ("dead_letter_rule_errors", it.dead_letter_rule_errors.into()),
            ("expires", or(it.expires.map(|it| Time(it).to_string().into()), OFF)),
            ("webhook", or(it.webhook.as_ref().map(|it| it.url.as_str().into()), false)),
        ]),
        _ => table([
            ("partitions", it.partition_count.into()),
            ("duplicate_window", or(it.duplicate_window.map(time), OFF)),
            ("max_size", or(it.max_bytes.map(size), UNLIMITED)),
        ]),
    });
    settings.extend(it.webhook.as_deref().map(of_webhook).unwrap_or_default());
    if kind != EntityKind::Topic {
        settings.extend(table([
            ("lock", time(it.lock_duration)),
            ("max_deliveries", it.max_deliveries.into()),
            ("sessions", it.sessions.into()),
            ("retry_delay", or(it.retry.map(|it| time(it.first)), OFF)),
            (
                "max_retry_delay",
                or(it.retry.filter(|it| it.max > it.first).map(|it| time(it.max)), OFF),
            ),
            ("dead_letter_expired", it.dead_letter_expired.into()),
            ("forward_to", target(&it.forward_to)),
            ("forward_dead_letters_to", target(&it.forward_dead_letters_to)),
        ]));
    }
    settings
}

fn of_webhook(it: &Webhook) -> Table {
    let headers = it.headers.iter().map(|(name, value)| format!("{name}={value}"));
    table([
        ("webhook_schema", it.schema.to_string().into()),
        ("webhook_header", headers.collect_vec().into()),
        ("webhook_batch", it.max_events.into()),
        ("webhook_batch_size", size(it.max_bytes.into())),
        ("webhook_retry", it.retry_delays.iter().copied().map(time).collect_vec().into()),
        ("webhook_attempts", it.max_attempts.into()),
        ("webhook_ttl", time(it.time_to_live)),
    ])
}

fn table<const N: usize>(settings: [(&str, Value); N]) -> Table {
    settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn or(value: Option<Value>, off: impl Into<Value>) -> Value {
    value.unwrap_or_else(|| off.into())
}

pub(super) fn time(time: Duration) -> Value {
    Seconds(time).exact().into()
}

/// With a unit if that is exact.
fn size(bytes: u64) -> Value {
    let spellings = [ByteSize(bytes).display().iec(), ByteSize(bytes).display().si()]
        .map(|it| format!("{it:.0}"));
    let exact = spellings.into_iter().find(|text| text.parse() == Ok(ByteSize(bytes)));
    exact.unwrap_or_else(|| format!("{bytes} B")).into()
}
