//! A webhook gets nothing until it has consented. The catalog's leader asks it, once for all partitions.

use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::{Backoff, EntityId, Result, Webhook, WebhookHealth, WebhookState};

use super::change::row_key;
use super::{Entities, EntityRow, Found, find_by_id};
use crate::Task;
use crate::timers::Timer;

/// How long a person has to open the URL that the endpoint has been sent.
pub const MANUAL_VALIDATION_TIME: Duration = Duration::from_mins(10);
/// They take about four hours.
const MAX_ATTEMPTS: u32 = 30;
const RETRY: Backoff = Backoff { first: Duration::from_secs(5), max: Duration::from_mins(10) };

#[derive(Clone, Debug, Encode, Decode)]
pub struct Handshake {
    /// The entity's version when it began.
    #[n(0)]
    pub epoch: u64,
    #[n(1)]
    pub health: WebhookHealth,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Answer {
    #[n(0)]
    Consent,
    /// The endpoint has taken the request, and left the rest to a person.
    #[n(1)]
    Silence,
    #[n(2)]
    Failure(#[n(0)] String),
}

impl Entities<'_> {
    /// For a row that has just been created, or updated from a state in which it had `before`.
    pub(super) fn renew_handshake(&mut self, row: &mut EntityRow, before: Option<&Webhook>) {
        let endpoint = |webhook: &Webhook| (webhook.url.clone(), webhook.schema);
        let wanted = row.entity.settings.webhook.as_deref().map(endpoint);
        let has_consented = row.handshake.is_none() && before.map(endpoint) == wanted;
        self.stop_handshake(row);
        row.handshake = (wanted.is_some() && !has_consented).then(|| {
            Task::Validate(row.entity.id).begin(&mut self.cx);
            let health = WebhookHealth { state: WebhookState::Validating, ..Default::default() };
            Handshake { epoch: row.entity.version, health }
        });
    }

    pub(super) fn stop_handshake(&mut self, row: &EntityRow) {
        if let Some(Handshake { health, .. }) = &row.handshake {
            let task = Task::Validate(row.entity.id);
            health
                .next_attempt
                .into_iter()
                .for_each(|due| Timer::Begin(task).cancel(self.cx.table, due));
            task.end(&mut self.cx);
        }
    }

    pub(super) fn validated(&mut self, id: EntityId, epoch: u64, answer: Answer) -> Result<()> {
        let Found { topic, subscription } = find_by_id(self.cx.table, id)?;
        let is_current =
            |row: &EntityRow| row.handshake.as_ref().is_some_and(|it| it.epoch == epoch);
        let Some(mut row) = subscription.filter(is_current) else { return Ok(()) };
        self.stop_handshake(&row);
        row.handshake = row.handshake.take().filter(|_| answer != Answer::Consent);
        if let Some(Handshake { health, .. }) = &mut row.handshake {
            let was_manual = health.state == WebhookState::AwaitingManualAction;
            let wait;
            (health.state, wait) = match answer {
                Answer::Failure(cause) => {
                    (health.failures_in_a_row, health.last_error) =
                        (health.failures_in_a_row + 1, Some(cause));
                    match was_manual || health.failures_in_a_row >= MAX_ATTEMPTS {
                        true => (WebhookState::ValidationFailed, None),
                        false => {
                            (WebhookState::Validating, Some(RETRY.after(health.failures_in_a_row)))
                        }
                    }
                }
                _ => (WebhookState::AwaitingManualAction, Some(MANUAL_VALIDATION_TIME)),
            };
            health.next_attempt = wait.map(|wait| self.cx.now() + wait);
            health
                .next_attempt
                .into_iter()
                .for_each(|due| Timer::Begin(Task::Validate(id)).set(self.cx.table, due));
        }
        row_key(Some(&topic), &row.entity.path).put(self.cx.table, &row);
        Ok(())
    }
}
