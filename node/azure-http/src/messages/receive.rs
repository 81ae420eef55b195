//! Receives one message, and settles one.

use std::pin::pin;
use std::time::Duration;

use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Map, Value as Json};
use tercet_broker::{Credit, Delivered, Receiving};
use tercet_model::{Error, Field, LockToken, Message, Outcome, Result, Source};
use uuid::Uuid;

use super::{BROKER_PROPERTIES, FIELDS, properties};
use crate::failure::wrong_method;
use crate::request::Request;
use crate::time::http_date;

const DEFAULT_WAIT_SECONDS: u64 = 60;
const MAX_WAIT_SECONDS: u64 = 300;

pub(crate) async fn receive(request: &Request, source: Source) -> Result<Response> {
    let (deletes, status) = match request.method.as_str() {
        "POST" => (false, StatusCode::CREATED),
        "DELETE" => (true, StatusCode::OK),
        _ => return Ok(wrong_method(&request.method)),
    };
    let wait = request.number("timeout")?.unwrap_or(DEFAULT_WAIT_SECONDS);
    let wait = Duration::from_secs(wait.min(MAX_WAIT_SECONDS));
    let receiving = Receiving { source, deletes, session: None, resumption: None };
    let Some(delivered) = next_messages(request, receiving, 1, wait).await?.pop() else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let message = delivered
        .decode()?
        .pop()
        .ok_or_else(|| Error::unavailable("the message has gone; retry"))?;

    let number = delivered.messages.start;
    let token = delivered.tokens().next().filter(|_| !deletes);
    let token = token.map(|token| Uuid::from_u128(token.into()));
    let mut headers = HeaderMap::new();
    let described = broker_properties(&delivered, &message, token);
    headers.insert(BROKER_PROPERTIES, properties::header_value(&described));
    let content_type =
        message.field(Field::ContentType).and_then(|it| HeaderValue::from_str(it).ok());
    headers.extend(content_type.map(|value| (CONTENT_TYPE, value)));
    if let Some(token) = token {
        let (messages, _head) =
            request.uri.path().trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        let location = request.url(&format!("{messages}/{number}/{token}"));
        headers.extend(location.try_into().ok().map(|value: HeaderValue| (LOCATION, value)));
    }
    properties::write_headers(message.properties, &mut headers);
    Ok((status, headers, message.body).into_response())
}

/// Up to `count` messages, as soon as there are any. None if it has had to `wait` in vain.
pub(crate) async fn next_messages(
    request: &Request,
    receiving: Receiving,
    count: u32,
    wait: Duration,
) -> Result<Vec<Delivered>> {
    // Draining, unlike dropping the stream, lets a message that is being taken arrive.
    let credits = stream::iter([Credit::More(count)]).chain(stream::once(async move {
        tokio::time::sleep(wait).await;
        Credit::Drain
    }));
    let mut deliveries = pin!(request.requester.receive(receiving, credits).await?);
    deliveries.next().await.unwrap_or(Ok(Vec::new()))
}

fn broker_properties(delivered: &Delivered, message: &Message, token: Option<Uuid>) -> Json {
    let (number, enqueued) = (delivered.messages.start, delivered.enqueued);
    let fields = FIELDS.map(|(field, name)| (name, message.field(field).map(Json::from)));
    let others = [
        ("DeliveryCount", Some((delivered.failures + 1).into())),
        ("EnqueuedSequenceNumber", Some(number.into())),
        ("EnqueuedTimeUtc", Some(http_date(enqueued).into())),
        ("LockToken", token.map(|token| token.to_string().into())),
        ("LockedUntilUtc", token.and(delivered.until).map(|time| http_date(time).into())),
        ("ScheduledEnqueueTimeUtc", message.scheduled.map(|time| http_date(time).into())),
        ("SequenceNumber", Some(number.into())),
        ("State", Some("Active".into())),
        ("TimeToLive", delivered.expiry.map(|time| time.since(enqueued).as_secs_f64().into())),
    ];
    let present =
        fields.into_iter().chain(others).filter_map(|(name, it)| Some((name.to_owned(), it?)));
    present.collect::<Map<_, _>>().into()
}

pub(crate) async fn settle(
    request: &Request,
    source: Source,
    token: LockToken,
) -> Result<Response> {
    let outcome = match request.method.as_str() {
        "DELETE" => Outcome::Complete,
        "PUT" => Outcome::Abandon,
        "POST" => Outcome::Renew,
        _ => return Ok(wrong_method(&request.method)),
    };
    let settled =
        request.requester.settle(source, None, vec![token.settled(outcome, None)]).await?;
    let renewed = settled.locked_until.map(|time| {
        let described = serde_json::json!({ "LockedUntilUtc": http_date(time) });
        [(BROKER_PROPERTIES, properties::header_value(&described))]
    });
    Ok((StatusCode::OK, renewed, ()).into_response())
}
