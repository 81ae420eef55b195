//! The end of a workload: waiting for the backlog to go, and reading everything back.

use std::path::Path;
use std::pin::pin;

use futures::TryStreamExt;
use itertools::Itertools;
use tercet_client::{Client, ConsumeOptions, Error, PeekOptions, Received, Result};
use tokio::time::{Instant, sleep};

use super::actor::Actor;
use super::readers::sightings;
use crate::OperationId;
use crate::history::{Fact, Position, Witness};
use crate::item::Item;
use crate::layout::Place;

impl Actor {
    /// Waits for as long as the backlog shrinks. Returns by when all must be done.
    pub(super) async fn drain(&self) -> Instant {
        let options = &self.stage.options;
        let (mut least, mut deadline) = (u64::MAX, Instant::now() + options.bounds.progress);
        while least > 0 && Instant::now() < deadline {
            sleep(options.pace).await;
            if let Some(backlog) = self.backlog().await.ok().filter(|&backlog| backlog < least) {
                (least, deadline) = (backlog, Instant::now() + options.bounds.progress);
            }
        }
        deadline
    }

    async fn backlog(&self) -> Result<u64> {
        let partitions = self.client.partitions(&self.name_of(Place::Events)).await?;
        let uncaptured = partitions.iter().filter_map(|it| Some(it.capture.as_ref()?.lag.events));
        let mut backlog = uncaptured.sum::<u64>() + self.read_checkpoints().await?;
        for place in Place::INBOXES {
            let counts = self.client.counts(self.stage.options.path_of(place)?).await?;
            // A job that is done leaves two invoices, and is progress all the same.
            let weight = if place == Place::Invoices { 1 } else { 3 };
            backlog += weight * (counts.active + counts.locked);
        }
        Ok(backlog)
    }

    pub(super) async fn zones(&self) -> Result<Vec<String>> {
        let nodes = self.client.status().await?.nodes.into_iter();
        Ok(nodes.filter_map(|status| Some(status.node?.zone)).sorted().dedup().collect())
    }

    /// Reads every place in every way, and returns the operations that did.
    pub(super) async fn survey(&self, pinned: &[Client]) -> Vec<OperationId> {
        let mut surveys = Vec::new();
        let zones = self.zones().await;
        for place in Place::HUBS {
            match &zones {
                Ok(zones) => {
                    for zone in zones {
                        let read = self.read_replicas(place, zone);
                        surveys.push(self.take(place, Witness::Replica, read).await);
                    }
                }
                Err(error) => {
                    let failed = std::future::ready(Err(error.clone()));
                    surveys.push(self.take(place, Witness::Replica, failed).await);
                }
            }
        }
        if let Some(folder) = &self.stage.options.capture {
            let read = read_capture(&folder.path);
            surveys.push(self.take(Place::Events, Witness::Capture, read).await);
        }
        for place in Place::INBOXES {
            for client in pinned.iter().chain([&self.client]) {
                surveys.push(self.take(place, Witness::Leftover, self.peek(client, place)).await);
            }
        }
        surveys
    }

    async fn take(
        &self,
        place: Place,
        by: Witness,
        read: impl Future<Output = Result<Vec<Fact>>>,
    ) -> OperationId {
        let id = self.begin([Fact::Survey { place, by }]);
        _ = self.end(id, read.await.map(|facts| self.add(id, facts)));
        id
    }

    async fn read_replicas(&self, place: Place, zone: &str) -> Result<Vec<Fact>> {
        let not_served = || Error::unavailable(format!("zone {zone} does not serve its replicas"));
        self.client.node_in(zone).map_err(|_| not_served())?;
        let options =
            ConsumeOptions { zone: Some(zone.to_owned()), stop_at_end: true, ..Default::default() };
        let mut consumer = self.client.batch_consumer(&self.name_of(place), options).await?;
        let mut facts = Vec::new();
        while let Some(received) = consumer.try_next().await? {
            if let Received::Data(batch) = &received
                && self.client.zone_of(batch.node()).is_none_or(|served| served != zone)
            {
                return Err(not_served());
            }
            facts.extend(sightings(received, place, Witness::Replica)?);
        }
        Ok(facts)
    }

    async fn peek(&self, client: &Client, place: Place) -> Result<Vec<Fact>> {
        let main = client.inbox(self.stage.options.path_of(place)?).await?;
        let (dead_letters, mut facts) = (main.dead_letters(), Vec::new());
        for (inbox, by) in [(main, Witness::Leftover), (dead_letters, Witness::DeadLetter)] {
            let mut messages = inbox.peek(PeekOptions::default());
            while let Some(stored) = messages.try_next().await? {
                let at = Position::of_message(stored.sequence_number);
                facts.push(Fact::Saw { place, item: Item::of(&stored.message.body), at, by });
            }
        }
        Ok(facts)
    }
}

async fn read_capture(folder: &Path) -> Result<Vec<Fact>> {
    let (mut chunks, mut facts) = (pin!(tercet_capture::read(&folder.to_string_lossy())), vec![]);
    // The first file may be yet to come.
    let not_yet = |error: Error| Error::unavailable(error.message());
    while let Some(chunk) = chunks.try_next().await.map_err(not_yet)? {
        facts.extend(chunk.into_iter().map(|captured| Fact::Saw {
            place: Place::Events,
            item: Item::of(&captured.event.body),
            at: Position(captured.partition.unwrap_or(u32::MAX), captured.offset),
            by: Witness::Capture,
        }));
    }
    Ok(facts)
}
