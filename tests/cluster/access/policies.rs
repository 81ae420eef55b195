//! Policies and the root key over their lives.

use std::time::SystemTime;

use rustix::process::Signal;
use serde_json::json;
use tercet_client::Client;
use tercet_model::ErrorKind::{PermissionDenied, Unauthenticated};
use tercet_model::{AccessKey, Credential, ROOT_KEY_NAME, Timestamp};
use tercet_tests::{wait_for, wait_until};

use super::caller::Caller;
use super::*;

const RECEIVE_JOBS: &str =
    r#"Messaging/Receive open { source { path { name: "jobs" } } } credit: 1"#;
const ENTITIES: &str = r#"
hubs = [{ name = "orders", partitions = 1, groups = ["audit"] }]
queues = [{ name = "jobs" }]
topics = [{ name = "news", subscriptions = [{ name = "eu" }] }]
"#;

#[tokio::test]
async fn whatever_takes_a_right_away_ends_the_streams_on_every_node() {
    let cluster = three_nodes().await;
    run_on(&cluster, "apply -", ENTITIES).await;
    let open = async |key: &AccessKey| {
        let [second, third] = [2, 3].map(|id| Caller::with_key(cluster.node(id), key, ""));
        [second.open(FOLLOW_ORDERS).await.unwrap(), third.open(RECEIVE_JOBS).await.unwrap()]
    };

    let policy = run_json(&cluster, "policy create app --rights listen").await;
    let [primary, secondary] = ["primary_key", "secondary_key"].map(|it| key_of(&policy, it));
    let (of_primary, of_secondary) = (open(&primary).await, open(&secondary).await);
    assert_fails(&cluster, "policy rotate app --key primary", "--yes").await;
    let rotated = run_json(&cluster, "policy rotate app --key primary --yes").await;
    assert_eq!(key_of(&rotated, "secondary_key"), secondary);
    for stream in of_primary {
        assert_refused(stream.end().await, Unauthenticated, "its key replaced");
    }

    // The streams of the other key have lasted until now.
    run(&cluster, "policy update app --rights send").await;
    for stream in of_secondary {
        assert_refused(stream.end().await, PermissionDenied, "lacks the right to listen");
    }

    let streams = open(&new_key(&cluster, "brief --rights manage").await).await;
    run(&cluster, "policy delete brief --yes").await;
    for stream in streams {
        assert_refused(stream.end().await, Unauthenticated, "has been deleted");
    }

    let mut lifetime = SECOND;
    let streams = wait_for("streams that open before their token expires", async || {
        lifetime *= 2;
        let expiry = Timestamp::from(SystemTime::now()) + lifetime;
        let caller = Caller::with_token(cluster.node(1), &cluster.key().token("sb://any/", expiry));
        Some([caller.open(FOLLOW_ORDERS).await.ok()?, caller.open(RECEIVE_JOBS).await.ok()?])
    });
    for stream in streams.await {
        assert_refused(stream.end().await, Unauthenticated, "expired");
    }
}

#[tokio::test]
async fn each_command_works_with_the_least_right_on_one_entity() {
    let cluster = one_node().await;
    run_on(&cluster, "apply -", ENTITIES).await;
    let connection = async |right: &str, entity: &str| {
        let words = format!("policy create {right} --rights {right} --on {entity}");
        run_json(&cluster, &words).await["connection_string"].as_str().unwrap().to_owned()
    };
    for (entity, write, read) in [
        ("orders", "produce orders", "consume orders --group audit"),
        ("jobs", "send jobs", "receive jobs --count 1 --wait 1m"),
        ("news", "send news", "receive news/eu --count 1 --wait 1m"),
    ] {
        let (sender, listener) =
            (connection("send", entity).await, connection("listen", entity).await);
        tercet(write).at(&sender).succeeds_on("tea\n").await;
        assert_mentions(&tercet(read).at(&sender).fails().await, "lacks the right to listen");
        assert_eq!(tercet(read).at(&listener).succeeds().await, "tea\n");
        if entity == "news" {
            tercet("rule create news/eu big --filter 'n > 9'").at(&listener).succeeds().await;
            tercet("rule delete news/eu big --yes").at(&listener).succeeds().await;
        }
    }

    let token = run(&cluster, "token --subscription news/eu").await;
    let connection = format!("{};SharedAccessSignature={token}", cluster.connection_string());
    run_on(&cluster, "send news", "cake\n").await;
    assert_eq!(
        tercet("receive news/eu --count 1 --wait 1m").at(&connection).succeeds().await,
        "cake\n"
    );
    assert_mentions(&tercet("peek jobs").at(&connection).fails().await, "covers only");

    let watcher = Credential::Key(new_key(&cluster, "watcher --rights monitor").await);
    let watcher = connection_with(&cluster, watcher);
    for words in ["status", "hub list", "hub show orders", "group show orders", "queue show jobs"] {
        tercet(words).at(&watcher).succeeds().await;
    }
    assert_mentions(&tercet("policy show watcher").at(&watcher).fails().await, "right to manage");

    // The client opens a stream again when its token lapses, but not for ever.
    let reader = Credential::Key(new_key(&cluster, "reader --rights listen").await);
    let mut reader =
        tercet("consume orders --follow").at(connection_with(&cluster, reader)).spawn();
    tokio::io::AsyncReadExt::read_u8(reader.stdout.as_mut().unwrap()).await.unwrap();
    run(&cluster, "policy delete reader --yes").await;
    assert_mentions(&String::from_utf8(finish(reader).await.stderr).unwrap(), "not signed with");
}

