//! Compaction of one partition that holds each key twice.
//!
//! One partition is the worst case for memory, since a single pass meets every key. Old and new
//! events alternate, so that most batches have to be rewritten, not just dropped.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;
use itertools::Itertools;
use tercet_client::{
    Client, Compaction, ConsumeOptions, Event, HubSettings, HubUpdate, Received, Switch,
};
use tokio::time::sleep;

const HUB: &str = "bench-compaction";
const OLD: &[u8] = &[b'o'; 100];
const NEW: &[u8] = &[b'n'; 100];
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The time from turning compaction on to the end of its pass. Fails unless just the newer event of
/// each key is left, at its offset.
pub(crate) async fn time(client: &Client, keys: u64) -> Result<Duration> {
    client.create_hub(HUB, HubSettings { partition_count: 1, ..HubSettings::default() }).await?;
    let producer = client.buffered_producer(HUB).await?;
    for (key, body) in events(keys) {
        producer.send(&event(key, body)).await?;
    }
    producer.flush().await?;

    let began = Instant::now();
    let compaction = Some(Switch::On(Compaction::default()));
    client.update_hub(HUB, HubUpdate { compaction, ..HubUpdate::default() }).await?;
    while client.partitions(HUB).await?[0].compacted_offset != Some(2 * keys) {
        sleep(POLL_INTERVAL).await;
    }
    let time = began.elapsed();
    verify(client, keys).await?;
    Ok(time)
}

/// The key and body at each offset. A key's second event comes a tenth of the keys after its first.
fn events(keys: u64) -> impl Iterator<Item = (u64, &'static [u8])> {
    let (old, new) = (|key| (key, OLD), |key| (key, NEW));
    let head_start = keys / 10;
    (0..head_start).map(old).chain((head_start..keys).map(old).interleave((0..keys).map(new)))
}

fn event(key: u64, body: &'static [u8]) -> Event {
    Event::new(body).with_key(format!("key-{key}"))
}

async fn verify(client: &Client, keys: u64) -> Result<()> {
    let options = ConsumeOptions { stop_at_end: true, ..ConsumeOptions::default() };
    let mut consumer = client.consumer(HUB, options).await?;
    for (offset, (key, body)) in (0..).zip(events(keys)).filter(|(_, (_, body))| *body == NEW) {
        match consumer.try_next().await? {
            Some(Received::Data(it)) if it.offset == offset && it.event == event(key, body) => {}
            other => bail!("key {key} should be next, at offset {offset}, but there is {other:?}"),
        }
    }
    ensure!(consumer.try_next().await?.is_none(), "events are left after the last key");
    Ok(())
}
