//! The client's consumers: zones, direct readers, growth and compaction.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::TryStreamExt;
use tercet_client::{
    Client, Compaction, ConsumeOptions, Consumer, ErrorKind, Event, HubSettings, HubUpdate, MaxAge,
    Partition, Position, ProcessorOptions, Received, ReceivedEvent, Result, partition_for_key,
};
use tercet_tests::{Cluster, in_time, wait_for, wait_until};

use crate::support::*;

async fn connect(cluster: &Cluster) -> Client {
    Client::connect(&cluster.connection_string()).await.unwrap()
}

async fn next_event(consumer: &mut Consumer) -> Result<ReceivedEvent> {
    match in_time("an event", consumer.try_next()).await? {
        Some(Received::Data(event)) => Ok(event),
        other => panic!("expected an event, found {other:?}"),
    }
}

#[tokio::test]
async fn a_reader_keeps_to_its_zone_except_while_that_is_down() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let home = hub.follower(&cluster, 0).await;
    let hub = hub.via(cluster.others(home)[0]);
    let client = connect(&cluster).await;
    let in_zone = |zone: &str| ConsumeOptions { zone: Some(zone.into()), ..Default::default() };
    let unknown = client.consumer("orders", in_zone("mars")).await;
    assert_refused(unknown, ErrorKind::InvalidArgument, "1, 2, 3");

    let zone = home.id().to_string();
    let mut consumer = client.batch_consumer("orders", in_zone(&zone)).await.unwrap();
    let mut is_served_at_home = async || {
        let sent = hub.produce(0, 0..1).await.first_offset;
        let received = in_time("a batch", consumer.try_next()).await.unwrap();
        let Some(Received::Data(batch)) = received else { panic!("{received:?}") };
        assert_eq!(batch.offsets(), sent..sent + 1);
        client.zone_of(batch.node()).unwrap() == zone
    };
    wait_until("a read at home", &mut is_served_at_home).await;
    home.kill();
    assert!(!is_served_at_home().await);
    cluster.restart_all().await;
    wait_until("the reader to return", is_served_at_home).await;
}

#[tokio::test]
async fn a_direct_reader_ends_when_it_is_evicted_and_a_sixth_is_refused() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let client = connect(&cluster).await;
    let open = async |owner_level| {
        let options =
            ConsumeOptions { group: Some("$Default".into()), owner_level, ..Default::default() };
        client.consumer("orders", options).await
    };
    let mut five = futures::future::try_join_all([None; 5].map(open)).await.unwrap();
    assert_eq!(open(None).await.unwrap_err().kind(), ErrorKind::LimitReached);

    let mut exclusive = open(Some(2)).await.unwrap();
    for evicted in &mut five {
        assert_eq!(next_event(evicted).await.unwrap_err().kind(), ErrorKind::NotOwner);
    }

    // It resumes as the same reader, with the same level.
    cluster.kill_all();
    cluster.restart_all().await;
    hub.produce(0, 0..1).await;
    assert_eq!(next_event(&mut exclusive).await.unwrap().offset, 0);
    assert_eq!(open(Some(1)).await.unwrap_err().kind(), ErrorKind::NotOwner);
}

#[tokio::test]
async fn a_live_producer_and_consumer_take_up_added_partitions() {
    let cluster = one_node().await;
    TestHub::create(&cluster, "orders", 1).await;
    let client = connect(&cluster).await;
    let [keyed, direct] = [client.buffered_producer("orders"), client.buffered_producer("orders")];
    let (keyed, direct) = tokio::try_join!(keyed, direct).unwrap();
    let from_now = ConsumeOptions { start: Position::Latest, ..ConsumeOptions::default() };
    let mut consumer = client.consumer("orders", from_now).await.unwrap();

    let growth = HubUpdate { partition_count: Some(8), ..HubUpdate::default() };
    client.update_hub("orders", growth).await.unwrap();
    assert_refused(
        direct.send_to(8, &Event::new("")).await,
        ErrorKind::PartitionNotFound,
        "0 to 7",
    );
    direct.send_to(7, &Event::new("")).await.unwrap();
    direct.flush().await.unwrap();
    assert_eq!(next_event(&mut consumer).await.unwrap().partition, 7);

    // Its acknowledgement brings the news.
    keyed.send(&Event::new("")).await.unwrap();
    keyed.flush().await.unwrap();
    assert_eq!(next_event(&mut consumer).await.unwrap().partition, 0);
    let mut keys: BTreeSet<_> = (0..100).map(|key| key.to_string()).collect();
    for key in &keys {
        keyed.send(&Event::new("").with_key(key)).await.unwrap();
    }
    while !keys.is_empty() {
        let ReceivedEvent { partition, event, .. } = next_event(&mut consumer).await.unwrap();
        assert_eq!(partition, partition_for_key(event.key().unwrap(), 8));
        assert!(keys.remove(event.key().unwrap()));
    }
}

#[tokio::test]
async fn checkpoints_pass_what_compaction_has_removed_at_the_end() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let compaction = Compaction::new(Duration::from_secs(1)).ok();
    let settings = HubSettings { partition_count: 1, compaction, ..HubSettings::default() };
    let hub = client.create_hub("prices", settings).await.unwrap();
    assert_eq!(hub.retention.max_age, MaxAge::UNLIMITED);
    let producer = client.buffered_producer("prices").await.unwrap();
    for event in
        [Event::new("1").with_key("tea"), Event::new("2").with_key("tea"), Event::tombstone("ale")]
    {
        producer.send(&event).await.unwrap();
    }
    producer.flush().await.unwrap();

    let consumer = wait_for("one event to be left", async || {
        let options = ConsumeOptions { stop_at_end: true, ..ConsumeOptions::default() };
        let mut consumer = client.consumer("prices", options).await.unwrap();
        let left: Vec<_> = (&mut consumer).try_collect().await.unwrap();
        matches!(&left[..], [Received::Data(only)] if only.offset == 1).then_some(consumer)
    });
    assert_eq!(consumer.await.next_offsets(), [(0, 3)].into());

    let has_no_lag =
        async |group| client.group_progress("prices", group).await.unwrap().partitions[0].lag == 0;
    assert_eq!(tercet("consume prices --group cli").on(&cluster).succeeds().await, "2\n");
    assert!(has_no_lag("cli").await);

    let handler = async |mut events: Partition| {
        while events.try_next().await?.is_some() {
            events.mark();
        }
        Result::Ok(())
    };
    let processor = client.processor("prices", "$Default", ProcessorOptions::default()).await;
    let caught_up = wait_until("no lag", async || has_no_lag("$Default").await);
    let outcome: Result<()> = processor.unwrap().run(handler, caught_up).await;
    outcome.unwrap();
}
