//! Receives a subscription's messages as CloudEvents, and settles them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tercet_broker::Receiving;
use tercet_events::{Event, JSON, Provenance};
use tercet_model::limits::MAX_ENTITY_PARTITIONS;
use tercet_model::{
    Changes, EntityPath, Error, ErrorKind, EventSchema, LockToken, Outcome, Result, partition_of,
};
use uuid::Uuid;

use super::without_byte_order_mark;
use crate::messages::next_messages;
use crate::request::Request;

const MAX_EVENTS: u32 = 100;
const DEFAULT_WAIT_SECONDS: u32 = 60;
const MAX_WAIT_SECONDS: u32 = 120;
const MAX_DELAY_SECONDS: u32 = 3600;

pub(super) async fn receive(request: &Request, path: EntityPath) -> Result<Response> {
    let count = within(request, "maxEvents", 1..=MAX_EVENTS)?.unwrap_or(1);
    let wait =
        within(request, "maxWaitTime", 0..=MAX_WAIT_SECONDS)?.unwrap_or(DEFAULT_WAIT_SECONDS);
    let receiving =
        Receiving { source: path.clone().into(), deletes: false, session: None, resumption: None };
    let mut items = Vec::new();
    for run in next_messages(request, receiving, count, Duration::from_secs(wait.into())).await? {
        for (number, message) in run.messages.clone().zip(run.decode()?) {
            let from = Provenance { topic: path.name.as_str(), number, enqueued: run.enqueued };
            let event =
                Event::of(&message, from).into_schema(EventSchema::CloudEvents, run.enqueued);
            let token = run.lock.map(|lock| {
                Uuid::from_u128(LockToken { lock, message: number }.into()).to_string()
            });
            let properties = json!({"lockToken": token, "deliveryCount": run.failures + 1});
            items.push(format!(
                r#"{{"brokerProperties":{properties},"event":{}}}"#,
                event.to_json()
            ));
        }
    }
    Ok(([(CONTENT_TYPE, JSON)], format!(r#"{{"value":[{}]}}"#, items.join(","))).into_response())
}

pub(super) async fn settle(
    request: &Request,
    path: EntityPath,
    verb: &str,
    body: &[u8],
) -> Result<Response> {
    let (outcome, changes) = match verb {
        "acknowledge" => (Outcome::Complete, None),
        "release" => (Outcome::Abandon, None),
        "reject" => (Outcome::DeadLetter, Some(Changes::dead_letter("Rejected", None))),
        "renewLock" => (Outcome::Renew, None),
        _ => {
            let message =
                "a subscription takes :receive, :acknowledge, :release, :reject and :renewLock";
            return Err(Error::new(ErrorKind::EntityNotFound, message));
        }
    };
    let delay = within(request, "releaseDelayInSeconds", 0..=MAX_DELAY_SECONDS)?;
    let delay = delay.filter(|&seconds| seconds > 0 && outcome == Outcome::Abandon);
    let (mut succeeded, mut failed, mut by_partition) =
        (Vec::new(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for text in read_tokens(body)? {
        match Uuid::try_parse(&text).map(|it| LockToken::from(it.as_u128())) {
            Ok(token) if partition_of(token.message) < MAX_ENTITY_PARTITIONS => {
                by_partition.entry(partition_of(token.message)).or_default().push((text, token));
            }
            _ => failed.push(failure(&text, "InvalidLockToken", "no receive has given this token")),
        }
    }
    for tokens in by_partition.into_values() {
        let settlements =
            tokens.iter().map(|(_, token)| token.settled(outcome, changes.clone())).collect();
        let settled = match delay.map(|seconds| Duration::from_secs(seconds.into())) {
            Some(time) => request.requester.postpone(path.clone(), settlements, time).await,
            None => request.requester.settle(path.clone().into(), None, settlements).await,
        };
        let settled = match settled {
            Err(error)
                if [ErrorKind::LockLost, ErrorKind::PartitionNotFound].contains(&error.kind()) =>
            {
                None
            }
            // A status other than 200 would say that nothing has been settled.
            Err(error) if !succeeded.is_empty() => {
                let code: &str = error.kind().into();
                failed.extend(tokens.iter().map(|(text, _)| failure(text, code, error.message())));
                continue;
            }
            outcome => Some(outcome?),
        };
        for (position, (text, _)) in (0..).zip(tokens) {
            match settled.as_ref().is_some_and(|it| it.lost.iter().all(|lost| lost.0 != position)) {
                true => succeeded.push(text),
                false => failed.push(failure(
                    &text,
                    "LockLost",
                    "the lock has expired, or the event has been settled",
                )),
            }
        }
    }
    Ok(Json(json!({"succeededLockTokens": succeeded, "failedLockTokens": failed})).into_response())
}

fn read_tokens(body: &[u8]) -> Result<Vec<String>> {
    let body =
        serde_json::from_slice::<BTreeMap<String, Vec<String>>>(without_byte_order_mark(body));
    let tokens = body.ok().and_then(|mut body| body.remove("lockTokens"));
    tokens.filter(|it| (1..=MAX_EVENTS as usize).contains(&it.len())).ok_or_else(|| {
        Error::invalid(format!(
            r#"the body is {{"lockTokens": [...]}}, with 1 to {MAX_EVENTS} of them"#
        ))
    })
}

fn failure(token: &str, code: &str, message: &str) -> serde_json::Value {
    json!({"lockToken": token, "error": {"code": code, "message": message}})
}

fn within(request: &Request, name: &str, range: RangeInclusive<u32>) -> Result<Option<u32>> {
    match request.number(&name.to_ascii_lowercase())? {
        Some(value) if !range.contains(&value) => Err(Error::invalid(format!(
            "{name} lies between {} and {}",
            range.start(),
            range.end()
        ))),
        value => Ok(value),
    }
}
