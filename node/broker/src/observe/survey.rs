//! What the entities hold whose first shard has a replica on this node.

use std::time::Duration;

use tercet_cluster::Vitals;
use tercet_engine::catalog::{self, entities};
use tercet_model::{
    Counts, Entity, EntityId, GroupName, Hub, HubName, Lag, Result, ShardId, Timestamp,
};
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::access::{Operation, Resource};
use crate::{Broker, Meters, Requester};

/// For each of the two kinds. Well within what Prometheus waits for.
const TIME: Duration = Duration::from_secs(4);
const PAGE: usize = 256;

pub struct Survey<'a> {
    pub meters: &'a Meters,
    pub vitals: Vitals,
    pub now: Timestamp,
    pub hubs: Vec<HubFigures>,
    pub entities: Vec<(Entity, Counts)>,
    /// Time did not run out.
    pub is_complete: bool,
}

pub struct HubFigures {
    pub name: HubName,
    /// Retained offsets.
    pub events: u64,
    pub bytes: u64,
    pub capture_lag: Option<Lag>,
    pub is_capture_stuck: bool,
    /// Those that have a checkpoint or a member.
    pub groups: Vec<GroupFigures>,
}

pub struct GroupFigures {
    pub name: GroupName,
    pub lag: Lag,
    pub members: usize,
}

impl Requester {
    /// Needs no leader, so what it shows may be behind.
    pub async fn survey(&self) -> Result<Survey<'_>> {
        self.require(Operation::Monitor, &Resource::cluster())?;
        let (broker, mut hubs, mut entities) = (&*self.broker, Vec::new(), Vec::new());
        let (vitals, of_hubs, of_entities) = tokio::join!(
            broker.cluster.vitals(),
            timeout(TIME, broker.survey_hubs(&mut hubs)),
            timeout(TIME, broker.survey_entities(&mut entities)),
        );
        let is_complete = matches!((of_hubs, of_entities), (Ok(Ok(())), Ok(Ok(()))));
        Ok(Survey {
            meters: &broker.meters,
            vitals,
            now: broker.cluster.now(),
            hubs,
            entities,
            is_complete,
        })
    }
}

impl Broker {
    fn holds(&self, shard: ShardId) -> bool {
        self.cluster.map().holds(self.cluster.config().node, shard)
    }

    async fn survey_hubs(&self, figures: &mut Vec<HubFigures>) -> Result<()> {
        let mut first = None;
        loop {
            let mut hubs = self
                .cluster
                .catalog()
                .read(|table| catalog::hubs(table, first.as_ref(), PAGE + 1))?;
            first = hubs.drain(PAGE.min(hubs.len())..).next().map(|hub| hub.name);
            for hub in hubs.iter().filter(|hub| self.holds(hub.group_shard())) {
                // One that has just been created or deleted has no rows.
                figures.extend(self.hub_figures(hub).await.ok());
            }
            if first.is_none() {
                return Ok(());
            }
        }
    }

    async fn hub_figures(&self, hub: &Hub) -> Result<HubFigures> {
        let partitions = self.partition_infos(hub).await?;
        let captures = || partitions.iter().filter_map(|it| it.capture.as_ref());
        let mut groups = Vec::new();
        for group in self.cluster.catalog().read(|table| catalog::groups(table, hub))? {
            let progress = self.progress(hub, &self.group(hub, &group.name)?).await?;
            let members = progress.members.len();
            if members > 0 || progress.partitions.iter().any(|it| it.checkpoint.is_some()) {
                let lag = total(progress.partitions.iter().map(|it| it.lag)).unwrap_or_default();
                groups.push(GroupFigures { name: group.name, lag, members });
            }
        }
        Ok(HubFigures {
            name: hub.name.clone(),
            events: partitions.iter().map(|it| it.end_offset - it.first_offset).sum(),
            bytes: partitions.iter().map(|it| it.bytes).sum(),
            capture_lag: total(captures().map(|it| it.lag)),
            is_capture_stuck: captures().any(|it| it.fault.is_some()),
            groups,
        })
    }

    async fn survey_entities(&self, figures: &mut Vec<(Entity, Counts)>) -> Result<()> {
        let mut pages: Vec<(Option<EntityId>, String)> = vec![(None, String::new())];
        while let Some((topic, first)) = pages.pop() {
            let mut listed = self
                .cluster
                .catalog()
                .read(|table| entities::list(table, topic, &first, PAGE + 1))?;
            pages.extend(
                listed.drain(PAGE.min(listed.len())..).map(|next| (topic, next.path.folded_name())),
            );
            for mut entity in listed.into_iter().filter(|it| self.holds(it.shard_of(0))) {
                entity.settings.redact();
                pages.extend(
                    (entity.subscription_count > 0).then(|| (Some(entity.id), String::new())),
                );
                figures.extend(self.counts(&entity).await.ok().map(|counts| (entity, counts)));
            }
            yield_now().await;
        }
        Ok(())
    }
}

fn total(lags: impl Iterator<Item = Lag>) -> Option<Lag> {
    lags.reduce(|a, b| Lag { events: a.events + b.events, time: a.time.max(b.time) })
}
