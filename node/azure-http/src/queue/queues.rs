//! Creates and deletes queues, and keeps their metadata and access policies.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use itertools::Itertools;
use tercet_broker::blobs::check_metadata;
use tercet_model::{
    Entity, EntityKind, EntityName, Error, ErrorKind, Settings, StorageSettings, StoredPolicy,
};

use super::{XML, document, invalid_document};
use crate::request::{Request, not_a};
use crate::storage::{self, Fault, Headers, METADATA, Result};
use crate::time::{iso, parse_iso, timestamp};
use crate::xml::Element;

/// Azure Storage never gives up on a message. Service Bus's SDKs can read no greater number.
const MAX_DELIVERIES: u32 = i32::MAX as u32;
const MAX_POLICIES: usize = 5;
const MAX_POLICY_ID_LEN: usize = 64;
const PERMISSIONS: &str = "raup";
const UPDATE_ATTEMPTS: usize = 10;

pub(super) async fn create(request: &Request, name: EntityName) -> Result<Response> {
    let metadata = read_metadata(request)?;
    let storage = StorageSettings { metadata: metadata.clone(), policies: Vec::new() };
    let settings = Settings {
        max_deliveries: MAX_DELIVERIES,
        storage: Some(storage.into()),
        ..Settings::default()
    };
    let path = name.clone().into();
    let taken = match request
        .requester
        .create_entity((path, EntityKind::Queue), settings, None, None)
        .await
    {
        Ok(_) => return Ok(StatusCode::CREATED.into_response()),
        Err(taken) if taken.kind() == ErrorKind::AlreadyExists => taken,
        Err(error) => return Err(error.into()),
    };
    match find(request, name).await {
        Ok(queue) if kept(&queue).metadata == metadata => {
            Ok(StatusCode::NO_CONTENT.into_response())
        }
        Err(error) if error.kind() != ErrorKind::EntityNotFound => Err(error.into()),
        _ => Err(Fault::new(StatusCode::CONFLICT, "QueueAlreadyExists", taken)),
    }
}

pub(super) async fn delete(request: &Request, name: EntityName) -> Result<Response> {
    let Entity { path, id, .. } = find(request, name).await?;
    request.requester.delete_entity(path, Some(id)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(super) async fn metadata(request: &Request, name: EntityName) -> Result<Response> {
    let (entity, counts) = request.requester.entity(name.into(), true).await?;
    let (mut headers, it) = (Headers::default(), counts.unwrap_or_default());
    for (name, value) in kept(&as_queue(entity)?).metadata {
        headers.set(&format!("{METADATA}{name}"), value);
    }
    let count = it.active + it.locked + it.delayed + it.deferred + it.scheduled;
    headers.set("x-ms-approximate-messages-count", count);
    Ok(headers.0.into_response())
}

pub(super) async fn set_metadata(request: &Request, name: EntityName) -> Result<Response> {
    let metadata = read_metadata(request)?;
    update(request, name, |kept| kept.metadata.clone_from(&metadata)).await
}

pub(super) async fn policies(request: &Request, name: EntityName) -> Result<Response> {
    let describe = |StoredPolicy { id, start, expiry, permissions }| {
        let terms = Element::new("AccessPolicy")
            .with_any("Start", start.map(iso))
            .with_any("Expiry", expiry.map(iso))
            .with_any("Permission", permissions);
        Element::new("SignedIdentifier").with("Id", id).holding([terms])
    };
    let policies = kept(&find(request, name).await?).policies.into_iter().map(describe);
    Ok(Element::new("SignedIdentifiers").holding(policies).respond(StatusCode::OK, XML))
}

pub(super) async fn set_policies(
    request: &Request,
    name: EntityName,
    body: &[u8],
) -> Result<Response> {
    let listed =
        if body.is_empty() { Vec::new() } else { document(body, "SignedIdentifiers")?.children };
    let policies: Vec<_> =
        listed.into_iter().map(read_policy).try_collect().map_err(invalid_document)?;
    if policies.len() > MAX_POLICIES || !policies.iter().map(|it| &it.id).all_unique() {
        let flaw =
            format!("a queue has up to {MAX_POLICIES} access policies, each with an Id of its own");
        return Err(invalid_document(flaw));
    }
    update(request, name, |kept| kept.policies.clone_from(&policies)).await
}

fn read_policy(mut from: Element) -> std::result::Result<StoredPolicy, Error> {
    let (id, mut terms) = (from.require_text("Id")?, from.take("AccessPolicy").unwrap_or_default());
    let mut term = |name| terms.take_text(name).filter(|text| !text.is_empty());
    let mut time = |name| {
        let read = |text: String| {
            parse_iso(&text).map(timestamp).ok_or_else(|| not_a("time", name, &text))
        };
        term(name).map(read).transpose()
    };
    let (start, expiry) = (time("Start")?, time("Expiry")?);
    let permissions = term("Permission");
    let is_known = |letters: &String| {
        letters.chars().all(|it| PERMISSIONS.contains(it)) && letters.chars().all_unique()
    };
    if !(1..=MAX_POLICY_ID_LEN).contains(&id.chars().count()) {
        return Err(Error::invalid(format!("an Id has 1 to {MAX_POLICY_ID_LEN} characters")));
    } else if !permissions.as_ref().is_none_or(is_known) {
        return Err(Error::invalid(format!("a Permission has some of the letters {PERMISSIONS}")));
    }
    Ok(StoredPolicy { id, start, expiry, permissions })
}

/// Starts over if another update comes between, so that neither is lost.
async fn update(
    request: &Request,
    name: EntityName,
    change: impl Fn(&mut StorageSettings),
) -> Result<Response> {
    for _ in 0..UPDATE_ATTEMPTS {
        let Entity { path, mut settings, version, .. } = find(request, name.clone()).await?;
        change(settings.storage.get_or_insert_default());
        match request.requester.update_entity(path, settings, Some(version)).await {
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            outcome => return Ok(outcome.map(|_| StatusCode::NO_CONTENT.into_response())?),
        }
    }
    Err(Error::new(ErrorKind::Busy, "others keep updating the queue; retry").into())
}

fn read_metadata(request: &Request) -> Result<BTreeMap<String, String>> {
    let metadata = storage::metadata(request)?;
    check_metadata(&metadata)?;
    Ok(metadata)
}

pub(super) async fn find(
    request: &Request,
    name: EntityName,
) -> std::result::Result<Entity, Error> {
    as_queue(request.requester.entity(name.into(), false).await?.0)
}

fn as_queue(entity: Entity) -> std::result::Result<Entity, Error> {
    match entity.kind {
        EntityKind::Queue => Ok(entity),
        _ => Err(Error::new(ErrorKind::EntityNotFound, format!("{entity} is no queue"))),
    }
}

pub(super) fn kept(queue: &Entity) -> StorageSettings {
    queue.settings.storage.as_deref().cloned().unwrap_or_default()
}
