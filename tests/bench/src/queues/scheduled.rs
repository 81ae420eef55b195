//! Scheduled messages: a flood that falls due within a second, then a steady flow.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use tercet_client::{Inbox, Message, Settings, Timestamp};
use tercet_workloads::Meter;
use tokio::time::{sleep, sleep_until};

use super::stage::{self, BODY_BYTES, Stage};
use crate::figures::{node_memory, percentiles};
use crate::servers::Servers;
use crate::table::Row;

const QUEUE: &str = "scheduled";
/// The first message is due when sending at this rate would have ended, and a little later.
const SLOWEST_SENDS_PER_SECOND: f64 = 50_000.0;
const MARGIN: Duration = Duration::from_secs(2);
const FLOW_MESSAGES: u64 = 50_000;
const FLOW_MESSAGES_PER_MILLISECOND: u64 = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) async fn run(stage: &Stage, count: u64) -> Result<Vec<Row>> {
    let inbox = stage.queue(QUEUE, Settings::default()).await?;
    let mut rows = flood(stage, &inbox, count).await?;
    rows.extend(flow(stage, &inbox, count.min(FLOW_MESSAGES)).await?);
    stage.require_all_back(QUEUE).await?;
    rows.push(node_memory("scheduled", stage.cluster.peak_memory_bytes()?));
    Ok(rows)
}

/// Spreads messages over the second from `start`, so that no two neighbours are due together.
pub(super) fn scattered(start: Timestamp) -> impl Fn(Message, u64) -> Message {
    move |message, place| Message {
        scheduled: Some(start + Duration::from_millis(place % 1000)),
        ..message
    }
}

async fn flood(stage: &Stage, inbox: &Inbox, count: u64) -> Result<Vec<Row>> {
    let start = Start::after_sending(count);
    let sending = stage.send_with(QUEUE, count, scattered(start.time));
    let sent = stage.rate("scheduled sent, messages/s", count, sending).await?;
    start.require_ahead()?;

    sleep_until(start.instant.into()).await;
    let activation = async {
        while stage.client().counts(QUEUE).await?.scheduled > 0 {
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    };
    let activated = stage.rate("scheduled activated, messages/s", count, activation).await?;
    let received = stage.rate("scheduled received, messages/s", count, stage.receive(inbox, count));
    Ok(vec![sent, activated, received.await?])
}

/// Lateness runs until a waiting receiver has the message. Fails if one comes early.
async fn flow(stage: &Stage, inbox: &Inbox, count: u64) -> Result<[Row; 2]> {
    let start = Start::after_sending(count);
    let due = |place| start.time + Duration::from_millis(place / FLOW_MESSAGES_PER_MILLISECOND);
    let schedule = |message, place| Message { scheduled: Some(due(place)), ..message };
    stage.send_with(QUEUE, count, schedule).await?;
    start.require_ahead()?;

    let lateness = Meter::start(BODY_BYTES);
    stage::receive(inbox, count, |received| {
        let due = received.message.scheduled.context("a message has lost its time")?;
        ensure!(SystemTime::from(due) <= SystemTime::now(), "a message came before its time");
        lateness.record(start.instant + due.since(start.time), 1);
        stage.complete(received)
    })
    .await?;
    Ok(percentiles("scheduled lateness", &lateness.finish()))
}

/// When the first message is due, on both of this machine's clocks.
struct Start {
    time: Timestamp,
    instant: Instant,
}

impl Start {
    fn after_sending(count: u64) -> Self {
        let lead = Duration::from_secs_f64(count as f64 / SLOWEST_SENDS_PER_SECOND) + MARGIN;
        let time = Timestamp::from(SystemTime::now() + lead);
        let lead = SystemTime::from(time).duration_since(SystemTime::now()).unwrap_or_default();
        Self { time, instant: Instant::now() + lead }
    }

    fn require_ahead(&self) -> Result<()> {
        ensure!(Instant::now() < self.instant, "messages fell due before all were sent");
        Ok(())
    }
}
