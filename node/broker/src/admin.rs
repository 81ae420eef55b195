//! Creating, reading, changing and deleting hubs.

use tercet_engine::catalog::Features;
use tercet_engine::map::ShardKind;
use tercet_engine::{Command, Reply, catalog, query};
use tercet_model::limits::{DEFAULT_PARTITIONS, REQUEST_TIMEOUT};
use tercet_model::{
    Hub, HubName, HubUpdate, MaxAge, PartitionId, PartitionInfo, Result, Retention, Switch,
    Timestamp,
};

use crate::access::{Call, Operation, Resource};
use crate::{Broker, HubRef, Requester, deadline, each_in_turn, unexpected};

const HUBS_PER_PAGE: usize = 1000;

impl Requester {
    /// `settings` are changes to the defaults. A `request` number lets a retry succeed.
    pub async fn create_hub(
        &self,
        name: HubName,
        settings: HubUpdate,
        request: Option<u64>,
    ) -> Result<Hub> {
        let (call, features) = self.begin_setting_up(Operation::CreateHub, &name, &settings)?;
        // A compacted hub holds the present value of each key, however old that is.
        let is_compacted = matches!(features.compaction, Some(Switch::On(_)));
        let default_age = if is_compacted { MaxAge::UNLIMITED } else { MaxAge::default() };
        let command = catalog::Command::CreateHub {
            name: name.clone(),
            partition_count: settings.partition_count.unwrap_or(DEFAULT_PARTITIONS),
            retention: Retention {
                max_age: settings.max_age.unwrap_or(default_age),
                max_bytes: settings.max_bytes.unwrap_or_default(),
            },
            shards: self.broker.cluster.map().open_shards(ShardKind::Hubs),
            request,
            features,
        };
        call.run(self.change_hub(&name, command)).await
    }

    pub async fn update_hub(&self, name: HubName, update: HubUpdate) -> Result<Hub> {
        let (mut call, features) = self.begin_setting_up(Operation::UpdateHub, &name, &update)?;
        let routed_since = match update.compaction {
            Some(Switch::On(_)) => match self.routed_since(name.clone()).await {
                Ok(time) => Some(time),
                Err(error) => return call.end(Err(error)),
            },
            _ => None,
        };
        let HubUpdate { max_age, max_bytes, partition_count, .. } = update;
        let command = catalog::Command::UpdateHub {
            name: name.clone(),
            max_age,
            max_bytes,
            partition_count,
            features,
            routed_since,
        };
        call.run(self.change_hub(&name, command)).await
    }

    pub async fn delete_hub(&self, HubRef { name, id }: HubRef) -> Result<()> {
        let call = self.begin(Operation::DeleteHub, Resource::hub(&name))?;
        call.run(self.change_hub(&name, catalog::Command::DeleteHub(name.clone(), id)))
            .await
            .map(drop)
    }

    pub async fn hub(&self, name: HubName) -> Result<Hub> {
        self.require(Operation::Describe, &Resource::hub(&name))?;
        self.broker.read_catalog(|table| catalog::hub(table, &name, None)).await
    }

    /// A page of hubs from the name `first` on, and where the next page starts.
    pub async fn hubs(&self, first: Option<HubName>) -> Result<(Vec<Hub>, Option<HubName>)> {
        self.require(Operation::Monitor, &Resource::list(None))?;
        let page = self
            .broker
            .read_catalog(|table| catalog::hubs(table, first.as_ref(), HUBS_PER_PAGE + 1));
        let mut hubs = page.await?;
        let next = if hubs.len() > HUBS_PER_PAGE { hubs.pop() } else { None };
        Ok((hubs, next.map(|hub| hub.name)))
    }

    /// What one of a hub's partitions holds.
    pub async fn partition(&self, name: HubName, id: PartitionId) -> Result<PartitionInfo> {
        let (broker, deadline) = (&self.broker, deadline());
        self.on_hub(
            (Operation::Describe, Resource::hub(&name)),
            &name.into(),
            deadline,
            |hub| async move {
                let shard = broker.partition(&hub, id)?.shard;
                shard.catch_up(deadline).await?;
                shard.ask(query::partition_info(hub.id, id, shard.now())).await
            },
        )
        .await
    }

    pub async fn partitions(&self, name: HubName) -> Result<Vec<PartitionInfo>> {
        let (broker, deadline) = (&self.broker, deadline());
        broker.refresh_catalog().await;
        self.on_hub(
            (Operation::Describe, Resource::hub(&name)),
            &name.into(),
            deadline,
            |hub| async move {
                broker.catch_up(hub.used_shards(), deadline).await?;
                broker.partition_infos(&hub).await
            },
        )
        .await
    }

    fn begin_setting_up(
        &self,
        operation: Operation,
        name: &HubName,
        update: &HubUpdate,
    ) -> Result<(Call, Features)> {
        // These spend what belongs to the whole cluster: its capacity, and its keys to the roots.
        if update.throughput.is_some() || update.capture.is_some() {
            self.require(operation, &Resource::cluster())?;
        }
        let mut call = self.begin(operation, Resource::hub(name))?;
        let features = self.broker.features(update).or_else(|error| call.end(Err(error)))?;
        Ok((call, features))
    }

    /// A time before which none of the hub's retained events was given its partition.
    async fn routed_since(&self, name: HubName) -> Result<Timestamp> {
        let now = self.broker.cluster.now();
        let oldest = self.partitions(name).await?.into_iter().filter_map(|it| it.first_time).min();
        // An event may be on its way for as long as a request lasts.
        let transit = REQUEST_TIMEOUT.as_millis() as u64;
        Ok(oldest.map_or(now, |stored| Timestamp(stored.0.saturating_sub(transit))))
    }

    async fn change_hub(&self, name: &HubName, command: catalog::Command) -> Result<Hub> {
        match self.broker.change_catalog(&Command::Catalog(command), Some(name)).await? {
            Reply::Hub(hub) => Ok(hub),
            other => Err(unexpected(other)),
        }
    }
}

impl Broker {
    pub(crate) async fn partition_infos(&self, hub: &Hub) -> Result<Vec<PartitionInfo>> {
        let info = |id| async move {
            let shard = self.cluster.shard(hub.shard_of(id)?)?;
            shard.ask(query::partition_info(hub.id, id, shard.now())).await
        };
        each_in_turn((0..hub.partition_count).collect(), info).await
    }

    /// Refuses a capture that this node could not carry out.
    fn features(&self, update: &HubUpdate) -> Result<Features> {
        let HubUpdate { ref capture, compaction, throughput, .. } = *update;
        if let Some(Switch::On(capture)) = capture {
            self.options.capture_roots.resolve(capture)?;
        }
        Ok(Features { capture: capture.clone(), compaction, throughput })
    }
}
