//! Capture, checked by other projects' readers and against an S3 server.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use tercet_model::ErrorKind::InvalidArgument;
use tercet_proto::to_duration;
use tercet_proto::v1::capture::Format;
use tercet_proto::v1::*;
use tercet_tests::{Cluster, HubsRpc, wait_until};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

fn every_second(target: &str) -> Capture {
    let interval = Some(to_duration(Duration::from_secs(1)));
    Capture { target: target.into(), interval, ..Default::default() }
}

async fn capturing_hub(cluster: &Cluster, capture: Capture) -> TestHub {
    TestHub::create_as(cluster, CreateHubRequest { capture: Some(capture), ..new_hub("orders", 1) })
        .await
}

async fn set_capture(hub: &TestHub, capture: Capture) {
    hub.update(UpdateHubRequest { capture: Some(capture), ..Default::default() }).await.unwrap();
}

fn folder(cluster: &Cluster, target: &str) -> PathBuf {
    cluster.dir().join("capture").join(target)
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => {
            entries.flat_map(|entry| files_in(&entry.unwrap().path())).sorted().collect()
        }
        Err(_) => Vec::from_iter(path.exists().then(|| path.to_owned())),
    }
}

async fn wait_for_capture(hub: &TestHub) {
    let is_done = |it: &Partition| it.capture.as_ref().is_some_and(|capture| capture.lag == 0);
    wait_until("capture", async || hub.partitions().await.iter().all(is_done)).await;
}

/// The partition, offset and number of each event, in the order of the files' names.
async fn captured(folder: &Path) -> Vec<(u64, u64, u64)> {
    let output = python("tests.python.read_capture").path(folder).0.output().await;
    let numbers =
        |line: &str| line.split(' ').map(|word| word.parse().unwrap()).collect_tuple().unwrap();
    output_of_success(output.unwrap()).lines().map(numbers).collect()
}

