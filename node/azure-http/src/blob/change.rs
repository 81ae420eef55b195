//! Creates, changes, leases and deletes.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tercet_broker::blobs::{Action, Command, Found, LeaseAction, Tags, Target, Texts};
use uuid::{Builder, Uuid};

use super::headers::{
    self, CONTENT_MD5, CONTENT_TYPE, DESCRIBING, Headers, LEASE_ID, required, value,
};
use crate::request::Request;
use crate::storage::{Fault, Result};

const BLOB_TYPE: &str = "x-ms-blob-type";
const LEASE_ACTION: &str = "x-ms-lease-action";
const LEASE_DURATION: &str = "x-ms-lease-duration";
const PROPOSED_LEASE_ID: &str = "x-ms-proposed-lease-id";

pub(super) enum Change {
    Put,
    Metadata,
    Headers,
    Lease,
    Delete,
}

/// A signature that `only_creates` lets no blob be replaced.
pub(super) async fn serve(
    request: &Request,
    target: Target,
    change: Change,
    body: &[u8],
    only_creates: bool,
) -> Result<Response> {
    let mut conditions = headers::conditions(request)?;
    if only_creates {
        conditions.matches_none = Some(Tags::Any);
    }
    let (action, status) = match change {
        Change::Put if target.blob.is_some() => (upload(request, body)?, StatusCode::CREATED),
        Change::Put => {
            let (metadata, headers, body) =
                (headers::metadata(request)?, Texts::new(), Vec::new().into());
            (Action::Put { metadata, headers, body }, StatusCode::CREATED)
        }
        Change::Metadata => (Action::SetMetadata(headers::metadata(request)?), StatusCode::OK),
        Change::Headers => (Action::SetHeaders(describing(request, false)?), StatusCode::OK),
        Change::Lease => lease(request).map(|(action, status)| (Action::Lease(action), status))?,
        // There are none, and the blob must stay.
        Change::Delete if request.header("x-ms-delete-snapshots")? == Some("only") => {
            return Err(Fault::bad_request("UnsupportedHeader", "snapshots are not supported"));
        }
        Change::Delete => (Action::Delete, StatusCode::ACCEPTED),
    };
    let is_upload = matches!(change, Change::Put) && target.blob.is_some();
    let Found { properties, now, .. } =
        request.requester.change_blob(Command { target, conditions, action }).await??;
    let mut headers = Headers::version_of(&properties);
    match (change, properties.lease) {
        // Whoever breaks a lease must not learn its id.
        (Change::Lease, Some(lease)) if status == StatusCode::ACCEPTED => {
            headers.set(
                "x-ms-lease-time",
                lease.until.unwrap_or(now).since(now).as_millis().div_ceil(1000),
            );
        }
        (Change::Lease, Some(lease)) => headers.set(LEASE_ID, Uuid::from_bytes(lease.id)),
        _ if is_upload => headers.set(CONTENT_MD5, headers::md5(body)),
        _ => {}
    }
    Ok((status, headers.0).into_response())
}

fn upload(request: &Request, body: &[u8]) -> Result<Action> {
    let wanted = "BlockBlob, the one type that is supported";
    required(
        BLOB_TYPE,
        value(request, BLOB_TYPE, wanted, |it| (it == "BlockBlob").then_some(()))?,
    )?;
    let (mut headers, md5) = (describing(request, true)?, headers::md5(body));
    if request.header(CONTENT_MD5)?.is_some_and(|claimed| claimed != md5) {
        return Err(Fault::bad_request(
            "Md5Mismatch",
            "the body does not have the MD5 that the request names",
        ));
    }
    headers.entry(CONTENT_MD5.into()).or_insert(md5);
    Ok(Action::Put { metadata: headers::metadata(request)?, headers, body: body.to_vec().into() })
}

/// In an upload, the request's own headers stand in for those of the blob.
fn describing(request: &Request, is_upload: bool) -> Result<Texts> {
    let mut headers = Texts::from([(CONTENT_TYPE.into(), "application/octet-stream".into())]);
    for name in DESCRIBING {
        let own = request.header(name)?.filter(|_| is_upload);
        let given = request.header(&format!("x-ms-blob-{name}"))?.or(own);
        headers.extend(given.filter(|it| !it.is_empty()).map(|value| (name.into(), value.into())));
    }
    Ok(headers)
}

fn lease(request: &Request) -> Result<(LeaseAction, StatusCode)> {
    let seconds = |text: &str| text.parse().ok().map(Duration::from_secs);
    let id = || required(LEASE_ID, headers::lease_id(request, LEASE_ID)?);
    let proposed = headers::lease_id(request, PROPOSED_LEASE_ID)?;
    Ok(match &*required(LEASE_ACTION, request.header(LEASE_ACTION)?)?.to_ascii_lowercase() {
        "acquire" => {
            let read = |text: &str| if text == "-1" { Some(None) } else { seconds(text).map(Some) };
            let duration = required(
                LEASE_DURATION,
                value(request, LEASE_DURATION, "number of seconds", read)?,
            )?;
            let id = proposed.unwrap_or_else(|| {
                Builder::from_random_bytes(rand::random()).into_uuid().into_bytes()
            });
            (LeaseAction::Acquire(id, duration), StatusCode::CREATED)
        }
        "renew" => (LeaseAction::Renew(id()?), StatusCode::OK),
        "change" => {
            (LeaseAction::Change(id()?, required(PROPOSED_LEASE_ID, proposed)?), StatusCode::OK)
        }
        "release" => (LeaseAction::Release(id()?), StatusCode::OK),
        "break" => {
            let period = value(request, "x-ms-lease-break-period", "number of seconds", seconds)?;
            (LeaseAction::Break(period), StatusCode::ACCEPTED)
        }
        _ => {
            let message = format!("{LEASE_ACTION} is acquire, renew, change, release or break");
            return Err(Fault::bad_request("InvalidHeaderValue", message));
        }
    })
}
