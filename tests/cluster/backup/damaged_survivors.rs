//! What is left of a cluster need not be whole.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use tercet_client::Position;
use tercet_tests::wait_until;

use super::lost_zones::{outcome, recover, set_aside};
use super::*;

/// Has events 0 to 2 in batches of their own, and stops the nodes.
async fn stopped_with_events(cluster: &Cluster) -> TestHub {
    let hub = TestHub::create(cluster, "orders", 1).await;
    hub.produce_large(0, 0..1).await;
    hub.produce_large(0, 1..2).await;
    hub.produce_large(0, 2..3).await;
    cluster.wait_for_status("every copy", |status| status.healthy).await;
    cluster.nodes().iter().for_each(|node| node.stop_with(Signal::TERM));
    hub
}

fn flip_a_bit_of_event(data_dir: &Path, number: u64) {
    let find = |(path, content): (PathBuf, Vec<u8>)| {
        Some((memchr::memmem::find(&content, &body(number, 64))?, path, content))
    };
    let segments = files_in(&data_dir.join("shards/1/segments"));
    let (start, path, mut content) = segments.into_iter().find_map(find).unwrap();
    content[start + 100] ^= 1;
    fs::write(path, content).unwrap();
}

#[tokio::test]
async fn damage_is_mended_from_other_folders_or_dropped_on_request() {
    let cluster = three_nodes().await;
    let hub = stopped_with_events(&cluster).await;
    let (node, old, other) =
        (cluster.node(1), set_aside(cluster.node(1)), cluster.node(2).data_dir());
    flip_a_bit_of_event(&old, 1);
    flip_a_bit_of_event(other, 2);
    let files = files_in(&old.join("shards/1"));
    let read = async || {
        node.restart();
        cluster.wait_for_status("a healthy node", |status| status.healthy).await;
        hub.via(node).read_from(Position::Earliest).await
    };

    let (went_ahead, said) = outcome(recover(&[&old], node).path("--yes")).await;
    assert!(!went_ahead && files_in(node.data_dir()).is_empty(), "{said}");
    assert_mentions(&said, "pass --drop-damaged");
    let (went_ahead, said) =
        outcome(recover(&[&old], node).path("--yes").path("--drop-damaged")).await;
    assert!(went_ahead, "{said}");
    assert_mentions(&said, "partition 0 of hub orders has lost the events at offsets 1 to 1");
    let reader = read().await;
    assert_numbers(&reader.numbers(0), [0, 2]);
    assert_eq!(reader.partitions[&0].gaps, Vec::from_iter(Some(1..2)));

    node.kill();
    node.lose_disk();
    let (went_ahead, said) = outcome(recover(&[&old, other], node).path("--yes")).await;
    assert!(went_ahead, "{said}");
    assert_mentions(&said, "have mended: 1");
    assert_numbers(&read().await.numbers(0), 0..3);
    assert!(files_in(&old.join("shards/1")) == files, "the survivor's folder has changed");
}

#[tokio::test]
async fn a_replica_that_was_set_aside_counts_and_a_log_that_has_lost_its_end_is_reported() {
    let cluster = one_node().await;
    let (node, hub) = (cluster.node(1), stopped_with_events(&cluster).await);
    let early = files_in(&node.data_dir().join("shards/1"));
    cluster.restart_all().await;
    hub.produce(0, 3..4).await;
    node.stop_with(Signal::TERM);

    // Only the witness knows of the last event.
    let (shard, aside) =
        (node.data_dir().join("shards/1"), node.data_dir().join("shards/1.damaged"));
    fs::remove_dir_all(shard.join("state")).unwrap();
    fs::create_dir(shard.join("state")).unwrap();
    for (path, content) in early.iter().filter(|(path, _)| !path.ends_with("witness")) {
        fs::write(path, content).unwrap();
    }
    fs::create_dir(&aside).unwrap();
    fs::rename(&shard, aside.join("1")).unwrap();

    let (went_ahead, said) = outcome(recover(&[&set_aside(node)], node).path("--yes")).await;
    assert!(went_ahead, "{said}");
    assert_mentions(&said, "1.damaged/1, has lost the end of its log");
    cluster.restart_all().await;
    hub.assert_everywhere(&cluster, 0..3).await;
}

#[tokio::test]
async fn the_scratch_copies_are_private_and_go_with_an_interrupt() {
    let cluster = one_node().await;
    let (node, temporary) = (cluster.node(1), scratch_dir());
    node.kill();
    // Copying this waits for a writer.
    let pipe = node.data_dir().join("shards/1/state/pipe");
    assert!(std::process::Command::new("mkfifo").arg(pipe).status().unwrap().success());
    let mut command = recover(&[&set_aside(node)], node);
    command.0.env("TMPDIR", temporary.path());
    let child = command.spawn();
    let scratch = || fs::read_dir(temporary.path()).unwrap().next().map(|it| it.unwrap().path());
    wait_until("the copying", async || scratch().is_some_and(|it| it.join("1-0/state").exists()))
        .await;
    assert_eq!(fs::metadata(scratch().unwrap()).unwrap().permissions().mode() & 0o777, 0o700);

    signal(&child, Signal::INT);
    assert_mentions(&String::from_utf8_lossy(&finish(child).await.stderr), "interrupted");
    assert_eq!(scratch(), None);
}
