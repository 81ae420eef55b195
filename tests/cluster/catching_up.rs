//! A node that has missed too much, or lost everything, mends itself.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::process::Signal;
use tercet_model::ErrorKind::{HubNotFound, StorageFault};
use tercet_model::Position::Earliest;
use tercet_proto::v1::replica_status::State;
use tercet_proto::v1::{CreateHubRequest, GetHubRequest};
use tercet_tests::{HubsRpc, wait_until};

use crate::support::*;

#[tokio::test]
async fn a_node_that_was_down_past_the_purge_point_gets_the_retained_events() {
    let cluster = three_nodes_with_a_short_log().await;
    let kept = TestHub::create(&cluster, "kept", 1).await;
    let request = CreateHubRequest { size_retention: max_bytes(MIB), ..new_hub("trimmed", 1) };
    let trimmed = TestHub::create_as(&cluster, request).await;
    kept.produce_large(0, 0..16).await;
    let absent = cluster.node(3);
    absent.kill();

    trimmed.produce_large(0, 0..48).await;
    kept.produce_large(0, 16..96).await;
    kept.checkpoint("$Default", &[(0, 50)]).await.unwrap();
    trimmed.wait_for_retention(|partition| partition.first_offset == 44).await;
    // Only segments of trimmed events can go, and those lie past the end of the absent node's log.
    wait_until("the purge", async || {
        cluster.others(absent).into_iter().all(|it| has_freed_a_segment(it, 1))
    })
    .await;

    cluster.restart_all().await;
    assert_mentions(&absent.log(), "installed a snapshot");
    // What it installed is on its disk, not just in its memory.
    absent.kill();
    cluster.restart_all().await;
    kept.assert_everywhere(&cluster, 0..96).await;
    trimmed.assert_everywhere(&cluster, 44..48).await;
    assert_eq!(kept.via(absent).progress("$Default").await.unwrap(), [(Some(50), 46)]);
}

#[tokio::test]
async fn a_node_learns_of_hubs_created_and_deleted_while_it_was_down() {
    let cluster = three_nodes().await;
    let deleted = TestHub::create(&cluster, "deleted", 1).await;
    cluster.node(3).kill();
    deleted.delete().await;
    let created = TestHub::create(&cluster, "created", 1).await;
    created.produce(0, 0..5).await;

    cluster.restart_all().await;
    created.assert_everywhere(&cluster, 0..5).await;
    let (api, request) = (Api::of(cluster.node(3)), GetHubRequest { name: deleted.name() });
    assert_refused(api.call(HubsRpc::get_hub, request).await, HubNotFound, "deleted");
}

#[tokio::test]
async fn every_disk_is_replaced_in_turn_and_every_event_survives() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    for (first, node) in (0..).step_by(24).zip(cluster.nodes()) {
        hub.via(node).produce_large(0, first..first + 24).await;
        node.lose_disk();
        cluster.restart_all().await;
    }
    hub.assert_everywhere(&cluster, 0..72).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_lost_its_disk_rejoins_under_load_and_votes_again() {
    let cluster = three_nodes().await;
    let load = Load::start(&cluster).await;
    let emptied = load.hub.leader(&cluster, 0).await;
    emptied.lose_disk();
    cluster.restart_all().await;

    // There is no majority without it now.
    cluster.others(emptied)[0].kill();
    load.flows().await;
    cluster.restart_all().await;
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test]
async fn an_emptied_node_and_a_stale_one_do_not_outvote_the_only_full_copy() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let [full, emptied, stale] = cluster.nodes() else { unreachable!() };
    stale.kill();
    hub.produce(0, 0..5).await;
    full.kill();
    emptied.lose_disk();

    emptied.restart();
    stale.restart();
    cluster.wait_for_status("two nodes to meet", |status| reachable(status) == [2, 3]).await;
    let write = hub.routed(0, numbered(5..6, SMALL));
    assert!(stale.hubs().produce(write.clone()).await.is_err());

    cluster.restart_all().await;
    assert_eq!(hub.via(stale).send(write).await.unwrap().first_offset, 5);
    hub.assert_everywhere(&cluster, 0..6).await;
}

#[tokio::test]
async fn a_leader_whose_copy_is_damaged_says_so_and_lets_a_sound_one_rebuild_the_third() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce_large(0, 0..64).await;
    let [damaged, emptied, _] = cluster.nodes() else { unreachable!() };
    cluster.wait_for_status("every copy", |status| status.healthy).await;
    // Empties its cache.
    damaged.stop_with(Signal::TERM);
    let segment = damaged.data_dir().join("shards/1/segments/000000000001.log");
    let file = File::options().write(true).open(segment).unwrap();
    // Within the first batch.
    file.write_all_at(b"rot", 300_000).unwrap();
    cluster.restart_all().await;

    let mut reader = hub.via(damaged).open(hub.starting_at(Earliest)).await.unwrap();
    let failure = loop {
        match reader.advance().await {
            Ok(has_more) => assert!(has_more, "the damage went unnoticed"),
            Err(failure) => break failure,
        }
    };
    assert_eq!(failure.kind(), StorageFault);
    emptied.lose_disk();
    emptied.restart();

    let status = cluster.wait_for_status("the rebuild", |status| {
        let shard = &status.shards[1];
        let is_rebuilt = matches!(shard.replicas[1].state(), State::Leading | State::Following);
        is_rebuilt && shard.leader.is_some_and(|leader| leader != damaged.id())
    });
    let status = status.await;
    assert!(!status.healthy);
    assert_mentions(&status.shards[1].replicas[0].fault, "000000000001.log");
    assert_numbers(&hub.via(emptied).read_from(Earliest).await.numbers(0), 0..64);
}
