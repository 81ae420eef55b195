//! Which connections a node takes, and for how long.

use std::net::Ipv4Addr;

use base64::prelude::{BASE64_STANDARD, Engine};
use tercet_tests::{in_time, wait_until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::caller::Caller;
use super::*;

const PROXY: &str = "127.0.0.2";
const DENIED: &str = "127.0.0.3";
const UNLISTED: &str = "127.0.0.9";
/// Only ever named in a header.
const FAR_AWAY: &str = "192.0.2.1";
const HEALTH: &str = "GET /healthz HTTP/1.0\r\n\r\n";

/// `request` after a header of the PROXY protocol's second version.
fn passed_on(client: &str, request: &str) -> Vec<u8> {
    let client = client.parse::<Ipv4Addr>().unwrap().octets();
    let start = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c";
    [start, &client[..], &[127, 0, 0, 1, 0, 7, 0, 80], request.as_bytes()].concat()
}

#[tokio::test]
async fn address_rules_go_by_the_client_that_a_trusted_proxy_names() {
    let clients = toml::toml! {
        allow = ["127.0.0.0/29", "192.0.2.0/24"]
        deny = [DENIED]
        proxies = [PROXY]
    };
    let cluster = one_node().await;
    let cluster =
        cluster.reconfigured(|it| _ = it.insert("clients".into(), clients.clone().into())).await;
    let node = cluster.node(1);
    for (source, request, is_answered) in [
        ("127.0.0.4", HEALTH.into(), true),
        (DENIED, HEALTH.into(), false),
        (UNLISTED, HEALTH.into(), false),
        (PROXY, HEALTH.into(), true),
        (PROXY, passed_on("127.0.0.4", HEALTH), true),
        (PROXY, passed_on(DENIED, HEALTH), false),
        (PROXY, passed_on(FAR_AWAY, HEALTH), false),
        ("127.0.0.5", passed_on("127.0.0.4", HEALTH), false),
        (DENIED, passed_on("127.0.0.4", HEALTH), false),
    ] {
        for port in [node.address(), node.console()] {
            let reply = http_from(source, port, &request).await;
            assert_eq!(reply.is_some(), is_answered, "{source} to {port}: {request:?}");
        }
    }
    let refusals = audit_log(node).into_iter().map(|it| format!("{} {}", it["from"], it["why"]));
    let refusals = String::from_iter(refusals);
    assert_mentions(&refusals, r#""127.0.0.3:7" "the address is not allowed""#);
    assert_mentions(&refusals, r#""192.0.2.1:7" "the connection does not use TLS""#);

    // Plain text from afar can be allowed, but metrics are still not for anyone there.
    let cluster =
        cluster.reconfigured(|it| _ = it.insert("allow_plain_text".into(), true.into())).await;
    let status = async |key: Option<AccessKey>| {
        let basic = |key: AccessKey| {
            BASE64_STANDARD.encode(format!("{}:{}", key.name(), key.secret().expose()))
        };
        let header =
            key.map(|key| format!("Authorization: Basic {}\r\n", basic(key))).unwrap_or_default();
        let request = passed_on(FAR_AWAY, &format!("GET /metrics HTTP/1.0\r\n{header}\r\n"));
        http_from(PROXY, cluster.node(1).console(), &request).await.unwrap().0
    };
    assert_eq!(status(None).await, 401);
    assert_eq!(status(Some(new_key(&cluster, "prometheus --rights monitor").await)).await, 200);
    assert_eq!(status(Some(AccessKey::new("prometheus", "a-guess-at-its-key"))).await, 401);
    assert_eq!(status(Some(new_key(&cluster, "app --rights send,listen").await)).await, 403);
}

#[tokio::test]
async fn strangers_fill_a_node_only_up_to_its_limit_and_only_for_a_while() {
    const LIMIT: usize = 12;
    let limited = |config: &mut toml::Table| {
        config.insert("clients".into(), toml::toml! { max_connections = 12 }.into());
    };
    let cluster = one_node().await.reconfigured(limited).await;
    let node = cluster.node(1);
    run(&cluster, "hub create orders --partitions 1").await;
    let mut known = Caller::with_key(node, cluster.key(), "").open(FOLLOW_ORDERS).await.unwrap();
    known.next().await.unwrap();

    let mut strangers = Vec::new();
    let starts = ["", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "GET / HTTP/1.1\r\n", "\x16\x03"];
    for start in starts.iter().cycle().take(2 * LIMIT) {
        let mut stranger = TcpStream::connect(node.address()).await.unwrap();
        _ = stranger.write_all(start.as_bytes()).await;
        strangers.push(stranger);
    }
    wait_until("a refusal", async || has_refused(node, "12 connections, which is the limit")).await;
    assert_eq!(http_get(node.console(), "/healthz", "").await.unwrap().0, 200);

    for mut stranger in strangers {
        _ = in_time("the node to hang up", stranger.read_to_end(&mut Vec::new())).await;
    }
    run_on(&cluster, "produce orders", "tea\n").await;
    known.next().await.unwrap();
}
