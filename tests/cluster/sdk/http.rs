//! Azure's HTTP APIs.

use crate::support::*;

#[tokio::test]
async fn python_administers_queues_topics_and_rules() {
    pytest("test_administration.py").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn an_older_python_sdk_administers_them_too() {
    pytest("test_administration.py").await.with_older_sdks().pass_on(&one_node().await).await;
}

#[tokio::test]
async fn javascript_administers_queues_topics_and_rules() {
    node_test("administration.test.js").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn both_administer_them_while_nodes_die() {
    let python = pytest("test_administration.py -k async").await;
    for tests in [python, node_test("administration.test.js").await] {
        tests.while_nodes_die_under_http().pass_on(&three_nodes().await).await;
    }
}

#[tokio::test]
async fn plain_http_sends_receives_and_administers_hubs() {
    pytest("test_rest.py").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn sends_puts_and_publishes_are_stored_once_while_leaders_die() {
    pytest("test_http_survival.py").await.pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn python_keeps_blobs_and_checkpoints() {
    pytest("test_blobs.py").await.pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn javascript_keeps_blobs_and_checkpoints() {
    node_test("blobs.test.js").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn an_emulator_takes_the_well_known_storage_account() {
    let emulate = |config: &mut toml::Table| _ = config.insert("emulator".into(), true.into());
    let cluster = one_node().await.reconfigured(emulate).await;
    pytest("test_blob_emulator.py").await.pass_on(&cluster).await;
}

#[tokio::test]
async fn python_uses_storage_queues() {
    pytest("test_storage_queues.py").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn javascript_uses_storage_queues() {
    node_test("storage-queues.test.js").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn python_publishes_and_pulls_events() {
    pytest("test_event_grid.py").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn python_has_events_pushed_to_its_webhooks() {
    let trust_own_authority = |config: &mut toml::Table| {
        config["webhooks"].as_table_mut().unwrap().insert("ca_file".into(), "ca.pem".into());
    };
    let cluster = one_node().await.reconfigured(trust_own_authority).await;
    pytest("test_webhooks.py").await.pass_on(&cluster).await;
}
