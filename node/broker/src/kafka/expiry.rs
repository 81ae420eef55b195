//! Removes the offsets of Kafka's groups that have long been empty. Tools make up a group for each run,
//! which would otherwise use up a hub's limit.

use std::time::Duration;

use tercet_cluster::Shard;
use tercet_engine::kafka::{self, Action, Description};
use tercet_engine::{Command, catalog};
use tercet_model::{HubName, Result};
use tokio::time::sleep;

use super::offsets::{MADE_BY_A_COMMIT, is_absent};
use super::{GroupId, Refusal};
use crate::{Broker, deadline};

const ROUND: Duration = Duration::from_mins(1);

impl Broker {
    pub(crate) async fn expire_kafka_groups(&self, shard: &Shard) {
        loop {
            sleep(ROUND).await;
            while shard.is_leader() && self.expire_next(shard).await.is_ok_and(|found| found) {}
        }
    }

    async fn expire_next(&self, shard: &Shard) -> Result<bool, Refusal> {
        if shard.read(kafka::next_expired)?.is_none() {
            return Ok(false);
        }
        shard.catch_up(deadline()).await?;
        let Some(Description { group, hubs, .. }) = shard.read(kafka::next_expired)? else {
            return Ok(false);
        };
        let group = GroupId { id: group.id, name: group.name };
        for hub in hubs {
            match self.expire_offsets(hub, &group).await {
                Err(error) if !is_absent(&error) => return Err(error.into()),
                _ => {}
            }
        }
        self.coordinate(&group, Action::Delete).await.map(|_| true)
    }

    /// Spares a group that anything but Kafka's consumers has made, moved or is reading for.
    async fn expire_offsets(&self, name: HubName, id: &GroupId) -> Result<()> {
        let (hub, maker) = self
            .read_catalog(|table| {
                let hub = catalog::hub(table, &name, None)?;
                catalog::group_request(table, &hub, &id.name).map(|maker| (hub, maker))
            })
            .await?;
        let committed = self.committed(&hub, id).await?;
        let is_unused = maker == Some(MADE_BY_A_COMMIT)
            && committed.values().all(|(offset, note)| *offset == 0 || note.is_some())
            && !self.has_other_readers(&name, id).await?;
        if is_unused {
            let delete = catalog::Command::DeleteGroup(name.clone(), id.name.clone());
            self.change_catalog(&Command::Catalog(delete), Some(&name)).await?;
        }
        Ok(())
    }
}
