//! OAuth2 bearer tokens: checks them against their issuer's keys, and maps their claims to rights.

mod keys;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind as Flaw;
use jsonwebtoken::{Validation, decode, decode_header};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use tercet_model::{Error, ErrorKind, Result, Rights, Timestamp};

use self::keys::Keys;
pub(crate) use self::keys::SigningKey;
use super::grant::{Basis, Grant, unauthenticated};

/// A signature takes far longer to check than a call takes.
const MAX_REMEMBERED_TOKENS: usize = 10_000;

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct IssuerConfig {
    /// What a token's `iss` must be.
    pub issuer: String,
    /// Its `aud` must hold one of these.
    pub audiences: Vec<String>,
    /// The URL or file of the issuer's JSON Web Key Set. Default: what OpenID discovery names.
    pub keys: Option<String>,
    pub grants: Vec<GrantConfig>,
}

/// The rights of tokens whose `claim` has the `value`.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct GrantConfig {
    /// Default: `roles`. Dots lead into objects.
    claim: Option<String>,
    value: String,
    rights: Vec<String>,
    /// A path such as `orders` or `news/subscriptions/eu`. Default: the whole cluster.
    on: Option<String>,
}

pub struct Issuer {
    config: IssuerConfig,
    /// Those of each of the configuration's grants.
    rights: Vec<Rights>,
    keys: Keys,
    verified: Mutex<HashMap<[u8; 32], Vec<Grant>>>,
}

impl Issuer {
    pub fn new(config: IssuerConfig) -> Result<Self> {
        if config.audiences.is_empty() || config.grants.is_empty() {
            return Err(Error::invalid(
                "it needs at least one of `audiences`, and one of `grants`",
            ));
        }
        if config
            .grants
            .iter()
            .any(|it| it.on.as_ref().is_some_and(|on| on.trim_matches('/').is_empty()))
        {
            return Err(Error::invalid(
                "a grant's `on` is empty; leave it out for the whole cluster",
            ));
        }
        Ok(Self {
            rights: config
                .grants
                .iter()
                .map(|it| Rights::named(&it.rights))
                .collect::<Result<_>>()?,
            keys: Keys::new(&config.issuer, config.keys.as_deref())?,
            config,
            verified: Mutex::default(),
        })
    }

    pub(crate) async fn keep_keys_current(&self) -> Infallible {
        self.keys.keep_current().await
    }

    /// A grant for each mapping that fits. Whether they have expired is not looked at.
    pub(super) async fn verify(&self, token: &str) -> Result<Vec<Grant>> {
        let hash = Sha256::digest(token).into();
        let is_current = |grants: &&Vec<Grant>| !grants[0].basis.is_withdrawn();
        if let Some(grants) = self.verified.lock().get(&hash).filter(is_current) {
            return Ok(grants.clone());
        }
        let header = decode_header(token).map_err(|_| {
            unauthenticated("the token is neither a shared access signature nor a JSON Web Token")
        })?;
        let key = self.keys.find(header.kid.as_deref()).await?;
        let mut validation = Validation::new_for_family(key.decoding.family());
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&self.config.audiences);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        // Expiry goes by the cluster's time, at each use.
        (validation.validate_exp, validation.validate_nbf) = (false, true);
        let claims: Json = decode(token, &key.decoding, &validation).map_err(refusal)?.claims;

        let expiry = Some(Timestamp((claims["exp"].as_f64().unwrap_or_default() * 1e3) as u64));
        let subject = claims["sub"].as_str().unwrap_or_default();
        let fitting =
            self.config.grants.iter().zip(&self.rights).filter(|(it, _)| it.fits(&claims));
        let grants = Vec::from_iter(fitting.map(|(mapping, &rights)| Grant {
            path: mapping.on.as_deref().unwrap_or_default().trim_matches('/').to_owned(),
            expiry,
            basis: Basis::Bearer { subject: subject.to_owned(), rights, key: Arc::downgrade(&key) },
        }));
        if grants.is_empty() {
            let message =
                format!("no entry of `oauth.grants` fits the claims of subject {subject:?}");
            return Err(Error::new(ErrorKind::PermissionDenied, message));
        }
        let mut verified = self.verified.lock();
        if verified.len() >= MAX_REMEMBERED_TOKENS {
            verified.clear();
        }
        verified.insert(hash, grants.clone());
        Ok(grants)
    }
}

impl GrantConfig {
    fn fits(&self, claims: &Json) -> bool {
        let name = self.claim.as_deref().unwrap_or("roles");
        // Some issuers' claims are named by URLs, which hold dots.
        let nested = || name.split('.').try_fold(claims, |object, part| object.get(part));
        match claims.get(name).or_else(nested) {
            Some(Json::Array(values)) => values.iter().any(|it| *it == *self.value),
            Some(Json::String(list)) if matches!(name, "scope" | "scp") => {
                list.split(' ').any(|it| it == self.value)
            }
            value => value.is_some_and(|it| *it == *self.value),
        }
    }
}

fn refusal(error: jsonwebtoken::errors::Error) -> Error {
    unauthenticated(match error.kind() {
        Flaw::InvalidIssuer => "the token is from another issuer than `oauth.issuer`".to_owned(),
        Flaw::InvalidAudience => "the token's audience is none of `oauth.audiences`".to_owned(),
        Flaw::ImmatureSignature => "the token is not valid yet".to_owned(),
        Flaw::MissingRequiredClaim(claim) => format!("the token lacks the claim {claim}"),
        _ => "the token was not signed with a key of the issuer".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_scope_is_a_list_of_words() {
        let claims = json!({
            "roles": ["a", "b"], "scp": "a b", "name": "a b", "realm": {"roles": ["b"]}, "x.y/z": "b",
        });
        let fits = |claim: &str| {
            let claim = Some(claim.to_owned());
            GrantConfig { claim, value: "b".into(), rights: Vec::new(), on: None }.fits(&claims)
        };
        let fitting = ["roles", "scp", "realm.roles", "x.y/z", "name", "realm", "other"].map(fits);
        assert_eq!(fitting, [true, true, true, true, false, false, false]);
    }
}
