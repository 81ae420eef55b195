//! Hubs, consumer groups and the state of the cluster.

use futures::{Stream, TryStreamExt};
use tercet_model::limits::DEFAULT_PARTITIONS;
use tercet_model::{
    Error, ErrorKind, Hub, HubId, MaxAge, MaxBytes, Offset, PartitionId, PartitionInfo, Result,
    Retention, ShardId, Timestamp,
};
use tercet_proto::{from_setting, from_timestamp, v1};

use crate::{Client, ClusterStatus, PartitionProgress};

/// The settings of a new hub. By default it has 4 partitions and keeps events for 7 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HubSettings {
    /// From 1 to 1,024. Cannot be changed later.
    pub partition_count: u32,
    /// How much of each partition is kept.
    pub retention: Retention,
}

impl Default for HubSettings {
    fn default() -> Self {
        Self { partition_count: DEFAULT_PARTITIONS, retention: Retention::default() }
    }
}

/// Changes to a hub. Settings that are `None` stay as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HubUpdate {
    /// How long events are kept.
    pub max_age: Option<MaxAge>,
    /// How many bytes each partition keeps.
    pub max_bytes: Option<MaxBytes>,
}

/// A consumer group: a name under which checkpoints are kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// The name as it was written at creation.
    pub name: String,
    /// When the group was created.
    pub created: Timestamp,
}

/// How far a consumer group has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupProgress {
    /// The group.
    pub group: Group,
    /// Its checkpoint and lag in each partition.
    pub partitions: Vec<PartitionProgress>,
}

impl Client {
    /// The state of every node and replica.
    pub async fn status(&self) -> Result<ClusterStatus> {
        let request = v1::GetStatusRequest {};
        self.read(request, async |node, request| node.cluster().get_status(request).await).await
    }

    /// Creates a hub, or fails with [`ErrorKind::AlreadyExists`].
    pub async fn create_hub(&self, name: &str, settings: HubSettings) -> Result<Hub> {
        let request = v1::CreateHubRequest {
            name: name.to_owned(),
            partition_count: Some(settings.partition_count),
            time_retention: Some(settings.retention.max_age.into()),
            size_retention: Some(settings.retention.max_bytes.into()),
            request_id: Some(rand::random()),
            ..Default::default()
        };
        let hub = self.write(request, async |node, request| node.hubs().create_hub(request).await);
        to_hub(hub.await?)
    }

    /// Every hub, by name. Fetches a page at a time.
    pub fn hubs(&self) -> impl Stream<Item = Result<Hub>> + Send + Unpin + use<> {
        let first_page = (self.clone(), Some(String::new()));
        let pages = futures::stream::try_unfold(first_page, async |(client, page_token)| {
            let Some(page_token) = page_token else { return Result::<_>::Ok(None) };
            let page = client.hub_page(page_token).await?;
            let next = Some(page.next_page_token).filter(|token| !token.is_empty());
            Ok(Some((futures::stream::iter(page.hubs.into_iter().map(to_hub)), (client, next))))
        });
        Box::pin(pages.try_flatten())
    }

    async fn hub_page(&self, page_token: String) -> Result<v1::ListHubsResponse> {
        let request = v1::ListHubsRequest { page_token };
        self.read(request, async |node, request| node.hubs().list_hubs(request).await).await
    }

    /// A hub's settings.
    pub async fn hub(&self, name: &str) -> Result<Hub> {
        let request = v1::GetHubRequest { name: name.to_owned() };
        to_hub(self.read(request, async |node, request| node.hubs().get_hub(request).await).await?)
    }

    /// Changes a hub's retention. A shorter one applies to the events already stored.
    pub async fn update_hub(&self, name: &str, update: HubUpdate) -> Result<Hub> {
        let request = v1::UpdateHubRequest {
            name: name.to_owned(),
            time_retention: update.max_age.map(Into::into),
            size_retention: update.max_bytes.map(Into::into),
            ..Default::default()
        };
        let hub = self.write(request, async |node, request| node.hubs().update_hub(request).await);
        to_hub(hub.await?)
    }

