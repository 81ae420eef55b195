//! The HTTP endpoint to which a subscription pushes its messages, and how that goes.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use minicbor::{Decode, Encode};

use crate::Timestamp;
use crate::limits::MAX_BATCH_BYTES;

const MAX_URL_BYTES: usize = 4096;
const MAX_HEADERS: usize = 10;
const MAX_HEADER_BYTES: usize = 4096;
const EVENTS_PER_BATCH: RangeInclusive<u32> = 1..=5000;
const BYTES_PER_BATCH: RangeInclusive<u32> = 1000..=MAX_BATCH_BYTES as u32;
const MAX_RETRY_DELAYS: usize = 32;
const RETRY_DELAYS: RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_hours(7 * 24);
/// Azure's, in seconds.
const DEFAULT_RETRY_DELAYS: [u64; 10] = [10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200];
/// They describe the body or the connection.
const RESERVED_HEADERS: [&str; 10] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// The URL and the headers' values may be secrets. `Debug` shows neither.
#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub struct Webhook {
    #[n(0)]
    pub url: String,
    /// Sent with every request.
    #[n(1)]
    pub headers: BTreeMap<String, String>,
    /// Also decides how the endpoint is asked for its consent.
    #[n(2)]
    pub schema: EventSchema,
    /// In one request.
    #[n(3)]
    pub max_events: u32,
    /// In one request. A larger event travels alone.
    #[n(4)]
    pub max_bytes: u32,
    /// The wait after each failed attempt. The last one repeats.
    #[n(5)]
    pub retry_delays: Vec<Duration>,
    /// A message is dead-lettered after so many,
    #[n(6)]
    pub max_attempts: u32,
    /// or when it has waited for this long.
    #[n(7)]
    pub time_to_live: Duration,
    /// The secrets have been left out, as they are for a caller without the right to manage.
    #[n(8)]
    pub is_redacted: bool,
}

/// The form of an event in JSON.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, strum::Display, strum::EnumString,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[cbor(index_only)]
pub enum EventSchema {
    /// Event Grid's own.
    #[default]
    #[n(0)]
    EventGrid,
    /// CloudEvents 1.0.
    #[n(1)]
    CloudEvents,
}

impl Webhook {
    /// With Azure's defaults.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            headers: BTreeMap::new(),
            schema: EventSchema::default(),
            max_events: 1,
            max_bytes: 64 << 10,
            retry_delays: DEFAULT_RETRY_DELAYS.map(Duration::from_secs).into(),
            max_attempts: 30,
            time_to_live: Duration::from_hours(24),
            is_redacted: false,
        }
    }

    /// The scheme, the host and the port: the part of the URL that is no secret.
    pub fn origin(&self) -> String {
        let (scheme, rest) = self.url.split_once("://").unwrap_or_default();
        let authority = rest.split(['/', '\\', '?', '#']).next().unwrap_or_default();
        format!("{scheme}://{}", authority.rsplit('@').next().unwrap_or_default())
    }

    /// Leaves only the origin of the URL, and the names of the headers.
    pub fn redact(&mut self) {
        (self.url, self.is_redacted) = (self.origin(), true);
        self.headers.values_mut().for_each(String::clear);
    }

    /// The wait after this many `failures`, counted from 1.
    pub fn delay_after(&self, failures: u32) -> Duration {
        let delays = self.retry_delays.iter().take(failures as usize);
        delays.copied().next_back().unwrap_or_default()
    }

    /// The longest of its waits. Nothing else holds an attempt back for longer.
    pub fn longest_delay(&self) -> Duration {
        self.retry_delays.iter().copied().max().unwrap_or_default()
    }

    /// Quotes no secret.
    pub(crate) fn flaw(&self) -> Option<String> {
        let is_http = ["http://", "https://"].iter().any(|scheme| self.url.starts_with(scheme));
        Some(if self.is_redacted {
            "the webhook lacks its secrets; read it with the right to manage, or set it anew".into()
        } else if !is_http || self.url.contains(|c: char| c.is_control() || c.is_whitespace()) {
            "a webhook's URL starts with https:// or http://, and has no spaces".into()
        } else if self.url.len() > MAX_URL_BYTES {
            format!("a webhook's URL takes at most {MAX_URL_BYTES} bytes")
        } else if self.headers.len() > MAX_HEADERS {
            format!("a webhook has at most {MAX_HEADERS} headers")
        } else if !EVENTS_PER_BATCH.contains(&self.max_events) {
            format!("a webhook's batch has 1 to {} events", EVENTS_PER_BATCH.end())
        } else if !BYTES_PER_BATCH.contains(&self.max_bytes) {
            "the size of a webhook's batch lies between 1 kB and 1 MiB".into()
        } else if !(1..=MAX_RETRY_DELAYS).contains(&self.retry_delays.len())
            || !self.retry_delays.iter().all(|delay| RETRY_DELAYS.contains(delay))
        {
            format!("a webhook has 1 to {MAX_RETRY_DELAYS} retry delays, each from 10 ms to 7 days")
        } else if self.max_attempts == 0 {
            "a webhook makes 1 attempt or more".into()
        } else if self.time_to_live < Duration::from_secs(1) {
            "a webhook's time to live is 1 second or more".into()
        } else {
            return self.headers.iter().find_map(|(name, value)| header_flaw(name, value));
        })
    }
}

