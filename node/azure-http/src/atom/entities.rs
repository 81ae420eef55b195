//! Queues, topics and subscriptions.

use axum::http::StatusCode;
use axum::response::Response;
use tercet_model::{Counts, Entity, EntityKind, EntityName, EntityPath, ErrorKind, Result};

use super::feed::{self, Entry, Paging, require_kind};
use super::settings::{self, Described};
use super::{Intent, description, policies};
use crate::request::Request;
use crate::xml::Element;

pub(super) fn address(path: &EntityPath) -> String {
    match &path.subscription {
        Some(subscription) => format!("{}/Subscriptions/{subscription}", path.name),
        None => path.name.to_string(),
    }
}

pub(super) async fn get(request: &Request, path: EntityPath) -> Result<Response> {
    let is_subscription = path.subscription.is_some();
    match request.requester.entity(path, true).await {
        Err(error) if error.kind() == ErrorKind::EntityNotFound && !is_subscription => {
            Ok(feed::nothing(request))
        }
        found => Ok(entry(request, found?)?.respond(request, StatusCode::OK)),
    }
}

pub(super) async fn list(
    request: &Request,
    kind: EntityKind,
    topic: Option<EntityName>,
) -> Result<Response> {
    let (paging, topic) = (Paging::of(request)?, &topic);
    let fetch = |with_counts| {
        move |first: Option<String>| async move {
            let first = first.unwrap_or_default();
            let page =
                request.requester.entities((kind, topic.clone()), with_counts, &first).await?;
            Ok((page.entities, page.next))
        }
    };
    // What is skipped need not be counted.
    let mut page = Paging { top: 1, ..paging }.collect(None, fetch(false)).await?;
    if let Some((first, _)) = page.items.pop() {
        page = Paging { skip: 0, ..paging }
            .collect(Some(first.path.folded_name()), fetch(true))
            .await?;
    }
    paging.respond(request, &format!("{kind}s"), page, |found| entry(request, found))
}

pub(super) async fn put(
    request: &Request,
    path: EntityPath,
    description: Element,
    intent: Intent,
) -> Result<Entry> {
    let requester = &request.requester;
    let present = match intent {
        Intent::Create => None,
        Intent::Update => Some(requester.entity(path.clone(), false).await?.0),
    };
    let kind = match &present {
        Some(entity) => entity.kind,
        None if path.subscription.is_some() => EntityKind::Subscription,
        None if description.name == description::name_of(EntityKind::Topic) => EntityKind::Topic,
        None => EntityKind::Queue,
    };
    require_kind(&description, description::name_of(kind))?;
    let Described { settings, policies, rule } =
        settings::read(description, kind, present.as_ref().map(|it| &it.settings))?;
    let entity = match present {
        None => requester.create_entity((path, kind), settings, rule, None).await?,
        Some(present) => requester.update_entity(path, settings, Some(present.version)).await?,
    };
    policies::replace(requester, &entity.path.name, policies).await?;
    match intent {
        Intent::Create => entry(request, (entity, None)),
        Intent::Update => entry(request, requester.entity(entity.path, true).await?),
    }
}

fn entry(request: &Request, (entity, counts): (Entity, Option<Counts>)) -> Result<Entry> {
    let (title, policies) = match &entity.path.subscription {
        Some(name) => (name.to_string(), None),
        None => {
            (entity.path.name.to_string(), request.requester.visible_policies(&entity.path.name)?)
        }
    };
    let content = description::describe(
        &entity,
        &counts.unwrap_or_default(),
        policies.as_deref(),
        request.host(),
    );
    Ok(Entry { path: address(&entity.path), title, updated: Some(entity.updated), content })
}