/// Asserts that the files hold each partition's events, numbered by offset, once and in order.
async fn assert_captured(folder: &Path, ends: &[u64]) {
    let events = captured(folder).await;
    assert!(events.iter().all(|(_, offset, number)| offset == number));
    for (partition, &end) in (0..).zip(ends) {
        let offsets = events.iter().filter(|event| event.0 == partition).map(|event| event.1);
        assert_numbers(&offsets.collect_vec(), 0..end);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_event_is_in_one_file_through_repeated_leader_kills() {
    let cluster = three_nodes().await;
    let mut loads = Vec::new();
    for format in [Format::Avro, Format::Parquet] {
        let name = format.as_str_name();
        // Small files keep every leader in the middle of one.
        let capture =
            Some(Capture { format: format.into(), size: Some(50_000), ..every_second(name) });
        let settings = CreateHubRequest { name: name.into(), capture, ..Default::default() };
        loads.push((folder(&cluster, name), Load::start_in(&cluster, settings).await));
    }
    for partition in [0, 1, 2, 0, 1] {
        let files = files_in(&loads[0].0).len();
        wait_until("more files", async || files_in(&loads[0].0).len() > files + 3).await;
        let leader = loads[0].1.hub.leader(&cluster, partition).await;
        if partition == 2 {
            cluster.kill_all()
        } else {
            leader.kill()
        }
        cluster.restart_all().await;
    }
    let mut stopped = Vec::new();
    for (folder, load) in loads {
        stopped.push((folder, load.hub.via(cluster.node(1)), load.stop().await));
    }
    for (folder, hub, ends) in stopped {
        wait_for_capture(&hub).await;
        assert_captured(&folder, &ends).await;
    }
}

#[tokio::test]
async fn small_and_large_files_reach_s3_through_a_leader_kill() {
    let copy = scratch_dir();
    let mut server = python("tests.python.s3_server").path(copy.path()).spawn();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let endpoint = lines.next_line().await.unwrap().expect("the server's URL");
    let root = toml::toml! {
        location = "s3://archive/events"
        [options]
        endpoint = endpoint
        region = "us-east-1"
        access_key_id = "test"
        secret_access_key = "test"
        allow_http = "true"
    };
    let with_root = |config: &mut toml::Table| config["capture_roots"] = vec![root.clone()].into();
    let cluster = three_nodes().await.reconfigured(with_root).await;

    // Events that are stored already make one large file.
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce_large(0, 0..80).await;
    let capture = every_second("s3://archive/events/shop");
    set_capture(&hub, Capture { interval: None, size: Some(80 * LARGE as u64), ..capture.clone() })
        .await;
    let leader = hub.leader(&cluster, 0).await;
    leader.kill();
    let hub = hub.via(cluster.others(leader)[0]);
    wait_for_capture(&hub).await;
    set_capture(&hub, capture).await;
    hub.produce(0, 80..90).await;
    wait_for_capture(&hub).await;

    drop(server.stdin.take());
    output_of_success(finish(server).await);
    assert_eq!(files_in(&copy.path().join("events/shop")).len(), 2);
    assert_captured(copy.path(), &[90]).await;
}

#[tokio::test]
async fn an_unwritable_target_is_reported_holds_back_retention_and_loses_nothing() {
    let cluster = three_nodes().await;
    let blocked = folder(&cluster, "blocked");
    fs::create_dir_all(blocked.parent().unwrap()).unwrap();
    fs::write(&blocked, "a file where the folder should be").unwrap();
    let capture = Some(every_second("blocked"));
    let request = CreateHubRequest { capture, time_retention: max_age(1), ..new_hub("orders", 1) };
    let hub = TestHub::create_as(&cluster, request).await;
    hub.produce(0, 0..10).await;

    let status =
        cluster.wait_for_status("a stuck capture", |it| !it.stuck_captures.is_empty()).await;
    let StuckCapture { hub: name, target, fault, .. } = &status.stuck_captures[0];
    assert_eq!((name.as_str(), target.as_str()), ("orders", "blocked"));
    assert_mentions(fault, blocked.to_str().unwrap());
    hub.produce(0, 10..20).await;
    let is_overdue = |it: &Partition| it.capture.as_ref().unwrap().lag_time.unwrap().seconds >= 3;
    let Partition { first_offset, capture, .. } = hub.wait_for_retention(is_overdue).await;
    assert_eq!(
        (first_offset, capture.map(|it| (it.lag, it.fault))),
        (0, Some((20, fault.clone())))
    );

    fs::remove_file(&blocked).unwrap();
    hub.wait_for_retention(|partition| partition.first_offset == 20).await;
    assert_captured(&blocked, &[20]).await;
    cluster.wait_for_status("no stuck capture", |it| it.stuck_captures.is_empty()).await;
}

#[tokio::test]
async fn another_target_takes_over_from_a_dead_one_and_a_pause_skips_nothing() {
    let cluster = one_node().await;
    fs::create_dir_all(folder(&cluster, "")).unwrap();
    fs::write(folder(&cluster, "dead"), "").unwrap();
    let hub = capturing_hub(&cluster, every_second("dead")).await;
    hub.produce(0, 0..5).await;
    cluster.wait_for_status("a stuck capture", |it| !it.stuck_captures.is_empty()).await;
    set_capture(&hub, every_second("alive")).await;
    wait_for_capture(&hub).await;
    let log = cluster.node(1).log();
    let warning = log.lines().find(|line| line.contains("abandoned a capture file")).unwrap();
    assert_mentions(warning, "0..5");
    assert_mentions(warning, folder(&cluster, "dead").to_str().unwrap());

    set_capture(&hub, Capture::default()).await;
    hub.produce(0, 5..10).await;
    assert_eq!(hub.partitions().await[0].capture, None);
    set_capture(&hub, every_second("alive")).await;
    wait_for_capture(&hub).await;
    assert_captured(&folder(&cluster, "alive"), &[10]).await;
}

#[tokio::test]
async fn a_hub_created_again_overwrites_none_of_its_predecessors_files() {
    let cluster = one_node().await;
    let capture = Capture { size: Some(1000), ..every_second("shared") };
    for first in [0, 20] {
        // A file for each batch, so that the first hub's names run ahead of the clock.
        let hub = capturing_hub(&cluster, capture.clone()).await;
        for number in first..first + 20 {
            hub.send(hub.routed(0, numbered([number], 1000))).await.unwrap();
        }
        wait_for_capture(&hub).await;
        hub.delete().await;
    }
    let numbers = captured(&folder(&cluster, "shared")).await.into_iter().map(|event| event.2);
    assert_numbers(&numbers.sorted().collect_vec(), 0..40);
}

#[tokio::test]
async fn files_follow_the_pattern_and_empty_windows_get_one_on_request() {
    let cluster = one_node().await;
    let pattern =
        "{Year}-{Month}-{Day}/{Namespace}/{EventHub}/p{PartitionId}_{Hour}{Minute}{Second}";
    let capture = Capture { pattern: pattern.into(), write_empty: true, ..every_second("quiet") };
    capturing_hub(&cluster, capture).await;
    let folder = folder(&cluster, "quiet");
    wait_until("two empty files", async || files_in(&folder).len() >= 2).await;

    let file = files_in(&folder).remove(0);
    let path = file.strip_prefix(&folder).unwrap().to_str().unwrap();
    let name = cluster.node(1).config()["cluster"]["name"].as_str().unwrap().to_owned();
    let shape = path.replace(&name, "NAME").replace(|c: char| c.is_ascii_digit(), "0");
    assert_eq!(shape, "0000-00-00/NAME/orders/p0_000000.avro");
    assert_eq!(captured(&folder).await, []);
}

#[tokio::test]
async fn a_bad_target_pattern_or_window_is_refused_by_name_and_creates_no_hub() {
    let cluster = one_node().await;
    let api = Api::of(cluster.node(1));
    let with_pattern = |pattern: &str| Capture { pattern: pattern.into(), ..every_second("x") };
    let cases = [
        (every_second("../node-1"), "capture target"),
        (every_second(cluster.dir().to_str().unwrap()), "allowed roots"),
        (every_second("s3://elsewhere/x"), "allowed roots"),
        (every_second(""), "no target"),
        (with_pattern("{EventHub}/{Year}"), "PartitionId"),
        (with_pattern("{Hub}"), "capture pattern"),
        (
            Capture {
                interval: Some(to_duration(Duration::from_millis(999))),
                ..every_second("x")
            },
            "interval",
        ),
        (Capture { size: Some(0), ..every_second("x") }, "capture size"),
        (Capture { format: 9, ..every_second("x") }, "format"),
    ];
    for (capture, cause) in cases {
        let request = CreateHubRequest { capture: Some(capture), ..new_hub("orders", 1) };
        assert_refused(api.call(HubsRpc::create_hub, request).await, InvalidArgument, cause);
    }
    assert_eq!(api.call(HubsRpc::list_hubs, ListHubsRequest::default()).await.unwrap().hubs, []);
}
