//! The members of a Kafka group, as seen from the hub's group that holds its offsets.

use tercet_engine::kafka::{Member, Papers};
use tercet_engine::query;
use tercet_model::{Error, ErrorKind, GroupName, Hub, HubName, Result};

use crate::{Broker, GroupMember, GroupProgress};

impl Broker {
    pub(crate) async fn add_kafka_members(
        &self,
        hub: &Hub,
        progress: &mut GroupProgress,
    ) -> Result<()> {
        for (member, papers) in self.kafka_members(hub, &progress.group.name).await? {
            let id = member.id.number;
            let owned = papers.allotment.partitions.iter().filter(|(name, _)| names(name, hub));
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

    /// For a reset, of which Kafka's protocol cannot tell them.
    pub(crate) async fn require_no_kafka_members(
        &self,
        hub: &Hub,
        group: &GroupName,
    ) -> Result<()> {
        if self.kafka_members(hub, group).await?.is_empty() {
            return Ok(());
        }
        let message = format!(
            "Kafka consumers of group {group} are reading hub {}, and would undo a reset; stop them first",
            hub.name
        );
        Err(Error::new(ErrorKind::NotOwner, message))
    }

    async fn kafka_members(&self, hub: &Hub, group: &GroupName) -> Result<Vec<(Member, Papers)>> {
        let found = self.coordinator(group)?.glance(query::kafka_group(group.clone())).await;
        let members = found.flatten().into_iter().flat_map(|found| found.members);
        Ok(members.filter(|(_, papers)| papers.hubs.iter().any(|name| names(name, hub))).collect())
    }
}

fn names(name: &HubName, hub: &Hub) -> bool {
    name.folded() == hub.name.folded()
}
