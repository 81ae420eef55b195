//! The cluster's own events. Each is sent before what caused it counts as announced, so it may repeat.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tercet_engine::Command;
use tercet_engine::catalog::entities::Found;
use tercet_engine::catalog::notes;
use tercet_engine::hubs::capture::PlannedFile;
use tercet_events::Event;
use tercet_model::{Entity, EntityKind, EntityPath, PartitionId, Result, SYSTEM_TOPIC};
use tokio::time::sleep;

use crate::lookup::may_be_stale;
use crate::{Broker, deadline};

/// A zone is lost once it has been silent in two rounds.
const ZONE_ROUND: Duration = Duration::from_secs(2);

impl Broker {
    fn system_topic(&self) -> Option<Found> {
        let found = self.find_entity(&EntityPath::parse(SYSTEM_TOPIC, None).ok()?, None).ok();
        found.filter(|it| it.entity().kind == EntityKind::Topic)
    }

    /// Fails only if another attempt may succeed. An event that repeats has the same `id`.
    async fn announce(&self, kind: &str, id: &str, subject: &str, data: Json) -> Result<()> {
        if self.system_topic().is_none() {
            self.refresh_catalog().await;
        }
        let Some(topic) = self.system_topic() else { return Ok(()) };
        let source = format!("/clusters/{}", self.cluster.config().name);
        let event = Event::new(id, &source, kind, self.cluster.now());
        let message = event.with("subject", subject).with("data", data).to_message();
        match Box::pin(self.send_own(&topic, message)).await {
            Err(error) if !error.kind().is_transient() && !may_be_stale(&error) => {
                tracing::warn!(kind, subject, %error, "{SYSTEM_TOPIC} has refused an event");
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Capture goes on even if this fails.
    pub(crate) async fn announce_capture(
        &self,
        file: &PlannedFile,
        partition: PartitionId,
        url: &str,
    ) {
        let data = json!({
            "fileUrl": url,
            "fileType": file.settings.format.to_string(),
            "partitionId": partition.to_string(),
            "eventCount": file.events,
            "firstSequenceNumber": (file.events > 0).then_some(file.offsets.start),
            "lastSequenceNumber": (file.events > 0).then(|| file.offsets.end - 1),
        });
        let (kind, id) = (
            "Microsoft.EventHub.CaptureFileCreated",
            format!("{}/{partition}/{}", file.hub, file.time.0),
        );
        let until = deadline();
        while let Err(error) = self.announce(kind, &id, file.hub.as_str(), data.clone()).await {
            if tokio::time::Instant::now() >= until {
                return tracing::warn!(url, %error, "cannot announce a capture file");
            }
            sleep(crate::duties::ROUND).await;
        }
    }

    /// `new` are their places among all the dead letters that the partition has had.
    pub(crate) async fn announce_dead_letters(
        &self,
        entity: &Entity,
        partition: PartitionId,
        new: &Range<u64>,
    ) -> Result<()> {
        // Each would bring about the next.
        if entity.path.name.is_system_topic() {
            return Ok(());
        }
        let id = format!("{}/{partition}/{}-{}", entity.id, new.start, new.end);
        let data = json!({"kind": entity.kind.to_string(), "partition": partition, "count": new.end - new.start});
        self.announce("Tercet.MessagesDeadLettered", &id, &entity.path.to_string(), data).await
    }

    /// Runs for as long as the node does.
    pub(crate) async fn watch_zones(&self) {
        let mut suspected = BTreeSet::new();
        loop {
            sleep(ZONE_ROUND).await;
            if self.cluster.catalog().is_leader() && self.system_topic().is_some() {
                // The next round tries again.
                _ = Box::pin(self.announce_zones(&mut suspected)).await;
            } else {
                suspected.clear();
            }
        }
    }

    async fn announce_zones(&self, suspected: &mut BTreeSet<String>) -> Result<()> {
        let mut is_silent = BTreeMap::new();
        for node in self.cluster.status().await.nodes {
            *is_silent.entry(node.member.zone).or_insert(true) &= node.silence.is_some();
        }
        let silent = is_silent.iter().filter(|it| *it.1).map(|it| it.0.clone()).collect();
        let (earlier, catalog) = (std::mem::replace(suspected, silent), self.cluster.catalog());
        let announced = catalog.read(notes::lost_zones)?;
        let lost: BTreeSet<_> = suspected.intersection(&(&earlier | &announced)).cloned().collect();
        // One whose nodes have all been removed is not back.
        for zone in lost.symmetric_difference(&announced).filter(|it| is_silent.contains_key(*it)) {
            let kind = if lost.contains(zone) { "Tercet.ZoneLost" } else { "Tercet.ZoneBack" };
            let id = format!("{zone}/{}", self.cluster.now().0);
            self.announce(kind, &id, zone, json!({"zone": zone})).await?;
        }
        if lost != announced {
            catalog
                .propose(&Command::Note(notes::Command::LostZones(lost)), None, deadline())
                .await?;
        }
        Ok(())
    }
}
