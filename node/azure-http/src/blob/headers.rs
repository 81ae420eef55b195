//! The headers that several operations read or write.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use tercet_broker::blobs::{Conditions, Lease, LeaseState, Properties, Tags};
use tercet_model::Timestamp;
use uuid::Uuid;

use crate::request::{Request, not_a};
use crate::storage::{Fault, Result};
pub(super) use crate::storage::{Headers, METADATA, metadata};
use crate::time::{http_date, parse_http_date, timestamp};

pub(super) const LEASE_ID: &str = "x-ms-lease-id";
pub(super) const CONTENT_MD5: &str = "Content-MD5";
pub(super) const CONTENT_TYPE: &str = "Content-Type";
/// What a blob keeps, as a list of blobs spells them.
pub(super) const DESCRIBING: [&str; 6] = [
    CONTENT_TYPE,
    "Content-Encoding",
    "Content-Language",
    CONTENT_MD5,
    "Cache-Control",
    "Content-Disposition",
];

/// A header's value, if there is one. It is refused unless `read` takes it as what is `wanted`.
pub(super) fn value<T>(
    request: &Request,
    name: &str,
    wanted: &str,
    read: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let refusal = |text| Fault::bad_request("InvalidHeaderValue", not_a(wanted, name, text));
    request.header(name)?.map(|text| read(text).ok_or_else(|| refusal(text))).transpose()
}

pub(super) fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| {
        Fault::bad_request("MissingRequiredHeader", format!("the request lacks {name}"))
    })
}

pub(super) fn lease_id(request: &Request, name: &str) -> Result<Option<[u8; 16]>> {
    value(request, name, "UUID", |text| Uuid::try_parse(text).ok().map(Uuid::into_bytes))
}

pub(super) fn conditions(request: &Request) -> Result<Conditions> {
    let time = |name| value(request, name, "date", |text| parse_http_date(text).map(timestamp));
    let tags = |name| request.header(name).map(|text| text.map(read_tags));
    Ok(Conditions {
        matches: tags("if-match")?,
        matches_none: tags("if-none-match")?,
        modified_since: time("if-modified-since")?,
        unmodified_since: time("if-unmodified-since")?,
        lease: lease_id(request, LEASE_ID)?,
    })
}

/// A list of blobs gives tags without quotes, and SDKs send them back so. A foreign one fits nothing.
fn read_tags(text: &str) -> Tags {
    let read =
        |tag: &str| u64::from_str_radix(tag.trim().trim_matches('"').strip_prefix("0x")?, 16).ok();
    if text == "*" { Tags::Any } else { Tags::OneOf(text.split(',').filter_map(read).collect()) }
}

pub(super) fn etag(properties: &Properties) -> String {
    format!("0x{:X}", properties.etag)
}

pub(super) fn md5(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(Md5::digest(bytes))
}

/// The status, the state and any duration.
pub(super) fn describe_lease(
    lease: Option<Lease>,
    now: Timestamp,
) -> (&'static str, LeaseState, Option<&'static str>) {
    let state = LeaseState::of(lease, now);
    let duration = lease
        .filter(|_| state == LeaseState::Leased)
        .map(|it| it.duration.map_or("infinite", |_| "fixed"));
    (if state.is_locked() { "locked" } else { "unlocked" }, state, duration)
}

impl Headers {
    pub(super) fn version_of(properties: &Properties) -> Self {
        let mut headers = Self::default();
        headers.set("etag", format_args!("\"{}\"", etag(properties)));
        headers.set("last-modified", http_date(properties.modified));
        headers
    }
}
