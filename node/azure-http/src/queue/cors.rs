//! Which pages of other origins may use the service.

use axum::response::{IntoResponse, Response};
use itertools::Itertools;
use tercet_model::Error;

use crate::request::Request;
use crate::storage::{Fault, Headers, Result};
use crate::xml::Element;

/// Of the service's properties.
pub(super) const SECTION: &str = "Cors";
const MAX_RULES: usize = 5;
const METHODS: [&str; 8] = ["DELETE", "GET", "HEAD", "MERGE", "OPTIONS", "PATCH", "POST", "PUT"];

/// Each list has commas between its items. In an item, one `*` stands for any text.
pub(super) struct Rule {
    origins: String,
    methods: String,
    headers: String,
    exposed_headers: String,
    max_age_seconds: u32,
}

pub(super) fn read(section: Element) -> std::result::Result<Vec<Rule>, Error> {
    if section.children.len() > MAX_RULES {
        return Err(Error::invalid(format!("there are at most {MAX_RULES} CORS rules")));
    }
    let read = |mut from: Element| {
        let rule = Rule {
            origins: from.require_text("AllowedOrigins")?,
            methods: from.require_text("AllowedMethods")?,
            headers: from.take_text("AllowedHeaders").unwrap_or_default(),
            exposed_headers: from.take_text("ExposedHeaders").unwrap_or_default(),
            max_age_seconds: from.take_number("MaxAgeInSeconds")?.unwrap_or(0),
        };
        if !items(&rule.methods)
            .all(|it| METHODS.iter().any(|known| known.eq_ignore_ascii_case(it)))
        {
            return Err(Error::invalid(format!("AllowedMethods are among {}", METHODS.join(", "))));
        }
        from.finish(&[]).map(|()| rule)
    };
    section.children.into_iter().map(read).collect()
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn has(list: &str, wanted: &str) -> bool {
    let wanted = wanted.to_ascii_lowercase();
    items(&list.to_ascii_lowercase()).any(|item| match item.split_once('*') {
        Some((start, end)) => wanted.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => item == wanted,
    })
}

/// The first that allows both.
fn rule_for(request: &Request, origin: &str, method: &str) -> Option<Rule> {
    let section = Element::parse(request.broker.queue_service_section(SECTION)?.as_bytes()).ok()?;
    read(section).ok()?.into_iter().find(|it| has(&it.origins, origin) && has(&it.methods, method))
}

pub(super) fn preflight(request: &Request) -> Result<Response> {
    let required = |name| {
        let missing =
            || Fault::bad_request("InvalidHeaderValue", format!("the request lacks {name}"));
        request.header(name)?.ok_or_else(missing)
    };
    let (origin, method) = (required("origin")?, required("access-control-request-method")?);
    let wanted = request.header("access-control-request-headers")?.unwrap_or_default();
    let rule = rule_for(request, origin, method)
        .filter(|it| items(wanted).all(|name| has(&it.headers, name)));
    let rule =
        rule.ok_or_else(|| Fault::forbidden("CorsPreflightFailure", "no CORS rule allows this"))?;
    let mut headers = Headers::default();
    headers.set("access-control-allow-origin", origin);
    headers.set("access-control-allow-methods", method);
    headers.set("access-control-allow-headers", wanted);
    headers.set("access-control-max-age", rule.max_age_seconds);
    Ok(headers.0.into_response())
}

/// Lets the page that has made the request read the response, if a rule allows that.
pub(super) fn expose(request: &Request, mut response: Response) -> Response {
    let (Ok(Some(origin)), mut headers) = (request.header("origin"), Headers::default()) else {
        return response;
    };
    headers.set("vary", "Origin");
    if let Some(rule) = rule_for(request, origin, request.method.as_str()) {
        let mut exposed =
            response.headers().keys().filter(|it| has(&rule.exposed_headers, it.as_str()));
        headers.set("access-control-expose-headers", exposed.join(","));
        headers.set("access-control-allow-origin", origin);
    }
    response.headers_mut().extend(headers.0);
    response
}
