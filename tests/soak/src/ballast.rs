//! A hub that is written once, rots, and must still be whole after every round.

use futures::TryStreamExt;
use tercet_client::{Client, ConsumeOptions, Event, EventBatch, HubSettings, Received, Result};

const HUB: &str = "ballast";
const PARTITIONS: u32 = 3;
/// Each is a batch of its own. Consecutive ones are in the same partition.
pub(crate) const EVENTS: u32 = PARTITIONS * EVENTS_PER_PARTITION;
const EVENTS_PER_PARTITION: u32 = 30;

pub(crate) fn body(number: u32) -> String {
    format!("[ballast {number}]").repeat(100)
}

pub(crate) async fn write(client: &Client) -> Result<()> {
    client.create_hub(HUB, HubSettings { partition_count: PARTITIONS, ..<_>::default() }).await?;
    let producer = client.producer(HUB).await?;
    for number in 0..EVENTS {
        let mut batch = EventBatch::new();
        batch.try_add(&Event::new(body(number)))?;
        producer.send_to(number / EVENTS_PER_PARTITION, batch).await?.await?;
    }
    Ok(())
}

pub(crate) async fn assert_whole(client: &Client, zone: &str) {
    let options = ConsumeOptions { zone: Some(zone.into()), stop_at_end: true, ..<_>::default() };
    let (mut consumer, mut count) = (client.consumer(HUB, options).await.unwrap(), 0);
    while let Some(Received::Data(read)) = consumer.try_next().await.unwrap() {
        let number = read.partition * EVENTS_PER_PARTITION + read.offset as u32;
        assert!(*read.event.body() == body(number), "zone {zone} has changed ballast {number}");
        count += 1;
    }
    assert_eq!(count, EVENTS, "the ballast that zone {zone} holds");
}
