//! The client's producers under throughput units.

use futures::TryStreamExt;
use futures::future::join_all;
use tercet_client::{Client, Event, EventBatch, Position, Throughput};
use tercet_proto::v1::CreateHubRequest;
use tercet_tests::{Cluster, in_time};

use crate::support::*;

async fn hub_of_one_unit(cluster: &Cluster, partitions: u32) -> TestHub {
    let throughput = Some(Throughput::new(1, None).unwrap().into());
    let request = CreateHubRequest { throughput, ..new_hub("orders", partitions) };
    TestHub::create_as(cluster, request).await
}

#[tokio::test]
async fn a_buffered_producer_sends_a_tenth_of_a_second_at_a_time() {
    let cluster = one_node().await;
    let hub = hub_of_one_unit(&cluster, 1).await;
    let client = Client::connect(&cluster.connection_string()).await.unwrap();
    let producer = client.buffered_producer("orders").await.unwrap();
    for number in 0..1500 {
        producer.send(&Event::new(body(number, SMALL))).await.unwrap();
    }
    in_time("the flush", producer.flush()).await.unwrap();

    assert_numbers(&hub.read_from(Position::Earliest).await.numbers(0), 0..1500);
    let mut stored = client.batch_consumer("orders", Default::default()).await.unwrap();
    let mut reached = 0;
    while reached < 1500 {
        let (_, end) = stored.try_next().await.unwrap().unwrap().end();
        assert!(end - reached <= 100, "a batch of {} events", end - reached);
        reached = end;
    }
}

#[tokio::test]
async fn producers_that_are_refused_wait_as_told_and_store_each_batch_once() {
    let cluster = one_node().await;
    let hub = hub_of_one_unit(&cluster, 2).await;
    let client = Client::connect(&cluster.connection_string()).await.unwrap();

    // The first batch leaves a debt of more than the second for which a node holds another.
    let producers = [(0, 2500), (1, 10)].map(async |(partition, first_size)| {
        let producer = client.producer("orders").await.unwrap();
        let mut deliveries = Vec::new();
        for numbers in [0..first_size, 2500..2510, 2510..2520] {
            let mut batch = EventBatch::new();
            numbers.for_each(|number| {
                assert!(batch.try_add(&Event::new(body(number, SMALL))).unwrap())
            });
            deliveries.push(producer.send_to(partition, batch).await.unwrap());
        }
        join_all(deliveries).await.into_iter().for_each(|receipt| _ = receipt.unwrap());
    });
    in_time("the deliveries", join_all(producers)).await;

    let stored = hub.read_from(Position::Earliest).await;
    assert_numbers(&stored.numbers(0), 0..2520);
    assert_numbers(&stored.numbers(1), (0..10).chain(2500..2520));
}
