//! Nodes die or hang under load, and no acknowledged event is lost, repeated or reordered.

use rustix::process::Signal;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn one_leader_after_another_is_killed() {
    let cluster = three_nodes().await;
    let load = Load::start(&cluster).await;
    for partition in 0..3 {
        load.hub.leader(&cluster, partition).await.kill();
        load.flows().await;
        cluster.restart_all().await;
    }
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_leads_nothing_is_killed() {
    let cluster = three_nodes_with_a_short_log().await;
    let load = Load::start(&cluster).await;
    load.hub.follower(&cluster, 0).await.kill();
    load.flows().await;
    cluster.restart_all().await;
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn all_nodes_are_killed_at_once_again_and_again() {
    let cluster = three_nodes().await;
    let load = Load::start(&cluster).await;
    for _ in 0..3 {
        cluster.kill_all();
        cluster.restart_all().await;
        load.flows().await;
    }
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn all_nodes_are_killed_and_at_first_only_two_come_back() {
    let cluster = three_nodes().await;
    let load = Load::start(&cluster).await;
    cluster.kill_all();
    cluster.node(2).restart();
    cluster.node(3).restart();
    load.flows().await;
    cluster.restart_all().await;
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_hangs_and_wakes_up_after_it_was_replaced() {
    let cluster = three_nodes().await;
    let load = Load::start(&cluster).await;
    let leader = load.hub.leader(&cluster, 0).await;
    leader.pause();
    load.flows().await;
    leader.resume();
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_node_in_turn_is_asked_to_stop() {
    let cluster = three_nodes().await;
    let load = Load::start(&cluster).await;
    for (node, signal) in cluster.nodes().iter().zip([Signal::TERM, Signal::INT, Signal::TERM]) {
        node.stop_with(signal);
        load.flows().await;
        cluster.restart_all().await;
    }
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_only_node_is_killed() {
    let cluster = one_node().await;
    let load = Load::start(&cluster).await;
    cluster.kill_all();
    cluster.restart_all().await;
    load.assert_nothing_lost_or_repeated(&cluster).await;
}
