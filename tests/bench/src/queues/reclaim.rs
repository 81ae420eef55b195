//! Disk use once all but a few scattered messages of a backlog are completed.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::Result;
use tercet_client::Settings;
use tercet_client::limits::MAX_PAGE_MESSAGES;
use tokio::time::sleep;

use super::stage::Stage;
use crate::figures::alone;
use crate::table::Row;
use crate::table::Target::AtMost;

const QUEUE: &str = "reclaim";
/// One message in this many is kept: deferred and dead-lettered in turn.
const KEPT_ONE_IN: u64 = 1000;
const GOAL_BYTES: u64 = 1_000_000_000;
const TARGET: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Fails unless the kept messages then read back whole. Stops waiting at twice the target.
pub(super) async fn run(stage: &Stage, count: u64) -> Result<Vec<Row>> {
    let inbox = stage.queue(QUEUE, Settings::default()).await?;
    stage.send(QUEUE, count).await?;
    let full = disk_row("with the backlog", stage)?;

    let deferred = RefCell::new(Vec::new());
    let settling = stage.receive_with(&inbox, count, |message| {
        match message.sequence_number % (2 * KEPT_ONE_IN) {
            0 => {
                deferred.borrow_mut().push(message.sequence_number);
                Ok(message.defer())
            }
            KEPT_ONE_IN => Ok(message.dead_letter("Kept", "It pins its segment.")),
            _ => stage.complete(message),
        }
    });
    let settled = stage.rate("reclaim settled, messages/s", count, settling).await?;
    let (began, emptied) = (Instant::now(), disk_row("at the last settlement", stage)?);
    while stage.cluster.disk_bytes()? >= GOAL_BYTES && began.elapsed() < 2 * TARGET {
        sleep(POLL_INTERVAL).await;
    }
    let target = Some(AtMost(TARGET.as_secs_f64()));
    let time = alone("reclaim until under 1 GB, s", began.elapsed().as_secs_f64(), target);

    for numbers in deferred.take().chunks(MAX_PAGE_MESSAGES as usize) {
        for message in inbox.receive_deferred(numbers).await? {
            stage.complete(&message)?.await?;
        }
    }
    stage.receive(&inbox.dead_letters(), stage.ledger.outstanding()).await?;
    stage.require_all_back(QUEUE).await?;
    Ok(vec![full, settled, emptied, Row { decimals: 1, ..time }])
}

fn disk_row(when: &str, stage: &Stage) -> Result<Row> {
    Ok(alone(&format!("reclaim disk {when}, MB"), stage.cluster.disk_bytes()? as f64 / 1e6, None))
}
