//! Signing in, which trades a key for a token. A node remembers nothing of it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::{FromRequestParts, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use tercet_broker::{Origin, Requester, Topology};
use tercet_model::{AccessKey, ConnectionString, Credential, Error, Signature, Timestamp};

use super::Failure;
use super::json::Input;
use crate::Node;

const TOKEN_LIFE: Duration = Duration::from_hours(12);
/// It is printed once, for a cluster that may run for days.
const LINK_LIFE: Duration = Duration::from_hours(7 * 24);

/// A link that signs in at the console on `address`. Browsers send no server what follows the `#`.
pub fn sign_in_link(address: &str, key: &AccessKey) -> String {
    let token = sign(key, "", Timestamp::from(SystemTime::now()) + LINK_LIFE);
    let fields = token.strip_prefix(Signature::SCHEME).expect("it is a signature");
    format!("http://{address}/#{fields}")
}

fn sign(key: &AccessKey, path: &str, expiry: Timestamp) -> String {
    key.token(&format!("console/{path}"), expiry)
}

#[derive(Deserialize)]
pub(super) struct SignIn {
    /// A connection string, or a token of either kind.
    secret: String,
}

pub(super) async fn sign_in(
    State(node): State<Node>,
    Extension(origin): Extension<Arc<Origin>>,
    Input(SignIn { secret }): Input<SignIn>,
) -> Result<Json<Value>, Failure> {
    let (requester, secret) = (node.broker.requester(origin), secret.trim());
    let is_token = secret.starts_with(Signature::SCHEME) || !secret.contains('=');
    let token = match is_token {
        true => secret.to_owned(),
        false => token_for(&secret.parse()?, requester.topology().time + TOKEN_LIFE)?,
    };
    requester.present(&token).await?;
    let (policy, scope) =
        Signature::parse(&token).map(|it| (it.key_name, it.path)).unwrap_or_default();
    let Topology { cluster, members, .. } = requester.topology();
    Ok(Json(json!({
        "token": token,
        "policy": policy,
        "scope": scope,
        "cluster": cluster,
        "kafka": Vec::from_iter(members.into_iter().filter_map(|it| it.kafka_address)),
    })))
}

fn token_for(connection: &ConnectionString, expiry: Timestamp) -> Result<String, Error> {
    match &connection.credential {
        Credential::Key(key) => Ok(sign(key, connection.entity.as_deref().unwrap_or(""), expiry)),
        Credential::Token(token) => Ok(token.expose().to_owned()),
        Credential::TokenFile(_) => Err(Error::invalid("paste the token instead of its TokenFile")),
    }
}

/// Someone whose token holds. That is checked before the request's body is read.
pub(super) struct Caller {
    pub requester: Requester,
    pub origin: Arc<Origin>,
    pub token: String,
}

impl FromRequestParts<Node> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, node: &Node) -> Result<Self, Failure> {
        let origin: Arc<Origin> = request.extensions.remove().unwrap_or_default();
        let requester = node.broker.requester(Arc::clone(&origin));
        let token = request.headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
        let token = token.ok_or_else(|| requester.refuse_anonymous("sign in first"))?.to_owned();
        requester.present(&token).await?;
        Ok(Self { requester, origin, token })
    }
}
