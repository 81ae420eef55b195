//! HTTP/1.1, for the front ends that speak it.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper_util::rt::{TokioIo, TokioTimer};
use tower::ServiceExt;

use crate::Connection;

/// Also for how long an idle connection is kept.
const TIME_FOR_HEADERS: Duration = Duration::from_mins(5);
const MAX_HEADER_BYTES: usize = 128 << 10;
/// Messages' properties travel as headers.
const MAX_HEADERS: usize = 1000;

/// Serves a connection until it ends. Each request has its `Arc<Origin>` as an extension.
pub async fn serve_http(connection: Connection, router: Router) {
    let origin = Arc::clone(&connection.origin);
    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(Arc::clone(&origin));
        router.clone().oneshot(request)
    });
    let mut builder = Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(TIME_FOR_HEADERS);
    builder.max_buf_size(MAX_HEADER_BYTES).max_headers(MAX_HEADERS).preserve_header_case(true);
    _ = builder.serve_connection(TokioIo::new(connection), service).with_upgrades().await;
}
