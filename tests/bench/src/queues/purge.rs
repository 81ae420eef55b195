//! Purging a plain backlog, and one of scheduled messages that each have a time of their own.

use std::time::Duration;

use anyhow::{Result, ensure};
use tercet_client::{PurgeOptions, Settings};

use super::scheduled::scattered;
use super::stage::Stage;
use crate::table::Row;

const QUEUE: &str = "purge";

pub(super) async fn run(stage: &Stage, count: u64) -> Result<Vec<Row>> {
    let inbox = stage.queue(QUEUE, Settings::default()).await?;
    let purge = async || {
        let purged = inbox.purge(PurgeOptions::default()).await?;
        ensure!(purged == count, "{purged} of {count} messages were purged");
        stage.require_empty(QUEUE).await
    };
    stage.send(QUEUE, count).await?;
    let active = stage.rate("purge of active, messages/s", count, purge()).await?;
    let tomorrow = stage.client().now() + Duration::from_hours(24);
    stage.send_with(QUEUE, count, scattered(tomorrow)).await?;
    let scheduled = stage.rate("purge of scheduled, messages/s", count, purge()).await?;
    Ok(vec![active, scheduled])
}
