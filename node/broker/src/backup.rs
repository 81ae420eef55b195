//! Reading whole shards.

use tercet_cluster::Freezer;
use tercet_model::{Result, ShardId};

use crate::{Session, deadline};

impl Session {
    /// A shard holds the data of many entities, so this takes the right to the whole cluster.
    pub async fn open_for_backup(&self, shard: ShardId) -> Result<Freezer> {
        self.grant.require_cluster()?;
        Freezer::new(self.broker.cluster.clone(), shard, deadline()).await
    }
}
