//! What a node tells those who watch it: metrics, its health, logs and traces.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use bytes::Bytes;
use memchr::memmem;
use rustix::process::Signal;
use serde_json::Value as Json;
use tercet_client::{EventSchema, Field, Message, Rule, Settings, Webhook};
use tercet_tests::{Node, wait_for, wait_until};

use crate::support::*;

/// By name and labels, without the prefix `tercet_` and without quotes.
type Series = BTreeMap<String, f64>;

async fn scrape(node: &Node) -> Series {
    let (status, text) = http_get(node.console(), "/metrics", "Host: localhost").await.unwrap();
    assert_eq!(status, 200, "{text}");
    let read = |line: &str| {
        let (name, value) = line.strip_prefix("tercet_").expect(line).rsplit_once(' ').unwrap();
        (name.replace('"', ""), value.parse().unwrap())
    };
    text.lines().filter(|line| !line.starts_with('#')).map(read).collect()
}

/// A scrape in which every entity is seen and these series have these values.
async fn scrape_with(node: &Node, values: &[(&str, f64)]) -> Series {
    let mut shown = String::new();
    wait_for("the expected metrics", async || {
        let series = scrape(node).await;
        let expected = values.iter().chain(&[("metrics_complete", 1.0)]);
        let wrong = expected.filter(|(name, value)| series.get(*name) != Some(value));
        let wrong = String::from_iter(
            wrong.map(|(name, _)| format!("{name} is {:?}\n", series.get(*name))),
        );
        if wrong != shown {
            eprint!("{wrong}");
        }
        shown = wrong;
        shown.is_empty().then_some(series)
    })
    .await
}

#[tokio::test]
async fn metrics_tell_what_has_passed_and_what_waits() {
    let cluster = one_node().await;
    let node = cluster.node(1);
    run(&cluster, "hub create orders --partitions 2 --capture archive --capture-interval 24h")
        .await;
    run_on(&cluster, "produce orders --partition 0", "a\nb\nc\nd\ne\n").await;
    run(&cluster, "group create orders audit").await;
    run(&cluster, "group reset orders audit --partition 0 --to 2 --yes").await;
    let client = connect(&cluster).await;
    let jobs = TestQueue::create(&client, "jobs", patient()).await;
    jobs.fill(0..6).await;
    let taken = jobs.take(3).await;
    taken[0].complete().await.unwrap();
    taken[1].dead_letter("bad", "").await.unwrap();
    run_on(&cluster, "send jobs --delay 1h", "later\n").await;
    assert_fails(&cluster, "hub create orders", "already exists").await;
    let no_consent = MockServer::start(|_| Router::new()).await;
    run(&cluster, "topic create news").await;
    run(&cluster, &format!("subscription create news/hook --webhook {}", no_consent.url)).await;

    let series = scrape_with(
        node,
        &[
            ("messages_in_total{entity=orders}", 5.0),
            ("messages_in_total{entity=jobs}", 7.0),
            ("messages_out_total{entity=jobs}", 3.0),
            ("request_duration_seconds_count{operation=create_entity}", 3.0),
            ("request_failures_total{operation=create_hub,kind=ALREADY_EXISTS}", 1.0),
            ("hub_events{hub=orders}", 5.0),
            ("group_lag_events{hub=orders,group=audit}", 3.0),
            ("capture_lag_events{hub=orders}", 5.0),
            ("capture_stuck{hub=orders}", 0.0),
            ("queue_depth{entity=jobs,kind=queue,state=active}", 3.0),
            ("queue_depth{entity=jobs,kind=queue,state=locked}", 1.0),
            ("queue_depth{entity=jobs,kind=queue,state=scheduled}", 1.0),
            ("queue_dead_letters{entity=jobs,kind=queue}", 1.0),
            ("webhook_stuck{entity=news/hook,kind=subscription}", 1.0),
            ("replica_leader{shard=0}", 1.0),
            ("replica_current{shard=1}", 1.0),
            ("replica_damaged{shard=1}", 0.0),
            ("nodes_in_contact", 1.0),
            ("disk_full", 0.0),
            ("ready", 1.0),
        ],
    );
    let series = series.await;
    for age in [
        "queue_oldest_message_age_seconds{entity=jobs,kind=queue}",
        "group_lag_seconds{hub=orders,group=audit}",
        "capture_lag_seconds{hub=orders}",
    ] {
        assert!(series[age] > 0.0 && series[age] < 3600.0, "{age} is {}", series[age]);
    }
    for name in [
        "bytes_in_total{entity=orders}",
        "request_duration_seconds_sum{operation=produce}",
        "replica_disk_bytes{shard=1}",
        "disk_free_bytes",
        "connections{gate=clients}",
        "certificate_expiry_timestamp_seconds{gate=clients}",
    ] {
        assert!(series[name] > 0.0, "{name}");
    }
    // As a browser asks that a web page has led to this machine, and as proxies on it do.
    for header in ["Host: page.invalid", "Host: 192.0.2.1", "X-Forwarded-For: 192.0.2.1"] {
        assert_eq!(http_get(node.console(), "/metrics", header).await.unwrap().0, 401, "{header}");
    }

    // Only the thousand fullest have series.
    for hundred in 0..10 {
        let queues = (0..100).map(|n| format!("[[queues]]\nname = 'empty-{hundred}-{n}'\n"));
        run_on(&cluster, "apply -", &String::from_iter(queues)).await;
    }
    let series = scrape_with(node, &[("entities", 1003.0)]).await;
    assert_eq!(series.keys().filter(|name| name.starts_with("queue_dead_letters{")).count(), 1000);
    assert_eq!(series["queue_dead_letters{entity=jobs,kind=queue}"], 1.0);
}

