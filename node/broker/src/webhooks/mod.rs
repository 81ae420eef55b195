//! The node's HTTP client for webhooks.
//!
//! # Invariants
//!
//! - It connects only to an address that [`Reach`] allows, and to the very one that was checked. It
//!   follows no redirect and uses no proxy.
//! - No error quotes the URL, a header or a response's body. Errors are shown to every reader.

mod handshake;
mod load;
mod notification;
mod reach;

use std::io;
use std::iter::successors;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};
use tercet_engine::catalog::entities::Found;
use tercet_engine::queues::PUSH_TIMEOUT;
use tercet_model::{EntityPath, Error, Webhook};
use tokio::sync::OnceCell;

pub use self::handshake::VALIDATION_PATH;
use self::load::Load;
pub(crate) use self::notification::Notification;
use self::reach::{Reach, Resolver};
use crate::computed;

/// More of a response is not read.
const MAX_RESPONSE_BYTES: usize = 64 << 10;
const MAX_CAUSE_CHARS: usize = 300;
/// An idle connection counts in no [`Load`], so it must not stay long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Why an endpoint could not be reached, for people.
type Cause = String;

/// By default it reaches public addresses only, and trusts the system's authorities.
#[derive(Default)]
pub struct Webhooks {
    reach: Arc<Reach>,
    ca_file: Option<PathBuf>,
    /// Where people reach the client port.
    own_url: String,
    /// For plain text, and for TLS. Most nodes never need them.
    clients: OnceCell<[Client; 2]>,
    pub(crate) is_paused: bool,
    pub(crate) load: Arc<Load>,
}

/// A subscription's webhook.
pub(crate) struct Endpoint {
    pub path: EntityPath,
    pub webhook: Webhook,
}

struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Endpoint {
    pub(crate) fn of(found: &Found) -> Option<Self> {
        let entity = found.entity();
        Some(Self { path: entity.path.clone(), webhook: *entity.settings.webhook.clone()? })
    }
}

impl Webhooks {
    /// Also reaches the `allowed` networks, and trusts the authorities in `ca_file`.
    pub fn new(
        allowed: Vec<IpNet>,
        ca_file: Option<PathBuf>,
        own_url: &str,
        is_paused: bool,
    ) -> io::Result<Self> {
        ca_file.as_deref().map(tercet_tls::certificates).transpose()?;
        let own_url = own_url.trim_end_matches('/').to_owned();
        Ok(Self {
            reach: Arc::new(Reach { allowed }),
            ca_file,
            own_url,
            is_paused,
            ..Self::default()
        })
    }

    /// The URL, unless it is out of reach whatever its name resolves to.
    pub(crate) fn check(&self, webhook: &Webhook) -> Result<Url, Cause> {
        let url = webhook
            .url
            .parse()
            .map_err(|error| format!("the webhook's URL is invalid: {error}"))?;
        self.reach.check(&url).map(|()| url)
    }

    /// Makes a request with the webhook's own headers, and whatever `fill` adds.
    async fn call(
        &self,
        Endpoint { path, webhook }: &Endpoint,
        method: Method,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Cause> {
        let url = self.check(webhook)?;
        let clients = self.clients.get_or_try_init(|| self.build_clients()).await;
        let client =
            &clients.map_err(|error| error.to_string())?[usize::from(url.scheme() == "https")];
        let request = webhook
            .headers
            .iter()
            .fold(client.request(method, url), |it, (name, value)| it.header(name, value));
        let name = path.subscription.as_ref().map_or("", |name| name.as_str());
        let mut response =
            fill(request.header("aeg-subscription-name", name)).send().await.map_err(cause)?;
        // The status stands even if the body breaks off.
        let mut body = Vec::new();
        while body.len() < MAX_RESPONSE_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        Ok(Response {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }

    /// How a node names itself to endpoints.
    fn own_host(&self) -> String {
        let url = self.own_url.parse::<Url>().ok();
        url.as_ref().and_then(Url::host_str).unwrap_or("localhost").to_owned()
    }

    async fn build_clients(&self) -> Result<[Client; 2], Error> {
        let (reach, ca_file) = (Arc::clone(&self.reach), self.ca_file.clone());
        computed(move || {
            let unusable = |error: io::Error| Error::unavailable(error.to_string());
            let mut roots = tercet_tls::authorities(None).map_err(unusable)?;
            if let Some(file) = &ca_file {
                roots.roots.extend(tercet_tls::authorities(Some(file)).map_err(unusable)?.roots);
            }
            let tls = tercet_tls::trusting(roots).with_no_client_auth();
            let client = |is_encrypted| {
                Client::builder()
                    .tls_backend_preconfigured(tls.clone())
                    .dns_resolver(Resolver::new(Arc::clone(&reach), is_encrypted))
                    .redirect(Policy::none())
                    .no_proxy()
                    .timeout(PUSH_TIMEOUT)
                    .pool_idle_timeout(IDLE_TIMEOUT)
                    .user_agent(concat!("tercet/", env!("CARGO_PKG_VERSION")))
                    .build()
                    .map_err(|error| Error::unavailable(cause(error)))
            };
            Ok([client(false)?, client(true)?])
        })
        .await
    }
}

fn cause(error: reqwest::Error) -> Cause {
    if error.is_timeout() {
        return format!("the endpoint did not answer within {} seconds", PUSH_TIMEOUT.as_secs());
    }
    let error: &dyn std::error::Error = &error.without_url();
    let deepest = successors(Some(error), |it| it.source()).last().unwrap_or(error);
    deepest.to_string().chars().take(MAX_CAUSE_CHARS).collect()
}

impl Response {
    fn as_cause(&self) -> Cause {
        let note = if self.status.is_redirection() { "; redirects are not followed" } else { "" };
        format!("the endpoint answered {}{note}", self.status.as_u16())
    }
}
