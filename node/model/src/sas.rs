//! Shared access signatures, as Azure's SDKs sign them.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::{EntityPath, Error, ErrorKind, HubName, Result, Timestamp};

/// The name of the key that may do everything.
pub const ROOT_KEY_NAME: &str = "RootManageSharedAccessKey";

const SCHEME: &str = "SharedAccessSignature ";

/// A named secret that signs tokens.
#[derive(Clone, PartialEq, Eq)]
pub struct AccessKey {
    name: String,
    secret: String,
}

impl AccessKey {
    /// The secret's text is the key, even where it looks like Base64.
    pub fn new(name: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { name: name.into(), secret: secret.into() }
    }

    /// The key's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn secret(&self) -> &str {
        &self.secret
    }

    /// A token for `resource`, a URI such as `sb://host/`, and everything under it.
    pub fn token(&self, resource: &str, expiry: Timestamp) -> String {
        let (resource, expiry) = (escape(resource), (expiry.0 / 1000).to_string());
        let signature = escape(&self.sign(&format!("{resource}\n{expiry}")));
        format!("{SCHEME}sr={resource}&sig={signature}&se={expiry}&skn={}", escape(&self.name))
    }

    /// What `token` allows, if this key signed it and it has not expired.
    pub fn verify(&self, token: &str, now: Timestamp) -> Result<Grant> {
        let refuse = |why: &str| Error::new(ErrorKind::Unauthenticated, format!("the token {why}"));
        let fields =
            token.strip_prefix(SCHEME).ok_or_else(|| refuse("is not a shared access signature"))?;
        let field = |name: &str| {
            let value =
                fields.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
            value.ok_or_else(|| refuse(&format!("lacks the field {name}")))
        };
        // SDKs escape differently, so the signature covers the resource as it was sent.
        let (resource, expiry) = (field("sr")?, field("se")?);
        // A `+` left bare in Base64 is not a space.
        let signature = unescape(field("sig")?).replace(' ', "+");
        let signed = self.is_signature(&format!("{resource}\n{expiry}"), &signature);
        if !signed || unescape(field("skn")?) != self.name {
            return Err(refuse(
                "was not signed with this cluster's key; check the connection string",
            ));
        }
        let seconds: u64 = expiry.parse().map_err(|_| refuse("has no valid expiry"))?;
        if seconds <= now.0 / 1000 {
            return Err(refuse("has expired; renew it, and check the client's clock"));
        }
        let uri = unescape(resource).to_lowercase();
        let host_and_path = uri.split_once("://").map_or(&*uri, |(_, rest)| rest);
        let path = host_and_path.split_once('/').map_or("", |(_, path)| path);
        Ok(Grant { path: path.trim_end_matches('/').to_owned() })
    }

    /// The Base64 HMAC-SHA256 of `text`.
    pub fn sign(&self, text: &str) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes())
            .expect("HMAC takes keys of any length");
        BASE64_STANDARD.encode(mac.chain_update(text).finalize().into_bytes())
    }

    /// Whether `signature` is this key's signature of `text`. Takes constant time.
    pub fn is_signature(&self, text: &str, signature: &str) -> bool {
        self.sign(text).as_bytes().ct_eq(signature.as_bytes()).into()
    }
}

impl fmt::Debug for AccessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AccessKey").field("name", &self.name).finish_non_exhaustive()
    }
}

/// What a verified token allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// In lower case; empty for the whole cluster.
    path: String,
}

impl Grant {
    /// Succeeds if the token covers the whole cluster.
    pub fn require_cluster(&self) -> Result<()> {
        if self.path.is_empty() {
            return Ok(());
        }
        let message = format!("the token covers only {:?}", self.path);
        Err(Error::new(ErrorKind::PermissionDenied, message))
    }

    /// Succeeds if the token covers the entity: it is for that, its topic, or a path above it.
    pub fn require_entity(&self, entity: &EntityPath) -> Result<()> {
        let address = entity.address();
        let rest = address.strip_prefix(&self.path);
        let is_covered = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        if is_covered { Ok(()) } else { self.require_cluster() }
    }

    /// Succeeds if the token covers `hub`.
    pub fn require_hub(&self, hub: &HubName) -> Result<()> {
        if self.path.eq_ignore_ascii_case(hub.as_str()) { Ok(()) } else { self.require_cluster() }
    }
}

fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn unescape(text: &str) -> String {
    let pair = format!("={text}");
    form_urlencoded::parse(pair.as_bytes()).map(|(_, value)| value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made by azure-eventhub 5.15.1 for Python.
    const AZURE_TOKEN: &str = "SharedAccessSignature sr=sb%3A%2F%2Fexample.test%2Fhub1\
        &sig=eBlFJ3Zx5TxlH6pf%2BBHK%2FI99d55uBUpbwrv8oP8liNs%3D&se=4102444800\
        &skn=RootManageSharedAccessKey";
    const EXPIRY: Timestamp = Timestamp(4_102_444_800_000);

    fn key() -> AccessKey {
        AccessKey::new(ROOT_KEY_NAME, "ZHVtbXkta2V5LW5vdC1hLXNlY3JldC0wMDAwMDAwMDA=")
    }

    #[test]
    fn signs_as_azure_does() {
        assert_eq!(key().token("sb://example.test/hub1", EXPIRY), AZURE_TOKEN);
    }

    #[test]
    fn a_token_covers_its_resource_and_no_other() {
        let grant = key().verify(AZURE_TOKEN, Timestamp(0)).unwrap();
        assert!(grant.require_hub(&"Hub1".parse().unwrap()).is_ok());
        assert!(grant.require_hub(&"hub10".parse().unwrap()).is_err());
        assert!(grant.require_cluster().is_err());
        for resource in ["sb://host:5672/", "sb://host", "host"] {
            let grant = key().verify(&key().token(resource, EXPIRY), Timestamp(0)).unwrap();
            assert!(grant.require_cluster().is_ok(), "{resource}");
        }
    }

    #[test]
    fn a_token_for_a_subscription_covers_neither_its_topic_nor_a_sibling() {
        let covers = |resource: &str, subscription: Option<&str>| {
            let token = key().token(&format!("sb://host/{resource}"), EXPIRY);
            let path = EntityPath::parse("News", subscription).unwrap();
            key().verify(&token, Timestamp(0)).unwrap().require_entity(&path).is_ok()
        };
        assert!(covers("news", None) && covers("news", Some("eu")) && covers("", Some("eu")));
        assert!(covers("news/Subscriptions/EU", Some("eu")));
        assert!(!covers("news/Subscriptions/eu", None) && !covers("new", None));
        assert!(!covers("news/Subscriptions/eu", Some("europe")));
    }

    #[test]
    fn an_altered_foreign_or_expired_token_is_refused() {
        let refusal = |token: &str, now| key().verify(token, now).unwrap_err().to_string();
        let foreign = AccessKey::new(ROOT_KEY_NAME, "other").token("sb://host/", EXPIRY);
        for token in [foreign, AZURE_TOKEN.replace("hub1", ""), AZURE_TOKEN.replace("=41", "=51")] {
            assert!(refusal(&token, Timestamp(0)).contains("not signed"));
        }
        assert!(refusal(AZURE_TOKEN, EXPIRY).contains("expired"));
        assert!(refusal("Bearer x", Timestamp(0)).contains("not a shared access signature"));
    }
}
