//! Tells the system topic of dead letters, many in one event.

use std::time::Duration;

use tercet_engine::queues::{self, Action};
use tercet_model::Result;

use crate::queues::Queue;
use crate::{Broker, deadline};

const PAUSE: Duration = Duration::from_secs(1);

impl Broker {
    /// Returns how long to pause.
    pub(super) async fn report_dead_letters(&self, queue: &Queue) -> Result<Duration> {
        let new = queue.shard.read(|table| queues::dead_lettered(table, queue.key))?;
        self.announce_dead_letters(self.owner_of(queue)?.entity(), queue.key.partition, &new)
            .await?;
        queue.commit(None, Action::Announced(new.end), deadline()).await.map(|_| PAUSE)
    }
}
