//! One change to a cluster.

use std::fmt::{self, Display};

use anyhow::{Context, Result};
use tercet_client::{
    Client, ClusterUpdate, EntityKind, EntityPath, HubSettings, HubUpdate, PolicyPath,
    PolicyUpdate, Rule, RuleName, Settings,
};

pub(super) struct Step {
    /// Such as "queue jobs".
    pub subject: String,
    pub change: Change,
    pub details: Vec<String>,
    /// What it destroys, in words.
    pub losses: Vec<String>,
}

pub(super) enum Change {
    UpdateCluster(ClusterUpdate),
    CreateHub(String, HubSettings),
    UpdateHub(String, HubUpdate),
    DeleteHub(String),
    CreateGroup(String, String),
    DeleteGroup(String, String),
    Revoke(String, String),
    /// A subscription starts with the rule.
    CreateEntity(EntityPath, EntityKind, Settings, Rule),
    /// Sets the targets of an entity that has been created without them, since they may be new too.
    Forward(EntityPath, Settings),
    UpdateEntity(EntityPath, Settings),
    DeleteEntity(EntityPath),
    CreateRule(EntityPath, Rule),
    UpdateRule(EntityPath, Rule),
    DeleteRule(EntityPath, RuleName),
    /// Removes the rule that takes nothing, with which a subscription without rules was created.
    DropPlaceholder(EntityPath),
    CreatePolicy(PolicyPath, PolicyUpdate),
    UpdatePolicy(PolicyPath, PolicyUpdate),
    DeletePolicy(PolicyPath),
}

impl Step {
    pub(super) fn new(subject: impl ToString, change: Change) -> Self {
        Self { subject: subject.to_string(), change, details: Vec::new(), losses: Vec::new() }
    }

    /// Steps of one phase do not depend on each other.
    pub(super) fn phase(&self) -> u8 {
        use Change::*;
        match self.change {
            CreateEntity(_, EntityKind::Subscription, ..) => 1,
            CreateHub(..) | CreateEntity(..) => 0,
            DeleteHub(_) | DeleteGroup(..) | DeleteEntity(_) | DeleteRule(..) => 3,
            // Last, since one of them may be the caller's own.
            UpdatePolicy(..) | DeletePolicy(_) => 4,
            _ => 2,
        }
    }

    pub(super) fn is_shown(&self) -> bool {
        !matches!(self.change, Change::Forward(..) | Change::DropPlaceholder(_))
    }

    fn verb(&self) -> &'static str {
        use Change::*;
        match self.change {
            CreateHub(..) | CreateGroup(..) | CreateEntity(..) | CreateRule(..)
            | CreatePolicy(..) => "create",
            DeleteHub(_) | DeleteGroup(..) | DeleteEntity(_) | DeleteRule(..) | DeletePolicy(_) => {
                "delete"
            }
            Revoke(..) => "revoke",
            _ => "update",
        }
    }

    pub(super) async fn take(&self, client: &Client) -> Result<()> {
        use Change::*;
        let outcome = match &self.change {
            UpdateCluster(update) => client.update_cluster(*update).await.map(drop),
            CreateHub(name, settings) => client.create_hub(name, settings.clone()).await.map(drop),
            UpdateHub(name, update) => client.update_hub(name, update.clone()).await.map(drop),
            DeleteHub(name) => client.delete_hub(name).await,
            CreateGroup(hub, name) => client.create_group(hub, name).await.map(drop),
            DeleteGroup(hub, name) => client.delete_group(hub, name).await,
            Revoke(hub, name) => client.set_publisher_revoked(hub, name, true).await,
            CreateEntity(EntityPath { name, subscription }, kind, settings, rule) => {
                let (name, settings) = (name.as_str(), settings.clone());
                match (subscription, kind) {
                    (Some(own), _) => {
                        client.create_subscription(name, own.as_str(), settings, rule.clone()).await
                    }
                    (None, EntityKind::Topic) => client.create_topic(name, settings).await,
                    (None, _) => client.create_queue(name, settings).await,
                }
                .map(drop)
            }
            Forward(path, new) | UpdateEntity(path, new) => {
                client.update_entity(path, |it| it.clone_from(new)).await.map(drop)
            }
            DeleteEntity(path) => client.delete_entity(path).await,
            CreateRule(path, rule) | UpdateRule(path, rule) => {
                client.replace_rule(path, rule.clone()).await
            }
            DeleteRule(path, name) => client.delete_rule(path, name.as_str()).await,
            DropPlaceholder(path) => client.delete_rule(path, RuleName::default().as_str()).await,
            CreatePolicy(path, settings) => {
                client.create_policy(path.clone(), settings.clone()).await.map(drop)
            }
            UpdatePolicy(path, update) => {
                client.update_policy(path.clone(), update.clone()).await.map(drop)
            }
            DeletePolicy(path) => client.delete_policy(path.clone()).await,
        };
        outcome.with_context(|| {
            format!(
                "cannot {} {} (applying the file again makes the changes that are left)",
                self.verb(),
                self.subject
            )
        })
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.details.is_empty() { "" } else { ": " };
        write!(f, "{} {}{colon}{}", self.verb(), self.subject, self.details.join(", "))
    }
}
