//! A subscription's webhook: its options, and what is shown of it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Serialize;
use tercet_client::{EventSchema, Settings, Webhook};

use super::settings::{SettingArgs, set};
use crate::cli::options;
use crate::cli::output::{Seconds, Text, cell, size};

#[derive(clap::Args, Default, PartialEq)]
pub(crate) struct WebhookArgs {
    /// Push every message to this URL as an event, once the endpoint has consented
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// Stop pushing, so that messages can be received
    #[arg(long, conflicts_with = "webhook")]
    no_webhook: bool,
    /// The form of the events and of the handshake: event-grid (the default) or cloud-events
    #[arg(long, value_name = "SCHEMA", value_parser = parse_schema)]
    webhook_schema: Option<EventSchema>,
    /// Send this header with each request. May be repeated, and replaces all earlier ones
    #[arg(long, value_name = "NAME=VALUE")]
    webhook_header: Vec<String>,
    /// Send no headers of your own
    #[arg(long, conflicts_with = "webhook_header")]
    no_webhook_header: bool,
    /// The most events in one request, from 1 (the default) to 5000
    #[arg(long, value_name = "N")]
    webhook_batch: Option<u32>,
    /// The most that they take, up to 1MiB (default: 64KiB)
    #[arg(long, value_name = "SIZE", value_parser = options::size)]
    webhook_batch_size: Option<u64>,
    /// The waits after failed attempts, of which the last repeats (default: Azure's, 10s to 12h)
    #[arg(long, value_name = "DURATION,...", value_delimiter = ',')]
    #[arg(value_parser = humantime::parse_duration)]
    webhook_retry: Vec<Duration>,
    /// Dead-letter a message after so many attempts (default: 30)
    #[arg(long, value_name = "N")]
    webhook_attempts: Option<u32>,
    /// Or once it has waited for this long (default: 24h)
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    webhook_ttl: Option<Duration>,
}

impl SettingArgs for WebhookArgs {
    fn apply(&self, settings: &mut Settings) -> Result<()> {
        if let Some(url) = &self.webhook {
            settings.webhook.get_or_insert_with(|| Box::new(Webhook::new(url))).url.clone_from(url);
        }
        settings.webhook.take_if(|_| self.no_webhook);
        let Some(webhook) = &mut settings.webhook else {
            let has_no_other = *self == Self { no_webhook: self.no_webhook, ..Self::default() };
            ensure!(has_no_other, "the options of a webhook need a --webhook");
            return Ok(());
        };
        if self.no_webhook_header || !self.webhook_header.is_empty() {
            // The parser's own error would quote the secret.
            let pair = |text: &String| text.split_once('=').map(|it| (it.0.into(), it.1.into()));
            let headers = self.webhook_header.iter().map(pair).collect::<Option<_>>();
            webhook.headers = headers.context("a webhook's header is written NAME=VALUE")?;
        }
        set(&mut webhook.schema, self.webhook_schema);
        set(&mut webhook.max_events, self.webhook_batch);
        set(
            &mut webhook.max_bytes,
            self.webhook_batch_size.map(|it| it.try_into().unwrap_or(u32::MAX)),
        );
        set(
            &mut webhook.retry_delays,
            Some(self.webhook_retry.clone()).filter(|it| !it.is_empty()),
        );
        set(&mut webhook.max_attempts, self.webhook_attempts);
        set(&mut webhook.time_to_live, self.webhook_ttl);
        Ok(())
    }
}

fn parse_schema(text: &str) -> Result<EventSchema> {
    text.parse().context("expected event-grid or cloud-events")
}

/// Without its secrets. `tercet export --with-keys` shows those.
#[derive(Serialize)]
pub(super) struct WebhookRecord {
    origin: Text,
    schema: String,
    header_names: Vec<String>,
    batch: u32,
    batch_bytes: u32,
    retry_seconds: Vec<Seconds>,
    attempts: u32,
    ttl_seconds: Seconds,
}

impl WebhookRecord {
    pub(super) fn new(webhook: &Webhook) -> Self {
        Self {
            origin: Text(webhook.origin()),
            schema: webhook.schema.to_string(),
            header_names: webhook.headers.keys().cloned().collect(),
            batch: webhook.max_events,
            batch_bytes: webhook.max_bytes,
            retry_seconds: webhook.retry_delays.iter().copied().map(Seconds).collect(),
            attempts: webhook.max_attempts,
            ttl_seconds: Seconds(webhook.time_to_live),
        }
    }

    /// Titles and values.
    pub(super) fn cells(&self) -> [(&'static str, String); 7] {
        [
            ("WEBHOOK AT", self.origin.to_string()),
            ("WEBHOOK SCHEMA", self.schema.clone()),
            (
                "WEBHOOK HEADERS",
                cell(Some(self.header_names.join(", ")).filter(|it| !it.is_empty())),
            ),
            ("WEBHOOK BATCH", format!("{}, in {}", self.batch, size(self.batch_bytes.into()))),
            ("WEBHOOK RETRY", self.retry_seconds.iter().map(|it| it.exact()).join(", ")),
            ("WEBHOOK ATTEMPTS", self.attempts.to_string()),
            ("WEBHOOK TTL", self.ttl_seconds.exact()),
        ]
    }
}
