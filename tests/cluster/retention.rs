//! Events that grow too old or too many, and the disk space that they took.

use std::fs;
use std::path::Path;

use tercet_model::Position::{Earliest, Offset};
use tercet_proto::v1::{ConsumeRequest, CreateHubRequest, UpdateHubRequest};
use tercet_tests::{Cluster, wait_until};

use crate::support::*;

/// This many large events take 64 MB.
const BULK: u64 = 256;

fn expire_at_once() -> UpdateHubRequest {
    UpdateHubRequest { time_retention: max_age(1), ..Default::default() }
}

/// The size of the files under `path`. Those that vanish meanwhile count as nothing.
fn size_of(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_of(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

/// Runs `removal`, after which every node must give back at least half of the bulk's space.
async fn assert_frees_the_disks(cluster: &Cluster, removal: impl Future) {
    let bulk = BULK * LARGE as u64;
    let sizes = || cluster.nodes().iter().map(|node| size_of(node.data_dir()));
    wait_until("every node to hold the bulk", async || sizes().all(|size| size > bulk)).await;
    removal.await;
    wait_until("disk space to come back", async || sizes().all(|size| size < bulk / 2)).await;
}

#[tokio::test]
async fn old_events_expire_and_offsets_go_on_from_where_they_were() {
    let cluster = three_nodes().await;
    let request = CreateHubRequest { time_retention: max_age(1), ..new_hub("brief", 1) };
    let hub = TestHub::create_as(&cluster, request).await;
    hub.produce(0, 0..10).await;

    let emptied = hub.wait_for_retention(|partition| partition.first_offset == 10).await;
    assert_eq!((emptied.end_offset, emptied.bytes, emptied.first_time), (10, 0, None));
    hub.assert_everywhere(&cluster, 0..0).await;

    let longer = UpdateHubRequest { time_retention: max_age(3600), ..Default::default() };
    hub.update(longer).await.unwrap();
    assert_eq!(hub.produce(0, 10..12).await.first_offset, 10);
    hub.assert_everywhere(&cluster, 10..12).await;
}

#[tokio::test]
async fn a_smaller_size_limit_removes_the_oldest_batches_but_never_the_newest() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce_large(0, 0..24).await;

    for (limit, first_kept) in [(3 * MIB, 12), (1, 20)] {
        let change = UpdateHubRequest { size_retention: max_bytes(limit), ..Default::default() };
        hub.update(change).await.unwrap();
        hub.wait_for_retention(|partition| partition.first_offset >= first_kept).await;
        hub.assert_everywhere(&cluster, first_kept..24).await;
    }
}

#[tokio::test]
async fn a_reader_that_starts_before_the_retained_events_is_told_of_the_gap() {
    let cluster = one_node().await;
    let request = CreateHubRequest { size_retention: max_bytes(1), ..new_hub("orders", 1) };
    let hub = TestHub::create_as(&cluster, request).await;
    hub.produce(0, 0..10).await;
    hub.checkpoint("$Default", &[(0, 3)]).await.unwrap();
    hub.produce(0, 10..15).await;
    hub.wait_for_retention(|partition| partition.first_offset == 10).await;

    let from_checkpoint = ConsumeRequest { group: "$Default".into(), ..hub.starting_at(Earliest) };
    for request in [hub.starting_at(Offset(3)), from_checkpoint] {
        let reader = hub.read(request).await;
        assert_eq!(reader.partitions[&0].gaps, Vec::from_iter(Some(3..10)));
        assert_numbers(&reader.numbers(0), 10..15);
    }
    assert!(hub.read_from(Earliest).await.partitions[&0].gaps.is_empty());
    assert_eq!(hub.progress("$Default").await.unwrap(), [(Some(3), 5)]);
}

#[tokio::test]
async fn a_reader_that_retention_overtakes_is_told_exactly_what_it_missed() {
    let cluster = one_node().await;
    let request = CreateHubRequest { size_retention: max_bytes(MIB), ..new_hub("orders", 1) };
    let hub = TestHub::create_as(&cluster, request).await;
    let mut stalled = hub.via(cluster.node(1)).follow(Earliest).await;
    hub.produce_large(0, 0..BULK).await;
    hub.wait_for_retention(|partition| partition.first_offset == BULK - 4).await;

    stalled.advance_to(0, BULK).await;
    let gaps = &stalled.partitions[&0].gaps;
    assert!(!gaps.is_empty());
    let was_not_missed = |offset: &u64| !gaps.iter().any(|gap| gap.contains(offset));
    assert_numbers(&stalled.numbers(0), (0..BULK).filter(was_not_missed));
}

#[tokio::test]
async fn a_shorter_retention_gives_the_disk_space_back() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = TestHub::create(&cluster, "bulk", 1).await;
    hub.produce_large(0, 0..BULK).await;
    assert_frees_the_disks(&cluster, async { hub.update(expire_at_once()).await.unwrap() }).await;
}

#[tokio::test]
async fn a_few_lasting_events_in_every_segment_do_not_keep_a_deleted_hub_on_disk() {
    let cluster = three_nodes_with_a_short_log().await;
    let bulk = TestHub::create(&cluster, "bulk", 1).await;
    let lasting = TestHub::create(&cluster, "lasting", 1).await;
    for round in 0..BULK / 4 {
        bulk.produce_large(0, 0..4).await;
        lasting.produce(0, round..round + 1).await;
    }

    assert_frees_the_disks(&cluster, bulk.delete()).await;
    lasting.assert_everywhere(&cluster, 0..BULK / 4).await;

    // The survivors were moved, and must be found again without what the nodes had in memory.
    cluster.kill_all();
    cluster.restart_all().await;
    lasting.assert_everywhere(&cluster, 0..BULK / 4).await;
}
