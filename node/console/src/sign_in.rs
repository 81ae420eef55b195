//! Who may read the metrics.

use std::net::IpAddr;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::uri::Authority;
use base64::prelude::{BASE64_STANDARD, Engine};
use tercet_broker::Requester;
use tercet_model::{AccessKey, Result};

/// Prometheus cannot sign a token, so a policy's name and key do as a user's name and password.
pub(crate) async fn for_metrics(requester: &Requester, headers: &HeaderMap) -> Result<()> {
    let Some(authorization) = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()) else {
        if !names_this_machine(headers) || is_passed_on(headers) {
            return Err(requester
                .refuse_anonymous("sign in with the name and key of a policy that may monitor"));
        }
        return requester.present_loopback();
    };
    match basic(authorization) {
        Some(key) => requester.present_key(&key, None).await,
        None => requester.present(authorization).await,
    }
}

fn basic(authorization: &str) -> Option<AccessKey> {
    let decoded = BASE64_STANDARD.decode(authorization.strip_prefix("Basic ")?).ok()?;
    let (name, key) = str::from_utf8(&decoded).ok()?.split_once(':')?;
    Some(AccessKey::new(name, key))
}

/// A web page can point a name of its own at loopback, and would then send that name.
fn names_this_machine(headers: &HeaderMap) -> bool {
    let is_local = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
    };
    headers.get(HOST).is_none_or(|host| Authority::try_from(host.as_bytes()).is_ok_and(is_local))
}

/// A proxy on this machine connects from loopback, wherever its client is.
fn is_passed_on(headers: &HeaderMap) -> bool {
    ["forwarded", "via", "x-forwarded-for", "x-real-ip"]
        .iter()
        .any(|&name| headers.contains_key(name))
}
