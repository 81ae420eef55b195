//! Where batches go, in what order, and what happens when they are sent twice.

use futures::{TryStreamExt, stream};
use tercet_model::ErrorKind::*;
use tercet_model::Position::Earliest;
use tercet_model::limits::{MAX_BATCH_BYTES, PRODUCER_WINDOW};
use tercet_proto::v1::value::Kind;
use tercet_proto::v1::*;
use tercet_tests::wait_for;

use crate::support::*;

/// Columns: a key, then its partition out of 3, 4, 32 and 100.
const KEY_VECTORS: &str = include_str!("../../node/model/partition-keys.tsv");

/// Batch `sequence` of one producer: the single event of that number, for partition 0.
fn sequenced(hub: &TestHub, sequence: u64, previous: Option<u64>) -> ProduceRequest {
    let producer = Some(ProducerSequence { id: 42, sequence, previous });
    ProduceRequest { producer, ..hub.routed(0, numbered([sequence], SMALL)) }
}

#[tokio::test]
async fn an_event_comes_back_with_its_key_and_typed_properties() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let kinds = [
        None,
        Some(Kind::StringValue("grüß".into())),
        Some(Kind::IntValue(i64::MIN)),
        Some(Kind::UintValue(u64::MAX)),
        Some(Kind::DoubleValue(-0.25)),
        Some(Kind::BoolValue(false)),
        Some(Kind::BytesValue(vec![0, 255].into())),
        Some(Kind::TimestampValue(-1)),
    ];
    let properties = kinds.map(|kind| (format!("{kind:?}"), Value { kind })).into();
    let full = Event {
        body: Vec::from_iter(0..=255).into(),
        key: Some("k".into()),
        properties,
        tombstone: false,
    };
    let events = [full, Event::default()];

    hub.send(hub.unrouted(batch_of(events.clone()))).await.unwrap();
    assert_eq!(hub.read_from(Earliest).await.partitions[&0].events, events);
}

#[tokio::test]
async fn a_batch_of_exactly_the_limit_is_replicated() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let framing = numbered([0], LARGE).len() - LARGE;
    let batch = numbered([0], MAX_BATCH_BYTES - framing);
    assert_eq!(batch.len(), MAX_BATCH_BYTES);

    hub.via(hub.follower(&cluster, 0).await).send(hub.routed(0, batch)).await.unwrap();
    hub.assert_everywhere(&cluster, 0..1).await;
}

#[tokio::test]
async fn a_key_goes_to_the_partition_that_azure_would_choose() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 32).await;
    for line in KEY_VECTORS.lines().skip(1) {
        let columns: Vec<_> = line.split('\t').collect();
        let receipt = hub.send(hub.unrouted(keyed(&[columns[0]]))).await.unwrap();
        assert_eq!(receipt.partition.to_string(), columns[3], "key {:?}", columns[0]);
    }
}

#[tokio::test]
async fn batches_without_a_key_go_to_each_partition_in_turn() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 4).await;
    for number in 0..12 {
        hub.send(hub.unrouted(numbered([number], SMALL))).await.unwrap();
    }
    let reader = hub.read_from(Earliest).await;
    for partition in 0..4 {
        let numbers = reader.numbers(partition);
        assert_eq!(numbers, [0, 4, 8].map(|later| numbers[0] + later));
    }
}

#[tokio::test]
async fn batches_sent_through_each_node_in_turn_keep_their_order() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    for (first, node) in (0..60).step_by(2).zip(cluster.nodes().iter().cycle()) {
        let receipt = hub.via(node).produce(0, first..first + 2).await;
        assert_eq!((receipt.partition, receipt.first_offset, receipt.event_count), (0, first, 2));
    }
    hub.assert_everywhere(&cluster, 0..60).await;
}

#[tokio::test]
async fn a_stream_keeps_its_order_whether_its_node_leads_a_partition_or_not() {
    let cluster = three_nodes().await;
    // An election ends a stream, and a busy machine may bring one about.
    let (hub, receipts) = wait_for("a stream that runs to its end", async || {
        let hub = TestHub::create(&cluster, &format!("orders-{}", rand::random::<u32>()), 3).await;
        let requests = Vec::from_iter((0..600).map(|number| {
            // A small batch would overtake a large one, if it could.
            let size = if number % 20 == 0 { LARGE } else { SMALL };
            let partition = Some(number as u32 % 3);
            ProduceRequest { partition, ..hub.unrouted(numbered([number], size)) }
        }));
        let responses = cluster.node(1).hubs().produce_stream(stream::iter(requests)).await;
        match responses.unwrap().into_inner().try_collect::<Vec<_>>().await.map_err(error_of) {
            Err(error) if error.kind().is_transient() => None,
            receipts => Some((hub, receipts.unwrap())),
        }
    })
    .await;

    let places = receipts.iter().map(|each| each.first_offset * 3 + u64::from(each.partition));
    assert_numbers(&Vec::from_iter(places), 0..600);
    let reader = hub.read_from(Earliest).await;
    for partition in 0..3 {
        assert_numbers(&reader.numbers(partition), (partition.into()..600).step_by(3));
    }
}

#[tokio::test]
async fn a_stream_answers_up_to_its_first_failure() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let requests = [0, 0, 9, 0].map(|partition| hub.routed(partition, numbered([0], SMALL)));

    let responses = cluster.node(1).hubs().produce_stream(stream::iter(requests)).await;
    let mut responses = responses.unwrap().into_inner();
    assert_eq!(responses.message().await.unwrap().unwrap().first_offset, 0);
    assert_eq!(responses.message().await.unwrap().unwrap().first_offset, 1);
    assert_refused(responses.message().await.map_err(error_of), PartitionNotFound, "9");
}

#[tokio::test]
async fn a_repeated_batch_gets_its_first_receipt_even_after_failover_and_restart() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let window = 0..PRODUCER_WINDOW as u64;
    let send_window = async |node| {
        let (hub, mut receipts) = (hub.via(node), Vec::new());
        for sequence in window.clone() {
            receipts.push(hub.send(sequenced(&hub, sequence, None)).await.unwrap());
        }
        receipts
    };
    let leader = hub.leader(&cluster, 0).await;
    let survivor = cluster.others(leader)[0];
    let receipts = send_window(leader).await;
    assert_eq!(send_window(survivor).await, receipts);

    leader.kill();
    assert_eq!(send_window(survivor).await, receipts);

    cluster.kill_all();
    cluster.restart_all().await;
    assert_eq!(send_window(leader).await, receipts);
    hub.assert_everywhere(&cluster, window.clone()).await;
}

#[tokio::test]
async fn a_batch_never_overtakes_one_that_was_lost() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.send(sequenced(&hub, 0, None)).await.unwrap();

    let early = hub.send(sequenced(&hub, 2, Some(1))).await;
    assert_eq!(early.unwrap_err().kind(), OutOfSequence);

    hub.send(sequenced(&hub, 1, Some(0))).await.unwrap();
    hub.send(sequenced(&hub, 2, Some(1))).await.unwrap();
    hub.assert_everywhere(&cluster, 0..3).await;
}

#[tokio::test]
async fn a_repeat_too_old_to_be_recognised_is_not_stored_again() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let beyond_the_window = 0..PRODUCER_WINDOW as u64 + 1;
    for sequence in beyond_the_window.clone() {
        hub.send(sequenced(&hub, sequence, None)).await.unwrap();
    }
    assert_eq!(hub.send(sequenced(&hub, 0, None)).await.unwrap_err().kind(), OutOfSequence);
    hub.assert_everywhere(&cluster, beyond_the_window).await;
}
