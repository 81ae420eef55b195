//! A token for each device.

use serde_json::json;
use tercet_model::ErrorKind::{PermissionDenied, PublisherRevoked};

use super::caller::Caller;
use super::*;

#[tokio::test]
async fn a_device_sends_only_as_itself_and_is_revoked_alone() {
    let cluster = one_node().await;
    run(&cluster, "hub create orders --partitions 4").await;
    let policy = run_json(&cluster, "policy create tills --on orders --rights send").await;
    let token = async |name: &str| {
        let words = format!("token --hub orders --publisher '{name}'");
        tercet(&words).at(policy["connection_string"].as_str().unwrap()).succeeds().await
    };
    let (stolen, other) = (token("Till 7").await, token("till-8").await);
    let as_key =
        |key: &str| format!(r#"Hubs/Produce hub: "orders" batch {{ events {{ key: "{key}" }} }}"#);

    let connection = format!("{};SharedAccessSignature={other}", cluster.connection_string());
    tercet("produce orders --key till-8").at(&connection).succeeds_on("tea\n").await;
    let [stolen, other] = [stolen, other].map(|token| Caller::with_token(cluster.node(1), &token));
    stolen.call(&as_key("Till 7")).await.unwrap();
    assert_refused(
        stolen.call(&as_key("till-8")).await,
        PermissionDenied,
        "only events with that key",
    );

    run(&cluster, "publisher revoke orders 'till 7'").await;
    assert_refused(stolen.call(&as_key("Till 7")).await, PublisherRevoked, "Till 7");
    other.call(&as_key("till-8")).await.unwrap();
    assert_eq!(columns(&cluster, "publisher list orders", &["name"]).await, json!([["till 7"]]));
    assert!(has_refused(cluster.node(1), "has been revoked"));

    run(&cluster, "publisher restore orders 'TILL 7'").await;
    stolen.call(&as_key("Till 7")).await.unwrap();
    assert_eq!(run(&cluster, "consume orders").await.lines().count(), 4);
    assert_fails(&cluster, "publisher revoke orders a/b", "without `/`").await;
}
