//! Reading whole shards.

use tercet_cluster::Freezer;
use tercet_model::{Result, ShardId};

use crate::access::{Operation, Resource};
use crate::{Requester, deadline};

impl Requester {
    /// A shard holds the data of many entities, so this takes the right to the whole cluster.
    pub async fn open_for_backup(&self, shard: ShardId) -> Result<Freezer> {
        let call = self
            .begin(Operation::BackUp, Resource::cluster())?
            .about(format_args!("shard {shard}"));
        call.run(Freezer::new(self.broker.cluster.clone(), shard, deadline())).await
    }
}
