//! How long a shard remembers a producer or a caller. In a crowd it is less long, so a program that
//! makes one for each message cannot fill the disk.

use std::time::Duration;

use tercet_model::limits::{CROWDED_PRODUCER_MEMORY, PRODUCER_MEMORY, REMEMBERED_PRODUCERS};
use tercet_model::{Result, Timestamp};

use crate::table::TableMut;
use crate::timers::Timer;
use crate::{Stamp, keys};

const COUNTED_SINCE_VERSION: u32 = 3;

fn span(remembered: u64) -> Duration {
    if remembered > REMEMBERED_PRODUCERS { CROWDED_PRODUCER_MEMORY } else { PRODUCER_MEMORY }
}

/// Sets the `timer` that forgets one that is new.
pub(crate) fn begin(table: &mut dyn TableMut, stamp: Stamp, timer: Timer) -> Result<()> {
    let remembered = keys::remembered().get(table)?.unwrap_or(0) + 1;
    if stamp.version >= COUNTED_SINCE_VERSION {
        keys::remembered().put(table, &remembered);
    }
    timer.set(table, stamp.now + span(remembered));
    Ok(())
}

/// When that timer fires: whether to forget one that was last `heard` then. If not, sets it again.
pub(crate) fn ends(
    table: &mut dyn TableMut,
    now: Timestamp,
    timer: Timer,
    heard: Option<Timestamp>,
) -> Result<bool> {
    let remembered = keys::remembered().get(table)?.unwrap_or(0);
    if let Some(expiry) = heard.map(|at| at + span(remembered)).filter(|&expiry| expiry > now) {
        timer.set(table, expiry);
        return Ok(false);
    }
    match remembered.saturating_sub(1) {
        0 => keys::remembered().delete(table),
        rest => keys::remembered().put(table, &rest),
    }
    Ok(true)
}
