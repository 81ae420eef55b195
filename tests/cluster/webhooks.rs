//! Webhooks through a failover, and the addresses that they may reach. Every endpoint is a mock on
//! loopback. `test_webhooks.py` has the rest.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::Router;
use axum::http::{Method, StatusCode};
use bytes::Bytes;
use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value as Json;
use tercet_client::{
    AccessKey, Client, ConnectionString, EventSchema, Field, Listing, Message, Result, Rule,
    SYSTEM_TOPIC, Settings, Webhook, WebhookState,
};
use tercet_tests::{in_time, wait_for};
use tokio::sync::watch;

use crate::support::*;

const EVENTS: usize = 300;

/// What an endpoint has seen.
struct Seen {
    requests: usize,
    /// The ids of the events that it has acknowledged.
    taken: BTreeSet<String>,
    luck: StdRng,
}

/// It consents, and then fails one request in three.
async fn flaky_endpoint() -> (MockServer, watch::Receiver<Seen>) {
    let (seen, watcher) = watch::channel(Seen {
        requests: 0,
        taken: BTreeSet::new(),
        luck: StdRng::seed_from_u64(9),
    });
    let answer = async move |method: Method, body: Bytes| {
        let mut status = StatusCode::OK;
        seen.send_modify(|seen| {
            seen.requests += 1;
            if method == Method::POST && seen.luck.random_ratio(1, 3) {
                status = StatusCode::INTERNAL_SERVER_ERROR;
            } else if let Ok(Json::Array(events)) = serde_json::from_slice(&body) {
                seen.taken.extend(events.iter().map(|it| it["id"].as_str().unwrap().to_owned()));
            }
        });
        (status, [("webhook-allowed-origin", "*")])
    };
    (MockServer::start(|_| Router::new().fallback(answer)).await, watcher)
}

async fn subscribe(client: &Client, name: &str, url: &str) -> Result<()> {
    let webhook = Webhook {
        schema: EventSchema::CloudEvents,
        max_events: 2,
        retry_delays: vec![Duration::from_millis(50)],
        max_attempts: u32::MAX,
        ..Webhook::new(url)
    };
    let settings = Settings { webhook: Some(webhook.into()), ..Settings::default() };
    client.create_subscription("news", name, settings, Rule::default()).await.map(drop)
}

