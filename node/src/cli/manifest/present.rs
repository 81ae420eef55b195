//! All that a cluster has now.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use tercet_client::{Client, Entity, EntityKind, Hub, Listing, Policy, Rule, Throughput};
use tercet_model::GroupName;

use super::file::{Entry, Manifest, PolicyEntry};
use super::rules::RuleEntry;
use super::{CALLS_AT_ONCE, settings};
use crate::cli::hub::uncaptured;
use crate::cli::note;

/// Each map goes by names in lower case.
pub(super) struct Present {
    pub throughput: Option<Throughput>,
    pub hubs: BTreeMap<String, PresentHub>,
    pub entities: BTreeMap<String, PresentEntity>,
    /// By their entity, which is empty for the cluster.
    policies: BTreeMap<String, Vec<Policy>>,
}

pub(super) struct PresentHub {
    pub hub: Hub,
    /// Without `$Default`.
    pub groups: Vec<String>,
    pub revoked_publishers: Vec<String>,
    pub uncaptured: u64,
}

pub(super) struct PresentEntity {
    pub entity: Entity,
    pub subscriptions: BTreeMap<String, PresentEntity>,
    pub rules: Vec<Rule>,
}

impl Present {
    pub(super) async fn read(client: &Client) -> Result<Self> {
        let hubs = client.hubs().err_into().map_ok(async |hub| {
            let name = hub.name.as_str();
            let mut groups: Vec<_> =
                client.groups(name).await?.into_iter().map(|it| it.name).collect();
            groups.retain(|name| name != GroupName::default().as_str());
            let revoked_publishers = client.revoked_publishers(name).try_collect().await?;
            let uncaptured = uncaptured(client, &hub).await?;
            anyhow::Ok((
                hub.name.folded(),
                PresentHub { hub, groups, revoked_publishers, uncaptured },
            ))
        });
        let mut entities = list(client, Listing::Queues).await?;
        entities.extend(list(client, Listing::Topics).await?);
        let mut policies = BTreeMap::<_, Vec<_>>::new();
        for policy in client.all_policies().try_collect::<Vec<_>>().await? {
            let owner = policy.path.entity.as_ref().map(|name| name.folded()).unwrap_or_default();
            policies.entry(owner).or_default().push(policy);
        }
        Ok(Self {
            throughput: client.cluster_settings().await?.throughput,
            hubs: hubs.try_buffered(CALLS_AT_ONCE).try_collect().await?,
            entities,
            policies,
        })
    }

    pub(super) fn policies_of(&self, entity: &str) -> &[Policy] {
        self.policies.get(&entity.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }

    pub(super) fn to_manifest(&self, with_keys: bool) -> Manifest {
        let policy = |it: &Policy| PolicyEntry {
            name: it.path.name.to_string(),
            rights: it.rights.names().map(str::to_owned).collect(),
            primary_key: with_keys.then(|| it.primary_key.expose().to_owned()),
            secondary_key: with_keys.then(|| it.secondary_key.expose().to_owned()),
        };
        let policies = |name: &str| self.policies_of(name).iter().map(policy).collect();
        let hub = |PresentHub { hub, groups, revoked_publishers, .. }: &PresentHub| Entry {
            name: hub.name.to_string(),
            settings: settings::of_hub(hub),
            groups: groups.clone(),
            revoked_publishers: revoked_publishers.clone(),
            policies: policies(hub.name.as_str()),
            ..Entry::default()
        };
        let of_kind = |kind| {
            let entities = self.entities.iter().filter(|(_, it)| it.entity.kind == kind);
            entities
                .map(|(name, it)| Entry { policies: policies(name), ..it.to_entry(with_keys) })
                .collect()
        };
        Manifest {
            cluster: settings::of_throughput(self.throughput),
            policies: policies(""),
            hubs: self.hubs.values().map(hub).collect(),
            queues: of_kind(EntityKind::Queue),
            topics: of_kind(EntityKind::Topic),
        }
    }
}

impl PresentEntity {
    fn to_entry(&self, with_keys: bool) -> Entry {
        let Entity { path, kind, settings, .. } = &self.entity;
        let mut table = settings::of_entity(*kind, settings);
        if settings.webhook.as_ref().is_some_and(|it| !with_keys || it.is_redacted) {
            note(format_args!(
                "left out the webhook of {path}, which may hold secrets; add --with-keys"
            ));
            table.retain(|key, _| !key.starts_with("webhook"));
        }
        Entry {
            name: path
                .subscription
                .as_ref()
                .map_or_else(|| path.name.to_string(), ToString::to_string),
            settings: table,
            rules: path
                .subscription
                .as_ref()
                .map(|_| self.rules.iter().map(RuleEntry::of).collect()),
            subscriptions: self.subscriptions.values().map(|it| it.to_entry(with_keys)).collect(),
            ..Entry::default()
        }
    }
}

async fn list(client: &Client, listing: Listing) -> Result<BTreeMap<String, PresentEntity>> {
    let listed: Vec<_> = client.entities(listing).try_collect().await?;
    let complete = stream::iter(listed).map(async |entity| {
        let (mut subscriptions, mut rules) = Default::default();
        if entity.kind == EntityKind::Subscription {
            rules = client.rules(&entity).try_collect().await?;
        } else if entity.subscription_count > 0 {
            subscriptions =
                Box::pin(list(client, Listing::Subscriptions(entity.path.to_string()))).await?;
        }
        Ok((entity.path.folded_name(), PresentEntity { entity, subscriptions, rules }))
    });
    complete.buffered(CALLS_AT_ONCE).try_collect().await
}
