//! Damage and failures that cost a replica, for a while or for good.

use std::fs;

use tercet_proto::v1::ClusterStatus;
use tercet_proto::v1::replica_status::State;
use tercet_tests::wait_until;

use super::*;
use crate::support::*;

fn fault_of(status: &ClusterStatus, shard: u32, node: &Node) -> Option<String> {
    let replica = status.shards[shard as usize].replicas.iter().find(|it| it.node == node.id())?;
    (replica.state() == State::Stopped).then(|| replica.fault.clone())
}

async fn wait_for_fault(cluster: &Cluster, shard: u32, node: &Node) -> String {
    let status = cluster.wait_for_status("a fault", |it| fault_of(it, shard, node).is_some()).await;
    fault_of(&status, shard, node).unwrap()
}

async fn wait_for_rebuilds(cluster: &Cluster, node: &Node, count: usize) {
    let rebuilt = || node.log().matches("deleted the damaged replica").count();
    wait_until("the rebuilding", async || rebuilt() == count).await;
    assert!(files_in(&node.data_dir().join("shards"), "damaged").is_empty());
    cluster.wait_for_status("a healthy cluster", |status| status.healthy).await;
}

/// Makes the write that holds `event` the last, and makes it look torn.
fn tear_last_write(node: &Node, shard: u32, event: u64) {
    let file = log_segment(node, shard, 1);
    let at = find(&file, &body(event, SMALL)).expect("the event is stored");
    overwrite(&file, at, ROT);
    overwrite(&file, at.next_multiple_of(BLOCK), &[0; 64 * BLOCK]);
    fs::remove_file(shard_dir(node, shard).join("witness")).unwrap();
}

#[tokio::test]
async fn replicas_that_will_not_open_are_rebuilt_under_load() {
    let cluster = three_nodes().await;
    let load = Load::start(&cluster).await;
    load.flows().await;
    let (node, shard) = (cluster.node(1), load.hub.settings.shards[0]);
    node.stop_with(Signal::TERM);
    File::options().write(true).open(log_segment(node, shard, 1)).unwrap().set_len(9000).unwrap();
    fs::remove_file(shard_dir(node, 0).join("state/CURRENT")).unwrap();
    fs::remove_file(log_segment(node, 6, 1)).unwrap();
    node.restart();

    wait_for_rebuilds(&cluster, node, 3).await;
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test]
async fn running_replicas_whose_state_has_rotted_are_rebuilt_one_after_the_other() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce_large(0, 0..8).await;
    stop_all(&cluster).await;
    cluster.nodes().iter().for_each(|node| set_storage(node, toml::toml!(scrub_interval = "1s")));
    cluster.restart_all().await;

    for node in &cluster.nodes()[..2] {
        let tables = files_in(&shard_dir(node, 1).join("state"), "sst");
        tables.iter().for_each(|table| overwrite(table, 10, ROT));
    }
    for node in &cluster.nodes()[..2] {
        wait_for_rebuilds(&cluster, node, 1).await;
    }
    hub.produce(0, 8..10).await;
    hub.assert_everywhere(&cluster, 0..10).await;
}

#[tokio::test]
async fn nothing_is_moved_while_no_majority_could_rebuild_it() {
    for (cluster, cause) in
        [(one_node().await, "no other node has a copy"), (three_nodes().await, "log")]
    {
        let hub = TestHub::create(&cluster, "orders", 1).await;
        hub.produce(0, 0..5).await;
        stop_all(&cluster).await;
        let (shard, ruined) = (hub.settings.shards[0], cluster.nodes().iter().take(2));
        let files = Vec::from_iter(ruined.map(|node| log_segment(node, shard, 1)));
        let headers =
            Vec::from_iter(files.iter().map(|it| fs::read(it).unwrap()[..BLOCK].to_vec()));
        files.iter().for_each(|file| overwrite(file, 0, &[0; 2 * BLOCK]));
        cluster.nodes().iter().for_each(Node::restart);

        assert_mentions(&wait_for_fault(&cluster, shard, cluster.node(1)).await, cause);
        let catalog_runs = |status: &ClusterStatus| status.shards[0].leader.is_some();
        assert!(!cluster.wait_for_status("the other shards", catalog_runs).await.available);
        // One of them comes back, and with it the majority.
        overwrite(&files[0], 0, &headers[0]);
        cluster.wait_for_status("a healthy cluster", |status| status.healthy).await;
        hub.assert_everywhere(&cluster, 0..5).await;
    }
}

