//! What differs between the commands for queues, topics and subscriptions.

use anyhow::Result;
use tercet_client::{Client, Entity, EntityKind, Listing, RuleName, Settings};

use super::settings::{Both, CommonArgs, ReceivingArgs, RoutingArgs, SendingArgs, SettingArgs};
use super::webhook::WebhookArgs;
use crate::cli::names;
use crate::cli::rule::RuleArgs;

/// A kind of entity. A value holds the options that only `create` has.
pub(crate) trait Noun: clap::Args {
    const KIND: EntityKind;
    /// How the help calls its name.
    const VALUE_NAME: &str;
    type Settings: SettingArgs;
    /// The arguments of `list`.
    type Scope: clap::Args;

    async fn create(self, client: &Client, name: &str, settings: Settings) -> Result<Entity>;

    async fn listing(scope: Self::Scope, client: &Client) -> Result<Listing>;
}

#[derive(clap::Args)]
pub(crate) struct WholeCluster;

#[derive(clap::Args)]
pub(crate) struct OneTopic {
    topic: String,
}

#[derive(clap::Args)]
pub(crate) struct Queue;

impl Noun for Queue {
    const KIND: EntityKind = EntityKind::Queue;
    const VALUE_NAME: &str = "QUEUE";
    type Settings = Both<ReceivingArgs, Both<SendingArgs, CommonArgs>>;
    type Scope = WholeCluster;

    async fn create(self, client: &Client, name: &str, settings: Settings) -> Result<Entity> {
        Ok(client.create_queue(name, settings).await?)
    }

    async fn listing(_: WholeCluster, _: &Client) -> Result<Listing> {
        Ok(Listing::Queues)
    }
}

#[derive(clap::Args)]
pub(crate) struct Topic;

impl Noun for Topic {
    const KIND: EntityKind = EntityKind::Topic;
    const VALUE_NAME: &str = "TOPIC";
    type Settings = Both<SendingArgs, CommonArgs>;
    type Scope = WholeCluster;

    async fn create(self, client: &Client, name: &str, settings: Settings) -> Result<Entity> {
        Ok(client.create_topic(name, settings).await?)
    }

    async fn listing(_: WholeCluster, _: &Client) -> Result<Listing> {
        Ok(Listing::Topics)
    }
}

#[derive(clap::Args)]
pub(crate) struct Subscription {
    #[command(flatten)]
    rule: RuleArgs,
}

impl Noun for Subscription {
    const KIND: EntityKind = EntityKind::Subscription;
    const VALUE_NAME: &str = "TOPIC/NAME";
    type Settings = Both<ReceivingArgs, Both<RoutingArgs, Both<WebhookArgs, CommonArgs>>>;
    type Scope = OneTopic;

    async fn create(self, client: &Client, name: &str, settings: Settings) -> Result<Entity> {
        let (path, rule) = (names::subscription(name)?, self.rule.named(RuleName::default())?);
        let topic = path.name.as_str();
        if !path.name.is_system_topic() {
            names::entity(client, topic, &[EntityKind::Topic]).await?;
        }
        let name = path.subscription.as_ref().map_or("", |name| name.as_str());
        Ok(client.create_subscription(topic, name, settings, rule).await?)
    }

    async fn listing(OneTopic { topic }: OneTopic, client: &Client) -> Result<Listing> {
        let topic = names::entity(client, &topic, &[EntityKind::Topic]).await?;
        Ok(Listing::Subscriptions(topic.path.to_string()))
    }
}
