//! The calls that the pages make: `POST /api/SERVICE/METHOD`, with JSON both ways.

mod failure;
mod insight;
mod json;
mod token;
mod transcode;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use axum::middleware::map_request;
use axum::routing::post;
use tercet_model::{Error, ErrorKind};

use self::failure::Failure;
pub use self::token::sign_in_link;
pub use self::transcode::Grpc;
use crate::Node;

/// Room for the largest batch in Base64.
const MAX_REQUEST_BYTES: usize = 2 << 20;
/// Whoever signs in is still a stranger.
const MAX_SIGN_IN_BYTES: usize = 32 << 10;

pub(crate) fn router() -> Router<Node> {
    let sign_in = post(token::sign_in).layer(DefaultBodyLimit::max(MAX_SIGN_IN_BYTES));
    Router::new()
        .route("/Console/SignIn", sign_in)
        .route("/Console/GetActivity", post(insight::activity))
        .route("/Console/Search", post(insight::search))
        .route("/Console/CountReasons", post(insight::reasons))
        .route("/Console/TryRule", post(insight::try_rule))
        .route("/{service}/{method}", post(transcode::call))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(map_request(refuse_other_sites))
}

async fn refuse_other_sites(request: Request) -> Result<Request, Failure> {
    let refusal = || Error::new(ErrorKind::PermissionDenied, "another site may not call this one");
    if is_from_another_site(request.headers()) { Err(refusal().into()) } else { Ok(request) }
}

/// Browsers send `Sec-Fetch-Site` only where the connection is secure. Unlike `Origin`, it still
/// holds behind a proxy that changes `Host`.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|it| it.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text(ORIGIN.as_str())) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, host)| Some(host) != text(HOST.as_str()))
        }
        (None, None) => false,
    }
}
