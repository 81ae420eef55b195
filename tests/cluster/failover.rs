//! Leaders and followers that fail in ways that never heal. How long each takes is for the
//! simulation and the benchmarks to judge.

use std::time::Duration;

use tercet_model::ErrorKind::{OutcomeUnknown, Unavailable};
use tercet_proto::v1::GetTopologyRequest;
use tercet_tests::{Condition, Network, Node, wait_until};
use tokio::time::{MissedTickBehavior, interval};

use crate::support::*;

async fn names_a_leader(node: &Node, shard: u32) -> bool {
    let topology = node.cluster().get_topology(GetTopologyRequest {}).await.unwrap();
    topology.get_ref().leaders.contains_key(&shard)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_survivors_of_a_crash_do_not_wait_for_the_election_timeout() {
    let cluster = three_nodes().await;
    let load = Load::start(&cluster).await;
    let leader = load.hub.leader(&cluster, 0).await;
    leader.kill();
    load.flows().await;
    let has_noticed = |node: &&Node| node.log().contains("the leader is gone");
    assert!(cluster.others(leader).iter().any(has_noticed));
    load.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_is_heard_but_hears_nobody_stops_serving_and_is_replaced() {
    let cluster = three_nodes().await;
    let network = Network::of(&cluster).await;
    wait_for_spread_leaders(&cluster).await;
    let load = Load::start(&cluster).await;
    let (deaf, shard) = (load.hub.leader(&cluster, 0).await, load.hub.settings.shards[0]);
    network.links(|from, _| from == deaf.id()).for_each(|it| it.set(Condition::NoReplies));
    network.links(|_, to| to == deaf.id()).for_each(|it| it.set(Condition::BlackHole));
    load.flows().await;

    wait_until("it to give up the lead", async || !names_a_leader(deaf, shard).await).await;
    let read = deaf.hubs().consume(load.hub.starting_at(tercet_model::Position::Earliest)).await;
    let read = async { read?.into_inner().message().await }.await;
    let error = error_of(read.expect_err("a refusal"));
    assert!(matches!(error.kind(), Unavailable | OutcomeUnknown), "{error}");

    network.heal();
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_one_link_cut_writes_go_on_and_clients_are_sent_past_the_stranded_follower() {
    let cluster = three_nodes().await;
    let network = Network::of(&cluster).await;
    wait_for_spread_leaders(&cluster).await;
    let load = Load::start(&cluster).await;
    let leader = load.hub.leader(&cluster, 0).await;
    let (stranded, shard) = (cluster.others(leader)[0], load.hub.settings.shards[0]);
    network.link(leader.id(), stranded.id()).set(Condition::Cut);
    network.link(stranded.id(), leader.id()).set(Condition::Cut);
    wait_until("it to miss its leader", async || !names_a_leader(stranded, shard).await).await;
    load.flows().await;
    // Only the third node can take parcels from both.
    let third = cluster.others(leader)[1];
    wait_until("the third node to lead", async || {
        let topology = third.cluster().get_topology(GetTopologyRequest {}).await.unwrap();
        topology.into_inner().leaders.get(&shard) == Some(&third.id())
    })
    .await;

    network.heal();
    load.assert_nothing_lost_or_repeated(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_that_is_slower_than_the_senders_holds_them_back_and_catches_up() {
    const BACKLOG: u64 = 100;
    let storage = toml::toml! { catch_up_size = "32 MiB" };
    let cluster = three_nodes().await;
    let cluster =
        cluster.reconfigured(|it| _ = it.insert("storage".into(), storage.clone().into()));
    let cluster = cluster.await;
    let network = Network::of(&cluster).await;
    wait_for_spread_leaders(&cluster).await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let leader = hub.leader(&cluster, 0).await;
    let (hub, slow) = (hub.via(leader), cluster.others(leader)[0]);
    network.link(leader.id(), slow.id()).set(Condition::Narrow(6_000_000));
    hub.produce_large(0, 0..BACKLOG).await;

    let write_8_megabytes_a_second = async {
        let mut beats = interval(Duration::from_millis(125));
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for first in (BACKLOG..).step_by(4).take(1000) {
            beats.tick().await;
            hub.produce_large(0, first..first + 4).await;
        }
    };
    let catch_up = async {
        wait_until("senders to be slowed", async || leader.log().contains("slowing senders")).await;
        cluster.wait_for_status("it to catch up", |status| status.healthy).await;
    };
    tokio::select! {
        () = write_8_megabytes_a_second => panic!("it has not caught up"),
        () = catch_up => {}
    }
}
