//! Hubs that keep the newest event of each key.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tercet_model::Position::{Earliest, Offset};
use tercet_proto::to_duration;
use tercet_proto::v1::*;
use tercet_tests::{Cluster, wait_until};

use crate::support::*;

fn compaction(tombstone_seconds: u64) -> Option<Compaction> {
    let tombstone_retention = Some(to_duration(Duration::from_secs(tombstone_seconds)));
    Some(Compaction { enabled: true, tombstone_retention })
}

async fn compacted_hub(cluster: &Cluster) -> TestHub {
    let request = CreateHubRequest { compaction: compaction(3600), ..new_hub("prices", 1) };
    TestHub::create_as(cluster, request).await
}

fn value(key: &str, number: u64, size: usize) -> Event {
    Event { key: Some(key.into()), body: body(number, size), ..Default::default() }
}

fn tombstone(key: &str) -> Event {
    Event { key: Some(key.into()), tombstone: true, ..Default::default() }
}

async fn wait_for_compaction(hub: &TestHub) -> Partition {
    hub.wait_for_retention(|it| it.compacted_offset == Some(it.end_offset)).await
}

async fn offsets(hub: &TestHub) -> Vec<u64> {
    hub.read_from(Earliest).await.partitions.remove(&0).unwrap().offsets
}

#[tokio::test]
async fn the_newest_event_of_each_key_stays_at_its_offset_and_tombstones_expire() {
    let cluster = one_node().await;
    let hub = compacted_hub(&cluster).await;
    assert_eq!(hub.settings.time_retention, Some(TimeRetention { max_age: None }));
    let keyless = Event { body: "no key".into(), ..Default::default() };
    let empty = Event { key: Some("empty".into()), ..Default::default() };
    let batches = [
        vec![value("a", 0, SMALL), value("b", 1, SMALL)],
        vec![value("a", 2, SMALL), keyless.clone(), value("c", 4, SMALL), empty.clone()],
        vec![value("a", 6, SMALL), tombstone("b")],
        vec![tombstone("c")],
    ];
    for batch in batches {
        hub.send(hub.routed(0, batch_of(batch))).await.unwrap();
    }
    wait_for_compaction(&hub).await;
    let read = hub.read_from(Offset(0)).await.partitions.remove(&0).unwrap();
    assert_eq!(read.events, [keyless, empty, value("a", 6, SMALL), tombstone("b"), tombstone("c")]);
    assert_eq!((read.offsets, read.gaps), (vec![3, 5, 6, 7, 8], vec![]));

    hub.update(UpdateHubRequest { compaction: compaction(1), ..Default::default() }).await.unwrap();
    wait_until("tombstones to expire", async || offsets(&hub).await == [3, 5, 6]).await;
    assert_eq!(hub.read_from(Offset(7)).await.partitions[&0].next_offset, 9);
    hub.checkpoint("", &[(0, 7)]).await.unwrap();
    assert_eq!(hub.progress("").await.unwrap(), [(Some(7), 0)]);
    assert_eq!(hub.produce(0, 0..1).await.first_offset, 9);
}

#[tokio::test]
async fn every_replica_ends_with_the_same_table_through_leader_kills_and_a_lost_disk() {
    let cluster = three_nodes_with_a_short_log().await;
    let hub = compacted_hub(&cluster).await;
    let (mut random, mut newest, mut end) = (StdRng::seed_from_u64(1), BTreeMap::new(), 0);
    for round in 0..4 {
        let leader = hub.leader(&cluster, 0).await;
        let hub = hub.via(cluster.others(leader)[0]);
        let compacted = hub.partitions().await[0].bytes;
        for _ in 0..30 {
            let events = Vec::from_iter((end..end + random.random_range(1..200)).map(|offset| {
                let key = random.random_range(0..2000).to_string();
                let event = if random.random_ratio(1, 10) {
                    tombstone(&key)
                } else {
                    value(&key, offset, 500)
                };
                newest.insert(key, (offset, event.clone()));
                event
            }));
            end += events.len() as u64;
            hub.send(hub.routed(0, batch_of(events))).await.unwrap();
        }
        // The partition shrinks while a pass is under way.
        let mut most = compacted;
        wait_until("a pass to begin", async || {
            let partition = hub.partitions().await.remove(0);
            most = most.max(partition.bytes);
            partition.bytes < most || partition.compacted_offset == Some(end)
        })
        .await;
        if round == 2 {
            leader.lose_disk()
        } else {
            leader.kill()
        }
        cluster.restart_all().await;
    }
    wait_for_compaction(&hub.via(cluster.node(1))).await;

    let (offsets, events): (Vec<_>, Vec<_>) =
        BTreeMap::from_iter(newest.into_values()).into_iter().unzip();
    for node in cluster.nodes() {
        let read = hub.via(node).read_from(Earliest).await.partitions.remove(&0).unwrap();
        assert_numbers(&read.offsets, offsets.clone());
        assert!(read.events == events, "node {} has other events", node.id());
    }
}

#[tokio::test]
async fn turning_it_on_compacts_what_is_stored_under_a_reader_that_has_begun() {
    let cluster = one_node().await;
    let mut hub = TestHub::create(&cluster, "prices", 1).await;
    for batch in 0..40 {
        let key = |offset: u64| if offset % 4 == 1 { offset.to_string() } else { "hot".into() };
        let events = (4 * batch..4 * batch + 4).map(|offset| value(&key(offset), offset, LARGE));
        hub.send(hub.routed(0, batch_of(events))).await.unwrap();
    }
    hub.settings.compaction = compaction(1);
    let mut reader = hub.follow(Earliest).await;

    hub.update(UpdateHubRequest { compaction: compaction(1), ..Default::default() }).await.unwrap();
    assert!(wait_for_compaction(&hub).await.bytes < 42 * LARGE as u64);
    reader.advance_to(0, 160).await;
    let (numbers, read) = (reader.numbers(0), &reader.partitions[&0]);
    assert!(read.gaps.is_empty() && numbers == read.offsets && numbers.len() < 160);
    assert!((1..160).step_by(4).chain([159]).all(|kept| numbers.contains(&kept)));
}
