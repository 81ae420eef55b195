//! What an operation is done to, and which tokens' paths cover it.

use std::fmt::{self, Display};

use tercet_model::{
    EntityKind, EntityName, EntityPath, GroupName, HubName, PartitionId, Source, SubQueue,
};

use super::Operation;

/// Named by the path of its URL in Azure, which is what tokens are signed for.
#[derive(Clone, Default)]
pub(crate) struct Resource {
    address: String,
    /// How much of that is the name of a hub, queue or topic.
    entity_len: usize,
    is_hub: bool,
}

impl Resource {
    pub(crate) fn cluster() -> Self {
        Self::default()
    }

    /// The list of the queues or topics, or else that of the hubs.
    pub(crate) fn list(kind: Option<EntityKind>) -> Self {
        let noun = kind.map_or_else(|| "eventhub".to_owned(), |kind| kind.to_string());
        Self { address: format!("$resources/{noun}s"), ..Self::default() }
    }

    /// A container, or else the whole blob store. No entity has such a name.
    pub(crate) fn blobs(container: Option<&str>) -> Self {
        let address =
            container.map_or_else(|| "$blobs".to_owned(), |name| format!("$blobs/{name}"));
        Self { entity_len: address.len(), address, is_hub: false }
    }

    pub(crate) fn hub(name: &HubName) -> Self {
        Self { address: name.to_string(), entity_len: name.as_str().len(), is_hub: true }
    }

    pub(crate) fn group(hub: &HubName, group: &GroupName) -> Self {
        Self::hub(hub).below("consumergroups", group)
    }

    /// A hub, queue or topic, or else the cluster.
    pub(crate) fn named(name: Option<&EntityName>) -> Self {
        let address = name.map(EntityName::to_string).unwrap_or_default();
        Self { entity_len: address.len(), address, is_hub: false }
    }

    pub(crate) fn entity(path: &EntityPath) -> Self {
        let topic = Self::named(Some(&path.name));
        path.subscription.iter().fold(topic, |topic, name| topic.below("subscriptions", name))
    }

    pub(crate) fn source(source: &Source) -> Self {
        let mut resource = Self::entity(&source.path);
        resource.address.push_str(match source.sub_queue {
            SubQueue::Main => "",
            SubQueue::DeadLetters => "/$deadletterqueue",
            SubQueue::TransferDeadLetters => "/$transfer/$deadletterqueue",
        });
        resource
    }

    pub(crate) fn partition(self, id: Option<PartitionId>) -> Self {
        id.into_iter().fold(self, |whole, id| whole.below("partitions", id))
    }

    pub(crate) fn below(mut self, collection: &str, name: impl Display) -> Self {
        use fmt::Write;
        _ = write!(self.address, "/{collection}/{name}");
        self
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    pub(super) fn belongs_to(&self, entity: &EntityName) -> bool {
        self.address[..self.entity_len].eq_ignore_ascii_case(entity.as_str())
    }

    /// Whether a token for `path` reaches far enough for the `operation`.
    pub(super) fn is_covered(&self, path: &str, operation: Operation) -> bool {
        if path.is_empty() || beyond(&self.address, path).is_some() {
            return true;
        }
        if let Some((owner, node)) = path.rsplit_once('/')
            && node.eq_ignore_ascii_case("$management")
        {
            return self.is_managed_at(owner, operation);
        }
        // SDKs sign the URL that they call, which lies below the entity's own.
        let Some(rest) = beyond(path, &self.address) else { return false };
        let first = rest.split('/').next().unwrap_or_default().to_ascii_lowercase();
        match (operation, &*first) {
            (Operation::Describe, first) => self.is_hub || first.starts_with('$'),
            (Operation::Produce | Operation::Send, "messages") => rest.len() == first.len(),
            (Operation::Receive | Operation::Settle, "messages") => {
                ["messages", "messages/head"].iter().any(|it| it.eq_ignore_ascii_case(rest))
            }
            (Operation::Inspect, "subscriptions" | "rules" | "consumergroups") => {
                rest.len() == first.len()
            }
            _ => false,
        }
    }

    /// Whether AMQP's management node of `owner` serves for the `operation`. Despite its name it is
    /// for using an entity, and must not lead to the entity's settings or keys.
    fn is_managed_at(&self, owner: &str, operation: Operation) -> bool {
        let Some(rest) = beyond(&self.address, owner) else { return false };
        match operation {
            _ if operation.changes_rules() => rest.starts_with("rules/"),
            _ if !rest.is_empty() || self.entity_len == 0 => false,
            Operation::Describe => true,
            _ => !self.is_hub && (operation == Operation::Purge || !operation.is_audited()),
        }
    }
}

impl Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.entity_len == 0 {
            f.write_str("the cluster")
        } else {
            write!(f, "{:?}", self.address)
        }
    }
}

/// What `path` has after `start`, if it begins with those whole segments.
pub(super) fn beyond<'a>(path: &'a str, start: &str) -> Option<&'a str> {
    let (head, rest) = path.split_at_checked(start.len())?;
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix('/')? };
    head.eq_ignore_ascii_case(start).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::Operation::{Consume, Describe, Produce, Receive};
    use super::*;

    #[test]
    fn a_token_covers_whole_segments_in_any_case() {
        let subscription = Resource::entity(&EntityPath::parse("News", Some("eu")).unwrap());
        let covers = |path| subscription.is_covered(path, Receive);
        for path in ["", "news", "NEWS/Subscriptions/EU", "news/subscriptions/eu/$management"] {
            assert!(covers(path), "{path}");
        }
        for path in
            ["new", "news/subscriptions/e", "news/subscriptions/europe", "news/$management", "né"]
        {
            assert!(!covers(path), "{path}");
        }
    }

    #[test]
    fn a_token_for_a_part_of_a_hub_may_describe_the_hub_and_do_nothing_else_to_it() {
        let hub = Resource::hub(&"orders".parse().unwrap());
        for path in ["orders/$management", "orders/partitions/0", "orders/publishers/a"] {
            let covered = [Describe, Produce, Consume].map(|it| hub.is_covered(path, it));
            assert_eq!(covered, [true, false, false], "{path}");
        }
        let queue = Resource::named(Some(&"eu".parse().unwrap()));
        assert!(!queue.is_covered("eu/orders", Describe));
    }
}
