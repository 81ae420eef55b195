//! Workers share a queue. A message that none of them can handle ends among the dead letters, and
//! holds up no other.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use futures::future::try_join_all;
use tercet_client::{
    Backoff, Client, HandlerOptions, Message, ReceiveOptions, ReceivedMessage, Settings,
};
use tokio::time::sleep;

const QUEUE: &str = "example-thumbnails";

pub(crate) async fn run(client: &Client) -> Result<String> {
    let retry = Backoff { first: Duration::from_millis(100), max: Duration::from_secs(1) };
    let settings = Settings { max_deliveries: 3, retry: Some(retry), ..Settings::default() };
    client.create_queue(QUEUE, settings).await?;

    let sender = client.sender(QUEUE).await?;
    for width in ["320", "640", "very wide", "800", "1024", "1920"] {
        sender.send(&Message::new(width)).await?;
    }

    // Each of these could be a process of its own, on any host.
    let jobs = client.inbox(QUEUE).await?;
    let options = HandlerOptions { concurrency: 1, prefetch: 0, ..HandlerOptions::default() };
    let workers = (0..3).map(|_| jobs.process(options, resize, worked_off(client)));
    try_join_all(workers).await?;

    let mut dead_letters = jobs.dead_letters().receiver(ReceiveOptions::default()).await?;
    let poison = dead_letters.try_next().await?.context("the dead letters have ended")?;
    let report = format!(
        "{:?} was set aside after {} attempts, and the rest are done",
        str::from_utf8(&poison.message.body)?,
        poison.failed_deliveries,
    );
    client.delete_entity(QUEUE).await?;
    Ok(report)
}

/// Success completes the message. An error gives it back, to be tried again.
async fn resize(job: Arc<ReceivedMessage>) -> Result<()> {
    let width: u64 = str::from_utf8(&job.message.body)?.parse()?;
    sleep(Duration::from_micros(100 * width)).await;
    Ok(())
}

/// A real worker would stop at `tokio::signal::ctrl_c()` instead.
async fn worked_off(client: &Client) {
    while client.counts(QUEUE).await.is_ok_and(|it| it.active + it.locked + it.delayed > 0) {
        sleep(Duration::from_millis(100)).await;
    }
}