    /// Deletes a hub with its events, groups and checkpoints.
    pub async fn delete_hub(&self, name: &str) -> Result<()> {
        // With the id, a retry cannot hit a successor of the same name.
        let hub_id = Some(self.hub(name).await?.id.0);
        let request = v1::DeleteHubRequest { name: name.to_owned(), hub_id };
        let gone = ErrorKind::HubNotFound;
        self.delete(gone, request, async |node, request| node.hubs().delete_hub(request).await)
            .await
    }

    /// What each of a hub's partitions holds.
    pub async fn partitions(&self, hub: &str) -> Result<Vec<PartitionInfo>> {
        let request = v1::ListPartitionsRequest { hub: hub.to_owned() };
        let list =
            self.read(request, async |node, request| node.hubs().list_partitions(request).await);
        Ok(list.await?.partitions.into_iter().map(Into::into).collect())
    }

    /// Creates a consumer group, or fails with [`ErrorKind::AlreadyExists`].
    pub async fn create_group(&self, hub: &str, name: &str) -> Result<Group> {
        let request = v1::CreateGroupRequest {
            hub: hub.to_owned(),
            name: name.to_owned(),
            request_id: Some(rand::random()),
        };
        let group =
            self.write(request, async |node, request| node.hubs().create_group(request).await);
        group.await.map(to_group)
    }

    /// A hub's consumer groups, `$Default` among them.
    pub async fn groups(&self, hub: &str) -> Result<Vec<Group>> {
        let request = v1::ListGroupsRequest { hub: hub.to_owned() };
        let list = self.read(request, async |node, request| node.hubs().list_groups(request).await);
        Ok(list.await?.groups.into_iter().map(to_group).collect())
    }

    /// Deletes a consumer group with its checkpoints.
    pub async fn delete_group(&self, hub: &str, name: &str) -> Result<()> {
        let request = v1::DeleteGroupRequest { hub: hub.to_owned(), name: name.to_owned() };
        let gone = ErrorKind::GroupNotFound;
        self.delete(gone, request, async |node, request| node.hubs().delete_group(request).await)
            .await
    }

    /// Records, by partition, the offset that `group` reads next: one past the last event handled.
    ///
    /// Takes the [`Hub`] that was read, so that its offsets never land in a later hub of that name.
    pub async fn checkpoint(
        &self,
        hub: &Hub,
        group: &str,
        next_offsets: impl IntoIterator<Item = (PartitionId, Offset)>,
    ) -> Result<()> {
        let request = v1::CheckpointRequest {
            hub: hub.name.to_string(),
            hub_id: Some(hub.id.0),
            group: group.to_owned(),
            next_offsets: next_offsets.into_iter().collect(),
            ..Default::default()
        };
        self.write(request, async |node, request| node.hubs().checkpoint(request).await).await?;
        Ok(())
    }

    /// A consumer group's checkpoints and lag.
    pub async fn group_progress(&self, hub: &str, group: &str) -> Result<GroupProgress> {
        let request = v1::GetGroupProgressRequest { hub: hub.to_owned(), group: group.to_owned() };
        let progress =
            self.read(request, async |node, request| node.hubs().get_group_progress(request).await);
        let v1::GroupProgress { group, partitions, .. } = progress.await?;
        Ok(GroupProgress { group: to_group(group.unwrap_or_default()), partitions })
    }
}

fn to_hub(hub: v1::Hub) -> Result<Hub> {
    if hub.partition_count == 0 || hub.shards.is_empty() {
        return Err(Error::unavailable(format!("hub {} came without its placement", hub.name)));
    }
    Ok(Hub {
        id: HubId(hub.id),
        name: hub.name.parse()?,
        partition_count: hub.partition_count,
        retention: Retention {
            max_age: hub.time_retention.unwrap_or_default().try_into()?,
            max_bytes: hub.size_retention.unwrap_or_default().try_into()?,
        },
        created: from_timestamp(hub.create_time.unwrap_or_default()),
        shards: hub.shards.into_iter().map(ShardId).collect(),
        capture: from_setting(hub.capture)?,
        compaction: from_setting(hub.compaction)?,
        throughput: from_setting(hub.throughput)?,
    })
}

fn to_group(group: v1::Group) -> Group {
    Group { name: group.name, created: from_timestamp(group.create_time.unwrap_or_default()) }
}
