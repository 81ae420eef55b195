//! Azure's HTTP APIs, translated onto a [`tercet_broker::Requester`].
//!
//! The client port has administration in ATOM documents, sending and receiving, and Event Grid. The
//! blob port has the store in which event processors keep their checkpoints, and the queue port has
//! Storage Queues.
//!
//! # Invariants
//!
//! - No body is read before its sender has shown a valid token.
//! - A setting that Tercet cannot honour or store is refused by name.

mod address;
mod atom;
mod blob;
mod failure;
mod grid;
mod messages;
mod queue;
mod request;
mod spelling;
mod storage;
mod time;
mod xml;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::header::AUTHORIZATION;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tercet_broker::Broker;
use tercet_model::Result;

use crate::address::Address;
#[cfg(any(test, feature = "fuzzing"))]
pub use crate::atom::fuzzing;
pub use crate::blob::blob_router;
pub use crate::queue::queue_router;
use crate::request::{Request, read_body};
pub use crate::time::{as_limit, parse_iso_duration};

/// SDKs prove their right to an entity's forwarding targets with these.
const FURTHER_TOKENS: [&str; 2] =
    ["servicebussupplementaryauthorization", "servicebusdlqsupplementaryauthorization"];

/// What the client port serves over HTTP/1.1, through the gate's `serve_http`.
pub fn router(broker: Arc<Broker>) -> Router {
    Router::new().fallback(move |request: axum::extract::Request| {
        let (request, body) = Request::split(request, &broker);
        async move {
            if grid::is_for_grid(&request) {
                return grid::serve(&request, body).await;
            }
            serve(&request, body).await.unwrap_or_else(|error| failure::response(&error))
        }
    })
}

async fn serve(request: &Request, body: Body) -> Result<Response> {
    let Some(token) = request.header(AUTHORIZATION.as_str())? else {
        // With a token, it means the queue of that name.
        if request.method == Method::GET && request.uri.path() == "/health" {
            return Ok(health(&request.broker));
        }
        let advice = "send a shared access signature or a bearer token as `Authorization`";
        return Err(request.requester.refuse_anonymous(advice));
    };
    request.requester.present(token).await?;
    for name in FURTHER_TOKENS {
        if let Some(token) = request.header(name)? {
            request.requester.present(token).await?;
        }
    }
    let (address, body) =
        (Address::parse(&request.method, &request.path()?)?, read_body(body).await?);
    match address {
        Address::Described(subject) => atom::serve(request, subject, &body).await,
        Address::Target(target) => messages::send(request, target, body).await,
        Address::Head(source) => messages::receive(request, source).await,
        Address::Locked(source, token) => messages::settle(request, source, token).await,
    }
}

/// As Azure's emulators answer it.
fn health(broker: &Broker) -> Response {
    let (code, status) = match broker.is_ready() {
        true => (StatusCode::OK, "healthy"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "unhealthy"),
    };
    (code, axum::Json(json!({ "status": status }))).into_response()
}
