//! One request that delivers events, and what its answer means.

use std::ops::Range;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue, ORIGIN};
use reqwest::{Method, RequestBuilder};
use tercet_engine::queues::Failure;
use tercet_events::{CLOUD_EVENT, CLOUD_EVENT_BATCH, Event, JSON, Provenance};
use tercet_model::{EventSchema, Result, SequenceNumber};

use super::{Endpoint, Webhooks};
use crate::Delivered;

const MAX_DATA_VERSION_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct Notification {
    pub messages: Vec<Range<SequenceNumber>>,
    pub count: u32,
    /// With commas between them.
    events: String,
    /// The most that any of its events has had.
    earlier_attempts: u32,
    /// That of the first.
    data_version: Option<HeaderValue>,
}

impl Notification {
    /// As few as the endpoint's limits allow.
    pub(crate) fn batches(
        runs: &[Delivered],
        Endpoint { path, webhook }: &Endpoint,
    ) -> Result<Vec<Self>> {
        let mut batches = Vec::<Self>::new();
        for run in runs {
            for (number, message) in run.messages.clone().zip(run.decode()?) {
                let from = Provenance { topic: path.name.as_str(), number, enqueued: run.enqueued };
                let event = Event::of(&message, from).into_schema(webhook.schema, run.enqueued);
                let json = event.to_json();
                let has_room = |batch: &mut Self| {
                    batch.count < webhook.max_events
                        && batch.size() + json.len() + "[,]".len() <= webhook.max_bytes as usize
                };
                let mut batch = batches.pop_if(has_room).unwrap_or_else(|| {
                    let version =
                        event.text("dataVersion").filter(|it| it.len() <= MAX_DATA_VERSION_BYTES);
                    Self {
                        data_version: version.and_then(|it| it.try_into().ok()),
                        ..Self::default()
                    }
                });
                batch.add(number, &json, run.failures);
                batches.push(batch);
            }
        }
        Ok(batches)
    }

    fn add(&mut self, number: SequenceNumber, json: &str, attempts: u32) {
        let start = self.messages.pop_if(|last| last.end == number).map_or(number, |it| it.start);
        self.messages.push(start..number + 1);
        self.events.extend([if self.count > 0 { "," } else { "" }, json]);
        (self.count, self.earlier_attempts) = (self.count + 1, self.earlier_attempts.max(attempts));
    }

    pub(crate) fn size(&self) -> usize {
        self.events.len()
    }
}

impl Webhooks {
    pub(crate) async fn notify(
        &self,
        endpoint: &Endpoint,
        sent: Notification,
    ) -> Result<(), Failure> {
        let (schema, is_batched) = (endpoint.webhook.schema, endpoint.webhook.max_events > 1);
        let (media_type, body) = match schema {
            EventSchema::EventGrid => (JSON, format!("[{}]", sent.events)),
            EventSchema::CloudEvents if is_batched => {
                (CLOUD_EVENT_BATCH, format!("[{}]", sent.events))
            }
            EventSchema::CloudEvents => (CLOUD_EVENT, sent.events),
        };
        let fill = |request: RequestBuilder| {
            let request = match (schema, sent.data_version) {
                (EventSchema::CloudEvents, _) => request.header(ORIGIN, self.own_host()),
                (_, Some(version)) => request.header("aeg-data-version", version),
                (_, None) => request,
            };
            request
                .header(CONTENT_TYPE, format!("{media_type}; charset=utf-8"))
                .header("aeg-event-type", "Notification")
                .header("aeg-metadata-version", 1)
                .header("aeg-delivery-count", sent.earlier_attempts)
                .body(body)
        };
        let unreached = |cause| Failure { cause, retry_after: Some(Duration::ZERO) };
        let response = self.call(endpoint, Method::POST, fill).await.map_err(unreached)?;
        let retry_after = match response.status.as_u16() {
            200..=204 => return Ok(()),
            400 | 401 | 403 | 413 => None,
            408 => Some(Duration::from_mins(2)),
            503 => Some(Duration::from_secs(30)),
            _ => Some(Duration::ZERO),
        };
        Err(Failure { cause: response.as_cause(), retry_after })
    }
}
