//! A node that has missed too much, or lost everything, mends itself.

use tercet_model::ErrorKind::HubNotFound;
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
