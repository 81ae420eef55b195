//! Full disks refuse sends, and nothing else.

use tercet_client::{Message, PurgeOptions};
use tercet_model::ErrorKind::DiskFull;
use tercet_model::Position::Earliest;
use tercet_proto::v1::ClusterStatus;

use super::*;
use crate::support::*;

const MAX_SIZE: u64 = 48 << 20;

/// Gives `nodes` disks of [`MAX_SIZE`], half of which is reserve.
async fn shrink_disks(cluster: &Cluster, nodes: &[Node]) {
    for node in nodes {
        node.kill();
        set_storage(node, toml::toml! { max_size = "48 MiB" reserve = "24 MiB" });
    }
    cluster.restart_all().await;
}

fn stored_on(status: &ClusterStatus, node: &Node) -> u64 {
    let replicas = status.shards.iter().flat_map(|shard| &shard.replicas);
    replicas.filter(|replica| replica.node == node.id()).map(|replica| replica.disk_bytes).sum()
}

/// Produces until that is refused, and returns how many events were stored.
async fn fill(hub: &TestHub) -> u64 {
    for next in (0..400).step_by(4) {
        let request = hub.routed(0, numbered(next..next + 4, LARGE));
        let is_full = tercet_tests::wait_for("an answer", async || {
            match hub.api.0.clone().produce(request.clone()).await.map_err(error_of) {
                Ok(_) => Some(false),
                Err(error) => (error.kind() == DiskFull).then_some(true),
            }
        });
        if is_full.await {
            return next;
        }
    }
    panic!("the disks never filled");
}

#[tokio::test]
async fn full_disks_refuse_sends_until_receivers_have_freed_space() {
    let cluster = three_nodes_with_a_short_log().await;
    shrink_disks(&cluster, cluster.nodes()).await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.send((0..48).map(|number| Message::new(body(number, LARGE)))).await;
    let stored = fill(&hub).await;

    let is_said =
        |status: &ClusterStatus| status.problems.iter().any(|it| it.summary.contains("full"));
    assert!(!cluster.wait_for_status("the problem", is_said).await.healthy);
    for node in cluster.nodes() {
        let answer = node.hubs().produce(hub.routed(0, numbered(0..1, SMALL))).await;
        assert_refused(answer.map_err(error_of), DiskFull, "the disk is nearly full on node");
    }
    let options = tercet_client::ClientOptions { retry_deadline: SECOND };
    let connection = cluster.connection_string().parse().unwrap();
    let hasty = tercet_client::Client::connect_with(&connection, options).await.unwrap();
    assert_refused(hasty.sender("jobs").await.unwrap().send(&message(0)).await, DiskFull, "full");
    hub.assert_everywhere(&cluster, 0..stored).await;

    for taken in jobs.take(8).await {
        taken.complete().await.unwrap();
    }
    assert_eq!(jobs.purge(PurgeOptions::default()).await, Ok(40));
    hub.delete().await;
    jobs.fill(0..3).await;
    assert_eq!(jobs.numbers().await, [0, 1, 2]);
    cluster.wait_for_status("a healthy cluster", |status| status.healthy).await;
}

#[tokio::test]
async fn one_small_disk_is_left_behind_and_returns_once_the_data_fits() {
    let cluster = three_nodes_with_a_short_log().await;
    let small = cluster.node(1);
    shrink_disks(&cluster, &cluster.nodes()[..1]).await;
    let (bulk, kept) =
        (TestHub::create(&cluster, "bulk", 1).await, TestHub::create(&cluster, "kept", 1).await);
    bulk.produce_large(0, 0..256).await;
    kept.produce(0, 0..5).await;

    let status = cluster.wait_for_status("the problem", |status| !status.healthy).await;
    assert!(stored_on(&status, small) < MAX_SIZE, "{status:?}");
    assert_numbers(&kept.via(small).read_from(Earliest).await.numbers(0), 0..5);

    bulk.delete().await;
    cluster.wait_for_status("its return", |status| status.healthy).await;
    kept.assert_everywhere(&cluster, 0..5).await;
    assert!(!small.log().contains("out of service"));
}
