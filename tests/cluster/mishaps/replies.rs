//! Answers that are lost, and what clients are told instead.

use tercet_client::ErrorKind::{OutcomeUnknown, Unavailable};
use tercet_client::{Outcome, Properties};
use tercet_proto::v1::CreateHubRequest;
use tercet_tests::{Condition, Proxy, wait_for};

use super::behind_proxy;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn calls_whose_replies_died_with_their_leader_are_answered_as_the_first_time() {
    let cluster = three_nodes_with_a_short_log().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    let leader = jobs.leader(&cluster).await;
    let (client, proxy) = behind_proxy(&cluster, cluster.others(leader)[0]).await;
    let (sender, inbox) =
        (client.sender("jobs").await.unwrap(), client.inbox("jobs").await.unwrap());
    for number in 1..=2 {
        sender.send(&message(number)).await.unwrap();
    }
    let tokens = Vec::from_iter(jobs.take(2).await.iter().flat_map(|job| job.token()));
    let mut transaction = client.transaction();
    transaction.settle_by_token(&inbox, tokens[1], Outcome::Complete, Properties::new());
    transaction.send("jobs", &message(4)).unwrap();

    proxy.set(Condition::NoReplies);
    let fault = async {
        jobs.wait_for("all three", |counts| (counts.active, counts.locked) == (2, 0)).await;
        leader.kill();
        proxy.reset();
        proxy.set(Condition::Clear);
    };
    let (third, completing) =
        (message(3), inbox.settle(tokens[0], Outcome::Complete, Properties::new()));
    let (sent, completed, committed, ()) =
        tokio::join!(sender.send(&third), completing, transaction.commit(), fault);

    completed.and(committed).unwrap();
    let mut stored = jobs.contents().await;
    stored.sort_by_key(number_of);
    assert_eq!(Vec::from_iter(stored.iter().map(number_of)), [3, 4]);
    assert_eq!(sent.unwrap(), Some(stored[0].sequence_number));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_is_called_refused_only_if_it_cannot_have_arrived() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    let proxy = Proxy::to(cluster.node(1).address());
    let hasty = cluster.client_at(&proxy.address(), 2 * SECOND).await;
    let sender = wait_for("a sender", async || hasty.sender("jobs").await.ok()).await;
    // Opens its stream. A slow machine may make that take several messages.
    wait_for("a send", async || sender.send(&message(0)).await.ok()).await;

    proxy.set(Condition::NoReplies);
    assert_refused(sender.send(&message(1)).await, OutcomeUnknown, "");
    proxy.set(Condition::Cut);
    assert_refused(sender.send(&message(2)).await, Unavailable, "");

    proxy.set(Condition::Clear);
    wait_for("a later send", async || sender.send(&message(3)).await.ok()).await;
    let mut numbers = jobs.numbers().await;
    numbers.retain(|number| [1, 2].contains(number));
    assert_eq!(numbers, [1]);
}

#[tokio::test]
async fn a_retry_gets_its_receipt_even_after_retention_has_removed_its_batch() {
    let cluster = one_node().await;
    let request = CreateHubRequest { time_retention: max_age(1), ..new_hub("orders", 1) };
    let hub = TestHub::create_as(&cluster, request).await;
    let batch = hub.routed(0, numbered(0..3, SMALL));
    let receipt = hub.send(batch.clone()).await.unwrap();
    hub.wait_for_retention(|partition| partition.first_offset == 3).await;

    assert_eq!(hub.send(batch).await.unwrap(), receipt);
    assert_eq!(hub.partitions().await[0].end_offset, 3);
}
