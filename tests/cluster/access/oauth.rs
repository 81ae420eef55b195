//! Bearer tokens of an issuer on this machine.

use std::fs;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::get;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::json;
use tercet_model::ErrorKind::{PermissionDenied, Unauthenticated};
use tercet_tests::wait_until;

use super::caller::Caller;
use super::*;

const PRODUCE: &str = r#"Hubs/Produce hub: "orders" batch { events {} }"#;

struct Signer {
    id: &'static str,
    algorithm: Algorithm,
    key: EncodingKey,
}

impl Signer {
    /// Its key was made for these stories, since making one takes long.
    fn rsa(id: &'static str) -> Self {
        let key = EncodingKey::from_rsa_der(include_bytes!("issuer-rsa.der"));
        Self { id, algorithm: Algorithm::RS256, key }
    }

    fn elliptic(id: &'static str) -> Self {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let key = EncodingKey::from_ec_der(&key.serialize_der());
        Self { id, algorithm: Algorithm::ES256, key }
    }

    fn symmetric(id: &'static str, secret: &[u8]) -> Self {
        Self { id, algorithm: Algorithm::HS256, key: EncodingKey::from_secret(secret).unwrap() }
    }

    fn sign(&self, claims: &Json) -> String {
        let header = Header { kid: Some(self.id.to_owned()), ..Header::new(self.algorithm) };
        jsonwebtoken::encode(&header, claims, &self.key).unwrap()
    }
}

fn key_set(signers: &[&Signer]) -> String {
    let listed = |it: &&Signer| {
        let mut jwk = Jwk::from_encoding_key(&it.key, it.algorithm).unwrap();
        jwk.common.key_id = Some(it.id.to_owned());
        jwk
    };
    json!({"keys": Vec::from_iter(signers.iter().map(listed))}).to_string()
}

/// An administrator's, but for the `changes`. A null removes a claim.
fn claims(issuer: &str, changes: &Json) -> Json {
    let expiry = get_current_timestamp() + 3600;
    let mut claims =
        json!({"iss": issuer, "aud": "tercet", "sub": "ada", "exp": expiry, "roles": ["admin"]});
    let all = claims.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    claims
}

async fn trusting(cluster: Cluster, issuer: &str, keys: Option<&str>) -> Cluster {
    let mut oauth = toml::toml! {
        issuer = issuer
        audiences = ["tercet"]
        grants = [
            { value = "admin", rights = ["manage"] },
            { claim = "scope", value = "orders.write", rights = ["send"], on = "orders" },
            { claim = "realm.roles", value = "reader", rights = ["listen"] },
        ]
    };
    oauth.extend(keys.map(|file| ("keys".to_owned(), file.into())));
    let cluster =
        cluster.reconfigured(|it| _ = it.insert("oauth".into(), oauth.clone().into())).await;
    run(&cluster, "hub create orders --partitions 1").await;
    cluster
}

