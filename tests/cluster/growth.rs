//! Partitions that are added to a live hub.

use tercet_model::ErrorKind::InvalidArgument;
use tercet_model::Position::{Earliest, Latest};
use tercet_model::{Result, partition_for_key};
use tercet_proto::v1::*;

use crate::support::*;

async fn grow(hub: &mut TestHub, partitions: u32) -> Result<()> {
    let request = UpdateHubRequest { partition_count: Some(partitions), ..Default::default() };
    hub.update(request).await.map(|settings| hub.settings = settings)
}

#[tokio::test]
async fn events_and_checkpoints_stay_and_nobody_misses_the_new_partitions() {
    let cluster = three_nodes().await;
    let mut hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..10).await;
    hub.checkpoint("", &[(0, 7)]).await.unwrap();
    let mut of_all = hub.via(cluster.node(2)).follow(Latest).await;
    let partitions = vec![PartitionRange::default()];
    let request = ConsumeRequest { partitions, stop_at_end: false, ..hub.starting_at(Latest) };
    let mut of_one = hub.via(cluster.node(3)).open(request).await.unwrap();

    grow(&mut hub, 5).await.unwrap();
    assert_eq!(hub.produce(4, 0..3).await.partition_count, 5);
    of_all.advance_to(4, 3).await;
    assert_numbers(&of_all.numbers(4), 0..3);
    of_one.advance().await.unwrap();
    assert_eq!((of_one.partition_count, of_one.partitions.len()), (5, 1));

    let resumed =
        hub.read(ConsumeRequest { group: "$Default".into(), ..hub.starting_at(Latest) }).await;
    assert_numbers(&resumed.numbers(0), 7..10);
    assert_numbers(&resumed.numbers(4), 0..3);
    hub.assert_everywhere(&cluster, 0..10).await;
    assert_refused(grow(&mut hub, 4).await, InvalidArgument, "cannot lose");
}

#[tokio::test]
async fn a_retry_finds_its_original_although_it_would_now_go_elsewhere() {
    let cluster = three_nodes().await;
    let mut hub = TestHub::create(&cluster, "orders", 2).await;
    let mut sent = Vec::new();
    for (sequence, key) in
        (1..13).zip(["a", "b", "c", "d", "e", "f"].map(Some).into_iter().chain([None; 6]))
    {
        let batch = key.map_or_else(|| numbered([0], SMALL), |key| keyed(&[key]));
        let producer = Some(ProducerSequence { id: 9, sequence, previous: None });
        let request = ProduceRequest { producer, ..hub.unrouted(batch) };
        sent.push((hub.send(request.clone()).await.unwrap(), request));
    }
    for count in [3, 7] {
        grow(&mut hub, count).await.unwrap();
    }

    for ((first, request), node) in sent.into_iter().zip(cluster.nodes().iter().cycle()) {
        let again = hub.via(node).send(request).await.unwrap();
        assert_eq!((again.partition, again.first_offset), (first.partition, first.first_offset));
    }
    let stored = hub.read_from(Earliest).await.partitions.into_values().map(|it| it.events.len());
    assert_eq!(stored.sum::<usize>(), 12);
    assert_eq!(
        hub.send(hub.unrouted(keyed(&["a"]))).await.unwrap().partition,
        partition_for_key("a", 7)
    );
}

#[tokio::test]
async fn a_hub_that_has_grown_is_compacted_only_once_its_earlier_events_are_gone() {
    let cluster = one_node().await;
    let mut hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..10).await;
    let compaction = Some(Compaction { enabled: true, ..Default::default() });
    let compact = UpdateHubRequest { compaction, ..Default::default() };
    let at_once = UpdateHubRequest { partition_count: Some(2), ..compact.clone() };
    assert_refused(hub.update(at_once).await, InvalidArgument, "before it grew");
    grow(&mut hub, 2).await.unwrap();
    assert_refused(hub.update(compact.clone()).await, InvalidArgument, "before it grew");

    hub.update(UpdateHubRequest { time_retention: max_age(1), ..Default::default() })
        .await
        .unwrap();
    hub.wait_for_retention(|partition| partition.first_offset == 10).await;
    assert!(hub.update(compact).await.unwrap().compaction.unwrap().enabled);
}
