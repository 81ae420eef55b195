//! The offsets of Kafka's groups, which are the checkpoints of the hubs' groups, and their administration.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use futures::future::join_all;
use tercet_engine::groups::Action as GroupAction;
use tercet_engine::kafka::Action;
use tercet_engine::map::ShardKind;
use tercet_engine::{Command, catalog, query};
use tercet_model::{Error, ErrorKind, Hub, HubName, Offset, PartitionId, Result, Timestamp};

use super::coordinator::resource;
use super::{Commit, Description, Group, GroupId, Objection, Phase, Refusal, Standing};
use crate::access::{Operation, Resource};
use crate::{Broker, Session, deadline, each_in_turn};

/// The request number with which a commit creates a hub's group, and by which such a group is known.
pub(super) const MADE_BY_A_COMMIT: u64 = u64::from_be_bytes(*b"__kafka_");
const MAX_NOTE_BYTES: usize = 4096;

impl Session {
    /// What each of the partitions retains.
    pub async fn retained(
        &self,
        hub: HubName,
        ids: Vec<PartitionId>,
    ) -> Result<Vec<Result<Range<Offset>>>> {
        let (broker, ids, deadline) = (&self.broker, &ids, deadline());
        self.on_hub(
            (Operation::Describe, Resource::hub(&hub)),
            &hub.into(),
            deadline,
            |hub| async move {
                let shards: BTreeSet<_> = ids.iter().flat_map(|&id| hub.shard_of(id)).collect();
                broker.catch_up(shards.into_iter(), deadline).await?;
                let retained = async |id| {
                    broker.partition(&hub, id)?.shard.ask(query::offsets(hub.id, id)).await
                };
                each_in_turn(ids.clone(), async |id| Ok(retained(id).await)).await
            },
        )
        .await
    }

    /// An outcome for each hub. A caller without a `standing` may commit while there are no members.
    pub async fn commit_offsets(
        &self,
        group: &GroupId,
        standing: Option<Standing>,
        commits: Vec<Result<(HubName, Vec<Commit>)>>,
    ) -> Result<Vec<Result<()>>, Refusal> {
        let (mut checked, deadline) = (Vec::new(), deadline());
        for commits in commits {
            let check = async {
                let (hub, commits) = commits?;
                let mut call = self.begin(Operation::Checkpoint, resource(Some(&hub), group))?;
                let hub = call
                    .on_hub(&hub.into(), deadline, |hub| self.broker.check_commits(hub, &commits))
                    .await;
                Ok((hub.or_else(|error| call.end(Err(error)))?, commits, call))
            };
            checked.push(check.await);
        }
        let hubs: Vec<_> =
            checked.iter().flatten().map(|(hub, ..): &(Hub, _, _)| hub.name.clone()).collect();
        let allowed = match hubs.is_empty() {
            true => Timestamp::default(),
            false => self.broker.coordinate(group, Action::Commit(standing, hubs)).await?,
        };
        let stored = checked.into_iter().map(async |checked: Result<_>| {
            let (hub, commits, call) = checked?;
            call.run(self.broker.store_commits(
                &hub,
                group,
                GroupAction::Commit { allowed, commits },
            ))
            .await
        });
        Ok(join_all(stored).await)
    }

    /// The checkpoints of a hub's partitions, each with its note.
    pub async fn committed_offsets(
        &self,
        group: &GroupId,
        hub: HubName,
    ) -> Result<BTreeMap<PartitionId, (Offset, Option<String>)>> {
        let (broker, resource, deadline) = (&self.broker, resource(Some(&hub), group), deadline());
        broker.refresh_catalog().await;
        let hub = hub.into();
        let committed =
            self.on_hub((Operation::Inspect, resource), &hub, deadline, |hub| async move {
                broker.committed(&hub, group).await
            });
        match committed.await {
            Err(error) if is_absent(&error) => Ok(BTreeMap::new()),
            committed => committed,
        }
    }

    pub async fn kafka_group(&self, group: &GroupId) -> Result<Option<Description>> {
        self.describe_for(Operation::Inspect, group).await
    }

