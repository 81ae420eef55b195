//! A queue takes a burst at once, and a slow service works it off at its own pace.

use std::time::Duration;

use anyhow::Result;
use futures::TryStreamExt;
use tercet_client::{Client, Message, ReceiveOptions, Settings};
use tokio::time::{MissedTickBehavior, interval};

const QUEUE: &str = "example-emails";
const BURST: u64 = 200;
/// All that the mail server takes.
const PACE: Duration = Duration::from_millis(10);

pub(crate) async fn run(client: &Client) -> Result<String> {
    // Beyond the quota senders are refused, so a service that stays down cannot fill the disks.
    let settings = Settings { max_bytes: Some(100_000_000), ..Settings::default() };
    client.create_queue(QUEUE, settings).await?;

    let sender = client.buffered_sender(QUEUE).await?;
    for customer in 0..BURST {
        sender.send(&Message::new(format!("Dear customer {customer}"))).await?;
    }
    sender.flush().await?;
    let waiting = client.counts(QUEUE).await?.active;

    // What is not prefetched stays free for any worker that is added.
    let options = ReceiveOptions { prefetch: 10, limit: Some(BURST), delete: false };
    let mut emails = client.inbox(QUEUE).await?.receiver(options).await?;
    let mut pace = interval(PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while let Some(email) = emails.try_next().await? {
        pace.tick().await;
        email.complete().await?;
    }

    let left = client.counts(QUEUE).await?.active;
    client.delete_entity(QUEUE).await?;
    Ok(format!("{waiting} waited after the burst; at one in {PACE:?}, {left} are left"))
}
