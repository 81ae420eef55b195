//! Adding, draining and removing nodes, and stopping them in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use tercet_client::{Client, ClientOptions, ConnectionString, Connector, Position};
use tercet_faults::{Options, RETRY_DEADLINES, Workload, check};
use tercet_proto::v1::ClusterStatus;
use tercet_tests::{Cluster, wait_until};
use tonic::transport::channel::Change;
use tonic::transport::{Channel, Endpoint};

use crate::support::*;

/// Starts a node and waits until it is ready to be added.
async fn start_node(cluster: &mut Cluster, id: u32, zone: &str) -> String {
    let node = cluster.prepare_node(id, zone);
    node.restart();
    wait_until("the node to find the cluster", async || node.log().contains("tercet node add"))
        .await;
    node.peer_address()
}

async fn add_node(cluster: &mut Cluster, id: u32, zone: &str) {
    let address = start_node(cluster, id, zone).await;
    run(cluster, &format!("node add {address}")).await;
}

/// Removes a running node, which stops by itself with nothing but the catalog in its folder.
async fn remove_node(cluster: &mut Cluster, id: u32, options: &str) {
    let connection =
        format!("--connection '{}'", connection_to(cluster, cluster.nodes().last().unwrap().id()));
    tercet(&format!("node {connection} drain {id} {options}")).succeeds().await;
    let shards = || std::fs::read_dir(cluster.node(id).data_dir().join("shards")).unwrap().count();
    wait_until("its replicas to be deleted", async || shards() == 1).await;
    // Only now, so that a failure shows its log.
    let node = cluster.forget_node(id);
    tercet(&format!("node {connection} remove {id}")).succeeds().await;
    wait_until("the node to stop", async || node.has_ended()).await;
}

fn connection_to(cluster: &Cluster, id: u32) -> String {
    let mut connection: ConnectionString = cluster.connection_string().parse().unwrap();
    connection.endpoints = vec![cluster.node(id).address().to_owned()];
    connection.to_string()
}

