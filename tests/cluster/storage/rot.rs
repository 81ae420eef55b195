//! Rot that costs no replica, even when every node has some.

use std::fs;

use tercet_model::ErrorKind::StorageFault;
use tercet_model::Position::Earliest;
use tercet_tests::wait_until;

use super::*;
use crate::support::*;

/// Rots the large event with `number`, at `distance` from its start.
fn rot_event(node: &Node, shard: u32, number: u64, distance: usize) {
    let segments = files_in(&shard_dir(node, shard).join("segments"), "log");
    let found = segments.iter().find_map(|file| Some((file, find(file, &body(number, 64))?)));
    let (file, start) = found.expect("the event is stored");
    overwrite(file, start + distance, ROT);
}

fn has_rot(node: &Node, shard: u32) -> bool {
    let segments = files_in(&shard_dir(node, shard).join("segments"), "log");
    segments.iter().any(|file| find(file, ROT).is_some())
}

async fn stored_hub(cluster: &Cluster) -> TestHub {
    let hub = TestHub::create(cluster, "orders", 1).await;
    hub.produce_large(0, 0..32).await;
    stop_all(cluster).await;
    hub
}

#[tokio::test]
async fn readers_notice_nothing_though_one_batch_has_rotted_on_every_node() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = stored_hub(&cluster).await;
    for node in cluster.nodes() {
        rot_event(node, 1, 5, 50_000 * node.id() as usize);
        rot_event(node, 1, 8 * u64::from(node.id()), 1000);
    }
    cluster.restart_all().await;

    hub.assert_everywhere(&cluster, 0..32).await;
    cluster.wait_for_status("no damage", |status| status.healthy).await;
    assert!(!cluster.nodes().iter().any(|node| has_rot(node, 1)));
}

#[tokio::test]
async fn the_scrubber_mends_what_nobody_reads_and_fills_a_lost_segment_again() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = stored_hub(&cluster).await;
    cluster.nodes().iter().for_each(|node| set_storage(node, toml::toml!(scrub_interval = "1s")));
    cluster.restart_all().await;

    let (rotten, lost) = (cluster.node(2), log_segment(cluster.node(3), 1, 1));
    rot_event(rotten, 1, 20, 1000);
    wait_until("the rot to go", async || !has_rot(rotten, 1)).await;
    fs::remove_file(&lost).unwrap();
    wait_until("the segment", async || lost.exists() && find(&lost, &body(3, LARGE)).is_some())
        .await;
    hub.assert_everywhere(&cluster, 0..32).await;
}

#[tokio::test]
async fn two_damaged_copies_give_an_emptied_node_a_whole_snapshot() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = stored_hub(&cluster).await;
    let [first, second, emptied] = cluster.nodes() else { unreachable!() };
    rot_event(first, 1, 1, 1000);
    rot_event(second, 1, 1, 9000);
    emptied.lose_disk();
    cluster.restart_all().await;

    assert_mentions(&emptied.log(), "installed a snapshot");
    hub.assert_everywhere(&cluster, 0..32).await;
}

#[tokio::test]
async fn entries_that_have_rotted_in_the_log_still_reach_a_node_that_was_down() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let (shard, [first, second, stale]) = (hub.settings.shards[0], cluster.nodes()) else {
        unreachable!()
    };
    stale.kill();
    hub.produce_large(0, 0..8).await;
    hub.produce(0, 8..9).await;
    cluster.kill_all();
    rot_event(first, shard, 1, 1000);
    rot_event(second, shard, 5, 1000);
    cluster.restart_all().await;
    hub.assert_everywhere(&cluster, 0..9).await;
}

#[tokio::test]
async fn a_flipped_bit_in_each_node_s_own_records_costs_no_replica() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..5).await;
    stop_all(&cluster).await;
    // A header, the first frame's head, and the second frame's listing.
    for (node, offset) in cluster.nodes().iter().zip([20, 2 * BLOCK + 5, 3 * BLOCK + 25]) {
        let logs = [0, hub.settings.shards[0]].map(|shard| (log_segment(node, shard, 1), offset));
        let identity = (node.data_dir().join("identity.toml"), [9, 25, 3][node.id() as usize - 1]);
        for (file, offset) in logs.into_iter().chain([identity]) {
            overwrite(&file, offset, &[fs::read(&file).unwrap()[offset] ^ 2]);
        }
    }
    cluster.restart_all().await;

    hub.assert_everywhere(&cluster, 0..5).await;
    assert!(!cluster.nodes().iter().any(|node| node.log().contains("rebuilding")));
}

#[tokio::test]
async fn a_lone_node_names_the_file_and_serves_the_rest() {
    let cluster = one_node().await;
    let (node, hub) = (cluster.node(1), stored_hub(&cluster).await);
    rot_event(node, 1, 1, 1000);
    cluster.restart_all().await;

    let read = async { hub.open(hub.starting_at(Earliest)).await?.advance().await };
    assert_refused(read.await, StorageFault, "cannot read its copy");
    let status = cluster.wait_for_status("the damage", |status| !status.healthy).await;
    assert_mentions(&status.shards[1].replicas[0].fault, "000000000001.log");
    let rest = hub.read_from(tercet_model::Position::Offset(4)).await;
    assert_numbers(&rest.numbers(0), 4..32);
}
