//! The calls that gRPC lacks. As there, sequence numbers are text, since they outgrow JSON's numbers.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use tercet_broker::{Activity, NodeActivity, Scan, Search, Trial};
use tercet_model::{Result, SequenceNumber, Source};
use tercet_proto::v1;

use super::Failure;
use super::json::{Input, Output, invalid, parse_as};
use super::token::Caller;

type Answer = Result<Json<Value>, Failure>;

const MATCHES_PER_CALL: usize = 25;

pub(super) async fn activity(Caller { requester, .. }: Caller) -> Answer {
    let node = |NodeActivity { node, free_bytes, activity }| {
        let Activity { messages, bytes, writes } = activity;
        json!({
            "node": node.0,
            "freeBytes": free_bytes,
            "messages": messages,
            "bytes": bytes,
            "writes": writes,
        })
    };
    let nodes = Value::from_iter(requester.activity().await?.into_iter().map(node));
    Ok(Json(json!({ "nodes": nodes, "writeSeconds": Activity::SECONDS })))
}

/// Where a scan starts.
#[derive(Deserialize)]
pub(super) struct Start {
    source: Value,
    from: String,
}

impl Start {
    fn parse(self) -> Result<(Source, SequenceNumber)> {
        let source = parse_as::<v1::Source>("Source", self.source)?.try_into()?;
        Ok((source, self.from.parse().map_err(|_| invalid("`from` is not a sequence number"))?))
    }
}

#[derive(Deserialize)]
pub(super) struct SearchRequest {
    #[serde(flatten)]
    start: Start,
    #[serde(flatten)]
    wanted: Wanted,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Wanted {
    Text(String),
    Filter(Value),
}

pub(super) async fn search(
    Caller { requester, .. }: Caller,
    Input(SearchRequest { start, wanted }): Input<SearchRequest>,
) -> Answer {
    let (source, from) = start.parse()?;
    let search = match wanted {
        Wanted::Text(text) => Search::Text(text),
        Wanted::Filter(sql) => Search::Filter(parse_as::<v1::Sql>("Sql", sql)?.into()),
    };
    let scan = requester.search(source, from, search, MATCHES_PER_CALL).await?;
    Ok(scanned(scan, |number| number.to_string().into()))
}

pub(super) async fn reasons(
    Caller { requester, .. }: Caller,
    Input(start): Input<Start>,
) -> Answer {
    let (source, from) = start.parse()?;
    let scan = requester.dead_letter_reasons(source, from).await?;
    Ok(scanned(scan, |(reason, count)| json!({ "reason": reason, "count": count })))
}

fn scanned<T: IntoIterator>(scan: Scan<T>, write: impl Fn(T::Item) -> Value) -> Json<Value> {
    Json(json!({
        "found": Value::from_iter(scan.found.into_iter().map(write)),
        "lookedAt": scan.looked_at,
        "next": scan.next.map(|number| number.to_string()),
    }))
}

#[derive(Deserialize)]
pub(super) struct TryRequest {
    rule: Value,
    message: Value,
}

pub(super) async fn try_rule(
    Caller { requester, .. }: Caller,
    Input(TryRequest { rule, message }): Input<TryRequest>,
) -> Answer {
    let rule = parse_as::<v1::Rule>("Rule", rule)?.try_into()?;
    let message = parse_as::<v1::Message>("Message", message)?.into();
    let (outcome, copy) = match requester.try_rule(rule, message).await? {
        Trial::Ignored => ("ignored", None),
        Trial::Taken(copy) => ("taken", Some(copy)),
        Trial::Failed(copy) => ("failed", Some(copy)),
    };
    let copy = copy.map(|it| Output::of("Message", &v1::Message::from(it))).transpose()?;
    Ok(Json(json!({ "outcome": outcome, "copy": copy })))
}
