//! Gives back what nobody uses: the dead parts of payloads, and idle entities.

use tercet_cluster::Shard;
use tercet_engine::Command;
use tercet_engine::bodies::{Body, Survivors, survivors};
use tercet_engine::catalog::entities;
use tercet_model::{Counts, EntityId, Error, Result};

use crate::queues::{Items, bodies};
use crate::{Broker, deadline};

pub(super) async fn repack(shard: &Shard, bundle: u64) -> Result<()> {
    let Some(Survivors { payload: replaces, stride, item_count, positions }) =
        shard.read(|table| survivors(table, bundle))?
    else {
        return Ok(());
    };
    let wanted: Vec<_> =
        positions.iter().map(|it| (Body { bundle, position: it.start }, it.len() as u64)).collect();
    let read: Option<Vec<_>> = bodies::read(shard, &wanted).await?.into_iter().collect();
    let read = read.ok_or_else(|| Error::unavailable("more of the bundle has died"))?;
    let mut lens = vec![0; item_count as usize];
    for (places, items) in positions.iter().zip(&read) {
        lens[places.start as usize..places.end as usize].copy_from_slice(&items.lens);
    }
    let items = Items { lens, ..Items::concat(&read) };
    let command = Command::Repack { bundle, replaces, layout: items.layout_with(stride) };
    shard.propose(&command, Some(items.bytes), deadline()).await.map(drop)
}

impl Broker {
    /// Messages that are scheduled, or that somebody is working on, count as use.
    pub(super) async fn retire(&self, id: EntityId) -> Result<()> {
        let (catalog, deadline) = (self.cluster.catalog(), deadline());
        let found = catalog.read(|table| entities::find_by_id(table, id))?;
        self.catch_up(found.entity().used_shards(), deadline).await?;
        let subscriptions =
            catalog.read(|table| entities::list(table, Some(id), "", usize::MAX))?;
        let mut is_used = false;
        for entity in subscriptions.iter().chain([found.entity()]) {
            let Counts { scheduled, locked, in_transfer, .. } = self.counts(entity).await?;
            is_used |= scheduled + locked + in_transfer > 0;
        }
        is_used &= found.entity().settings.expires.is_none_or(|time| time > catalog.now());
        let command =
            if is_used { entities::Command::Touch(id) } else { entities::Command::Retire(id) };
        catalog.propose(&Command::Entities(Box::new(command)), None, deadline).await.map(drop)
    }
}
