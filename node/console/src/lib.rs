//! What the console port serves: the web console, metrics, and whether the node is alive and ready.
//!
//! The console's pages, in `web`, call the gRPC API as JSON. So they have its operations, its rights
//! and its audit log, and this crate adds only the few calls that no other client needs.
//!
//! # Invariants
//!
//! - The pages are the same for everyone, and say nothing about the cluster.
//! - Every call carries its own token. There is no cookie, and a caller's address gives it no right,
//!   so neither another site nor a name that has been rebound to this node gains anything.

mod api;
mod assets;
mod metrics;
mod page;
mod sign_in;

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tercet_broker::{Broker, Origin};
use tercet_gate::Gate;
use tercet_model::{Error, ErrorKind};

pub use crate::api::{Grpc, sign_in_link};

#[derive(Clone)]
pub struct Node {
    pub broker: Arc<Broker>,
    /// Each with what it is for.
    pub gates: Arc<[(&'static str, Arc<Gate>)]>,
    pub grpc: Grpc,
}

pub fn router(node: Node) -> Router {
    Router::new()
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .nest("/api", api::router())
        .fallback(get(assets::serve))
        .layer(map_response(assets::confine))
        .with_state(node)
}

/// `?caught-up` is for a rolling restart, which must not go on before that.
async fn readiness(
    State(node): State<Node>,
    RawQuery(query): RawQuery,
) -> (StatusCode, &'static str) {
    match node.broker.is_ready() {
        true if query.as_deref() == Some("caught-up") && !node.broker.has_caught_up().await => {
            (StatusCode::SERVICE_UNAVAILABLE, "catching up\n")
        }
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "cut off, stopping, or yet to join\n"),
    }
}

async fn scrape(
    State(node): State<Node>,
    Extension(origin): Extension<Arc<Origin>>,
    headers: HeaderMap,
) -> Result<Response, Response> {
    let requester = node.broker.requester(origin);
    sign_in::for_metrics(&requester, &headers).await.map_err(refusal)?;
    let text = metrics::render(&node, &requester.survey().await.map_err(refusal)?);
    Ok(([(CONTENT_TYPE, page::CONTENT_TYPE)], text).into_response())
}

fn refusal(error: Error) -> Response {
    let text = format!("{error}\n");
    match error.kind() {
        ErrorKind::Unauthenticated => {
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"Tercet\"")], text)
                .into_response()
        }
        ErrorKind::PermissionDenied => (StatusCode::FORBIDDEN, text).into_response(),
        _ => (StatusCode::SERVICE_UNAVAILABLE, text).into_response(),
    }
}
