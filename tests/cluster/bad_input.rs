//! Requests that are refused by name, and change nothing.

use bytes::Bytes;
use tercet_model::ErrorKind::*;
use tercet_model::Position::{Earliest, Offset};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_proto::v1::*;
use tercet_tests::HubsRpc;

use crate::support::*;

#[tokio::test]
async fn a_bad_batch_or_destination_stores_nothing() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 4).await;
    let good = numbered(0..3, SMALL);
    let holding = |batch: Bytes| hub.routed(0, batch);
    let to_hub = |name: &str| ProduceRequest { hub: name.into(), ..holding(good.clone()) };
    let framing = numbered([0], LARGE).len() - LARGE;
    let key_is_not_utf8 = [&good[..], b"\x0a\x03\x12\x01\xff"].concat();
    let mistakes = [
        (holding(numbered([0], MAX_BATCH_BYTES - framing + 1)), BatchTooLarge, "1048577"),
        (holding(numbered(0..3, MIB)), BatchTooLarge, "1048576"),
        (holding(Bytes::new()), MalformedBatch, "no events"),
        (holding(good.slice(..good.len() - 1)), MalformedBatch, "event 2"),
        (holding(key_is_not_utf8.into()), MalformedBatch, "UTF-8"),
        (holding("not a batch".into()), MalformedBatch, "malformed"),
        (hub.unrouted(keyed(&["0", "-1"])), InvalidArgument, "key"),
        (hub.routed(4, good.clone()), PartitionNotFound, "partition 4"),
        (to_hub("absent"), HubNotFound, "absent"),
        (to_hub("a/b"), InvalidArgument, "a/b"),
    ];

    for (request, kind, cause) in mistakes {
        for node in cluster.nodes() {
            assert_refused(hub.via(node).send(request.clone()).await, kind, cause);
        }
    }
    assert!(hub.partitions().await.iter().all(|partition| partition.end_offset == 0));
}

#[tokio::test]
async fn a_batch_too_large_even_to_be_read_is_refused_like_any_oversized_one() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    assert_refused(hub.send(hub.routed(0, numbered(0..40, MIB))).await, BatchTooLarge, "1048576");
    hub.assert_everywhere(&cluster, 0..0).await;
}

#[tokio::test]
async fn a_bad_name_or_setting_creates_and_changes_no_hub() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let no_time = Some(TimeRetention { max_age: Some(Default::default()) });
    let no_bytes = Some(SizeRetention { max_bytes_per_partition: Some(0) });
    let mistakes = [
        (new_hub("", 1), "empty"),
        (new_hub("two words", 1), "' '"),
        (new_hub("../up", 1), "'/'"),
        (new_hub("-dash", 1), "start and end"),
        (new_hub(&"x".repeat(257), 1), "256"),
        (new_hub("none", 0), "partition"),
        (new_hub("many", 1025), "partition"),
        (CreateHubRequest { time_retention: no_time, ..new_hub("brief", 1) }, "retention time"),
        (CreateHubRequest { size_retention: no_bytes, ..new_hub("tiny", 1) }, "retention size"),
    ];
    for (request, cause) in mistakes {
        assert_refused(hub.api.call(HubsRpc::create_hub, request).await, InvalidArgument, cause);
    }
    let half_good = UpdateHubRequest {
        time_retention: max_age(1),
        size_retention: no_bytes,
        ..Default::default()
    };
    assert_refused(hub.update(half_good).await, InvalidArgument, "retention size");

    let page = hub.api.call(HubsRpc::list_hubs, ListHubsRequest::default()).await.unwrap();
    assert_eq!(page.hubs, [hub.settings]);
}

#[tokio::test]
async fn a_reader_cannot_start_at_what_does_not_exist() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..3).await;
    let all = || hub.starting_at(Earliest);
    let partitions = vec![PartitionRange { partition: 7, ..Default::default() }];
    let mistakes = [
        (ConsumeRequest { hub: "absent".into(), ..all() }, HubNotFound, "absent"),
        (ConsumeRequest { group: "absent".into(), ..all() }, GroupNotFound, "absent"),
        (ConsumeRequest { partitions, ..all() }, PartitionNotFound, "partition 7"),
        (hub.starting_at(Offset(4)), OffsetOutOfRange, "4"),
    ];
    for (request, kind, cause) in mistakes {
        assert_refused(hub.open(request).await, kind, cause);
    }
}

#[tokio::test]
async fn a_bad_checkpoint_moves_no_partition() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 2).await;
    hub.produce(0, 0..3).await;
    hub.produce(1, 0..3).await;

    assert_refused(hub.checkpoint("absent", &[(0, 1)]).await, GroupNotFound, "absent");
    assert_refused(hub.checkpoint("", &[(0, 1), (7, 0)]).await, PartitionNotFound, "7");
    assert_refused(hub.checkpoint("", &[(0, 1), (1, 4)]).await, OffsetOutOfRange, "4");
    assert_refused(hub.create_group("a b").await, InvalidArgument, "a b");

    assert_eq!(hub.progress("").await.unwrap(), [(None, 3), (None, 3)]);
    assert_eq!(hub.group_names().await, ["$Default"]);
}
