//! The Storage Queue API. Its queues are ordinary ones.

mod cors;
mod messages;
mod queues;
mod service;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::Method;
use axum::response::Response;
use tercet_broker::Broker;
use tercet_broker::blobs::Target;
use tercet_model::EntityName;

use crate::request::{Request, read_body_within};
use crate::storage::{self, Fault, Need, Result};
use crate::xml::{self, Element};

const XML: &str = "application/xml";

enum Operation<'a> {
    List,
    GetProperties,
    SetProperties,
    GetStats,
    Create(EntityName),
    Delete(EntityName),
    GetMetadata(EntityName),
    SetMetadata(EntityName),
    GetPolicies(EntityName),
    SetPolicies(EntityName),
    Put(EntityName),
    Get(EntityName),
    Peek(EntityName),
    Clear(EntityName),
    UpdateMessage(EntityName, &'a str),
    DeleteMessage(EntityName, &'a str),
}

/// What the queue port serves, through the gate's `serve_http`.
pub fn queue_router(broker: Arc<Broker>) -> Router {
    Router::new().fallback(move |request: axum::extract::Request| {
        let (request, body) = Request::split(request, &broker);
        async move {
            if request.method == Method::OPTIONS {
                return storage::conclude(&request, cors::preflight(&request));
            }
            cors::expose(&request, storage::conclude(&request, serve(&request, body).await))
        }
    })
}

async fn serve(request: &Request, body: Body) -> Result<Response> {
    use Operation::*;
    let path = request.path()?;
    let mut segments: Vec<_> = path.split('/').filter(|it| !it.is_empty()).collect();
    let (account, service_path) = match account_in_host(request.host()) {
        Some(account) => (account, String::new()),
        None if segments.is_empty() => return Err(invalid_uri()),
        None => (segments[0], format!("{}/", segments.remove(0))),
    };
    let operation = Operation::of(request, &segments)?;
    let (permissions, is_delegable) = operation.needs();
    // Every node's reads are up to date, so the secondary is the primary.
    let account = account.strip_suffix("-secondary").unwrap_or(account);
    let (container, object) = (segments.first().copied(), segments.get(1).copied());
    let need = Need { service: "queue", account, container, object, permissions, is_delegable };
    storage::sign_in(request, &need).await?;

    let body = read_body_within(body, xml::MAX_BYTES).await?;
    match operation {
        List => service::list(request, &service_path).await,
        GetProperties => service::properties(request).await,
        SetProperties => service::set_properties(request, &body).await,
        GetStats => service::stats(request).await,
        Create(name) => queues::create(request, name).await,
        Delete(name) => queues::delete(request, name).await,
        GetMetadata(name) => queues::metadata(request, name).await,
        SetMetadata(name) => queues::set_metadata(request, name).await,
        GetPolicies(name) => queues::policies(request, name).await,
        SetPolicies(name) => queues::set_policies(request, name, &body).await,
        Put(name) => messages::put(request, &name, &body).await,
        Get(name) => messages::get(request, &name).await,
        Peek(name) => messages::peek(request, &name).await,
        Clear(name) => messages::clear(request, name).await,
        UpdateMessage(name, id) => messages::update(request, &name, id, &body).await,
        DeleteMessage(name, id) => messages::delete(request, &name, id).await,
    }
}

/// That of a host such as `ACCOUNT.queue.example.com`. With any other, the path starts with it.
fn account_in_host(host: &str) -> Option<&str> {
    let (account, rest) = host.split_once('.')?;
    rest.split_once('.')?.0.eq_ignore_ascii_case("queue").then_some(account)
}

impl<'a> Operation<'a> {
    fn of(request: &Request, segments: &[&'a str]) -> Result<Self> {
        let component = request.parameter("comp").unwrap_or_default();
        Ok(match (request.method.as_str(), segments, component) {
            ("GET", [], "list") => Self::List,
            ("GET", [], "properties") => Self::GetProperties,
            ("PUT", [], "properties") => Self::SetProperties,
            ("GET", [], "stats") => Self::GetStats,
            (_, [], "userdelegationkey") => {
                let message =
                    "user delegation keys are not supported; sign with the key of a policy";
                return Err(Fault::bad_request("UnsupportedQueryParameter", message));
            }
            ("PUT", [queue], "") => Self::Create(name(queue)?),
            ("DELETE", [queue], "") => Self::Delete(name(queue)?),
            ("GET" | "HEAD", [queue], "metadata") => Self::GetMetadata(name(queue)?),
            ("PUT", [queue], "metadata") => Self::SetMetadata(name(queue)?),
            ("GET" | "HEAD", [queue], "acl") => Self::GetPolicies(name(queue)?),
            ("PUT", [queue], "acl") => Self::SetPolicies(name(queue)?),
            ("POST", [queue, "messages"], "") => Self::Put(name(queue)?),
            ("GET", [queue, "messages"], "") if messages::only_peeks(request)? => {
                Self::Peek(name(queue)?)
            }
            ("GET", [queue, "messages"], "") => Self::Get(name(queue)?),
            // SDKs send this for an empty id, and it must not clear the queue.
            ("DELETE", [_, "messages"], "") if request.parameter("popreceipt").is_some() => {
                let message = "the request has a popreceipt, but no message's id in its path";
                return Err(Fault::bad_request("InvalidUri", message));
            }
            ("DELETE", [queue, "messages"], "") => Self::Clear(name(queue)?),
            ("PUT", [queue, "messages", id], "") => Self::UpdateMessage(name(queue)?, id),
            ("DELETE", [queue, "messages", id], "") => Self::DeleteMessage(name(queue)?, id),
            _ => return Err(invalid_uri()),
        })
    }

    /// [`Need::permissions`] and [`Need::is_delegable`].
    fn needs(&self) -> (&'static str, bool) {
        match self {
            Self::List => ("l", false),
            Self::GetProperties | Self::GetStats => ("r", false),
            Self::SetProperties | Self::SetMetadata(_) => ("w", false),
            Self::Create(_) => ("cw", false),
            Self::Delete(_) | Self::Clear(_) => ("d", false),
            // Or a signature could widen its own policy.
            Self::GetPolicies(_) | Self::SetPolicies(_) => ("", false),
            Self::GetMetadata(_) | Self::Peek(_) => ("r", true),
            Self::Put(_) => ("a", true),
            Self::UpdateMessage(..) => ("u", true),
            Self::Get(_) | Self::DeleteMessage(..) => ("p", true),
        }
    }
}

fn invalid_uri() -> Fault {
    let message = "no operation has this method, path and comp; a queue is at /ACCOUNT/QUEUE";
    Fault::bad_request("InvalidUri", message)
}

/// Queues are named as containers are.
fn name(text: &str) -> Result<EntityName> {
    if !(3..=63).contains(&text.chars().count()) {
        return Err(Fault::bad_request("OutOfRangeInput", "a queue's name has 3 to 63 characters"));
    }
    Target { container: text.into(), blob: None }.check().map_err(|_| {
        let message =
            "a queue's name has lower-case letters and digits, and single hyphens between them";
        Fault::bad_request("InvalidResourceName", message)
    })?;
    Ok(text.parse()?)
}

/// A body whose root element has this `name`.
fn document(body: &[u8], name: &str) -> Result<Element> {
    let root = Element::parse(body).map_err(invalid_document)?;
    if root.name == name {
        Ok(root)
    } else {
        Err(invalid_document(format!("the body is no {name}")))
    }
}

fn invalid_document(cause: impl std::fmt::Display) -> Fault {
    Fault::bad_request("InvalidXmlDocument", cause)
}
