//! The administration API, whose documents are ATOM entries and feeds.

mod description;
mod entities;
mod feed;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod hubs;
mod policies;
mod rules;
mod settings;
#[cfg(test)]
mod tests;
mod values;

use axum::http::StatusCode;
use axum::http::header::IF_MATCH;
use axum::response::{IntoResponse, Response};
use tercet_model::Result;

use self::feed::{Entry, content_of, describing};
use crate::address::Subject;
use crate::failure::wrong_method;
use crate::request::Request;
use crate::time::NEVER;

/// What a `PUT` is meant to do.
#[derive(Clone, Copy, PartialEq)]
enum Intent {
    Create,
    Update,
}

impl Intent {
    fn status(self) -> StatusCode {
        match self {
            Self::Create => StatusCode::CREATED,
            Self::Update => StatusCode::OK,
        }
    }
}

pub(crate) async fn serve(request: &Request, subject: Subject, body: &[u8]) -> Result<Response> {
    match request.method.as_str() {
        "GET" => get(request, subject).await,
        "PUT" => put(request, subject, body).await,
        "DELETE" => delete(request, subject).await,
        _ => Ok(wrong_method(&request.method)),
    }
}

async fn get(request: &Request, subject: Subject) -> Result<Response> {
    let entry = match subject {
        Subject::Entities(kind, topic) => return entities::list(request, kind, topic).await,
        Subject::Rules(path) => return rules::list(request, path).await,
        Subject::Hubs => return hubs::list(request).await,
        Subject::Groups(hub) => return hubs::list_groups(request, hub).await,
        Subject::Partitions(hub, group, id) => {
            return hubs::partitions(request, hub, group, id).await;
        }
        Subject::RevokedPublishers(hub) => return hubs::list_revoked(request, hub).await,
        Subject::RevokedPublisher(..) => return Ok(wrong_method(&request.method)),
        Subject::Namespace => namespace(request),
        Subject::Entity(path) => match hubs::named_by(request, &path).await? {
            Some(hub) => hubs::get(request, hub).await?,
            None => return entities::get(request, path).await,
        },
        Subject::Rule(path, name) => rules::get(request, path, name).await?,
        Subject::Group(hub, name) => hubs::get_group(request, hub, name).await?,
    };
    Ok(entry.respond(request, StatusCode::OK))
}

async fn put(request: &Request, subject: Subject, body: &[u8]) -> Result<Response> {
    let intent =
        if request.headers.contains_key(IF_MATCH) { Intent::Update } else { Intent::Create };
    let entry = match subject {
        Subject::Entity(path) => match content_of(body)? {
            hub if hub.name == hubs::DESCRIPTION => hubs::put(request, &path, hub, intent).await?,
            entity => entities::put(request, path, entity, intent).await?,
        },
        Subject::Rule(path, name) => {
            rules::put(request, path, name, content_of(body)?, intent).await?
        }
        Subject::Group(hub, name) => {
            hubs::put_group(request, hub, name, content_of(body)?, intent).await?
        }
        Subject::RevokedPublisher(hub, name) => hubs::revoke(request, hub, name).await?,
        _ => return Ok(wrong_method(&request.method)),
    };
    Ok(entry.respond(request, intent.status()))
}

async fn delete(request: &Request, subject: Subject) -> Result<Response> {
    let requester = &request.requester;
    match subject {
        Subject::Entity(path) => match hubs::named_by(request, &path).await? {
            Some(hub) => requester.delete_hub(hub.into()).await,
            None => requester.delete_entity(path, None).await,
        },
        Subject::Rule(path, name) => requester.delete_rule(path, name).await,
        Subject::Group(hub, name) => requester.delete_group(hub, name).await,
        Subject::RevokedPublisher(hub, name) => requester.set_revoked(hub, name, false).await,
        _ => return Ok(wrong_method(&request.method)),
    }?;
    Ok(StatusCode::OK.into_response())
}

/// Says nothing that the caller does not know, so any token will do.
fn namespace(request: &Request) -> Entry {
    let name = request.host().split(['.', ':']).next().unwrap_or_default();
    // The tier whose messages may take a megabyte.
    let content = describing("NamespaceInfo")
        .with("CreatedTime", NEVER)
        .with("MessagingSKU", "Premium")
        .with("MessagingUnits", 1)
        .with("ModifiedTime", NEVER)
        .with("Name", name)
        .with("NamespaceType", "Messaging");
    Entry { path: "$namespaceinfo".into(), title: name.into(), updated: None, content }
}