/// Waits for the first event of this kind, and returns its subject.
async fn subject_of(events: &TestQueue, kind: &str) -> String {
    let read = |it: &tercet_client::StoredMessage| {
        serde_json::from_slice::<Json>(&it.message.body).unwrap()
    };
    let event = wait_for(kind, async || {
        events.contents().await.iter().map(read).find(|it| it["type"] == kind)
    });
    event.await["subject"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_flaky_endpoint_gets_every_event_though_its_pusher_is_killed_and_the_zone_is_announced() {
    let (cluster, (endpoint, mut seen)) = (three_nodes().await, flaky_endpoint().await);
    let client = connect(&cluster).await;
    let zones =
        TestQueue::subscribe(&client, (SYSTEM_TOPIC, "all"), patient(), Rule::default()).await;
    let topic = client.create_topic("news", Settings::default()).await.unwrap();
    subscribe(&client, "hook", &endpoint.url).await.unwrap();
    let pusher = cluster.leader_of(topic.shard_of(0).0).await;

    let events = (0..EVENTS).map(|id| Message::new("event").with(Field::MessageId, id.to_string()));
    let events = Vec::from_iter(events);
    let (early, late) = events.split_at(EVENTS * 2 / 3);
    send_all(&client, "news", early.to_vec()).await;
    drop(in_time("some events", seen.wait_for(|seen| seen.taken.len() >= EVENTS / 10)).await);
    pusher.kill();
    send_all(&client, "news", late.to_vec()).await;

    drop(in_time("every event", seen.wait_for(|seen| seen.taken.len() == EVENTS)).await);
    let is_done = |it: &tercet_client::Counts| it.active + it.locked + it.delayed == 0;
    let counts = wait_for("an empty subscription", async || {
        client.counts(("news", "hook")).await.ok().filter(is_done)
    });
    assert_eq!(counts.await.dead_letters, 0);

    assert_eq!(subject_of(&zones, "Tercet.ZoneLost").await, pusher.zone());
    cluster.restart_all().await;
    assert_eq!(subject_of(&zones, "Tercet.ZoneBack").await, pusher.zone());
}

#[tokio::test]
async fn an_address_that_the_configuration_does_not_list_gets_no_request_under_any_name() {
    let allow_another =
        |config: &mut toml::Table| config["webhooks"]["allow"] = vec!["127.0.0.2"].into();
    let (cluster, (endpoint, seen)) =
        (one_node().await.reconfigured(allow_another).await, flaky_endpoint().await);
    let client = connect(&cluster).await;
    client.create_topic("news", Settings::default()).await.unwrap();

    for (scheme, url) in
        [("http", endpoint.url.clone()), ("https", endpoint.url.replace("http", "https"))]
    {
        assert_mentions(
            subscribe(&client, scheme, &url).await.unwrap_err().message(),
            "webhooks.allow",
        );

        subscribe(&client, scheme, &url.replace("127.0.0.1", "localhost")).await.unwrap();
        let failed = async || {
            client
                .counts(("news", scheme))
                .await
                .unwrap()
                .webhook
                .filter(|it| it.last_error.is_some())
        };
        let health = wait_for("a failed handshake", failed).await;
        assert_eq!(health.state, WebhookState::Validating);
        assert_mentions(&health.last_error.unwrap(), "webhooks.allow");
    }
    assert_eq!(seen.borrow().requests, 0);
}

#[tokio::test]
async fn a_paused_node_calls_nobody_and_keeps_the_events() {
    let pause = |is_paused: bool| {
        move |config: &mut toml::Table| {
            config["webhooks"].as_table_mut().unwrap().insert("paused".into(), is_paused.into());
        }
    };
    let (cluster, (endpoint, mut seen)) =
        (one_node().await.reconfigured(pause(true)).await, flaky_endpoint().await);
    let client = connect(&cluster).await;
    client.create_topic("news", Settings::default()).await.unwrap();
    subscribe(&client, "hook", &endpoint.url).await.unwrap();
    run(&cluster, "queue create copies").await;
    run(&cluster, "subscription create news/copy --forward-to copies").await;
    send_all(&client, "news", vec![Message::new("event")]).await;
    // The node has done its other tasks.
    assert_eq!(run(&cluster, "receive copies --count 1 --follow").await, "event\n");
    assert_eq!(seen.borrow().requests, 0);

    cluster.kill_all();
    cluster.node(1).edit_config(pause(false));
    cluster.restart_all().await;
    drop(in_time("the event", seen.wait_for(|seen| seen.taken.len() == 1)).await);
}

#[tokio::test]
async fn only_the_right_to_manage_reads_the_url_and_the_headers_back() {
    let (cluster, (endpoint, _seen)) = (one_node().await, flaky_endpoint().await);
    run(&cluster, "topic create news").await;
    let webhook = format!("--webhook {}/secret --webhook-header Key=secret", endpoint.url);
    run(&cluster, &format!("subscription create news/hook {webhook}")).await;

    for (rights, sees_secrets) in [("send,listen,monitor", false), ("manage", true)] {
        let name = format!("sees-{sees_secrets}");
        let policy = run_json(&cluster, &format!("policy create {name} --rights {rights}")).await;
        let key = AccessKey::new(name, policy["primary_key"].as_str().unwrap());
        let connection = ConnectionString {
            plain_text: true,
            ..ConnectionString::new(vec![cluster.node(1).address().into()], key)
        };
        let client = Client::connect(&connection.to_string()).await.unwrap();
        let listing = || Listing::Subscriptions("news".into());
        for entity in [
            client.entity(("news", "hook")).await.unwrap(),
            client.entity_with_counts(("news", "hook")).await.unwrap().0,
            client.entities(listing()).try_next().await.unwrap().unwrap(),
            client.entities_with_counts(listing()).try_next().await.unwrap().unwrap().0,
        ] {
            let Webhook { url, headers, is_redacted, .. } = *entity.settings.webhook.unwrap();
            let seen = (url.contains("secret"), headers["Key"] == "secret", !is_redacted);
            assert_eq!(seen, (sees_secrets, sees_secrets, sees_secrets), "{rights}");
        }
    }
}
