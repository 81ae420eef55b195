//! One message at a time: sent, received and completed before the next.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use tercet_client::{Message, ReceiveOptions, Settings};
use tercet_workloads::Meter;

use super::stage::{BODY_BYTES, Stage};
use crate::figures::percentiles;
use crate::run::Schedule;
use crate::table::Row;

const QUEUE: &str = "latency";

pub(super) async fn run(stage: &Stage, schedule: Schedule) -> Result<Vec<Row>> {
    let inbox = stage.queue(QUEUE, Settings::default()).await?;
    let sender = stage.client().sender(QUEUE).await?;
    let mut receiver = inbox.receiver(ReceiveOptions::default()).await?;

    let mut measure = async |duration: Duration| {
        let [sent, received, completed] = [(); 3].map(|()| Meter::start(BODY_BYTES));
        loop {
            let began = Instant::now();
            sender.send(&Message::new(stage.ledger.issue())).await?;
            sent.record(began, 1);
            let message = receiver.try_next().await?.context("the receiver has ended")?;
            received.record(began, 1);
            stage.complete(&message)?.await?;
            completed.record(began, 1);
            if completed.elapsed() >= duration {
                return anyhow::Ok([
                    ("sent", sent),
                    ("received", received),
                    ("completed", completed),
                ]);
            }
        }
    };
    measure(schedule.warm_up).await?;
    let meters = measure(schedule.measured).await?;
    stage.require_all_back(QUEUE).await?;
    let rows = |(step, meter): (_, Meter)| {
        percentiles(&format!("queue-latency until {step}"), &meter.finish())
    };
    Ok(meters.into_iter().flat_map(rows).collect())
}
