//! What `tercet queue`, `topic` and `subscription` print. A kind has only the settings that apply.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use tercet_client::{Counts, Entity, EntityKind};

use super::contents::Contents;
use super::webhook::WebhookRecord;
use crate::cli::options::{OFF, UNLIMITED};
use crate::cli::output::{
    Format, Seconds, Text, Time, cell, print_json, print_rows, size, yes_or_no,
};

#[derive(Serialize)]
pub(super) struct EntityRecord {
    name: String,
    #[serde(skip)]
    kind: EntityKind,
    #[serde(flatten)]
    contents: Option<Contents>,
    status: String,
    partition_count: u32,
    ttl_seconds: Option<Seconds>,
    delete_when_idle_seconds: Option<Seconds>,
    #[serde(flatten)]
    sending: Option<Sending>,
    #[serde(flatten)]
    receiving: Option<Receiving>,
    #[serde(flatten)]
    routing: Option<Routing>,
    metadata: Text,
    created: Time,
    updated: Time,
}

#[derive(Serialize)]
struct Sending {
    duplicate_window_seconds: Option<Seconds>,
    max_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Receiving {
    lock_seconds: Seconds,
    max_deliveries: u32,
    sessions: bool,
    retry_delay_seconds: Option<Seconds>,
    max_retry_delay_seconds: Option<Seconds>,
    dead_letter_expired: bool,
    forward_to: Option<String>,
    forward_dead_letters_to: Option<String>,
}

#[derive(Serialize)]
struct Routing {
    catch_all: bool,
    dead_letter_rule_errors: bool,
    expires: Option<Time>,
    webhook: Option<WebhookRecord>,
}

impl EntityRecord {
    pub(super) fn new(entity: Entity, counts: Option<Counts>) -> Self {
        let contents = counts.map(|counts| Contents::new(&entity, counts));
        let Entity { kind, path, settings, created, updated, .. } = entity;
        let sending = Sending {
            duplicate_window_seconds: settings.duplicate_window.map(Seconds),
            max_bytes: settings.max_bytes,
        };
        let receiving = Receiving {
            lock_seconds: Seconds(settings.lock_duration),
            max_deliveries: settings.max_deliveries,
            sessions: settings.sessions,
            retry_delay_seconds: settings.retry.map(|it| Seconds(it.first)),
            max_retry_delay_seconds: settings.retry.map(|it| Seconds(it.max)),
            dead_letter_expired: settings.dead_letter_expired,
            forward_to: settings.forward_to.map(|it| it.to_string()),
            forward_dead_letters_to: settings.forward_dead_letters_to.map(|it| it.to_string()),
        };
        let routing = Routing {
            catch_all: settings.catch_all,
            dead_letter_rule_errors: settings.dead_letter_rule_errors,
            expires: settings.expires.map(Time),
            webhook: settings.webhook.as_deref().map(WebhookRecord::new),
        };
        Self {
            name: path.to_string(),
            kind,
            contents,
            status: settings.status.to_string(),
            partition_count: settings.partition_count,
            ttl_seconds: settings.time_to_live.map(Seconds),
            delete_when_idle_seconds: settings.delete_when_idle.map(Seconds),
            sending: (kind != EntityKind::Subscription).then_some(sending),
            receiving: (kind != EntityKind::Topic).then_some(receiving),
            routing: (kind == EntityKind::Subscription).then_some(routing),
            metadata: Text(settings.metadata),
            created: Time(created),
            updated: Time(updated),
        }
    }

    /// Too wide for a row, so each cell has a line.
    pub(super) fn print(&self, format: Format) -> Result<()> {
        if format.json {
            return print_json(self);
        }
        let name = title(self.kind);
        let mut cells = vec![(name.as_str(), self.name.clone())];
        if let Some(contents) = &self.contents {
            cells.extend(contents.cells(self.kind));
            cells.extend(contents.rare_cells().into_iter().filter_map(|it| Some((it.0, it.1?))));
        }
        cells.extend(self.setting_cells());
        print_rows(cells.iter().map(|(title, value)| format!("{title}\t{value}")))
    }

    fn setting_cells(&self) -> Vec<(&'static str, String)> {
        let or = |value: Option<String>, word: &str| value.unwrap_or_else(|| word.to_owned());
        let time_or = |time: Option<Seconds>, word| or(time.map(Seconds::exact), word);
        let mut cells = vec![("STATUS", self.status.clone())];
        if let Some(it) = &self.receiving {
            cells.extend([
                ("LOCK", it.lock_seconds.exact()),
                ("MAX DELIVERIES", it.max_deliveries.to_string()),
                ("SESSIONS", yes_or_no(it.sessions).into()),
                ("RETRY DELAY", time_or(it.retry_delay_seconds, OFF)),
                ("MAX RETRY DELAY", time_or(it.max_retry_delay_seconds, OFF)),
                ("DEAD-LETTER EXPIRED", yes_or_no(it.dead_letter_expired).into()),
                ("FORWARD TO", cell(it.forward_to.as_ref())),
                ("FORWARD DEAD LETTERS TO", cell(it.forward_dead_letters_to.as_ref())),
            ]);
        }
        if let Some(it) = &self.routing {
            cells.push(("CATCH-ALL", yes_or_no(it.catch_all).into()));
            cells.push(("DEAD-LETTER RULE ERRORS", yes_or_no(it.dead_letter_rule_errors).into()));
            cells.extend(it.expires.map(|time| ("EXPIRES", time.to_string())));
            cells.extend(it.webhook.iter().flat_map(WebhookRecord::cells));
        }
        cells.push(("PARTITIONS", self.partition_count.to_string()));
        if let Some(it) = &self.sending {
            cells.push(("DUPLICATE WINDOW", time_or(it.duplicate_window_seconds, OFF)));
            cells.push(("MAX SIZE", or(it.max_bytes.map(size), UNLIMITED)));
        }
        cells.extend([
            ("TTL", time_or(self.ttl_seconds, UNLIMITED)),
            ("DELETE WHEN IDLE", time_or(self.delete_when_idle_seconds, OFF)),
            ("METADATA", cell(Some(&self.metadata).filter(|text| !text.0.is_empty()))),
            ("CREATED", self.created.to_string()),
            ("UPDATED", self.updated.to_string()),
        ]);
        cells
    }
}

/// A table has the rare columns that any of its rows has a use for.
pub(super) fn print_list(kind: EntityKind, records: &[EntityRecord], format: Format) -> Result<()> {
    if format.json {
        return records.iter().try_for_each(print_json);
    }
    let rows = || records.iter().filter_map(|record| Some((record, record.contents.as_ref()?)));
    let used = rows().flat_map(|(_, it)| it.rare_cells()).filter_map(|it| it.1.and(Some(it.0)));
    let used = used.unique().collect_vec();
    let cells = |contents: &Contents| {
        let rare = contents.rare_cells().into_iter().filter(|(title, _)| used.contains(title));
        contents.cells(kind).into_iter().chain(rare.map(|(title, it)| (title, cell(it))))
    };
    let titles = cells(&Contents::default()).map(|(title, _)| title).join("\t");
    let lines = rows().map(|(EntityRecord { name, status, .. }, contents)| {
        format!("{name}\t{status}\t{}", cells(contents).map(|(_, value)| value).join("\t"))
    });
    print_rows([format!("{}\tSTATUS\t{titles}", title(kind))].into_iter().chain(lines))
}

fn title(kind: EntityKind) -> String {
    kind.to_string().to_uppercase()
}
