//! Shared access signatures in the query, for an account or for one container or object.
//!
//! One narrows what its key allows. The text that is signed names the resource as the request does,
//! so a signature for another resource does not verify.

use std::net::IpAddr;

use itertools::Itertools;
use tercet_broker::StorageSignature;
use tercet_model::StoredPolicy;

use super::{Fault, Need, Result};
use crate::request::Request;
use crate::time::{parse_iso, timestamp};

/// Versions are dates, so they compare as text.
const FIRST_VERSION: &str = "2015-04-05";
const SIGNS_RESOURCE_TYPE: &str = "2018-11-09";
const SIGNS_ENCRYPTION_SCOPE: &str = "2020-12-06";

const PERMISSION_MISMATCH: &str = "AuthorizationPermissionMismatch";

const UNSUPPORTED: [(&str, &str); 2] =
    [("skoid", "user delegation keys"), ("ses", "encryption scopes")];

fn is_for_account(request: &Request) -> bool {
    request.parameter("ss").is_some()
}

/// What the signature says, together with the queue's stored policy that it names.
pub(super) async fn terms(request: &Request, need: &Need<'_>) -> Result<StoredPolicy> {
    let field = |name| request.parameter(name).filter(|it| !it.is_empty());
    let time = |name| {
        let unreadable = || Fault::unauthenticated(format!("the signature has no valid {name}"));
        field(name).map(|text| parse_iso(text).map(timestamp).ok_or_else(unreadable)).transpose()
    };
    let (start, expiry, permissions) = (time("st")?, time("se")?, field("sp").map(String::from));
    let stored = match (field("si"), need.container.and_then(|name| name.parse().ok())) {
        (None, _) => StoredPolicy::default(),
        (Some(id), Some(queue)) if need.service == "queue" && !is_for_account(request) => {
            let unknown = || Fault::unauthenticated("the queue has no access policy of that name");
            request.broker.stored_policy(&queue, id).await.ok_or_else(unknown)?
        }
        _ => return Err(Fault::unauthenticated("stored access policies are not supported here")),
    };
    fn either<T>(own: Option<T>, stored: Option<T>) -> Result<Option<T>> {
        let twice = |_| Fault::unauthenticated("the signature repeats a term of its access policy");
        own.into_iter().chain(stored).at_most_one().map_err(twice)
    }
    Ok(StoredPolicy {
        id: stored.id,
        start: either(start, stored.start)?,
        expiry: either(expiry, stored.expiry)?,
        permissions: either(permissions, stored.permissions)?,
    })
}

pub(super) fn signature(
    request: &Request,
    need: &Need<'_>,
    terms: &StoredPolicy,
) -> Result<StorageSignature> {
    let field = |name| request.parameter(name).unwrap_or_default().to_owned();
    if let Some((_, what)) = UNSUPPORTED.iter().find(|it| !field(it.0).is_empty()) {
        return Err(Fault::unauthenticated(format!("{what} are not supported")));
    }
    let version = field("sv");
    if version.as_str() < FIRST_VERSION {
        return Err(Fault::unauthenticated(format!(
            "the signature's sv is before {FIRST_VERSION}"
        )));
    }
    let since = |first: &str, names: &'static [&'static str]| {
        let names = if version.as_str() >= first { names } else { &[] };
        names.iter().map(|name| field(name))
    };
    let mut lines = Vec::new();
    if is_for_account(request) {
        lines.push(need.account.to_owned());
        lines.extend(["sp", "ss", "srt", "st", "se", "sip", "spr", "sv"].map(field));
        lines.extend(since(SIGNS_ENCRYPTION_SCOPE, &["ses"]).chain([String::new()]));
    } else {
        let object = need.object.filter(|_| field("sr") == "b");
        let names = [need.service, need.account].into_iter().chain(need.container).chain(object);
        lines.extend(["sp", "st", "se"].map(field));
        lines.push(names.flat_map(|name| ["/", name]).collect());
        lines.extend(["si", "sip", "spr", "sv"].map(field));
        if need.service == "blob" {
            lines.extend(since(SIGNS_RESOURCE_TYPE, &["sr", "snapshot"]));
            lines.extend(since(SIGNS_ENCRYPTION_SCOPE, &["ses"]));
            lines.extend(["rscc", "rscd", "rsce", "rscl", "rsct"].map(field));
        }
    }
    // Otherwise one field could pass for several.
    if lines.iter().any(|line| line.contains('\n')) {
        return Err(Fault::unauthenticated("what is signed holds a line break"));
    }
    let expiry =
        terms.expiry.ok_or_else(|| Fault::unauthenticated("the signature has no valid se"))?;
    Ok(StorageSignature {
        account: need.account.to_owned(),
        texts: vec![lines.join("\n")],
        signature: field("sig"),
        validity: terms.start.unwrap_or_default()..expiry,
    })
}

/// Those of the needed permissions that a verified signature gives, which are at least one.
pub(super) fn permissions(
    request: &Request,
    need: &Need<'_>,
    terms: &StoredPolicy,
) -> Result<String> {
    let field = |name| request.parameter(name).unwrap_or_default();
    let resource_type = need.object.map(|_| 'o').or(need.container.map(|_| 'c')).unwrap_or('s');
    let granted = terms.permissions.as_deref().unwrap_or_default();
    let given: String = need.permissions.chars().filter(|&it| granted.contains(it)).collect();
    let service = &need.service[..1];
    let (code, flaw) = if field("spr") == "https" && !request.origin.is_encrypted {
        ("AuthorizationProtocolMismatch", "is only for HTTPS".to_owned())
    } else if !field("sip").is_empty()
        && !request.origin.address.is_some_and(|it| is_within(it.ip(), field("sip")))
    {
        ("AuthorizationSourceIPMismatch", "is for other client addresses".to_owned())
    } else if is_for_account(request) && !field("ss").contains(service) {
        ("AuthorizationServiceMismatch", format!("lacks the service {service} in its ss"))
    } else if is_for_account(request) && !field("srt").contains(resource_type) {
        ("AuthorizationResourceTypeMismatch", format!("lacks the type {resource_type} in its srt"))
    } else if need.permissions.is_empty() {
        (PERMISSION_MISMATCH, "cannot permit this; use the account's key".to_owned())
    } else if !(need.is_delegable || is_for_account(request)) {
        (PERMISSION_MISMATCH, "cannot permit this; use one for the account".to_owned())
    } else if given.is_empty() {
        let letters = need.permissions.chars().join(" or ");
        (PERMISSION_MISMATCH, format!("lacks the permission {letters}"))
    } else {
        return Ok(given);
    };
    Err(Fault::forbidden(code, format!("the signature {flaw}")))
}

/// The `range` is one address, or two with a hyphen.
fn is_within(address: IpAddr, range: &str) -> bool {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let ends = first.parse::<IpAddr>().ok().zip(last.parse().ok());
    ends.is_some_and(|(first, last)| (first..=last).contains(&address.to_canonical()))
}
