//! Hubs and their settings.

use futures::Stream;
use tercet_model::limits::DEFAULT_PARTITIONS;
use tercet_model::{
    Capture, Compaction, Error, ErrorKind, Hub, HubId, HubUpdate, MaxAge, MaxBytes, PartitionInfo,
    Result, Retention, ShardId, Throughput,
};
use tercet_proto::{from_setting, from_timestamp, to_setting, v1};

use crate::Client;

/// The settings of a new hub. By default it has 4 partitions and keeps events for 7 days.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HubSettings {
    /// From 1 to 1,024. Can rise later, unless the hub is compacted.
    pub partition_count: u32,
    /// How long events are kept. `None` means 7 days, or for ever with compaction.
    pub max_age: Option<MaxAge>,
    /// How many bytes each partition keeps.
    pub max_bytes: MaxBytes,
    /// Writes every event to a file.
    pub capture: Option<Capture>,
    /// Keeps only the newest event of each key.
    pub compaction: Option<Compaction>,
    /// Limits the hub's traffic.
    pub throughput: Option<Throughput>,
}

impl Default for HubSettings {
    fn default() -> Self {
        Self {
            partition_count: DEFAULT_PARTITIONS,
            max_age: None,
            max_bytes: MaxBytes::UNLIMITED,
            capture: None,
            compaction: None,
            throughput: None,
        }
    }
}

impl Client {
    /// Creates a hub, or fails with [`ErrorKind::AlreadyExists`].
    pub async fn create_hub(&self, name: &str, settings: HubSettings) -> Result<Hub> {
        let request = v1::CreateHubRequest {
            name: name.to_owned(),
            partition_count: Some(settings.partition_count),
            time_retention: settings.max_age.map(Into::into),
            size_retention: Some(settings.max_bytes.into()),
            request_id: Some(rand::random()),
            capture: settings.capture.map(Into::into),
            compaction: settings.compaction.map(Into::into),
            throughput: settings.throughput.map(Into::into),
        };
        let hub = self.write(request, async |node, request| node.hubs().create_hub(request).await);
        to_hub(hub.await?)
    }

    /// Every hub, by name. Fetches a page at a time.
    pub fn hubs(&self) -> impl Stream<Item = Result<Hub>> + Send + Unpin + use<> {
        self.list(|client, page_token| async move {
            let request = v1::ListHubsRequest { page_token };
            let page =
                client.read(request, async |node, request| node.hubs().list_hubs(request).await);
            let page = page.await?;
            Ok((page.hubs.into_iter().map(to_hub), page.next_page_token))
        })
    }

    /// A hub's settings.
    pub async fn hub(&self, name: &str) -> Result<Hub> {
        Ok(self.hub_with_units(name).await?.0)
    }

    /// A hub's settings, and the fewer of its own and the cluster's throughput units.
    pub(crate) async fn hub_with_units(&self, name: &str) -> Result<(Hub, Option<u32>)> {
        let request = v1::GetHubRequest { name: name.to_owned() };
        let hub = self.read(request, async |node, request| node.hubs().get_hub(request).await);
        let hub = hub.await?;
        let units = hub.effective_units;
        Ok((to_hub(hub)?, units))
    }

    /// Changes a hub. A shorter retention, compaction and capture apply to the events already
    /// stored.
    pub async fn update_hub(&self, name: &str, update: HubUpdate) -> Result<Hub> {
        let request = v1::UpdateHubRequest {
            name: name.to_owned(),
            time_retention: update.max_age.map(Into::into),
            size_retention: update.max_bytes.map(Into::into),
            partition_count: update.partition_count,
            capture: update.capture.map(to_setting),
            compaction: update.compaction.map(to_setting),
            throughput: update.throughput.map(to_setting),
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
