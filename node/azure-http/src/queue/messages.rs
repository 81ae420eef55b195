//! Puts, gets, updates and deletes messages.

use std::ops::RangeInclusive;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as RECEIPT, Engine};
use bytes::Bytes;
use tercet_broker::{PopReceipt, StorageMessage};
use tercet_model::{EntityName, EntityPath, Error, ErrorKind, LockToken, Message, MessageState};
use uuid::Uuid;

use super::{XML, document, invalid_document, queues};
use crate::request::{Request, not_a};
use crate::storage::{Fault, Result};
use crate::time::{as_limit, http_date};
use crate::xml::{Element, is_illegal};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_COUNT: i64 = 32;
/// In seconds, as are the next.
const WEEK: i64 = 7 * 24 * 3600;
const DEFAULT_VISIBILITY_TIMEOUT: i64 = 30;
const VISIBILITY_TIMEOUT: &str = "visibilitytimeout";
const NEVER_EXPIRES: &str = "Fri, 31 Dec 9999 23:59:59 GMT";

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Put,
    Get,
    Peek,
}

pub(super) async fn put(request: &Request, queue: &EntityName, body: &[u8]) -> Result<Response> {
    let hidden_for = seconds(within(request, VISIBILITY_TIMEOUT, 0..=WEEK)?.unwrap_or(0));
    let time_to_live = match number(request, "messagettl")?.unwrap_or(WEEK) {
        -1 => None,
        time @ 1.. => as_limit(seconds(time)),
        _ => return Err(invalid_value(request, "messagettl", "messagettl is positive, or -1")),
    };
    if time_to_live.is_some_and(|time| hidden_for >= time) {
        let flaw = "the message would expire before it becomes visible";
        return Err(invalid_value(request, VISIBILITY_TIMEOUT, flaw));
    }
    let message = Message { time_to_live, ..Message::new(text(body)?) };
    let attempt =
        |number| request.requester.put_message(queue, number, message.clone(), hidden_for);
    let stored = request.broker.exactly_once(attempt).await?;
    Ok(list([stored], Occasion::Put).respond(StatusCode::CREATED, XML))
}

pub(super) async fn get(request: &Request, queue: &EntityName) -> Result<Response> {
    let time = within(request, VISIBILITY_TIMEOUT, 1..=WEEK)?.unwrap_or(DEFAULT_VISIBILITY_TIMEOUT);
    let messages = request.requester.get_messages(queue, count(request)?, seconds(time)).await?;
    Ok(list(messages, Occasion::Get).respond(StatusCode::OK, XML))
}

/// A value such as `1` is refused, since a get would hide what the caller meant only to look at.
pub(super) fn only_peeks(request: &Request) -> Result<bool> {
    let Some(text) = request.parameter("peekonly") else { return Ok(false) };
    let value = text.to_ascii_lowercase().parse::<bool>();
    value.map_err(|_| invalid_value(request, "peekonly", "peekonly is true or false"))
}

pub(super) async fn peek(request: &Request, queue: &EntityName) -> Result<Response> {
    let messages = request.requester.peek_messages(queue, count(request)?).await?;
    Ok(list(messages, Occasion::Peek).respond(StatusCode::OK, XML))
}