#[tokio::test]
async fn claims_give_rights_and_a_flawed_token_gives_none() {
    let (cluster, issuer) = (one_node().await, "https://issuer.invalid");
    let (rsa, elliptic) = (Signer::rsa("rsa"), Signer::elliptic("elliptic"));
    let symmetric = Signer::symmetric("shared", &[7; 32]);
    let keys = key_set(&[&rsa, &elliptic, &symmetric]);
    fs::write(cluster.dir().join("keys.json"), &keys).unwrap();
    let cluster = trusting(cluster, issuer, Some("keys.json")).await;
    let bearing = |token: &str| Caller::with_token(cluster.node(1), &format!("Bearer {token}"));
    let with = |changes: Json| bearing(&elliptic.sign(&claims(issuer, &changes)));

    let admin = claims(issuer, &json!({"aud": ["other", "tercet"]}));
    for signer in [&rsa, &elliptic] {
        bearing(&signer.sign(&admin)).call(LIST_HUBS).await.unwrap();
    }
    let writer = with(json!({"roles": null, "scope": "openid orders.write"}));
    writer.call(PRODUCE).await.unwrap();
    assert_refused(writer.call(FOLLOW_ORDERS).await, PermissionDenied, "subject ada lacks");
    assert_refused(
        writer.call(&PRODUCE.replace("orders", "other")).await,
        PermissionDenied,
        "covers only",
    );
    let both =
        with(json!({"roles": null, "scope": "orders.write", "realm": {"roles": ["reader"]}}));
    both.call(PRODUCE).await.unwrap();
    both.call(FOLLOW_ORDERS).await.unwrap();
    assert_refused(
        with(json!({"roles": ["guest"]})).call(PRODUCE).await,
        PermissionDenied,
        "oauth.grants",
    );

    let now = get_current_timestamp();
    for (changes, cause) in [
        (json!({"iss": "https://other.invalid"}), "another issuer"),
        (json!({"aud": "other"}), "audience"),
        (json!({"exp": now - 600}), "expired"),
        (json!({"nbf": now + 3000}), "not valid yet"),
        (json!({"iss": null}), "lacks the claim iss"),
        (json!({"aud": null}), "lacks the claim aud"),
        (json!({"exp": null}), "lacks the claim exp"),
    ] {
        assert_refused(with(changes).call(LIST_HUBS).await, Unauthenticated, cause);
    }
    let encoded = |json: &Json| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let guest = claims(issuer, &json!({"roles": ["guest"]}));
    for (token, cause) in [
        (
            format!("{}.{}.", encoded(&json!({"alg": "none", "kid": "rsa"})), encoded(&admin)),
            "neither",
        ),
        (Signer::symmetric("rsa", keys.as_bytes()).sign(&admin), "not signed"),
        (symmetric.sign(&admin), "not among the issuer's"),
        (Signer::elliptic("elliptic").sign(&admin), "not signed"),
        (elliptic.sign(&guest).replace(&encoded(&guest), &encoded(&admin)), "not signed"),
    ] {
        assert_refused(bearing(&token).call(LIST_HUBS).await, Unauthenticated, cause);
    }

    // A client follows the file in which another program renews its token.
    let file = cluster.dir().join("token");
    let reader = claims(issuer, &json!({"roles": null, "realm": {"roles": ["reader"]}}));
    fs::write(&file, format!("{}\r\n", elliptic.sign(&reader))).unwrap();
    let connection = connection_with(&cluster, Credential::TokenFile(file.clone())).to_string();
    let client = tercet_client::Client::connect(&connection).await.unwrap();
    assert_refused(client.delete_hub("orders").await, PermissionDenied, "right to manage");
    fs::write(&file, elliptic.sign(&admin)).unwrap();
    wait_until("the new token", async || client.delete_hub("orders").await.is_ok()).await;
    assert_eq!(audit_log(cluster.node(1)).pop().unwrap()["who"], "subject ada");
}

#[tokio::test]
async fn a_node_discovers_the_keys_and_follows_their_rotation() {
    let (old, new) = (Signer::elliptic("old"), Signer::elliptic("new"));
    let keys = Arc::new(Mutex::new(key_set(&[&old])));
    let issuer = MockServer::start(|url| {
        let (keys, document) = (Arc::clone(&keys), json!({"jwks_uri": format!("{url}/keys")}));
        Router::new()
            .route("/.well-known/openid-configuration", get(async move || document.to_string()))
            .route("/keys", get(async move || keys.lock().unwrap().clone()))
    });
    let issuer = issuer.await;
    let cluster = trusting(one_node().await, &issuer.url, None).await;
    let [of_old, of_new] = [&old, &new].map(|signer| {
        Caller::with_token(cluster.node(1), &signer.sign(&claims(&issuer.url, &json!({}))))
    });
    let stream = of_old.open(FOLLOW_ORDERS).await.unwrap();
    assert_refused(of_new.call(LIST_HUBS).await, Unauthenticated, "not among the issuer's");

    *keys.lock().unwrap() = key_set(&[&new]);
    wait_until("the new key", async || of_new.call(LIST_HUBS).await.is_ok()).await;
    assert_refused(of_old.call(LIST_HUBS).await, Unauthenticated, "not among the issuer's");
    // Has the stream checked now, instead of within half a minute.
    new_key(&cluster, "any --rights send").await;
    assert_refused(stream.end().await, Unauthenticated, "withdrawn");
}
