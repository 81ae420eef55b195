//! Who leads, and what is left when nobody can.

use tercet_model::ErrorKind::{OutcomeUnknown, Unavailable};
use tercet_model::Position::Earliest;
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_proto::from_status;
use tercet_proto::v1::GetTopologyRequest;
use tercet_proto::v1::replica_status::State;
use tercet_tests::wait_until;
use tokio::time::timeout;

use crate::support::*;

#[tokio::test]
async fn every_node_describes_the_same_nodes_and_leaders() {
    let cluster = three_nodes().await;
    for node in cluster.nodes() {
        let topology = async || node.cluster().get_topology(GetTopologyRequest {}).await.unwrap();
        let described = topology().await.into_inner();
        assert_eq!(described.this_node, node.id());
        let addresses = described.nodes.iter().map(|each| (each.id, each.address.as_str()));
        assert!(addresses.eq(cluster.nodes().iter().map(|each| (each.id(), each.address()))));

        wait_until("the topology to agree with the status", async || {
            let shards = wait_for_spread_leaders(&cluster).await.shards;
            let leaders = shards.iter().map(|shard| (shard.id, shard.leader())).collect();
            topology().await.get_ref().leaders == leaders
        })
        .await;
    }
}

#[tokio::test]
async fn a_dead_node_is_reported_and_gets_its_share_of_the_leading_back_when_it_returns() {
    let cluster = three_nodes().await;
    cluster.node(1).kill();
    let status = cluster
        .wait_for_status("the others to lead every shard", |status| {
            status.shards.iter().all(|shard| matches!(shard.leader, Some(2 | 3)))
        })
        .await;
    assert!(!status.healthy);
    assert!(!reachable(&status).contains(&1));
    for shard in status.shards {
        let replica = shard.replicas.iter().find(|replica| replica.node == 1).unwrap();
        assert_eq!(replica.state(), State::Unreachable);
    }

    cluster.restart_all().await;
    wait_for_spread_leaders(&cluster).await;
}

#[tokio::test]
async fn without_a_majority_writes_fail_by_themselves_and_no_reader_sees_them() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 3).await;
    let survivor = cluster.node(1);
    let mut reader = hub.via(survivor).follow(Earliest).await;
    cluster.node(2).kill();
    cluster.node(3).pause();

    // The survivor leads one of the partitions, and would forward the others.
    let writes = [0, 1, 2].map(|partition| hub.routed(partition, numbered([0], SMALL)));
    let attempts = writes.clone().map(async |write| survivor.hubs().produce(write).await);
    let answers = timeout(3 * REQUEST_TIMEOUT, futures::future::join_all(attempts)).await;
    for answer in answers.expect("the node to give up") {
        let error = from_status(&answer.unwrap_err()).expect("an answer from the node");
        assert!(matches!(error.kind(), Unavailable | OutcomeUnknown), "{error}");
    }
    let pushed = timeout(REQUEST_TIMEOUT / 100, reader.advance()).await;
    assert!(!matches!(pushed, Ok(Ok(true))), "a reader got an event that is not committed");

    cluster.node(3).resume();
    for write in writes {
        assert_eq!(hub.send(write).await.unwrap().first_offset, 0);
    }
    assert!(hub.partitions().await.iter().all(|partition| partition.end_offset == 1));
}
