//! The offsets of Kafka's groups, which are the checkpoints of the hubs' groups.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use tercet_engine::groups::Action as GroupAction;
use tercet_engine::kafka::{Action, MAX_HUBS};
use tercet_engine::{Command, catalog, query};
use tercet_model::{Error, ErrorKind, Hub, HubName, Offset, PartitionId, Result, Timestamp};

use super::coordinator::resource;
use super::{Commit, GroupId, Refusal, Standing};
use crate::access::Operation;
use crate::{Broker, Requester, deadline, each_in_turn};

/// The request number with which a commit creates a hub's group, and by which such a group is known.
pub(super) const MADE_BY_A_COMMIT: u64 = u64::from_be_bytes(*b"__kafka_");
const MAX_NOTE_BYTES: usize = 4096;

/// The checkpoint of each partition that has one, with its note.
type Committed = BTreeMap<PartitionId, (Offset, Option<String>)>;

impl Requester {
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

    /// The checkpoints of each hub. What is no hub has none.
    pub async fn committed_offsets(
        &self,
        group: &GroupId,
        hubs: Vec<Option<HubName>>,
    ) -> Result<Vec<Committed>> {
        if hubs.len() > MAX_HUBS {
            let message = format!("a group has at most {MAX_HUBS} topics");
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        let (broker, deadline) = (&self.broker, deadline());
        broker.refresh_catalog().await;
        let of_hub = |hub: Option<HubName>| async move {
            let Some(hub) = hub else { return Ok(Committed::new()) };
            let (call, hub) = ((Operation::Inspect, resource(Some(&hub), group)), hub.into());
            let read = |hub| async move { broker.committed(&hub, group).await };
            match self.on_hub(call, &hub, deadline, read).await {
                Err(error) if is_absent(&error) => Ok(Committed::new()),
                committed => committed,
            }
        };
        try_join_all(hubs.into_iter().map(of_hub)).await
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
                self.await_hub(&hub.name, deadline()).await?
            }
            created => drop(created?),
        }
        self.group(hub, &id.name)?.commit(action, deadline()).await
    }

    pub(super) async fn committed(&self, hub: &Hub, id: &GroupId) -> Result<Committed> {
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
