//! What a backup holds, and what becomes of it.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use tercet_client::Position;
use tercet_tests::{Dev, wait_until};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::relay::Relay;
use super::*;

#[tokio::test]
async fn everything_moves_to_three_nodes_of_which_only_one_is_restored() {
    let old = one_node().await;
    sample::fill(&old).await;
    let hub = TestHub::create(&old, "payments", 1).await;
    let receipt = hub.send(sample::repeatable(&hub)).await.unwrap();
    let place = back_up(&old, "backup").await;
    hub.produce(0, 3..9).await;

    let new = emptied(three_nodes().await);
    restore(&place, new.node(2)).succeeds().await;
    new.restart_all().await;
    new.node(2).lose_disk();
    sample::assert_whole(&new).await;
    new.restart_all().await;
    assert_eq!(hub.via(new.node(1)).send(sample::repeatable(&hub)).await.unwrap(), receipt);
    hub.assert_everywhere(&new, 0..3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_under_load_is_of_one_moment() {
    let old = three_nodes().await;
    let (load, relay) = (Load::start(&old).await, Relay::start(&old).await);
    let mut backups = Vec::new();
    for name in ["first", "second", "third"] {
        let (hops, partitions) = (relay.runs().await, load.hub.partitions().await);
        backups.push((back_up(&old, name).await, hops, partitions));
    }
    relay.runs().await;
    drop(relay);
    let hub = load.hub.clone();
    load.assert_nothing_lost_or_repeated(&old).await;

    let mut new = one_node().await;
    for (place, hops, partitions) in backups {
        new = restored(&place, new).await;
        Relay::assert_one_moment(&new, hops).await;
        let reader = hub.via(new.node(1)).read_from(Position::Earliest).await;
        for (id, before) in (0..).zip(partitions) {
            let numbers = reader.numbers(id);
            assert_numbers(&numbers, 0..before.end_offset.max(numbers.len() as u64));
        }
    }
}

#[tokio::test]
async fn a_backup_goes_to_s3_and_comes_back() {
    let copy = scratch_dir();
    let mut server = python("tests.python.s3_server").path(copy.path()).spawn();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let endpoint = lines.next_line().await.unwrap().expect("the server's URL");
    let with_keys = |mut program: Program| {
        program.0.env_clear().envs([
            ("AWS_ENDPOINT", &*endpoint),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_ALLOW_HTTP", "true"),
        ]);
        program
    };
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce_large(0, 0..48).await;

    let back_up = |url: &str| with_keys(tercet("backup").path(url)).on(&cluster);
    back_up("s3://archive/monday").succeeds().await;
    assert_mentions(&back_up("s3://archive/monday").fails().await, "is not empty");
    assert_mentions(&back_up("s3://absent/monday").fails().await, "NoSuchBucket");
    let cluster = emptied(cluster);
    let restore = |url| with_keys(restore(url, cluster.node(1)));
    assert_mentions(&restore("s3://archive/mon").fails().await, "there is no backup");
    restore("s3://archive/monday").succeeds().await;
    cluster.restart_all().await;
    hub.assert_everywhere(&cluster, 0..48).await;

    // Its files can be copied as they are.
    drop(server.stdin.take());
    output_of_success(finish(server).await);
    tercet("restore --verify").path(copy.path().join("monday")).succeeds().await;
}

#[tokio::test]
async fn events_past_their_retention_are_kept_for_that_time_again() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    // The events expire only once they are in a backup, however slow the machine.
    let mut retention = 2;
    let place = loop {
        run(&cluster, &format!("hub update orders --retention {retention}s --yes")).await;
        let end = hub.produce(0, 0..3).await.first_offset + 3;
        let place = back_up(&cluster, &format!("backup-{retention}")).await;
        if hub.partitions().await[0].first_offset < end {
            break place;
        }
        retention *= 4;
    };
    let is_empty = |it: &tercet_proto::v1::Partition| it.first_offset == it.end_offset;
    hub.wait_for_retention(is_empty).await;

    let cluster = emptied(cluster);
    restore(&place, cluster.node(1)).succeeds().await;
    let started = Instant::now();
    cluster.restart_all().await;
    hub.via(cluster.node(1)).wait_for_retention(is_empty).await;
    assert!(started.elapsed() >= Duration::from_secs(retention));
}

#[tokio::test]
async fn nodes_that_were_restored_from_different_backups_form_no_cluster() {
    let cluster = three_nodes().await;
    let first = back_up(&cluster, "first").await;
    run(&cluster, "queue create jobs").await;
    let second = back_up(&cluster, "second").await;

    let cluster = emptied(cluster);
    restore(first, cluster.node(1)).succeeds().await;
    restore(second, cluster.node(2)).succeeds().await;
    cluster.nodes().iter().for_each(Node::restart);
    wait_until("a warning", async || cluster.node(1).log().contains("different clusters")).await;
    assert!(!cluster.wait_for_status("a status", |_| true).await.healthy);
}

#[tokio::test]
async fn a_node_of_an_earlier_restore_of_the_same_backup_is_refused() {
    let cluster = three_nodes().await;
    let place = back_up(&cluster, "backup").await;
    let cluster = restored(&place, cluster).await;
    cluster.wait_until_balanced().await;
    cluster.node(1).stop_with(rustix::process::Signal::TERM);
    let aside = cluster.dir().join("earlier");
    fs::rename(cluster.node(1).data_dir(), &aside).unwrap();
    fs::create_dir(cluster.node(1).data_dir()).unwrap();

    let cluster = restored(&place, cluster).await;
    cluster.wait_until_balanced().await;
    let node = cluster.node(1);
    node.kill();
    fs::remove_dir_all(node.data_dir()).unwrap();
    fs::rename(&aside, node.data_dir()).unwrap();
    node.restart();
    wait_until("a warning", async || node.log().contains("different clusters")).await;
}

/// `sample::fill` on three nodes, as each release backs it up.
#[tokio::test]
async fn a_backup_of_the_first_format_starts_a_development_cluster() {
    let dir = scratch_dir();
    let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stored/backup-1.tar.gz");
    let unpack = Command::new("tar").arg("-xzf").arg(archive).current_dir(dir.path()).status();
    assert!(unpack.unwrap().success());
    let place = dir.path().join("backup");
    sample::assert_whole(&restored(&place, three_nodes().await).await).await;

    let args = ["--nodes", "1", "--restore", place.to_str().unwrap()];
    let mut dev = Dev::spawn(binary(), &dir.path().join("dev"), &args);
    let consume = tercet("consume orders --connection").path(dev.ready().await.connection_string);
    assert_eq!(consume.succeeds().await, "a\nb\nc\n");
    let config = fs::read_to_string(dir.path().join("dev/node-1.toml")).unwrap();
    assert_mentions(&config, "paused = true");
}
