//! The part of the Blob API that event processors need.

mod change;
mod headers;
mod list;
mod read;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use tercet_broker::Broker;
use tercet_broker::blobs::{Refusal, Target};

use self::change::Change;
use crate::request::{Request, read_body};
use crate::storage::{self, Fault, Need, Result};

/// Each asks for what the store lacks. To ignore one would do something else than was meant.
const UNSUPPORTED_HEADERS: &[&str] = &[
    "x-ms-access-tier",
    "x-ms-blob-public-access",
    "x-ms-content-crc64",
    "x-ms-copy-source",
    "x-ms-default-encryption-scope",
    "x-ms-encryption-key",
    "x-ms-encryption-scope",
    "x-ms-if-tags",
    "x-ms-immutability-policy-mode",
    "x-ms-legal-hold",
    "x-ms-range-get-content-crc64",
    "x-ms-structured-body",
    "x-ms-tags",
];
const UNSUPPORTED_PARAMETERS: &[&str] = &["snapshot", "versionid"];

enum Operation {
    /// The blobs of a container, or else the containers.
    List(Option<String>),
    Describe(Target),
    Download(Target),
    Change(Target, Change),
}

/// What the blob port serves, through the gate's `serve_http`.
pub fn blob_router(broker: Arc<Broker>) -> Router {
    Router::new().fallback(move |request: axum::extract::Request| {
        let (request, body) = Request::split(request, &broker);
        async move { storage::conclude(&request, serve(&request, body).await) }
    })
}

async fn serve(request: &Request, body: Body) -> Result<Response> {
    let path = request.path()?;
    let mut parts = path.strip_prefix('/').unwrap_or_default().splitn(3, '/');
    let [account, container, blob] = [(); 3].map(|()| parts.next().filter(|it| !it.is_empty()));
    let target = container
        .or(blob.map(|_| ""))
        .map(|it| Target { container: it.into(), blob: blob.map(Into::into) });
    let operation = Operation::of(request, target)?;
    let (permissions, is_delegable) = operation.needs();
    let account = account.unwrap_or_default();
    let need =
        Need { service: "blob", account, container, object: blob, permissions, is_delegable };
    let permissions = storage::sign_in(request, &need).await?;
    let body = read_body(body).await?;
    refuse_unsupported(request)?;
    match operation {
        Operation::List(container) => list::serve(request, account, container).await,
        Operation::Describe(target) => read::describe(request, target).await,
        Operation::Download(target) => read::download(request, target).await,
        Operation::Change(target, change) => {
            change::serve(request, target, change, &body, permissions == "c").await
        }
    }
}

impl Operation {
    fn of(request: &Request, target: Option<Target>) -> Result<Self> {
        let [component, resource_type] =
            ["comp", "restype"].map(|it| request.parameter(it).unwrap_or_default());
        let unsupported = || {
            let message = format!(
                "{:.20} with restype={resource_type:.20} and comp={component:.20} is not supported at this \
                 address; the store has containers and small block blobs, at /ACCOUNT/CONTAINER/BLOB",
                request.method.as_str(),
            );
            Fault::bad_request("UnsupportedQueryParameter", message)
        };
        let asked = (request.method.as_str(), component);
        let Some(target) = target else {
            return (asked == ("GET", "list")).then_some(Self::List(None)).ok_or_else(unsupported);
        };
        let is_blob = target.blob.is_some();
        if resource_type != if is_blob { "" } else { "container" } {
            return Err(unsupported());
        }
        target.check()?;
        Ok(match asked {
            ("GET", "list") if !is_blob => Self::List(Some(target.container)),
            ("GET", "") if is_blob => Self::Download(target),
            ("GET" | "HEAD", "" | "metadata") => Self::Describe(target),
            ("PUT", "") => Self::Change(target, Change::Put),
            ("PUT", "metadata") => Self::Change(target, Change::Metadata),
            ("PUT", "properties") if is_blob => Self::Change(target, Change::Headers),
            ("PUT", "lease") => Self::Change(target, Change::Lease),
            ("DELETE", "") => Self::Change(target, Change::Delete),
            _ => return Err(unsupported()),
        })
    }

    /// [`Need::permissions`] and [`Need::is_delegable`].
    fn needs(&self) -> (&'static str, bool) {
        match self {
            Self::List(container) => ("l", container.is_some()),
            Self::Describe(target) | Self::Download(target) => ("r", target.blob.is_some()),
            Self::Change(target, Change::Put) => ("cw", target.blob.is_some()),
            Self::Change(target, Change::Delete) => ("d", target.blob.is_some()),
            Self::Change(target, _) => ("w", target.blob.is_some()),
        }
    }
}

fn refuse_unsupported(request: &Request) -> Result<()> {
    let refusal = |code, name| Err(Fault::bad_request(code, format!("{name} is not supported")));
    if let Some(name) = UNSUPPORTED_HEADERS.iter().find(|&&name| request.headers.contains_key(name))
    {
        return refusal("UnsupportedHeader", name);
    }
    match UNSUPPORTED_PARAMETERS.iter().find(|name| request.parameter(name).is_some()) {
        Some(name) => refusal("UnsupportedQueryParameter", name),
        None => Ok(()),
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        use Refusal::*;
        let status = match refusal {
            NotModified => {
                return Self::new(StatusCode::NOT_MODIFIED, ConditionNotMet.into(), refusal);
            }
            InvalidResourceName | InvalidMetadata | MetadataTooLarge | InvalidHeaderValue => {
                StatusCode::BAD_REQUEST
            }
            AccountIsFull => StatusCode::FORBIDDEN,
            ContainerNotFound | BlobNotFound => StatusCode::NOT_FOUND,
            ContainerAlreadyExists
            | BlobAlreadyExists
            | LeaseAlreadyPresent
            | LeaseIdMismatchWithLeaseOperation
            | LeaseNotPresentWithLeaseOperation
            | LeaseIsBreakingAndCannotBeAcquired
            | LeaseIsBreakingAndCannotBeChanged
            | LeaseIsBrokenAndCannotBeRenewed => StatusCode::CONFLICT,
            ConditionNotMet
            | LeaseIdMissing
            | LeaseLost
            | LeaseIdMismatchWithBlobOperation
            | LeaseIdMismatchWithContainerOperation
            | LeaseNotPresentWithBlobOperation
            | LeaseNotPresentWithContainerOperation => StatusCode::PRECONDITION_FAILED,
            RequestBodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        };
        Self::new(status, refusal.into(), refusal)
    }
}
