//! Shared access signatures, as Azure's SDKs sign them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::{Error, ErrorKind, Result, Secret, Timestamp};

/// The name of the key that may do everything.
pub const ROOT_KEY_NAME: &str = "RootManageSharedAccessKey";

/// A named secret that signs tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessKey {
    name: String,
    secret: Secret,
}

impl AccessKey {
    /// The secret's text is the key, even where it looks like Base64.
    pub fn new(name: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { name: name.into(), secret: Secret(secret.into()) }
    }

    /// The key's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key itself.
    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    /// A token for `resource`, a URI such as `sb://host/`, and everything under it.
    pub fn token(&self, resource: &str, expiry: Timestamp) -> String {
        let (resource, expiry) = (escape(resource), (expiry.0 / 1000).to_string());
        let signature = escape(&self.secret.sign(&format!("{resource}\n{expiry}")));
        let (scheme, name) = (Signature::SCHEME, escape(&self.name));
        format!("{scheme}sr={resource}&sig={signature}&se={expiry}&skn={name}")
    }
}

impl Secret {
    /// The Base64 HMAC-SHA256 of `text`.
    pub fn sign(&self, text: &str) -> String {
        hmac(self.0.as_bytes(), text)
    }

    /// Whether `signature` is this key's signature of `text`. Takes constant time.
    pub fn has_signed(&self, text: &str, signature: &str) -> bool {
        self.sign(text).as_bytes().ct_eq(signature.as_bytes()).into()
    }
}

pub(crate) fn hmac(key: &[u8], text: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes keys of any length");
    BASE64_STANDARD.encode(mac.chain_update(text).finalize().into_bytes())
}

/// A token that has been read, but not verified.
pub struct Signature {
    /// The policy that it claims to be from.
    pub key_name: String,
    /// The path of the URI that it is for, without slashes at its ends.
    pub path: String,
    pub expiry: Timestamp,
    signed: String,
    signature: String,
}

impl Signature {
    /// What such a token starts with.
    pub const SCHEME: &str = "SharedAccessSignature ";

    /// Reads a token.
    pub fn parse(token: &str) -> Result<Self> {
        let refuse = |why: &str| Error::new(ErrorKind::Unauthenticated, format!("the token {why}"));
        let fields = token.strip_prefix(Self::SCHEME);
        let fields = fields.ok_or_else(|| refuse("is not a shared access signature"))?;
        let field = |name: &str| {
            let value =
                fields.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
            value.ok_or_else(|| refuse(&format!("lacks the field {name}")))
        };
        let (resource, expiry) = (field("sr")?, field("se")?);
        let seconds: u64 = expiry.parse().map_err(|_| refuse("has no valid expiry"))?;
        Ok(Self {
            key_name: unescape(field("skn")?),
            path: path_of(&unescape(resource)).to_owned(),
            expiry: Timestamp(seconds.saturating_mul(1000)),
            // SDKs escape differently, so the signature covers the resource as it was sent.
            signed: format!("{resource}\n{expiry}"),
            // A `+` left bare in Base64 is not a space.
            signature: unescape(field("sig")?).replace(' ', "+"),
        })
    }

    /// Whether `key` has signed it.
    pub fn is_from(&self, key: &Secret) -> bool {
        key.has_signed(&self.signed, &self.signature)
    }
}

/// A cluster has many names, so the host is not compared. The scheme may be missing.
fn path_of(uri: &str) -> &str {
    let uri = uri.split_once('?').map_or(uri, |(before_query, _)| before_query);
    let host_and_path = uri.split_once("://").map_or(uri, |(_, rest)| rest);
    host_and_path.split_once('/').map_or("", |(_, path)| path).trim_end_matches('/')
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
    fn reads_the_escapes_of_the_python_and_the_javascript_sdk() {
        for (resource, signature, path) in [
            (
                "https%3A%2F%2Fexample.test%2Fhub1%2Fpublishers%2Fdev+1",
                "Dy815CgeptCqOnbESw5J2Au8XiM2zqS8v4FzCs4jcYQ%3D",
                "hub1/publishers/dev 1",
            ),
            (
                "https%3A%2F%2Fexample.test%2Fhub1%2Fpublishers%2Fdev%201",
                "b3Kf015Y1piq7dDMrU5DicbXTD3tCW%2Bhc3YvTndz5%2Fk%3D",
                "hub1/publishers/dev 1",
            ),
            (
                "sb%3A%2F%2Fexample.test%2Fhub1%2Fpublishers%2Fa~b%2A%28c%29%21%27%C3%A9",
                "aM9zYx9ZZLCxMqZtplpGzOKesWPdkchYcEtS8NsUgr4%3D",
                "hub1/publishers/a~b*(c)!'é",
            ),
            (
                "sb%3A%2F%2Fexample.test%2Fhub1%2Fpublishers%2Fa~b*(c)!'%C3%A9",
                "hYHqKZnu2j4YG4BAmY5bWWQM9psv2MGQXKtMqZwVR4M%3D",
                "hub1/publishers/a~b*(c)!'é",
            ),
            (
                "sb%3A%2F%2Fexample.test%2F",
                "f%2Fbl2t8COkf2k%2B1R8Y0jMKdhTlvPcNaC%2FCWyx7QYTig%3D",
                "",
            ),
        ] {
            let token = format!(
                "SharedAccessSignature skn=send&se=4102444800&sig={signature}&sr={resource}"
            );
            let token = Signature::parse(&token).unwrap();
            assert!(token.is_from(key().secret()), "{resource}");
            assert_eq!((&*token.path, &*token.key_name, token.expiry), (path, "send", EXPIRY));
        }
    }

    #[test]
    fn only_the_path_of_the_resource_counts() {
        for resource in ["sb://host:5672/a/b/", "host/a/b", "https://host/a/b?api-version=1"] {
            assert_eq!(Signature::parse(&key().token(resource, EXPIRY)).unwrap().path, "a/b");
        }
        assert_eq!(Signature::parse(&key().token("host", EXPIRY)).unwrap().path, "");
    }

    #[test]
    fn an_altered_or_foreign_token_is_not_from_the_key() {
        let foreign = AccessKey::new(ROOT_KEY_NAME, "other").token("sb://host/", EXPIRY);
        for token in [foreign, AZURE_TOKEN.replace("hub1", ""), AZURE_TOKEN.replace("=41", "=51")] {
            assert!(!Signature::parse(&token).unwrap().is_from(key().secret()));
        }
    }
}
