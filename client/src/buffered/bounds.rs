//! How large a batch gets, and how much may wait.

use tercet_model::limits::MAX_BATCH_BYTES;

use crate::encoded::Size;
use crate::producer::Allowance;

const MAX_WAITING_BYTES: usize = 8 << 20;
/// A throttled hub takes any batch while it is not in debt, so only small ones keep to its rate.
const THROTTLED_BATCHES_PER_SECOND: u64 = 10;

/// What has reached its bound takes no further item.
pub(super) struct Bounds {
    pub batch: Size,
    /// At most a second's worth for a throttled hub, so that a flush does not take minutes.
    pub waiting: Size,
}

impl Bounds {
    pub(super) fn with_batches_of(items: usize) -> Self {
        Self { batch: Size { bytes: MAX_BATCH_BYTES, items }, ..Self::under(None) }
    }

    pub(super) fn under(allowance: Option<Allowance>) -> Self {
        let Allowance { bytes, events } =
            allowance.unwrap_or(Allowance { bytes: u64::MAX, events: u64::MAX });
        let part_of_a_second = |parts: u64, max_bytes: usize| Size {
            bytes: (bytes / parts).min(max_bytes as u64) as usize,
            items: (events / parts).try_into().unwrap_or(usize::MAX),
        };
        Self {
            batch: part_of_a_second(THROTTLED_BATCHES_PER_SECOND, MAX_BATCH_BYTES),
            waiting: part_of_a_second(1, MAX_WAITING_BYTES),
        }
    }
}
