//! Publishes events: all of a request's, or none.

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use tercet_broker::{Encoding, MessageBatch, TransactionRequest};
use tercet_events::{CLOUD_EVENT, CLOUD_EVENT_BATCH, Event, JSON, is_media_type};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{EntityName, Error, ErrorKind, EventSchema, Result};
use tercet_proto::messages;

use crate::request::Request;

const MAX_BODY_BYTES: usize = 1 << 20;
/// Of the headers that are a CloudEvent's attributes.
const ATTRIBUTE: &str = "ce-";

pub(super) async fn serve(request: &Request, entity: EntityName, body: &[u8]) -> Result<Response> {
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
    if let [only] = &mut batches[..] {
        let bytes = std::mem::take(only).into_boxed_slice().into();
        request.session.send(MessageBatch { bytes, ..MessageBatch::of(entity, []) }).await?;
    } else {
        let sends =
            batches.into_iter().map(|it| (entity.clone(), Encoding::Native, it.into())).collect();
        request
            .session
            .transact(TransactionRequest { sends, ..TransactionRequest::default() })
            .await?;
    }
    Ok(Json(serde_json::json!({})).into_response())
}

fn read(request: &Request, topic: &str, body: &[u8]) -> Result<Vec<Event>> {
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
    if body.len() > MAX_BODY_BYTES {
        Err(Error::new(
            ErrorKind::BatchTooLarge,
            format!("the body takes more than {MAX_BODY_BYTES} bytes"),
        ))
    } else if is(CLOUD_EVENT) {
        Ok(vec![Event::parse(body, EventSchema::CloudEvents, topic)?])
    } else if is(CLOUD_EVENT_BATCH) {
        Event::parse_batch(body, EventSchema::CloudEvents, topic)
    } else if !attributes.is_empty() {
        Ok(vec![Event::from_binary(attributes, content_type, body)?])
    } else if is(JSON) || content_type.is_none() {
        Event::parse_batch(body, EventSchema::EventGrid, topic)
    } else {
        Err(Error::invalid(format!(
            "Content-Type is {JSON}, {CLOUD_EVENT} or {CLOUD_EVENT_BATCH}, unless there are {ATTRIBUTE} headers"
        )))
    }
}
