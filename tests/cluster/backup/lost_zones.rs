//! One zone's data folders bring the service back.

use std::process::Command;

use itertools::Itertools;
use tercet_client::{ConnectionString, Position};
use tercet_tests::wait_until;

use super::relay::Relay;
use super::*;

pub(super) fn recover(survivors: &[&Path], node: &Node) -> Program {
    let command = tercet("recover --config").path(node.config_file());
    survivors.iter().fold(command, Program::path)
}

/// Whether it succeeds, and what it says.
pub(super) async fn outcome(program: Program) -> (bool, String) {
    let output = finish(program.spawn()).await;
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

/// Moves a node's folder away, and makes it the only node in its configuration.
pub(super) fn set_aside(node: &Node) -> PathBuf {
    let old = node.data_dir().with_extension("old");
    fs::rename(node.data_dir(), &old).unwrap();
    let alone = vec![node.listing()];
    node.edit_config(|config| config["cluster"]["nodes"] = alone.into());
    old
}

#[tokio::test(flavor = "multi_thread")]
async fn a_survivor_gives_all_that_it_acknowledged_and_the_lost_nodes_stay_apart() {
    let cluster = three_nodes().await;
    sample::fill(&cluster).await;
    let hub = TestHub::create(&cluster, "payments", 1).await;
    // From here on, nothing is acknowledged without node 1.
    cluster.node(3).kill();
    let relay = Relay::start(&cluster).await;
    let hops = relay.runs().await;
    hub.produce(0, 0..3).await;
    cluster.kill_all();
    drop(relay);

    let (node, old) = (cluster.node(1), set_aside(cluster.node(1)));
    let files = files_in(&old);
    let (went_ahead, said) = outcome(recover(&[&old], node)).await;
    assert!(!went_ahead && files_in(node.data_dir()).is_empty());
    ["may lack", "pass --yes"].iter().for_each(|part| assert_mentions(&said, part));
    recover(&[&old], node).path("--yes").succeeds().await;
    assert!(files_in(&old) == files, "the survivor's folder has changed");

    node.restart();
    cluster.wait_for_status("a healthy node", |status| status.healthy).await;
    sample::assert_whole(&cluster).await;
    Relay::assert_one_moment(&cluster, hops).await;

    // They have the same name and key, a majority, and node 1's address.
    cluster.others(node).into_iter().for_each(Node::restart);
    hub.via(cluster.node(2)).produce(0, 100..103).await;
    hub.via(node).produce(0, 3..6).await;
    wait_until("the old cluster to miss node 1", async || {
        let status =
            cluster.node(2).cluster().get_status(tercet_proto::v1::GetStatusRequest {}).await;
        status.is_ok_and(|status| reachable(status.get_ref()) == [2, 3])
    })
    .await;
    let numbers = async |node| hub.via(node).read_from(Position::Earliest).await.numbers(0);
    assert_numbers(&numbers(node).await, 0..6);
    assert_numbers(&numbers(cluster.node(3)).await, (0..3).chain(100..103));
}

#[tokio::test]
async fn replicas_that_are_far_behind_one_another_are_reconciled_and_can_grow_again() {
    let mut cluster = three_nodes().await;
    let (node, early) = (cluster.node(1), cluster.dir().join("early"));
    run(&cluster, "hub create orders --partitions 2").await;
    run_on(&cluster, "produce orders --partition 1", "a\n").await;
    cluster.wait_for_status("node 1 to have it all", |status| status.healthy).await;
    node.kill();
    assert!(
        Command::new("cp").arg("-r").arg(node.data_dir()).arg(&early).status().unwrap().success()
    );
    cluster.restart_all().await;

    run_on(&cluster, "produce orders --partition 1", "b\nc\n").await;
    run(&cluster, "consume orders --group $Default").await;
    run(&cluster, "queue create jobs").await;
    run_on(&cluster, "send jobs", "job\n").await;
    cluster.wait_for_status("node 1 to have it all", |status| status.healthy).await;
    cluster.kill_all();
    let old = set_aside(node);
    // The catalog, and partition 1.
    for shard in ["shards/0", "shards/2"] {
        fs::remove_dir_all(old.join(shard)).unwrap();
        fs::rename(early.join(shard), old.join(shard)).unwrap();
    }

    let (went_ahead, said) = outcome(recover(&[&old], node).path("--yes")).await;
    assert!(went_ahead, "{said}");
    assert_mentions(&said, "queue recovered-queue-1 has lost its original name");
    assert_mentions(&said, "partition 1 of hub orders has lost at least its last 2 events");
    node.restart();
    cluster.wait_for_status("a healthy node", |status| status.healthy).await;
    (2..=3).for_each(|id| drop(cluster.forget_node(id)));
    for (id, zone) in [(4, "2"), (5, "3")] {
        cluster.prepare_node(id, zone).restart();
        let new = cluster.node(id);
        wait_until("the node to be ready", async || new.log().contains("tercet node add")).await;
        cluster.node(1).list(new);
        run(&cluster, &format!("node add {}", new.peer_address())).await;
    }
    cluster.wait_until_balanced().await;
    cluster.node(1).kill();
    let run = async |words, input| {
        let mut connection: ConnectionString = cluster.connection_string().parse().unwrap();
        connection.endpoints = vec![cluster.node(4).address().to_owned()];
        tercet(words).path("--connection").path(connection.to_string()).succeeds_on(input).await
    };
    run("produce orders --partition 1", "d\n").await;
    run("queue create jobs", "").await;
    let expected = [
        ("consume orders", "a d"),
        ("consume orders --group $Default", "d"),
        ("receive recovered-queue-1 --count 1", "job"),
        ("peek jobs", ""),
    ];
    for (words, bodies) in expected {
        assert_eq!(run(words, "").await.split_whitespace().join(" "), bodies, "{words}");
    }
}

#[tokio::test]
async fn six_nodes_are_backed_up_and_come_back_from_the_two_of_one_zone() {
    let mut cluster = emptied(three_nodes().await);
    (4..=6).for_each(|id| _ = cluster.prepare_node(id, &(id - 3).to_string()));
    let all = Vec::from_iter(cluster.nodes().iter().map(Node::listing));
    for node in cluster.nodes() {
        node.edit_config(|config| config["cluster"]["nodes"] = all.clone().into());
        node.edit_config(|it| {
            _ = it["cluster"].as_table_mut().unwrap().insert("shards".into(), 2.into())
        });
    }
    cluster.restart_all().await;
    run(&cluster, "cluster update --shards 3").await;
    cluster.wait_until_balanced().await;
    sample::fill(&cluster).await;
    let place = back_up(&cluster, "backup").await;
    let cluster = restored(&place, cluster).await;
    cluster.wait_until_balanced().await;
    cluster.kill_all();

    let (zone, place) =
        ([1, 4].map(|id| cluster.node(id).data_dir()), cluster.dir().join("salvaged"));
    let from = |folders: &[&Path]| {
        folders.iter().fold(tercet("backup").path(&place), |it, dir| it.path("--from").path(dir))
    };
    assert_mentions(&from(&zone[..1]).fails().await, "no folder holds a replica of shard");
    from(&zone).succeeds().await;
    sample::assert_whole(&restored(&place, one_node().await).await).await;
}
