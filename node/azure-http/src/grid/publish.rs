//! Publishes events: all of a request's, or none.

use axum::Json;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use tercet_broker::{Encoding, MessageBatch, TransactionRequest};
use tercet_events::{CLOUD_EVENT, CLOUD_EVENT_BATCH, Event, JSON, is_media_type};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{EntityName, Error, ErrorKind, EventSchema, Result};
use tercet_proto::messages;

use super::without_byte_order_mark;
use crate::request::Request;

/// Of the headers that are a CloudEvent's attributes.
const ATTRIBUTE: &str = "ce-";
/// Refusals of a batch that chooses several partitions or makes too many copies. A transaction splits it.
const MAY_SPLIT: [ErrorKind; 2] = [ErrorKind::InvalidArgument, ErrorKind::BatchTooLarge];

pub(super) async fn serve(request: &Request, entity: EntityName, body: &[u8]) -> Result<Response> {
    let entity = request.broker.own_spelling(entity).await;
    let events = read(request, &Event::source_of(entity.as_str()), body)?;
    // Small events take more room as messages than they did in the request.
    let mut batches = Vec::<Vec<u8>>::new();
    for message in events.iter().map(|event| event.to_message().into()) {
        let has_room =
            |batch: &mut Vec<u8>| batch.len() + messages::encoded_len(&message) <= MAX_BATCH_BYTES;
        let mut batch = batches.pop_if(has_room).unwrap_or_default();
        messages::push(&mut batch, &message);
        batches.push(batch);
    }
    let batches: Vec<Bytes> = batches.into_iter().map(|it| it.into_boxed_slice().into()).collect();
    let done = || Ok(Json(serde_json::json!({})).into_response());
    if let [only] = &batches[..] {
        let batch = MessageBatch { bytes: only.clone(), ..MessageBatch::of(entity.clone(), []) };
        match request.send(batch).await {
            Ok(()) => return done(),
            Err(refusal) if events.len() > 1 && MAY_SPLIT.contains(&refusal.kind()) => {}
            Err(error) => return Err(error),
        }
    }
    let sends = batches.into_iter().map(|it| (entity.clone(), Encoding::Native, it)).collect();
    let whole = TransactionRequest { sends, ..TransactionRequest::default() };
    let attempt = |number| {
        request.requester.transact(TransactionRequest { request: number, ..whole.clone() })
    };
    request.broker.exactly_once(attempt).await?;
    done()
}

fn read(request: &Request, topic: &str, body: &[u8]) -> Result<Vec<Event>> {
    let encoding = request.header(CONTENT_ENCODING.as_str())?;
    if encoding.is_some_and(|it| ["gzip", "deflate", "br", "zstd"].contains(&it)) {
        return Err(Error::invalid(
            "Content-Encoding is not supported; send the body uncompressed",
        ));
    }
    let content_type = request.header(CONTENT_TYPE.as_str())?;
    let is = |wanted| content_type.is_some_and(|it| is_media_type(it, wanted));
    let mut attributes = Vec::new();
    for header in request.headers.keys().map(|name| name.as_str()) {
        if let Some(name) = header.strip_prefix(ATTRIBUTE) {
            let value =
                percent_decode_str(request.header(header)?.unwrap_or_default()).decode_utf8();
            let value = value
                .map_err(|_| Error::invalid(format!("the header {header:.40} is not UTF-8")))?;
            attributes.push((name.to_owned(), value.into_owned()));
        }
    }
    let json = without_byte_order_mark(body);
    // The usual cause is a body of one form under the media type of another.
    let read_as = |form: &str, error: Error| {
        let message = format!("{} (by its Content-Type, the body is {form})", error.message());
        Error::new(error.kind(), message)
    };
    if is(CLOUD_EVENT) {
        let event = Event::parse(json, EventSchema::CloudEvents, topic);
        Ok(vec![event.map_err(|error| read_as("one CloudEvent", error))?])
    } else if is(CLOUD_EVENT_BATCH) {
        Event::parse_batch(json, EventSchema::CloudEvents, topic)
            .map_err(|error| read_as("an array of CloudEvents", error))
    } else if !attributes.is_empty() {
        Ok(vec![Event::from_binary(attributes, content_type, body)?])
    } else if is(JSON) || content_type.is_none() {
        Event::parse_batch(json, EventSchema::EventGrid, topic)
            .map_err(|error| read_as("an array in Event Grid's schema", error))
    } else {
        Err(Error::invalid(format!(
            "Content-Type is {JSON}, {CLOUD_EVENT} or {CLOUD_EVENT_BATCH}, unless there are {ATTRIBUTE} headers"
        )))
    }
}