/// Asserts that each shard lies in `zones` zones, and returns how many replicas the nodes have.
fn spread(status: &ClusterStatus, zones: usize) -> BTreeSet<usize> {
    let nodes = status.nodes.iter().map(|it| it.node.as_ref().unwrap());
    let zone_of: BTreeMap<_, _> = nodes.map(|node| (node.id, &node.zone)).collect();
    for shard in &status.shards {
        let used: BTreeSet<_> = shard.replicas.iter().map(|it| zone_of[&it.node]).collect();
        assert_eq!((shard.replicas.len(), used.len()), (zones, zones), "{shard:?}");
    }
    let replicas = || status.shards.iter().flat_map(|shard| &shard.replicas);
    zone_of.keys().map(|&id| replicas().filter(|it| it.node == id).count()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_grows_from_one_node_to_nine_and_shrinks_again_under_load() {
    let mut cluster = one_node().await;
    let queue = TestQueue::create(&connect(&cluster).await, "orders", patient()).await;
    queue.fill(0..100).await;
    let load = Load::start(&cluster).await;

    let second = start_node(&mut cluster, 2, "2").await;
    assert_fails(&cluster, &format!("node add {second}"), "found a second cluster").await;
    cluster.node(1).list(cluster.node(2));
    run(&cluster, &format!("node add {second}")).await;
    add_node(&mut cluster, 3, "3").await;
    cluster.node(1).list(cluster.node(3));
    assert_eq!(spread(&cluster.wait_until_balanced().await, 3), [3].into());
    load.flows().await;

    run(&cluster, "cluster update --shards 3").await;
    for id in 4..=9 {
        add_node(&mut cluster, id, &((id - 1) % 3 + 1).to_string()).await;
    }
    let status = cluster.wait_until_balanced().await;
    assert_eq!(spread(&status, 3), [2, 3].into());
    let later = TestHub::create(&cluster, "later", 3).await;
    later.produce(2, 0..5).await;
    load.flows().await;

    for id in [1, 2, 3, 4, 5, 6] {
        remove_node(&mut cluster, id, "").await;
    }
    assert_eq!(spread(&cluster.wait_until_balanced().await, 3), [7].into());
    remove_node(&mut cluster, 7, "--yes").await;
    remove_node(&mut cluster, 8, "--yes").await;
    assert_eq!(spread(&cluster.wait_until_balanced().await, 1), [7].into());

    load.assert_nothing_lost_or_repeated(&cluster).await;
    assert_eq!(numbers_of(&queue.take(100).await), Vec::from_iter(0..100));
    let read = later.via(cluster.node(9)).read_from(Position::Earliest).await;
    assert_numbers(&read.numbers(2), 0..5);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_is_gone_for_good_is_replaced_and_cannot_come_back() {
    let mut cluster = three_nodes_with_a_short_log().await;
    let load = Load::start(&cluster).await;
    let lost = cluster.forget_node(2);
    lost.kill();

    let status = run(&cluster, "status").await;
    assert_mentions(&status, "Node 2 in zone 2 cannot be reached");
    assert_mentions(&status, "tercet node remove 2");
    let refusal = tercet("node remove 2").on(&cluster).spawn();
    assert_mentions(&String::from_utf8(finish(refusal).await.stderr).unwrap(), "pass --yes");

    add_node(&mut cluster, 4, "2").await;
    run(&cluster, "node remove 2").await;
    assert_eq!(spread(&cluster.wait_until_balanced().await, 3), [3].into());
    let listed = columns(&cluster, "node list", &["id", "zone", "replicas"]).await;
    assert_eq!(listed, json!([[1, "1", 3], [3, "3", 3], [4, "2", 3]]));

    lost.restart();
    wait_until("the removed node to stop", async || lost.has_ended()).await;
    assert_mentions(&lost.log(), "has been removed");
    // The newcomer is a full voter.
    cluster.node(1).kill();
    load.flows().await;
    cluster.restart_all().await;
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test]
async fn a_founder_that_loses_its_disk_rejoins_the_cluster_that_it_has_grown_into() {
    let mut cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..5).await;
    for (id, zone) in [(2, "2"), (3, "3")] {
        let address = start_node(&mut cluster, id, zone).await;
        cluster.node(1).list(cluster.node(id));
        run(&cluster, &format!("node add {address}")).await;
    }
    cluster.wait_until_balanced().await;

    cluster.node(1).lose_disk();
    cluster.kill_all();
    cluster.restart_all().await;
    hub.assert_everywhere(&cluster, 0..5).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_promise_is_kept_through_a_node_that_has_no_replica() {
    let mut cluster = three_nodes().await;
    add_node(&mut cluster, 4, "4").await;
    run(&cluster, "node drain 4").await;

    // Whichever node a client dials, it gets node 4 until the real endpoint is put in its place.
    let gateway = Endpoint::from_shared(format!("http://{}", cluster.node(4).address())).unwrap();
    let (dialled, diversions) = std::sync::mpsc::channel();
    let connector: Connector = Arc::new(move |endpoint| {
        let (channel, changes) = Channel::balance_channel(2);
        changes.try_send(Change::Insert((), gateway.clone())).unwrap();
        dialled
            .send((changes, endpoint.clone()))
            .map_or_else(|_| endpoint.connect_lazy(), |()| channel)
    });
    let (connection, mut clients) = (connection_to(&cluster, 4).parse().unwrap(), Vec::new());
    for retry_deadline in RETRY_DEADLINES {
        let options = ClientOptions { retry_deadline };
        clients
            .push(Client::connect_through(&connection, options, connector.clone()).await.unwrap());
    }
    let workload = Workload::start(
        &clients,
        Options { pace: Duration::from_millis(400), ..Options::default() },
    )
    .await
    .unwrap();
    assert!(workload.expect_progress(Duration::from_secs(3)).await);
    cluster.node(1).kill();
    assert!(workload.expect_progress(Duration::from_secs(3)).await);
    cluster.restart_all().await;

    let diverted: Vec<_> = diversions.try_iter().collect();
    drop(diversions);
    for (changes, endpoint) in &diverted {
        // Some of the channels have been dropped.
        _ = changes.send(Change::Insert((), endpoint.clone())).await;
    }
    run(&cluster, "node remove 4").await;
    assert_eq!(check(&workload.finish().await), []);
}

#[tokio::test]
async fn a_node_is_found_again_at_a_new_peer_address() {
    let mut cluster = three_nodes_with_a_short_log().await;
    add_node(&mut cluster, 4, "1").await;
    cluster.wait_until_balanced().await;
    let address = cluster.prepare_node(5, "1").peer_address();
    let _spare = cluster.forget_node(5);

    cluster.node(4).kill();
    cluster.node(4).edit_config(|it| it["cluster"]["nodes"][3]["peer"] = address.clone().into());
    cluster.restart_all().await;
    cluster.wait_for_status("the new address", |it| it.nodes[3].peer_address == address).await;
}

#[tokio::test]
async fn a_mistake_in_changing_the_nodes_is_named() {
    let mut cluster = three_nodes().await;
    let stranger = cluster.prepare_node(4, "1").peer_address();
    assert_fails(&cluster, &format!("node add {stranger}"), "refused").await;
    assert_fails(&cluster, "node add nowhere/else", "HOST:PORT").await;
    assert_fails(&cluster, &format!("node add {}", cluster.node(1).address()), "peer port").await;
    assert_fails(&cluster, "node drain 7", "no node 7").await;
    assert_fails(&cluster, "cluster update --shards 2", "can only be raised").await;
    assert_fails(&cluster, "cluster update --shards 65", "up to 64").await;

    // Listing only itself, it founds a cluster of its own.
    let (node, alone) = (cluster.node(4), toml::Value::from(vec![cluster.node(4).listing()]));
    node.edit_config(|config| config["cluster"]["nodes"] = alone);
    node.restart();
    wait_until("its own cluster", async || node.data_dir().join("map").exists()).await;
    assert_fails(&cluster, &format!("node add {stranger}"), "different clusters").await;
    assert_eq!(columns(&cluster, "node list", &["id"]).await, json!([[1], [2], [3]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_fails_no_request_of_a_client_that_never_retries() {
    let cluster = three_nodes().await;
    let (hub, mut next) = (TestHub::create(&cluster, "orders", 3).await, 0);
    for node in cluster.nodes() {
        let mut stub = cluster.others(node)[0].hubs();
        node.signal(Signal::TERM);
        while !node.has_ended() {
            for partition in 0..3 {
                stub.produce(hub.routed(partition, numbered([next], 100))).await.unwrap();
            }
            next += 1;
        }
        node.kill();
        assert_mentions(node.log().rsplit("stopping").next().unwrap(), "handing over the lead");
        node.restart();
        wait_for_spread_leaders(&cluster).await;
    }
    hub.assert_everywhere(&cluster, 0..next).await;
}

#[tokio::test]
async fn status_fails_and_says_what_to_do_when_data_is_unavailable() {
    let cluster = three_nodes().await;
    cluster.node(2).kill();
    cluster.wait_for_status("new leaders", |status| status.available && !status.healthy).await;
    assert_mentions(&run(&cluster, "status").await, "all its data is available");

    cluster.node(3).kill();
    let output = finish(tercet("status").on(&cluster).spawn()).await;
    assert_eq!(output.status.code(), Some(1));
    let text = String::from_utf8(output.stdout).unwrap();
    assert_mentions(&text, "Data is unavailable. No majority leads shards 0, 1, 2, 3, 4, 5, 6");
    assert_mentions(&text, "Bring back a node");
}
