//! Asks an endpoint for its consent, so that nobody can aim a topic at a server that is not theirs.

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde_json::{Value as Json, json};
use tercet_engine::Command;
use tercet_engine::catalog::entities::{self, Answer, MANUAL_VALIDATION_TIME};
use tercet_events::{Event, JSON};
use tercet_model::{EntityId, Error, ErrorKind, EventSchema, Result, Timestamp, WebhookState};

use super::{Cause, Endpoint, Webhooks};
use crate::{Broker, deadline};

/// On the client port. Its parameter `token` is for [`Broker::confirm_webhook`].
pub const VALIDATION_PATH: &str = "/$validate";

impl Broker {
    pub(crate) async fn ask_for_consent(&self, id: EntityId) -> Result<()> {
        let found = self.cluster.catalog().read(|table| entities::find_by_id(table, id))?;
        let (Some(handshake), Some(endpoint)) = (&found.row().handshake, Endpoint::of(&found))
        else {
            return Err(Error::unavailable("the handshake has just ended"));
        };
        let (webhooks, now) = (&self.options.webhooks, self.cluster.now());
        let answer = match (handshake.health.state, endpoint.webhook.schema) {
            (WebhookState::AwaitingManualAction, _) => {
                Err("nobody opened the validationUrl in time".into())
            }
            (_, EventSchema::CloudEvents) => webhooks.ask_by_options(&endpoint).await,
            (_, EventSchema::EventGrid) => {
                let claim =
                    format!("{id}.{}.{}", handshake.epoch, (now + MANUAL_VALIDATION_TIME).0);
                let signature = self.cluster.config().keys[0].sign(&signed_text(&claim));
                webhooks.ask_by_event(&endpoint, &format!("{claim}.{signature}"), now).await
            }
        };
        self.record_answer(id, handshake.epoch, answer.unwrap_or_else(Answer::Failure)).await
    }

    /// Takes the `token` that an endpoint has been sent as its consent. It is all the proof there is.
    pub async fn confirm_webhook(&self, token: &str) -> Result<()> {
        let read = || {
            let (claim, signature) = token.rsplit_once('.')?;
            self.cluster
                .config()
                .keys
                .iter()
                .find(|key| key.has_signed(&signed_text(claim), signature))?;
            let mut numbers = claim.split('.').map(|number| number.parse().ok());
            Some((EntityId(numbers.next()??), numbers.next()??, Timestamp(numbers.next()??)))
        };
        let stale = || {
            let message = "this link is invalid or has expired; update the subscription to have a new one sent";
            Error::new(ErrorKind::Unauthenticated, message)
        };
        let (id, epoch, _) = read().filter(|it| it.2 > self.cluster.now()).ok_or_else(stale)?;
        self.record_answer(id, epoch, Answer::Consent).await?;
        let found = self.read_catalog(|table| entities::find_by_id(table, id)).await?;
        found.row().handshake.as_ref().map_or(Ok(()), |_| Err(stale()))
    }

    async fn record_answer(&self, id: EntityId, epoch: u64, answer: Answer) -> Result<()> {
        let command = Command::Entities(Box::new(entities::Command::Validated(id, epoch, answer)));
        self.cluster.catalog().propose(&command, None, deadline()).await.map(drop)
    }
}

/// It has no line break, and so cannot pass for the text of a shared access signature.
fn signed_text(claim: &str) -> String {
    format!("consent of the webhook {claim}")
}

impl Webhooks {
    async fn ask_by_event(
        &self,
        endpoint: &Endpoint,
        token: &str,
        now: Timestamp,
    ) -> Result<Answer, Cause> {
        let [id, code] = [(); 2].map(|()| format!("{:032x}", rand::random::<u128>()));
        let link = Url::parse_with_params(
            &format!("{}{VALIDATION_PATH}", self.own_url),
            [("token", token)],
        );
        let data = json!({"validationCode": code, "validationUrl": link.ok().map(String::from)});
        let source = Event::source_of(endpoint.path.name.as_str());
        let event =
            Event::new(&id, &source, "Microsoft.EventGrid.SubscriptionValidationEvent", now);
        let event = event
            .with("data", data)
            .with("dataversion", "2")
            .into_schema(EventSchema::EventGrid, now);
        let fill = |request: RequestBuilder| {
            let request = request
                .header(CONTENT_TYPE, JSON)
                .header("aeg-event-type", "SubscriptionValidation");
            request.body(format!("[{}]", event.to_json()))
        };
        let response = self.call(endpoint, Method::POST, fill).await?;
        if response.status != StatusCode::OK {
            return Err(response.as_cause());
        }
        // .NET's serializers may write the name with a capital.
        let reply: Json = serde_json::from_slice(&response.body).unwrap_or_default();
        let mut members = reply.as_object().into_iter().flatten();
        match members.find(|(name, _)| name.eq_ignore_ascii_case("validationResponse")) {
            None => Ok(Answer::Silence),
            Some((_, echo)) if *echo == code => Ok(Answer::Consent),
            Some(_) => Err("the endpoint's validationResponse is not the validationCode".into()),
        }
    }

    async fn ask_by_options(&self, endpoint: &Endpoint) -> Result<Answer, Cause> {
        let origin = self.own_host();
        let fill = |request: RequestBuilder| request.header("webhook-request-origin", &origin);
        let response = self.call(endpoint, Method::OPTIONS, fill).await?;
        let allowed =
            response.headers.get("webhook-allowed-origin").and_then(|it| it.to_str().ok());
        match allowed.is_some_and(|it| it == "*" || it.eq_ignore_ascii_case(&origin)) {
            _ if !response.status.is_success() => Err(response.as_cause()),
            true => Ok(Answer::Consent),
            false => Err(format!(
                "the endpoint's answer to OPTIONS lacks WebHook-Allowed-Origin: {origin}"
            )),
        }
    }
}
