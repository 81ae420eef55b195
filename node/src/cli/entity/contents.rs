//! What a queue, topic or subscription holds, as output.

use serde::Serialize;
use tercet_client::{Counts, Entity, EntityKind, WebhookHealth};

use crate::cli::output::{Seconds, Text, Time, cell, size};
use crate::cli::redrive::Redrive;

/// Every kind has the same fields in JSON, and tables leave out those that do not apply.
#[derive(Default, Serialize)]
pub(super) struct Contents {
    active: u64,
    locked: u64,
    delayed: u64,
    deferred: u64,
    scheduled: u64,
    dead_letters: u64,
    transfer_dead_letters: u64,
    in_transfer: u64,
    session_count: u64,
    oldest: Option<Time>,
    oldest_age_seconds: Option<Seconds>,
    /// A subscription's messages are stored by its topic.
    bytes: Option<u64>,
    subscription_count: Option<u32>,
    unmatched: Option<u64>,
    redrive: Option<Redrive>,
    #[serde(skip_serializing_if = "Option::is_none")]
    webhook_health: Option<Health>,
}

#[derive(Serialize)]
struct Health {
    state: String,
    failures_in_a_row: u32,
    last_error: Option<Text>,
    next_attempt: Option<Time>,
}

impl From<WebhookHealth> for Health {
    fn from(
        WebhookHealth { state, failures_in_a_row, last_error, next_attempt }: WebhookHealth,
    ) -> Self {
        let (last_error, next_attempt) = (last_error.map(Text), next_attempt.map(Time));
        Self { state: state.to_string(), failures_in_a_row, last_error, next_attempt }
    }
}

impl Contents {
    pub(super) fn new(entity: &Entity, counts: Counts) -> Self {
        let is_topic = entity.kind == EntityKind::Topic;
        Self {
            active: counts.active,
            locked: counts.locked,
            delayed: counts.delayed,
            deferred: counts.deferred,
            scheduled: counts.scheduled,
            dead_letters: counts.dead_letters,
            transfer_dead_letters: counts.transfer_dead_letters,
            in_transfer: counts.in_transfer,
            session_count: counts.sessions,
            oldest: counts.oldest.map(Time),
            oldest_age_seconds: counts.oldest.map(Seconds::since),
            bytes: (entity.kind != EntityKind::Subscription).then_some(counts.bytes),
            subscription_count: is_topic.then_some(entity.subscription_count),
            unmatched: is_topic.then_some(counts.unmatched),
            redrive: counts.redrive.map(Into::into),
            webhook_health: counts.webhook.map(Into::into),
        }
    }

    /// Titles and values.
    pub(super) fn cells(&self, kind: EntityKind) -> Vec<(&'static str, String)> {
        let scheduled = ("SCHEDULED", self.scheduled.to_string());
        let size = ("SIZE", cell(self.bytes.map(size)));
        if kind == EntityKind::Topic {
            let subscriptions = ("SUBSCRIPTIONS", cell(self.subscription_count));
            return vec![subscriptions, scheduled, ("UNMATCHED", cell(self.unmatched)), size];
        }
        let mut cells = vec![
            ("ACTIVE", self.active.to_string()),
            ("LOCKED", self.locked.to_string()),
            ("DELAYED", self.delayed.to_string()),
            ("DEFERRED", self.deferred.to_string()),
            ("DEAD", self.dead_letters.to_string()),
            ("OLDEST", cell(self.oldest_age_seconds)),
        ];
        if kind == EntityKind::Queue {
            cells.insert(4, scheduled);
            cells.push(size);
        }
        cells
    }

    /// Those that few entities have a use for, each if this one has.
    pub(super) fn rare_cells(&self) -> [(&'static str, Option<String>); 8] {
        let health = self.webhook_health.as_ref();
        let count = |count: u64| (count > 0).then(|| count.to_string());
        [
            ("OPEN SESSIONS", count(self.session_count)),
            ("IN TRANSFER", count(self.in_transfer)),
            ("TRANSFER DEAD", count(self.transfer_dead_letters)),
            ("REDRIVE", self.redrive.as_ref().map(Redrive::to_string)),
            ("WEBHOOK", health.map(|it| it.state.clone())),
            ("FAILURES", health.and_then(|it| count(it.failures_in_a_row.into()))),
            ("NEXT ATTEMPT", health.and_then(|it| it.next_attempt).map(|it| it.to_string())),
            ("LAST ERROR", health.and_then(|it| it.last_error.as_ref()).map(Text::to_string)),
        ]
    }
}

pub(super) fn total(counts: &Counts) -> u64 {
    let Counts { active, locked, delayed, deferred, scheduled, in_transfer, .. } = counts;
    let dead = counts.dead_letters + counts.transfer_dead_letters;
    active + locked + delayed + deferred + scheduled + in_transfer + dead
}
