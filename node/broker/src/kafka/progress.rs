//! Shows the members of a Kafka group among those of the hub's group that holds its offsets.

use tercet_engine::query;
use tercet_model::{Hub, HubName, Result};

use crate::{Broker, GroupMember, GroupProgress};

impl Broker {
    pub(crate) async fn add_kafka_members(
        &self,
        hub: &Hub,
        progress: &mut GroupProgress,
    ) -> Result<()> {
        let name = &progress.group.name;
        let found =
            self.coordinator(name)?.glance(query::kafka_group(name.clone())).await.flatten();
        for (member, papers) in found.into_iter().flat_map(|found| found.members) {
            let is_this_hub = |name: &HubName| name.folded() == hub.name.folded();
            if !papers.hubs.iter().any(is_this_hub) {
                continue;
            }
            let id = member.id.number;
            let owned = papers.allotment.partitions.iter().filter(|(name, _)| is_this_hub(name));
            for &partition in owned.flat_map(|(_, partitions)| partitions) {
                if let Some(partition) = progress.partitions.get_mut(partition as usize) {
                    partition.owner.get_or_insert(id);
                }
            }
            let (name, timeout) =
                (member.instance.unwrap_or(member.client_id), member.session_timeout);
            progress.members.push(GroupMember {
                id,
                name,
                timeout,
                joined: member.id.issued,
                heard: member.heard,
            });
        }
        Ok(())
    }
}