#[tokio::test]
async fn requests_to_webhooks_are_counted_by_their_outcome() {
    let answer = async |body: Bytes| {
        let is_bad = memmem::find(&body, b"poison").is_some();
        let status = if is_bad { StatusCode::BAD_REQUEST } else { StatusCode::OK };
        (status, [("webhook-allowed-origin", "*")])
    };
    let endpoint = MockServer::start(|_| Router::new().fallback(answer)).await;
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    client.create_topic("news", Settings::default()).await.unwrap();
    let webhook = Webhook { schema: EventSchema::CloudEvents, ..Webhook::new(&endpoint.url) };
    let settings = Settings { webhook: Some(webhook.into()), ..Settings::default() };
    client.create_subscription("news", "hook", settings, Rule::default()).await.unwrap();

    let event = |id: &str| Message::new("event").with(Field::MessageId, id.to_owned());
    send_all(&client, "news", ["one", "two", "poison"].map(event)).await;
    let expected = [
        ("request_duration_seconds_count{operation=webhook}", 2.0),
        ("request_failures_total{operation=webhook,kind=UNAVAILABLE}", 1.0),
    ];
    scrape_with(cluster.node(1), &expected).await;
}

#[tokio::test]
async fn a_node_that_is_cut_off_is_alive_but_not_ready() {
    let cluster = three_nodes().await;
    let node = cluster.node(1);
    let status = async |path| http_get(node.console(), path, "").await.unwrap().0;
    wait_until("a ready node", async || status("/readyz").await == 200).await;

    cluster.others(node).into_iter().for_each(Node::kill);
    wait_until("a node that is not ready", async || status("/readyz").await == 503).await;
    assert_eq!(status("/healthz").await, 200);
    scrape_with(
        node,
        &[("nodes", 3.0), ("nodes_in_contact", 1.0), ("replica_leader{shard=0}", 0.0)],
    )
    .await;

    cluster.node(2).restart();
    wait_until("a ready node", async || status("/readyz?caught-up").await == 200).await;
}

#[tokio::test]
async fn traffic_is_traced_but_not_logged() {
    const TRACE: u128 = 0x4bf9_2f35_77b3_4da6_a3ce_929d_0e0e_4736;
    const UNSAMPLED: u128 = 0x1111_2f35_77b3_4da6_a3ce_929d_0e0e_1111;
    let exported = Arc::new(Mutex::new(Vec::new()));
    let collector = MockServer::start(|_| {
        let exported = Arc::clone(&exported);
        Router::new().route(
            "/v1/traces",
            post(async move |body: Bytes| exported.lock().unwrap().extend(body)),
        )
    });
    let collector = collector.await;
    let url = collector.url.as_str();
    let logging = toml::toml! {
        format = "json"
        traces = url
    };
    let cluster = one_node().await;
    let text_logs = cluster.node(1).log().len();
    let cluster = cluster.reconfigured(|it| it["logging"] = logging.clone().into()).await;
    run(&cluster, "hub create orders --partitions 1").await;
    run(&cluster, "queue create jobs").await;

    let parent = |trace: u128, span: u64, flags| format!("00-{trace:032x}-{span:016x}-{flags}");
    let event = serde_json::json!({"body": "tea", "properties": {"traceparent": parent(TRACE, 0xa1, "01")}});
    run_on(&cluster, "produce orders --json", &event.to_string()).await;
    for property in [
        format!("Diagnostic-Id={}", parent(TRACE, 0xb2, "01")),
        format!("traceparent={}", parent(UNSAMPLED, 0xc3, "00")),
        "traceparent=nonsense".to_owned(),
    ] {
        run_on(&cluster, &format!("send jobs --property {property}"), "cake\n").await;
    }
    run(&cluster, "receive jobs --count 3 --wait 1m").await;
    run(&cluster, "consume orders").await;

    let has = |part: &[u8]| memmem::find(&exported.lock().unwrap(), part).is_some();
    wait_until("the last span", async || has(b"deliver orders")).await;
    for (span, name) in [
        (0xa1_u64, "store orders"),
        (0xa1, "deliver orders"),
        (0xb2, "store jobs"),
        (0xb2, "deliver jobs"),
    ] {
        // OTLP's fields `parent_span_id` and `name`, which follow each other.
        assert!(
            has(&[&[0x22, 8][..], &span.to_be_bytes(), &[0x2a, name.len() as u8], name.as_bytes()]
                .concat()),
            "{name}"
        );
    }
    assert!(has(&TRACE.to_be_bytes()) && !has(&UNSAMPLED.to_be_bytes()));

    cluster.node(1).stop_with(Signal::TERM);
    let log = cluster.node(1).log();
    let records = log[text_logs..].lines().skip_while(|line| !line.starts_with('{'));
    let records = Vec::from_iter(records.map(|line| line.parse::<Json>().expect(line)));
    assert!(records.iter().any(|it| it["message"] == "listening" && it["level"] == "INFO"));
    // Without a file of their own, audit records are among the others.
    let of_entities = records
        .iter()
        .filter(|it| ["orders", "jobs"].iter().any(|name| it.to_string().contains(name)));
    let operations =
        std::collections::BTreeSet::from_iter(of_entities.map(|it| it["operation"].as_str()));
    assert_eq!(operations, [Some("create_entity"), Some("create_hub")].into(), "{log}");
    assert!(records.iter().all(|it| it["level"] != "ERROR"), "{log}");
}
