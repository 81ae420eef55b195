//! `Authorization: SharedKey ACCOUNT:SIGNATURE`, which covers a request's address and headers.

use std::fmt::Write;
use std::time::Duration;

use itertools::Itertools;
use tercet_broker::StorageSignature;
use tercet_model::Timestamp;

use super::{Fault, Result};
use crate::request::Request;
use crate::time::{parse_http_date, timestamp};

const CLOCK_TOLERANCE: Duration = Duration::from_mins(15);

const SIGNED_HEADERS: [&str; 11] = [
    "content-encoding",
    "content-language",
    "content-length",
    "content-md5",
    "content-type",
    "date",
    "if-modified-since",
    "if-match",
    "if-none-match",
    "if-unmodified-since",
    "range",
];

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Documented,
    /// Swaps the first two headers, and leaves out empty parameters.
    JavaScript,
}

pub(super) fn signature(request: &Request, claim: &str) -> Result<StorageSignature> {
    let malformed = || Fault::unauthenticated("SharedKey is followed by ACCOUNT:SIGNATURE");
    let (account, signature) = claim.trim().split_once(':').ok_or_else(malformed)?;
    let date = request.header("x-ms-date")?.or(request.header("date")?).and_then(parse_http_date);
    let date = timestamp(
        date.ok_or_else(|| Fault::unauthenticated("the request has no valid x-ms-date"))?,
    );
    let texts =
        [Dialect::Documented, Dialect::JavaScript].map(|it| signed_text(request, account, it));
    Ok(StorageSignature {
        account: account.to_owned(),
        texts: texts.into_iter().try_collect()?,
        signature: signature.to_owned(),
        validity: Timestamp(date.0.saturating_sub(CLOCK_TOLERANCE.as_millis() as u64))
            ..date + CLOCK_TOLERANCE,
    })
}

fn signed_text(request: &Request, account: &str, dialect: Dialect) -> Result<String> {
    let (mut text, mut standard) = (format!("{}\n", request.method), SIGNED_HEADERS);
    if dialect == Dialect::JavaScript {
        standard.swap(0, 1);
    }
    for name in standard {
        let value = request.header(name)?.filter(|&value| (name, value) != ("content-length", "0"));
        _ = writeln!(text, "{}", value.unwrap_or_default());
    }
    let own =
        request.headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-ms-"));
    for name in own.sorted_by_cached_key(|name| collation_key(name)) {
        _ = writeln!(text, "{name}:{}", request.header(name)?.unwrap_or_default());
    }
    _ = write!(text, "/{account}{}", request.uri.path());
    for (name, value) in request.parameters.iter().sorted() {
        if dialect == Dialect::Documented || !value.is_empty() {
            _ = write!(text, "\n{name}:{value}");
        }
    }
    Ok(text)
}

/// .NET's order for English: hyphens are passed over, and `_` comes before the digits.
fn collation_key(name: &str) -> String {
    name.replace('-', "").replace('_', "/")
}