fn header_flaw(name: &str, value: &str) -> Option<String> {
    let is_in_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    let folded = name.to_ascii_lowercase();
    Some(if name.is_empty() || !name.chars().all(is_in_token) {
        "the name of a webhook's header has letters, digits and hyphens".into()
    } else if name.len() + value.len() > MAX_HEADER_BYTES {
        format!("a webhook's header takes at most {MAX_HEADER_BYTES} bytes")
    } else if RESERVED_HEADERS.contains(&&*folded) || folded.starts_with("aeg-") {
        format!("the header {name} is Tercet's to set")
    } else if !value.chars().all(|c| c == ' ' || c.is_ascii_graphic()) {
        format!("the value of the header {name} must be printable ASCII")
    } else {
        return None;
    })
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("origin", &self.origin()).finish_non_exhaustive()
    }
}

/// How a subscription's webhook fares. With partitions, it is the worst that any sees.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct WebhookHealth {
    #[n(0)]
    pub state: WebhookState,
    /// Requests, since the last that succeeded.
    #[n(1)]
    pub failures_in_a_row: u32,
    /// Holds nothing of the URL, or of a response's body.
    #[n(2)]
    pub last_error: Option<String>,
    /// While a person is awaited, when that wait ends.
    #[n(3)]
    pub next_attempt: Option<Timestamp>,
}

/// The later ones are worse.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode, strum::Display,
)]
#[strum(serialize_all = "kebab-case")]
#[cbor(index_only)]
pub enum WebhookState {
    /// The last request has succeeded, if there was one.
    #[default]
    #[n(0)]
    Healthy,
    /// The last request has failed.
    #[n(1)]
    Failing,
    /// So many have failed that none is made for a while.
    #[n(2)]
    Paused,
    /// The endpoint has yet to consent. In this state and the next two, messages wait.
    #[n(3)]
    Validating,
    /// Someone must open the URL that the endpoint has been sent.
    #[n(4)]
    AwaitingManualAction,
    /// Any update of the subscription asks the endpoint again.
    #[n(5)]
    ValidationFailed,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_origin_holds_no_secret_wherever_the_url_has_it() {
        for url in [
            "https://example.com:8443/secret",
            "https://example.com:8443?code=secret@secret",
            "https://example.com:8443#secret",
            "https://example.com:8443\\secret",
            "https://secret:se@cret@example.com:8443/",
        ] {
            let headers = [("Authorization".into(), "secret".into())].into();
            let mut webhook = Webhook { headers, ..Webhook::new(url) };
            assert!(!format!("{webhook:?}").contains("secret"));
            webhook.redact();
            assert_eq!(webhook.url, "https://example.com:8443");
            assert_eq!(webhook.headers["Authorization"], "");
            assert!(webhook.flaw().unwrap().contains("lacks its secrets"));
        }
    }

    #[test]
    fn a_header_cannot_forge_another_or_change_the_request() {
        for (name, value) in
            [("a", "b\r\nc: d"), ("a: b", "c"), ("Host", "a"), ("AEG-event-type", "")]
        {
            assert!(header_flaw(name, value).is_some(), "{name}");
        }
        assert_eq!(header_flaw("Authorization", "Bearer a.b"), None);
    }

    #[test]
    fn the_last_delay_repeats() {
        let delays = [1, 2, 10, 11, u32::MAX].map(|it| Webhook::new("").delay_after(it).as_secs());
        assert_eq!(delays, [10, 30, 43_200, 43_200, 43_200]);
    }
}
