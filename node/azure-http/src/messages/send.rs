//! Sends one message or event, or a batch of them.

use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::{Map, Value as Json};
use tercet_broker::{Batch, Encoding, MessageBatch};
use tercet_events::is_media_type;
use tercet_model::{EntityName, Error, Field, HubName, Message, PartitionId, Result};
use tercet_proto::{batch, v1};

use super::{BROKER_PROPERTIES, FIELDS, properties};
use crate::address::Target;
use crate::request::{Request, not_a};
use crate::time::{as_limit, parse_http_date, parse_iso, timestamp};

const BATCH: &str = "application/vnd.microsoft.servicebus.json";

pub(crate) async fn send(request: &Request, target: Target, body: Bytes) -> Result<Response> {
    let content_type = request.header(CONTENT_TYPE.as_str())?;
    let is_batch = content_type.is_some_and(|it| is_media_type(it, BATCH));
    let sent = if is_batch { read_batch(&body)? } else { vec![read_single(request, body).await?] };
    match target {
        Target::Partition(hub, id) => produce(request, hub, Some(id), None, sent).await,
        Target::Publisher(hub, name) => produce(request, hub, None, Some(name), sent).await,
        Target::Named(name) => match request.broker.hub_named(&name).await? {
            Some(hub) => produce(request, hub, None, None, sent).await,
            None => enqueue(request, name, content_type.filter(|_| !is_batch), sent).await,
        },
    }?;
    Ok(StatusCode::CREATED.into_response())
}

async fn read_single(request: &Request, body: Bytes) -> Result<Message> {
    let properties = properties::read_headers(&request.headers, &request.extensions).await?;
    let mut message = Message { properties, ..Message::new(body) };
    if let Some(text) = request.header(BROKER_PROPERTIES)? {
        let unreadable =
            |cause| Error::invalid(format!("BrokerProperties is no JSON object: {cause}"));
        read_broker_properties(serde_json::from_str(text).map_err(unreadable)?, &mut message)?;
    }
    Ok(message)
}

fn read_batch(body: &[u8]) -> Result<Vec<Message>> {
    let unreadable = |cause| Error::invalid(format!("a batch is a JSON array of objects: {cause}"));
    let items: Vec<Map<_, _>> = serde_json::from_slice(body).map_err(unreadable)?;
    let in_item = |at, error| Error::invalid(format!("in item {at} of the batch, {error}"));
    items
        .into_iter()
        .enumerate()
        .map(|(at, item)| read_item(item).map_err(|it| in_item(at, it)))
        .collect()
}

fn read_item(item: Map<String, Json>) -> Result<Message> {
    let mut message = Message::default();
    for (name, value) in item {
        match (&*name.to_ascii_lowercase(), value) {
            ("body" | "brokerproperties" | "userproperties", Json::Null) => {}
            ("body", Json::String(text)) => message.body = text.into(),
            ("body", other) => message.body = other.to_string().into(),
            ("brokerproperties", Json::Object(object)) => {
                read_broker_properties(object, &mut message)?
            }
            ("userproperties", Json::Object(object)) => {
                for (name, json) in object {
                    let nested = || {
                        Error::invalid(format!("the property {name:.100} is an array or an object"))
                    };
                    let value = properties::from_json(json).ok_or_else(nested)?;
                    message.properties.insert(name, value);
                }
            }
            _ => {
                let known = "Body, and the objects BrokerProperties and UserProperties";
                return Err(Error::invalid(format!("{name:.100} is none of {known}")));
            }
        }
    }
    Ok(message)
}

/// As in Azure, others are ignored, so that what was received can be sent again.
fn read_broker_properties(object: Map<String, Json>, message: &mut Message) -> Result<()> {
    for (name, value) in object.into_iter().filter(|(_, value)| !value.is_null()) {
        let refusal = |wanted| not_a(wanted, &name, &value.to_string());
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        if let Some(&(field, _)) =
            FIELDS.iter().find(|it| is(it.1) && it.0 != Field::DeadLetterSource)
        {
            message
                .fields
                .insert(field, value.as_str().ok_or_else(|| refusal("string"))?.to_owned());
        } else if is("TimeToLive") {
            let time = value.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            message.time_to_live = as_limit(time.ok_or_else(|| refusal("number of seconds"))?);
        } else if is("ScheduledEnqueueTimeUtc") {
            let time =
                value.as_str().and_then(|text| parse_http_date(text).or_else(|| parse_iso(text)));
            message.scheduled = Some(timestamp(time.ok_or_else(|| refusal("time"))?));
        } else if is("TimeToLiveTimeSpan") {
            return Err(Error::invalid(
                "TimeToLiveTimeSpan is not supported; give TimeToLive in seconds",
            ));
        }
    }
    Ok(())
}

async fn enqueue(
    request: &Request,
    entity: EntityName,
    content_type: Option<&str>,
    sent: Vec<Message>,
) -> Result<()> {
    let completed = sent.into_iter().map(|mut message| {
        let new_id = || format!("{:032x}", rand::random::<u128>());
        message.fields.entry(Field::MessageId).or_insert_with(new_id);
        if let Some(content_type) = content_type {
            message.fields.entry(Field::ContentType).or_insert_with(|| content_type.to_owned());
        }
        message
    });
    request.send(MessageBatch::of(entity, completed)).await
}

async fn produce(
    request: &Request,
    hub: HubName,
    partition: Option<PartitionId>,
    publisher: Option<String>,
    sent: Vec<Message>,
) -> Result<()> {
    let mut bytes = Vec::new();
    for message in sent {
        batch::push(&mut bytes, &event(message, publisher.as_deref())?);
    }
    let (encoding, bytes) = (Encoding::Native, bytes.into_boxed_slice().into());
    let batch = Batch { hub: hub.into(), partition, producer: None, publisher, encoding, bytes };
    let attempt = |producer| request.requester.produce(Batch { producer, ..batch.clone() });
    request.broker.exactly_once(attempt).await.map(drop)
}

/// An event has no system properties but its key, so the others become user properties.
fn event(mut message: Message, publisher: Option<&str>) -> Result<v1::Event> {
    if message.time_to_live.is_some() || message.scheduled.is_some() {
        return Err(Error::invalid("an event has no TimeToLive or ScheduledEnqueueTimeUtc"));
    }
    let key = message.fields.remove(&Field::PartitionKey).or_else(|| publisher.map(str::to_owned));
    for (field, name) in FIELDS {
        message
            .properties
            .extend(message.fields.remove(&field).map(|text| (name.to_owned(), text.into())));
    }
    let v1::Message { body, properties, .. } = message.into();
    Ok(v1::Event { body, key, properties, ..v1::Event::default() })
}
