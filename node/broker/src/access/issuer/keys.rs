//! The keys with which an issuer signs, which it replaces from time to time.

use std::convert::Infallible;
use std::iter::successors;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use parking_lot::RwLock;
use reqwest::Url;
use reqwest::redirect::Policy;
use serde_json::Value as Json;
use tercet_model::{Error, Result};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::access::grant::unauthenticated;
use crate::computed;

const ROUND: Duration = Duration::from_mins(5);
/// Any stranger can name an unknown key, and must not be able to flood the issuer with that.
const MIN_PAUSE: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub(crate) struct SigningKey {
    jwk: Jwk,
    pub(super) decoding: DecodingKey,
}

enum Place {
    File(PathBuf),
    Url(Url),
    Discovery(Url),
}

pub(super) struct Keys {
    place: Place,
    /// `None` until they have been read once.
    known: RwLock<Option<Vec<Arc<SigningKey>>>>,
    /// Held while they are read.
    last_read: Mutex<Option<Instant>>,
}

impl Keys {
    pub(super) fn new(issuer: &str, place: Option<&str>) -> Result<Self> {
        let discovery =
            format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let place = match place {
            None => Place::Discovery(safe_url(&discovery)?),
            Some(url) if url.contains("://") => Place::Url(safe_url(url)?),
            Some(path) => Place::File(path.into()),
        };
        Ok(Self { place, known: RwLock::default(), last_read: Mutex::default() })
    }

    pub(super) async fn keep_current(&self) -> Infallible {
        loop {
            self.refresh().await;
            sleep(ROUND).await;
        }
    }

    /// A token may leave out the `id` if there is one key.
    pub(super) async fn find(&self, id: Option<&str>) -> Result<Arc<SigningKey>> {
        let look = || {
            let unread =
                || Error::unavailable("this node cannot read the issuer's keys; its log says why");
            let known = self.known.read();
            let known = known.as_deref().ok_or_else(unread)?;
            let fits = |key: &&Arc<SigningKey>| {
                key.jwk.common.key_id.as_deref() == id || id.is_none() && known.len() == 1
            };
            let unknown = || unauthenticated("the token's signing key is not among the issuer's");
            known.iter().find(fits).cloned().ok_or_else(unknown)
        };
        if look().is_err() {
            self.refresh().await;
        }
        look()
    }

    async fn refresh(&self) {
        let mut last_read = self.last_read.lock().await;
        if last_read.is_some_and(|at| at.elapsed() < MIN_PAUSE) {
            return;
        }
        *last_read = Some(Instant::now());
        match self.read().await {
            Ok(listed) => {
                let mut known = self.known.write();
                // Grants hold for as long as their key's `Arc` lives.
                let keep = |key: SigningKey| {
                    let same = known.iter().flatten().find(|it| it.jwk == key.jwk);
                    same.cloned().unwrap_or_else(|| Arc::new(key))
                };
                *known = Some(listed.into_iter().map(keep).collect());
            }
            Err(error) => tracing::warn!(%error, "cannot read the keys of the OAuth issuer"),
        }
        *last_read = Some(Instant::now());
    }

    async fn read(&self) -> Result<Vec<SigningKey>> {
        let set = match &self.place {
            Place::Url(url) => fetch(url).await?,
            Place::Discovery(url) => {
                fetch(&safe_url(fetch(url).await?["jwks_uri"].as_str().unwrap_or_default())?)
                    .await?
            }
            Place::File(path) => {
                let (name, path) = (path.display().to_string(), path.clone());
                let content = computed(move || Ok(std::fs::read(path))).await?;
                parse(&name, &content.map_err(|error| failure(&name, &error))?)?
            }
        };
        let listed =
            set["keys"].as_array().ok_or_else(|| Error::invalid("the key set has no `keys`"))?;
        Ok(listed.iter().filter_map(signing_key).collect())
    }
}

/// A set may also list keys for other uses, and a secret in it would be no secret.
fn signing_key(listed: &Json) -> Option<SigningKey> {
    let jwk: Jwk = serde_json::from_value(listed.clone()).ok()?;
    let decoding = DecodingKey::from_jwk(&jwk).ok()?;
    let signs = jwk.common.public_key_use.as_ref().is_none_or(|it| *it == PublicKeyUse::Signature);
    (signs && decoding.family() != AlgorithmFamily::Hmac).then_some(SigningKey { jwk, decoding })
}

/// Whoever could change the keys on their way could sign any token.
fn safe_url(text: &str) -> Result<Url> {
    let is_local = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
    };
    let is_safe = |url: &Url| {
        url.scheme() == "https" || url.scheme() == "http" && url.host_str().is_some_and(is_local)
    };
    let unsafe_url =
        || Error::invalid(format!("the issuer's keys must come over HTTPS, not from {text:?}"));
    text.parse().ok().filter(is_safe).ok_or_else(unsafe_url)
}

async fn fetch(url: &Url) -> Result<Json> {
    tercet_tls::install_provider();
    let body = async {
        let client = reqwest::Client::builder().timeout(TIMEOUT);
        let client = match url.scheme() {
            "https" => client.https_only(true),
            // Plain text must stay on this machine.
            _ => client.no_proxy().redirect(Policy::none()),
        };
        let mut response = client.build()?.get(url.clone()).send().await?.error_for_status()?;
        let mut body = Vec::new();
        while body.len() <= MAX_DOCUMENT_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok::<_, reqwest::Error>(body)
    };
    parse(url.as_str(), &body.await.map_err(|error| failure(url.as_str(), &error))?)
}

fn parse(place: &str, content: &[u8]) -> Result<Json> {
    let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
    serde_json::from_slice(content).map_err(|error| failure(place, &error))
}

fn failure(place: &str, error: &dyn std::error::Error) -> Error {
    let cause = successors(Some(error), |it| it.source()).last().unwrap_or(error);
    Error::unavailable(format!("{place}: {cause}"))
}