    pub async fn kafka_groups(&self) -> Result<Vec<Group>> {
        self.require(Operation::Monitor, &Resource::cluster())?;
        let shards = self.broker.cluster.shards_of(ShardKind::Queues);
        let this_node = self.broker.cluster.config().node;
        let (layout, mut groups) = (self.layout(), Vec::new());
        // Clients ask every node, and join the answers.
        for shard in shards.iter().filter(|shard| layout.replicas(shard.id()).leader == this_node) {
            shard.catch_up(deadline()).await?;
            groups.extend(shard.ask(query::kafka_groups()).await?);
        }
        Ok(groups)
    }

    /// Deletes a group that has no members, and the groups that hold its offsets.
    pub async fn delete_kafka_group(&self, group: &GroupId) -> Result<(), Refusal> {
        let missing = || Error::new(ErrorKind::GroupNotFound, "there is no such group");
        let found = self.describe_for(Operation::DeleteGroup, group).await?.ok_or_else(missing)?;
        if !matches!(found.group.phase, Phase::Empty(_)) {
            return Err(Objection::NotEmpty.into());
        }
        for hub in found.hubs {
            match self.delete_group(hub, group.name.clone()).await {
                Err(error) if !is_absent(&error) => return Err(error.into()),
                _ => {}
            }
        }
        self.broker.coordinate(group, Action::Delete).await.map(drop)
    }

    /// Takes the right on every hub that the group reads or has offsets in; without any, on the cluster.
    async fn describe_for(
        &self,
        operation: Operation,
        group: &GroupId,
    ) -> Result<Option<Description>> {
        let has_members = self.require_scope(operation, group).await?;
        let found = self
            .broker
            .coordinator(&group.name)?
            .ask(query::kafka_group(group.name.clone()))
            .await?;
        let hubs = found.as_ref().map_or(&[][..], |found| &found.hubs);
        let nowhere = (hubs.is_empty() && !has_members).then_some(None);
        hubs.iter()
            .map(Some)
            .chain(nowhere)
            .try_for_each(|hub| self.require(operation, &resource(hub, group)))?;
        Ok(found)
    }
}

impl Broker {
    async fn check_commits(&self, hub: Hub, commits: &[Commit]) -> Result<Hub> {
        if commits.iter().any(|commit| commit.note.len() > MAX_NOTE_BYTES) {
            let message = format!("an offset's metadata may take {MAX_NOTE_BYTES} bytes");
            return Err(Error::new(ErrorKind::BatchTooLarge, message));
        }
        let next_offsets = commits.iter().map(|it| (it.partition, it.next_offset)).collect();
        self.checkpoint_action(&hub, &next_offsets, &BTreeMap::new(), deadline()).await.map(|_| hub)
    }

    async fn store_commits(&self, hub: &Hub, id: &GroupId, action: GroupAction) -> Result<()> {
        if let Ok(group) = self.group(hub, &id.name) {
            match group.commit(action.clone(), deadline()).await {
                Err(error) if error.kind() == ErrorKind::GroupNotFound => {}
                outcome => return outcome,
            }
        }
        let (name, request) = (id.name.clone(), Some(MADE_BY_A_COMMIT));
        let create = Command::Catalog(catalog::Command::CreateGroup {
            hub: hub.name.clone(),
            name,
            request,
        });
        match self.change_catalog(&create, Some(&hub.name)).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.settle(&hub.name, deadline()).await?
            }
            created => drop(created?),
        }
        self.group(hub, &id.name)?.commit(action, deadline()).await
    }

    pub(super) async fn committed(
        &self,
        hub: &Hub,
        id: &GroupId,
    ) -> Result<BTreeMap<PartitionId, (Offset, Option<String>)>> {
        let group = &self.group(hub, &id.name)?;
        group.shard.catch_up(deadline()).await?;
        let committed = each_in_turn((0..hub.partition_count).collect(), |id| async move {
            Ok(group
                .shard
                .ask(query::committed(group.key, id))
                .await?
                .map(|committed| (id, committed)))
        });
        Ok(committed.await?.into_iter().flatten().collect())
    }
}

pub(super) fn is_absent(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::HubNotFound | ErrorKind::GroupNotFound)
}