#[tokio::test]
async fn a_policy_has_a_string_with_one_endpoint_for_azures_sdks() {
    let cluster = one_node().await;
    let endpoint = format!("Endpoint=sb://{};", cluster.node(1).address());
    let both = format!("{endpoint}{}", cluster.connection_string());
    let policy = tercet("policy create app --rights send --json").at(both).succeeds().await;
    let policy: serde_json::Value = policy.parse().unwrap();
    assert_mentions(policy["connection_string"].as_str().unwrap(), ",sb://");
    assert_mentions(policy["azure_connection_string"].as_str().unwrap(), &endpoint);
}

#[tokio::test]
async fn a_policy_survives_a_restart_and_a_backup_but_not_its_entity() {
    let cluster = one_node().await;
    let mut owned = Vec::new();
    // No queue can be named `eu-`, which the last name starts with.
    for (noun, name) in [("hub", "orders"), ("topic", "news"), ("queue", "eu-/jobs")] {
        run(&cluster, &format!("{noun} create {name}")).await;
        owned.push((
            noun,
            name,
            new_key(&cluster, &format!("app --on {name} --rights send")).await,
        ));
    }
    run(&cluster, "publisher revoke orders stolen").await;
    for (words, cause) in [
        ("APP --on orders --rights send", "already exists"),
        ("app --on nothing --rights send", "no hub, queue or topic named nothing"),
        ("RootManageSharedAccessKey --rights send", "cluster.key"),
    ] {
        assert_fails(&cluster, &format!("policy create {words}"), cause).await;
    }
    let before = run(&cluster, "export --with-keys").await;

    cluster.kill_all();
    cluster.restart_all().await;
    assert_eq!(run(&cluster, "export --with-keys").await, before);
    let place = crate::backup::back_up(&cluster, "backup").await;
    let cluster = crate::backup::restored(&place, one_node().await).await;
    assert_eq!(run(&cluster, "export --with-keys").await, before);

    for (noun, name, key) in owned {
        let holder = Caller::with_key(cluster.node(1), &key, name);
        holder.call("Cluster/GetTopology").await.unwrap();
        run(&cluster, &format!("{noun} delete {name} --yes")).await;
        run(&cluster, &format!("{noun} create {name}")).await;
        assert_refused(holder.call("Cluster/GetTopology").await, Unauthenticated, "not signed");
    }
    assert_eq!(columns(&cluster, "policy list", &["name"]).await, json!([]));
    assert_eq!(columns(&cluster, "publisher list orders", &["name"]).await, json!([]));
}

#[tokio::test]
async fn the_root_key_is_replaced_node_by_node() {
    let cluster = three_nodes().await;
    let (old, new) = (cluster.key().secret().expose(), "the-new-key-of-this-cluster");
    for (key, secondary) in [(old, Some(new)), (new, Some(old)), (new, None)] {
        // Each node takes this one before and after its restart.
        let of_clients = Credential::Key(AccessKey::new(ROOT_KEY_NAME, key));
        let client = connection_with(&cluster, of_clients).to_string();
        let client = Client::connect(&client).await.unwrap();
        for node in cluster.nodes() {
            node.edit_config(|config| {
                let section = config["cluster"].as_table_mut().unwrap();
                section.retain(|name, _| name != "secondary_key");
                section.extend(secondary.map(|it| ("secondary_key".to_owned(), it.into())));
                section["key"] = key.into();
            });
            node.stop_with(Signal::TERM);
            node.restart();
            wait_until("a healthy cluster", async || client.status().await.unwrap().healthy).await;
        }
    }
    for node in cluster.nodes() {
        let holder = Caller::with_key(node, cluster.key(), "");
        assert_refused(holder.call(LIST_HUBS).await, Unauthenticated, "not signed");
        assert!(!has_refused(node, "the nodes differ"));
    }
}
