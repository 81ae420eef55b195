//! The disk that holds this node's data folder: how much room it has, and how fast it is scrubbed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Cluster;
use crate::peer::wire::Room;
use crate::raft::blocking;

const MAX_DEFAULT_RESERVE: u64 = 8 << 30;
/// For all replicas together, mending included.
const SCRUB_BYTES_PER_SECOND: f64 = 32e6;
const ROUND: Duration = Duration::from_millis(50);
/// Applies instead while no load could reach the reserve within it.
const SLOW_ROUND: Duration = Duration::from_secs(1);
const SLOW_ROUND_BYTES: u64 = 4 << 30;

/// How a node looks after its disk.
#[derive(Clone, Debug)]
pub struct DiskCare {
    /// The disk counts as no larger than this.
    pub max_size: Option<u64>,
    /// Free space that sends may not use. By default a tenth of the disk, up to 8 GiB.
    pub reserve: Option<u64>,
    /// Everything stored is read back this often.
    pub scrub_interval: Duration,
}

impl Default for DiskCare {
    fn default() -> Self {
        Self { max_size: None, reserve: None, scrub_interval: Duration::from_hours(7 * 24) }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Space {
    pub free_bytes: u64,
    pub room: Room,
}

pub(crate) struct Volume {
    space: Mutex<Space>,
    /// When the scrubbers will have paid for what they have read.
    scrubbed_until: Mutex<Instant>,
}

impl Volume {
    pub(crate) fn new() -> Self {
        Self { space: Mutex::default(), scrubbed_until: Mutex::new(Instant::now()) }
    }

    pub(crate) fn space(&self) -> Space {
        *self.space.lock()
    }

    /// Waits for as long as reading `bytes` in the background should have taken.
    pub(crate) async fn pace(&self, bytes: u64) {
        let until = {
            let mut until = self.scrubbed_until.lock();
            *until = (*until).max(Instant::now())
                + Duration::from_secs_f64(bytes as f64 / SCRUB_BYTES_PER_SECOND);
            *until
        };
        sleep_until(until).await;
    }
}

impl Cluster {
    pub(crate) async fn watch_the_disk(&self) -> Infallible {
        loop {
            let is_far_from_full = self.measure_room().await > SLOW_ROUND_BYTES;
            sleep(if is_far_from_full { SLOW_ROUND } else { ROUND }).await;
        }
    }

    /// Returns how much is free beyond the reserve.
    pub(crate) async fn measure_room(&self) -> u64 {
        let replicas = self.shards().into_iter().filter_map(|shard| shard.replica());
        let sizes: Vec<_> =
            replicas.map(|it| it.store.disk_bytes() + it.store.state_bytes()).collect();
        let (config, used) = (Arc::clone(self.config()), sizes.iter().sum());
        let measured = blocking(move || config.seams.disk.free_space(&config.data_dir)).await;
        // A disk that does not answer fails its replicas soon enough.
        let Ok(free) = measured else { return 0 };

        let (config, mut space) = (self.config(), self.volume.space.lock());
        let free_bytes =
            config.care.max_size.map_or(free, |max| free.min(max.saturating_sub(used)));
        // Freeing space takes a new segment for the log, and one for the cleaner.
        let least = 2 * config.segment_size * sizes.len() as u64;
        let tenth = free_bytes.saturating_add(used) / 10;
        let reserve = config.care.reserve.unwrap_or(tenth.min(MAX_DEFAULT_RESERVE).max(least));
        let room = Room::of(free_bytes, reserve, space.room);
        match (space.room, room) {
            (Room::Ample, Room::Ample) => {}
            (Room::Ample, _) => tracing::warn!(free_bytes, reserve, "the disk is nearly full"),
            (_, Room::Ample) => tracing::info!(free_bytes, "the disk has room again"),
            _ => {}
        }
        *space = Space { free_bytes, room };
        free_bytes.saturating_sub(reserve)
    }
}

impl Room {
    fn of(free: u64, reserve: u64, before: Self) -> Self {
        // Or the lead would move with every segment that is begun or freed.
        let margin = if before == Self::Ample { 0 } else { reserve / 8 };
        match free {
            _ if free < reserve / 8 => Self::Gone,
            _ if free < reserve / 2 => Self::Spent,
            _ if free < reserve.saturating_add(margin) => Self::Low,
            _ => Self::Ample,
        }
    }
}