pub(super) async fn clear(request: &Request, name: EntityName) -> Result<Response> {
    let path = EntityPath::from(queues::find(request, name).await?.path.name);
    let (mut next, mut before) = (Some(0), None);
    while let Some(from) = next {
        let purge = request
            .requester
            .purge(path.clone().into(), MessageState::ALL.into(), before, from)
            .await?;
        (next, before) = (purge.next, Some(purge.before));
    }
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn update(
    request: &Request,
    queue: &EntityName,
    id: &str,
    body: &[u8],
) -> Result<Response> {
    let time = within(request, VISIBILITY_TIMEOUT, 0..=WEEK)?;
    let hidden_for = seconds(time.ok_or_else(|| missing(VISIBILITY_TIMEOUT))?);
    let text = (!body.is_empty()).then(|| text(body)).transpose()?;
    let updated =
        request.requester.update_message(queue, claim(request, id)?, hidden_for, text).await;
    let (receipt, visible) = updated.map_err(|error| match error.kind() {
        ErrorKind::InvalidArgument => invalid_value(request, VISIBILITY_TIMEOUT, error.message()),
        _ => error.into(),
    })?;
    let headers = [
        ("x-ms-popreceipt", write_receipt(receipt)),
        ("x-ms-time-next-visible", http_date(visible)),
    ];
    Ok((StatusCode::NO_CONTENT, headers).into_response())
}

pub(super) async fn delete(request: &Request, queue: &EntityName, id: &str) -> Result<Response> {
    request.requester.delete_message(queue, claim(request, id)?).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

fn text(body: &[u8]) -> Result<Bytes> {
    let mut message = document(body, "QueueMessage")?;
    if message.children.iter().any(|it| !it.children.is_empty()) {
        return Err(invalid_document("the text holds elements; escape it, or use Base64"));
    }
    let text = message.require_text("MessageText").map_err(invalid_document)?;
    if text.len() > MAX_TEXT_BYTES {
        let message = format!("a message's text takes at most {MAX_TEXT_BYTES} bytes");
        let fault = Fault::from(Error::new(ErrorKind::BatchTooLarge, message));
        return Err(fault.with("MaxLimit", MAX_TEXT_BYTES));
    } else if text.contains(is_illegal) {
        return Err(invalid_document("the text has a character that XML cannot hold; use Base64"));
    }
    Ok(text.into())
}

fn list(messages: impl IntoIterator<Item = StorageMessage>, occasion: Occasion) -> Element {
    let (has_receipt, has_text) = (occasion != Occasion::Peek, occasion != Occasion::Put);
    let describe = |message: StorageMessage| {
        // Other protocols can send what XML cannot hold.
        let text = || match str::from_utf8(&message.body) {
            Ok(text) if !text.contains(is_illegal) => text.to_owned(),
            _ => BASE64_STANDARD.encode(&message.body),
        };
        Element::new("QueueMessage")
            .with("MessageId", Uuid::from_u128(message.id))
            .with("InsertionTime", http_date(message.enqueued))
            .with("ExpirationTime", message.expiry.map_or_else(|| NEVER_EXPIRES.into(), http_date))
            .with_any("PopReceipt", has_receipt.then(|| write_receipt(message.receipt)))
            .with_any("TimeNextVisible", has_receipt.then(|| http_date(message.visible)))
            .with_any("DequeueCount", has_text.then_some(message.dequeues))
            .with_any("MessageText", has_text.then(text))
    };
    Element::new("QueueMessagesList").holding(messages.into_iter().map(describe))
}

fn write_receipt(PopReceipt { message, receipt }: PopReceipt) -> String {
    RECEIPT.encode(u128::from(LockToken { lock: receipt, message }).to_be_bytes())
}

/// The message's id, and the receipt that the request has for it.
fn claim(request: &Request, id: &str) -> Result<(u128, PopReceipt)> {
    let receipt = request.parameter("popreceipt").ok_or_else(|| missing("popreceipt"))?;
    let unknown =
        |_| Fault::new(StatusCode::NOT_FOUND, "MessageNotFound", "no message has such an id");
    let id = Uuid::try_parse(id).map_err(unknown)?.as_u128();
    let bytes = RECEIPT.decode(receipt).ok().and_then(|bytes| bytes.try_into().ok());
    match bytes.map(|bytes| LockToken::from(u128::from_be_bytes(bytes))) {
        Some(LockToken { lock, message }) if message == id as u64 => {
            Ok((id, PopReceipt { message, receipt: lock }))
        }
        _ => Err(Fault::bad_request("PopReceiptMismatch", "the receipt was never this message's")),
    }
}

fn count(request: &Request) -> Result<u32> {
    Ok(within(request, "numofmessages", 1..=MAX_COUNT)?.unwrap_or(1) as u32)
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count.unsigned_abs())
}

fn number(request: &Request, name: &str) -> Result<Option<i64>> {
    let refusal =
        |text: &str| invalid_value(request, name, not_a("whole number", name, text).message());
    request.parameter(name).map(|text| text.parse().map_err(|_| refusal(text))).transpose()
}

fn within(request: &Request, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>> {
    let (value, least, most) = (number(request, name)?, range.start(), range.end());
    if value.is_none_or(|value| range.contains(&value)) {
        return Ok(value);
    }
    let message = format!("{name} lies between {least} and {most}");
    let fault = about(request, name, Fault::bad_request("OutOfRangeQueryParameterValue", message));
    Err(fault.with("MinimumAllowed", least).with("MaximumAllowed", most))
}

fn invalid_value(request: &Request, name: &str, flaw: &str) -> Fault {
    about(request, name, Fault::bad_request("InvalidQueryParameterValue", flaw))
}

fn about(request: &Request, name: &str, fault: Fault) -> Fault {
    let value = request.parameter(name).unwrap_or_default();
    fault.with("QueryParameterName", name).with("QueryParameterValue", format_args!("{value:.100}"))
}

fn missing(name: &str) -> Fault {
    Fault::bad_request("MissingRequiredQueryParameter", format!("the request lacks {name}"))
}
