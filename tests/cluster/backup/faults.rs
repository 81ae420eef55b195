//! Backups that break off or are damaged, and places that are taken.

use rustix::process::Signal;
use tercet_model::ErrorKind;
use tercet_proto::v1::backups_client::BackupsClient;
use tercet_proto::v1::read_shard_request::Step;
use tercet_proto::v1::{ReadShardRequest, Signal as Go};
use tercet_tests::{Token, channel, wait_until};
use tokio::process::Child;

use super::*;

const EVENTS: u64 = 200;

/// A backup that is stopped with much of shard 1 yet to be read, and its place.
async fn paused_backup(cluster: &Cluster) -> (Child, PathBuf) {
    for attempt in 0..20 {
        let place = cluster.dir().join(format!("backup-{attempt}"));
        let backup = tercet("backup").path(&place).on(cluster).spawn();
        let part = |number: u32| place.join(format!("shards/1/{number:06}")).exists();
        wait_until("the first part", async || part(0)).await;
        signal(&backup, Signal::STOP);
        if !part(2) {
            return (backup, place);
        }
    }
    panic!("every backup was too fast to be stopped");
}

#[tokio::test]
async fn a_backup_outlasts_the_node_that_it_reads_and_one_that_is_killed_is_no_backup() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce_large(0, 0..EVENTS).await;

    let (mut backup, place) = paused_backup(&cluster).await;
    backup.kill().await.unwrap();
    assert_mentions(&tercet("restore --verify").path(&place).fails().await, "interrupted");
    assert_mentions(&tercet("backup").path(&place).on(&cluster).fails().await, "is not empty");
    fs::rename(&place, cluster.dir().join("interrupted")).unwrap();
    (0..20).for_each(|it| _ = fs::remove_dir_all(cluster.dir().join(format!("backup-{it}"))));

    let (backup, place) = paused_backup(&cluster).await;
    hub.produce(0, EVENTS..EVENTS + 3).await;
    hub.leader(&cluster, 0).await.kill();
    signal(&backup, Signal::CONT);
    let output = finish(backup).await;
    assert_mentions(&String::from_utf8_lossy(&output.stderr), "going on from a later moment");
    output_of_success(output);
    let size: usize = files_in(&place).values().map(Vec::len).sum();
    assert!(size < EVENTS as usize * LARGE + MIB, "{size} bytes: payloads were read twice");

    hub.assert_everywhere(&restored(&place, one_node().await).await, 0..EVENTS + 3).await;
}

#[tokio::test]
async fn a_backup_has_what_is_deleted_while_it_runs() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce_large(0, 0..EVENTS).await;
    let (backup, place) = paused_backup(&cluster).await;
    hub.delete().await;
    let follower = hub.follower(&cluster, 0).await;
    wait_until("space to come back", async || has_freed_a_segment(follower, 1)).await;

    signal(&backup, Signal::CONT);
    output_of_success(finish(backup).await);
    hub.assert_everywhere(&restored(&place, one_node().await).await, 0..EVENTS).await;
}

#[tokio::test]
async fn a_damaged_backup_is_refused_and_no_node_starts_on_half_of_it() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..3).await;
    let (place, other) = (back_up(&cluster, "backup").await, back_up(&cluster, "other").await);
    let (cluster, part) = (emptied(cluster), place.join("shards/1/000000"));
    let (node, sound) = (cluster.node(1), fs::read(&part).unwrap());

    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    let damages = [
        (Some(flipped), "shards/1/000000 is damaged or cut short"),
        (Some(sound[..sound.len() - 1].to_vec()), "is damaged or cut short"),
        (fs::read(place.join("shards/2/000000")).ok(), "was written as \"shards/2/000000\""),
        (fs::read(other.join("shards/1/000000")).ok(), "belongs to another backup"),
        (None, "shards/1/000000 is missing"),
    ];
    for (content, cause) in damages {
        content.map_or_else(|| fs::remove_file(&part), |it| fs::write(&part, it)).unwrap();
        assert_mentions(&tercet("restore --verify").path(&place).fails().await, cause);
        assert_mentions(&restore(&place, node).fails().await, cause);
        let serve = tercet("serve --config").path(node.config_file());
        assert_mentions(&serve.fails().await, "unfinished restore");
    }

    fs::write(&part, sound).unwrap();
    restore(&place, node).succeeds().await;
    cluster.restart_all().await;
    hub.assert_everywhere(&cluster, 0..3).await;
}

