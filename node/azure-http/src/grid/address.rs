//! What a URL names, in a request or as the resource of a token.

use std::net::Ipv4Addr;

use tercet_model::{EntityPath, Error, ErrorKind, Result};

/// Where Azure's custom topics take events.
const EVENTS: &str = "/api/events";
const TOPICS: &str = "/topics/";

#[derive(Debug, PartialEq)]
pub(super) struct Address {
    pub path: EntityPath,
    pub verb: Option<String>,
}

pub(super) fn is_of_grid(path: &str) -> bool {
    let path = path.trim_end_matches('/');
    // A hub may be named `topics`, and its publishers may have colons.
    let has_verb = path.rsplit('/').next().is_some_and(|last| last.contains(':'));
    path == EVENTS || path.starts_with(TOPICS) && (has_verb || path.ends_with(EVENTS))
}

impl Address {
    pub(super) fn parse(host: &str, path: &str) -> Result<Self> {
        let path = path.trim_end_matches('/');
        let (names, verb) = match (path.strip_suffix(EVENTS), path.rsplit_once(':')) {
            (Some(""), _) => {
                return Ok(Self {
                    path: EntityPath::parse(topic_in(host)?, None)?,
                    verb: Some("publish".into()),
                });
            }
            (Some(names), _) => (names, Some("publish")),
            (None, Some((names, verb))) => (names, Some(verb)),
            (None, None) => (path, None),
        };
        let names =
            names.strip_prefix(TOPICS).ok_or_else(|| Error::invalid("the path names no topic"))?;
        let path = match names.rsplit_once("/eventsubscriptions/") {
            Some((topic, subscription)) => EntityPath::parse(topic, Some(subscription)),
            None => EntityPath::parse(names, None),
        };
        Ok(Self { path: path?, verb: verb.map(str::to_owned) })
    }
}

fn topic_in(host: &str) -> Result<&str> {
    let name = host.split(':').next().unwrap_or_default();
    if name == "localhost" || name.starts_with('[') || name.parse::<Ipv4Addr>().is_ok() {
        let message = format!("the host names no topic; use {TOPICS}TOPIC{EVENTS}");
        return Err(Error::new(ErrorKind::EntityNotFound, message));
    }
    Ok(name.split('.').next().unwrap_or_default())
}

/// The path of Service Bus that a token for this `url` amounts to.
pub(super) fn scope_of(url: &str) -> Result<String> {
    let url = url.split('?').next().unwrap_or_default();
    let url = url.split_once("://").map_or(url, |(_, rest)| rest).trim_end_matches('/');
    let Some(start) = url.find('/') else { return Ok(String::new()) };
    let Address { path, verb } = Address::parse(&url[..start], &url[start..])?;
    match (verb.as_deref(), &path.subscription) {
        (None, _) => Ok(path.address()),
        (Some("publish"), None) => Ok(format!("{}/messages", path.address())),
        _ => Err(Error::invalid("a token is for the cluster, a topic or a subscription")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_publisher_with_a_colon_is_no_verb() {
        assert!(is_of_grid("/topics/publishers:publish"));
        assert!(!is_of_grid("/topics/publishers/0a:1b/messages"));
    }

    #[test]
    fn a_token_reaches_no_further_than_its_url() {
        for (url, scope) in [
            ("https://host:5671/?apiVersion=2018-01-01", ""),
            ("https://Orders.example.com/api/events?apiVersion=2018-01-01", "orders/messages"),
            ("https://host/topics/eu/orders/api/events", "eu/orders/messages"),
            ("https://host/topics/orders:publish", "orders/messages"),
            ("https://host/topics/orders/", "orders"),
            ("https://host/topics/orders/eventsubscriptions/all", "orders/subscriptions/all"),
        ] {
            assert_eq!(scope_of(url).as_deref(), Ok(scope), "{url}");
        }
        assert!(scope_of("https://host/orders").is_err());
        assert!(scope_of("https://host/topics/orders/eventsubscriptions/all:renewLock").is_err());
    }
}
