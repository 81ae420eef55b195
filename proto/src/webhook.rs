//! A subscription's webhook and its health, to and from their wire form.

use tercet_model::{Error, EventSchema, Result, Webhook, WebhookHealth, WebhookState};

use crate::convert::same_variants;
use crate::v1::{self, webhook, webhook_health};
use crate::{from_duration, from_enum, from_timestamp, to_duration, to_timestamp};

same_variants!(EventSchema, webhook::Schema: EventGrid, CloudEvents);
same_variants!(
    WebhookState, webhook_health::State:
    Healthy, Failing, Paused, Validating, AwaitingManualAction, ValidationFailed
);

impl From<Webhook> for v1::Webhook {
    fn from(webhook: Webhook) -> Self {
        Self {
            url: webhook.url,
            headers: webhook.headers,
            schema: webhook::Schema::from(webhook.schema).into(),
            max_events: Some(webhook.max_events),
            max_bytes: Some(webhook.max_bytes),
            retry_delays: webhook.retry_delays.into_iter().map(to_duration).collect(),
            max_attempts: Some(webhook.max_attempts),
            time_to_live: Some(to_duration(webhook.time_to_live)),
            redacted: webhook.is_redacted,
        }
    }
}

impl TryFrom<v1::Webhook> for Webhook {
    type Error = Error;

    fn try_from(wire: v1::Webhook) -> Result<Self> {
        let default = Self::new(wire.url);
        let delays: Vec<_> = wire.retry_delays.into_iter().map(from_duration).collect();
        Ok(Self {
            url: default.url,
            headers: wire.headers,
            schema: from_enum::<webhook::Schema, _>(wire.schema, "schema")?,
            max_events: wire.max_events.unwrap_or(default.max_events),
            max_bytes: wire.max_bytes.unwrap_or(default.max_bytes),
            retry_delays: if delays.is_empty() { default.retry_delays } else { delays },
            max_attempts: wire.max_attempts.unwrap_or(default.max_attempts),
            time_to_live: wire.time_to_live.map_or(default.time_to_live, from_duration),
            is_redacted: wire.redacted,
        })
    }
}

impl From<WebhookHealth> for v1::WebhookHealth {
    fn from(health: WebhookHealth) -> Self {
        Self {
            state: webhook_health::State::from(health.state).into(),
            failures_in_a_row: health.failures_in_a_row,
            last_error: health.last_error,
            next_attempt_time: health.next_attempt.map(to_timestamp),
        }
    }
}

impl From<v1::WebhookHealth> for WebhookHealth {
    fn from(wire: v1::WebhookHealth) -> Self {
        Self {
            state: wire.state().into(),
            failures_in_a_row: wire.failures_in_a_row,
            last_error: wire.last_error,
            next_attempt: wire.next_attempt_time.map(from_timestamp),
        }
    }
}
