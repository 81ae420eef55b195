//! Event Hubs's SDKs. Python's spends most of its time asleep, so its files run side by side.

use futures::future::join_all;
use tercet_tests::Cluster;

use crate::support::*;

const CLIENTS: [&str; 2] = ["blocking", "aio"];

/// `choice` is one word of the tests' names.
async fn python_tests(subject: &str, choice: &str) -> SdkTests {
    pytest(&format!("test_event_hubs_{subject} -k {choice}")).await
}

async fn both_python_clients_pass(subject: &str, cluster: &Cluster) {
    let run = |client| async move { python_tests(subject, client).await.pass_on(cluster).await };
    join_all(CLIENTS.map(run)).await;
}

async fn one_node_with_tls() -> Cluster {
    Cluster::start_with(binary(), scratch_root(), 1, &["--tls"]).await
}

#[tokio::test]
async fn python_sends_and_receives_events() {
    let cluster = &one_node().await;
    let processors = "processors.py::test_two_share_a_hub_and_resume_later";
    let subjects = ["sending.py", "receiving.py", "refusals.py", processors];
    join_all(subjects.map(|subject| both_python_clients_pass(subject, cluster))).await;
}

#[tokio::test]
async fn python_connects_in_every_way() {
    both_python_clients_pass("connecting.py", &one_node_with_tls().await).await;
}

#[tokio::test]
async fn javascript_sends_and_receives_events_with_tls() {
    node_test("event-hubs.test.js").await.pass_on(&one_node_with_tls().await).await;
}

#[tokio::test]
async fn javascripts_processors_share_a_hub() {
    node_test("event-hubs-processors.test.js").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn python_does_the_same_while_nodes_die() {
    let runs = [("sending.py", "blocking"), ("receiving.py", "aio")];
    for (subject, client) in runs {
        python_tests(subject, client).await.while_nodes_die().pass_on(&three_nodes().await).await;
    }
}

#[tokio::test]
async fn javascript_does_the_same_while_nodes_die() {
    node_test("event-hubs.test.js").await.while_nodes_die().pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn processors_go_on_sharing_while_nodes_die() {
    let tests = python_tests("processors.py::test_they_do_so_while_nodes_die", "aio").await;
    tests.pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn nothing_is_lost_when_nodes_die_under_busy_links() {
    for client in ["blocking", "aio", "javascript"] {
        python_tests("survival.py", client).await.pass_on(&three_nodes().await).await;
    }
}
