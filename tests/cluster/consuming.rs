//! Where reading starts and stops.

use std::time::{Duration, SystemTime};

use tercet_model::Position::*;
use tercet_model::{ErrorKind, Timestamp};
use tercet_proto::from_timestamp;
use tercet_proto::v1::{ConsumeRequest, PartitionRange};
use tercet_tests::wait_until;

use crate::support::*;

#[tokio::test]
async fn reading_starts_at_any_offset_even_inside_a_batch() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..5).await;
    hub.produce(0, 5..10).await;

    assert_numbers(&hub.read_from(Earliest).await.numbers(0), 0..10);
    for offset in 0..=10 {
        assert_numbers(&hub.read_from(Offset(offset)).await.numbers(0), offset..10);
    }
}

#[tokio::test]
async fn reading_starts_at_the_first_event_stored_at_or_after_a_time() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let early = from_timestamp(hub.produce(0, 0..5).await.enqueue_time.unwrap());
    let tick = Duration::from_millis(1);
    wait_until("the clock", async || Timestamp::from(SystemTime::now()) > early + tick).await;
    let late = from_timestamp(hub.produce(0, 5..10).await.enqueue_time.unwrap());

    let starts = [(Timestamp(0), 0), (early, 0), (early + tick, 5), (late, 5), (late + tick, 10)];
    for (time, first) in starts {
        assert_numbers(&hub.read_from(Time(time)).await.numbers(0), first..10);
    }
}

#[tokio::test]
async fn readers_at_the_latest_position_on_any_node_are_pushed_new_events_only() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..5).await;
    let mut readers = Vec::new();
    for node in cluster.nodes() {
        readers.push(hub.via(node).follow(Latest).await);
    }

    for end in 6..=10 {
        hub.produce(0, end - 1..end).await;
        for reader in &mut readers {
            reader.advance_to(0, end).await;
            assert_numbers(&reader.numbers(0), 5..end);
        }
    }
}

#[tokio::test]
async fn each_partition_can_have_a_range_of_its_own() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 3).await;
    for partition in 0..3 {
        hub.produce(partition, 0..10).await;
    }
    let partitions = vec![
        PartitionRange { partition: 0, start: Some(Offset(2).into()), end_offset: Some(6) },
        PartitionRange { partition: 2, start: None, end_offset: None },
    ];

    let reader = hub.read(ConsumeRequest { partitions, ..hub.starting_at(Offset(8)) }).await;
    assert_eq!(Vec::from_iter(reader.partitions.keys().copied()), [0, 2]);
    assert_numbers(&reader.numbers(0), 2..6);
    assert_numbers(&reader.numbers(2), 8..10);
}

#[tokio::test]
async fn a_reader_that_stops_at_the_end_gets_nothing_stored_after_it_began() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    // More than fits in the connection, so that the node is still reading when more arrives.
    hub.produce_large(0, 0..80).await;
    let mut reader = hub.via(cluster.node(1)).open(hub.starting_at(Earliest)).await.unwrap();

    hub.produce(0, 80..90).await;
    while reader.advance().await.unwrap() {}
    assert_numbers(&reader.numbers(0), 0..80);
}

#[tokio::test]
async fn a_start_time_in_the_future_never_yields_events_from_before_it() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let following = |start| ConsumeRequest { stop_at_end: false, ..hub.starting_at(Time(start)) };
    let now = Timestamp::from(SystemTime::now());
    let refused = hub.open(following(now + Duration::from_secs(3600))).await.map(drop);
    assert_refused(refused, ErrorKind::InvalidArgument, "in the future");

    let soon = now + Duration::from_secs(2);
    let (mut reader, early) = tokio::join!(hub.follow(Time(soon)), hub.produce(0, 0..5));
    hub.produce(0, 5..10).await;
    reader.advance_to(0, 10).await;
    let was_early = from_timestamp(early.enqueue_time.unwrap()) < soon;
    assert_numbers(&reader.numbers(0), if was_early { 5..10 } else { 0..10 });
}
