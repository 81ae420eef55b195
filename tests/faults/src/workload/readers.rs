//! Following a hub as it is written.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use rand::seq::IndexedRandom;
use tercet_client::{
    ConsumeOptions, Offset, PartitionId, Received, ReceivedBatch, ReceivedEvent, Result,
};

use super::actor::Actor;
use crate::history::{Fact, Position, Witness};
use crate::item::Item;
use crate::layout::Place;

impl Actor {
    pub(super) async fn keep_reading(mut self, place: Place) {
        let mut offsets = BTreeMap::new();
        loop {
            let turn = self.read_for_a_while(place, &mut offsets).await;
            self.recover(turn).await;
        }
    }

    /// Reads from any zone, or from the leaders.
    async fn read_for_a_while(
        &mut self,
        place: Place,
        offsets: &mut BTreeMap<PartitionId, Offset>,
    ) -> Result<()> {
        let zones = self.zones().await?;
        // The client may not have heard of a new zone yet.
        let zone = zones.choose(&mut self.rng).filter(|zone| self.client.node_in(zone).is_ok());
        let zone = zone.filter(|_| !self.strays(3)).cloned();
        let options = ConsumeOptions { offsets: offsets.clone(), zone, ..Default::default() };
        let mut consumer = self.client.batch_consumer(&self.name_of(place), options).await?;
        while !self.strays(200) {
            let start = self.now();
            let Some(received) = consumer.try_next().await? else { break };
            let end = received.end();
            self.record(start, sightings(received, place, Witness::Reader)?);
            offsets.extend([end]);
        }
        Ok(())
    }
}

/// A gap shows nothing, and the checker misses what it stands for.
pub(super) fn sightings(
    received: Received<ReceivedBatch>,
    place: Place,
    by: Witness,
) -> Result<Vec<Fact>> {
    let Received::Data(batch) = received else { return Ok(Vec::new()) };
    let saw = |ReceivedEvent { partition, offset, event, .. }| Fact::Saw {
        place,
        item: Item::of(event.body()),
        at: Position(partition, offset),
        by,
    };
    let node = Ok(Fact::From(batch.node()));
    [node].into_iter().chain(batch.map(|event| event.map(saw))).collect()
}