#[tokio::test]
async fn nothing_is_overwritten() {
    let cluster = one_node().await;
    let (node, place) = (cluster.node(1), back_up(&cluster, "backup").await);
    let (hub, files) = (TestHub::create(&cluster, "orders", 1).await, files_in(&place));
    hub.produce(0, 0..3).await;
    assert_mentions(&tercet("backup").path(&place).on(&cluster).fails().await, "is not empty");
    assert_eq!(files_in(&place), files);

    assert_mentions(&restore(&place, node).fails().await, "in use");
    node.kill();
    assert_mentions(&restore(&place, node).fails().await, "is not empty");
    assert_mentions(&restore(cluster.dir(), node).fails().await, "there is no backup");
    cluster.restart_all().await;
    hub.assert_everywhere(&cluster, 0..3).await;
}

#[tokio::test]
async fn only_the_root_key_holds_writes_up_and_only_for_a_moment() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let hold = async |scope| {
        let (steps, requests) = futures::channel::mpsc::unbounded();
        let token = Token::signed(cluster.key(), scope);
        let mut stub = BackupsClient::with_interceptor(channel(cluster.node(1).address()), token);
        for step in [Step::Open(1), Step::Hold(Go {})] {
            steps.unbounded_send(ReadShardRequest { step: Some(step) }).unwrap();
        }
        (steps, stub.read_shard(requests).await.unwrap().into_inner())
    };
    let (_steps, mut answers) = hold("orders").await;
    assert_refused(answers.message().await.map_err(error_of), ErrorKind::PermissionDenied, "");

    let (steps, mut answers) = hold("").await;
    for _ in 0..2 {
        answers.message().await.unwrap();
    }
    hub.produce(0, 0..3).await;
    steps.unbounded_send(ReadShardRequest { step: Some(Step::Release(Go {})) }).unwrap();
    assert_refused(
        answers.message().await.map_err(error_of),
        ErrorKind::Unavailable,
        "stand still",
    );
}

#[tokio::test]
async fn a_backup_that_stalls_does_not_keep_a_replica_that_has_moved_away() {
    let mut cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce_large(0, 0..EVENTS).await;
    let leader = hub.leader(&cluster, 0).await;
    let (id, zone) = (leader.id(), leader.zone().to_owned());

    let (steps, requests) = futures::channel::mpsc::unbounded();
    for step in [
        Step::Open(1),
        Step::Hold(Go {}),
        Step::Release(Go {}),
        Step::Wait(Go {}),
        Step::ReadFrom(0),
    ] {
        steps.unbounded_send(ReadShardRequest { step: Some(step) }).unwrap();
    }
    let token = Token::signed(cluster.key(), "");
    let mut stub = BackupsClient::with_interceptor(channel(leader.address()), token)
        .max_decoding_message_size(usize::MAX);
    let mut answers = stub.read_shard(requests).await.unwrap().into_inner();
    for _ in 0..4 {
        answers.message().await.unwrap();
    }

    cluster.prepare_node(4, &zone).restart();
    let new = cluster.node(4);
    wait_until("the node to be ready", async || new.log().contains("tercet node add")).await;
    run(&cluster, &format!("node add {}", new.peer_address())).await;
    run(&cluster, &format!("node drain {id}")).await;
    let replica = cluster.node(id).data_dir().join("shards/1");
    wait_until("the replica to be deleted", async || !replica.exists()).await;
    drop(answers);
}
