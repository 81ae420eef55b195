//! Service Bus's SDKs. Python's spends most of its time asleep, so its files run side by side.

use futures::future::join_all;

use crate::support::*;

const SUBJECTS: [&str; 5] = ["connecting", "entities", "messages", "sessions", "settling"];

/// `client` is `blocking` or `aio`.
async fn python_tests(subject: &str, client: &str) -> SdkTests {
    pytest(&format!("test_service_bus_{subject}.py -k {client}")).await
}

async fn python_passes(choose_release: fn(SdkTests) -> SdkTests) {
    let cluster = &one_node().await;
    let runs = SUBJECTS.into_iter().flat_map(|it| [(it, "blocking"), (it, "aio")]);
    join_all(runs.map(|(subject, client)| async move {
        choose_release(python_tests(subject, client).await).pass_on(cluster).await;
    }))
    .await;
}

#[tokio::test]
async fn python_uses_queues_topics_and_sessions() {
    python_passes(|newest| newest).await;
}

#[tokio::test]
async fn an_older_python_sdk_uses_them_too() {
    python_passes(SdkTests::with_older_sdks).await;
}

#[tokio::test]
async fn javascript_uses_queues_topics_sessions_and_rules() {
    node_test("service-bus.test.js").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn what_only_other_sdks_ask_for_is_answered() {
    pytest("test_service_bus_wire.py").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn python_does_the_same_while_nodes_die() {
    let runs = [
        python_tests("entities", "aio").await,
        python_tests("messages", "blocking").await.with_older_sdks(),
        python_tests("sessions", "blocking").await,
        python_tests("settling", "aio").await.with_older_sdks(),
    ];
    for tests in runs {
        tests.while_nodes_die().pass_on(&three_nodes().await).await;
    }
}

#[tokio::test]
async fn javascript_does_the_same_while_nodes_die() {
    node_test("service-bus.test.js").await.while_nodes_die().pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn nothing_is_lost_when_nodes_die_under_busy_links() {
    for client in ["blocking", "aio", "javascript"] {
        python_tests("survival", client).await.pass_on(&three_nodes().await).await;
    }
}