#[tokio::test]
async fn a_node_that_dropped_a_confirmed_write_does_not_elect_a_stale_one() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let full = hub.leader(&cluster, 0).await;
    let (&[forgetful, stale], hub) = (&cluster.others(full)[..], hub.via(full)) else {
        unreachable!()
    };
    stale.kill();
    hub.produce(0, 0..5).await;
    cluster.kill_all();
    tear_last_write(forgetful, hub.settings.shards[0], 3);

    forgetful.restart();
    stale.restart();
    cluster.wait_for_status("the other shards", |status| status.shards[0].leader.is_some()).await;
    let write = hub.routed(0, numbered(5..6, SMALL));
    assert!(stale.hubs().produce(write.clone()).await.is_err());

    cluster.restart_all().await;
    assert_eq!(hub.via(stale).send(write).await.unwrap().first_offset, 5);
    hub.assert_everywhere(&cluster, 0..6).await;
}

#[tokio::test]
async fn a_follower_that_dropped_a_confirmed_write_gets_it_again_and_votes() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let (leader, follower) = (hub.leader(&cluster, 0).await, hub.follower(&cluster, 0).await);
    hub.produce(0, 0..5).await;
    cluster.wait_for_status("every copy", |status| status.healthy).await;
    let file = log_segment(follower, hub.settings.shards[0], 1);
    wait_until("the write", async || find(&file, &body(3, SMALL)).is_some()).await;
    follower.kill();
    tear_last_write(follower, hub.settings.shards[0], 3);
    cluster.restart_all().await;

    wait_until("its doubt to end", async || follower.log().contains("nothing missing")).await;
    leader.kill();
    hub.via(follower).produce(0, 5..6).await;
    cluster.restart_all().await;
    hub.assert_everywhere(&cluster, 0..6).await;
}

#[tokio::test]
async fn a_write_that_is_torn_on_every_node_holds_none_of_them_up() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..5).await;
    hub.produce(0, 77..78).await;
    let (shard, torn) = (hub.settings.shards[0], body(77, SMALL));
    let has_it = |node| find(&log_segment(node, shard, 1), &torn).is_some();
    wait_until("the write", async || cluster.nodes().iter().all(has_it)).await;
    cluster.kill_all();
    cluster.nodes().iter().for_each(|node| tear_last_write(node, shard, 77));

    cluster.restart_all().await;
    hub.produce(0, 5..6).await;
    hub.assert_everywhere(&cluster, 0..6).await;
}

#[tokio::test]
async fn a_replica_stops_at_a_failed_write_and_returns_when_its_disk_works() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let node = hub.leader(&cluster, 0).await;
    // Where the next segment is made.
    let obstacle = log_segment(node, 1, 2).with_extension("log.spare");
    fs::create_dir(&obstacle).unwrap();
    hub.produce_large(0, 0..16).await;

    assert_mentions(&wait_for_fault(&cluster, 1, node).await, "Is a directory");
    assert_numbers(
        &hub.via(node).read_from(tercet_model::Position::Earliest).await.numbers(0),
        0..16,
    );
    fs::remove_dir(obstacle).unwrap();
    cluster.wait_for_status("its return", |status| status.healthy).await;
    hub.assert_everywhere(&cluster, 0..16).await;
    assert!(!node.log().contains("aside"));
}
