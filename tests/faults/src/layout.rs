//! The entities of a workload.

use std::sync::LazyLock;
use std::time::Duration;

use tercet_client::{
    Capture, CaptureWindow, Client, EntityPath, Filter, HubSettings, PartitionId, Result, Rule,
    Settings, Sql, partition_for_key,
};

use crate::Options;

/// Of every entity. A default cluster has as many shards of each kind.
pub(crate) const PARTITIONS: u32 = 3;
pub(crate) const GROUP: &str = "billing";
/// The topic forwards the messages in which this is true.
pub(crate) const FORWARDED: &str = "forwarded";

const SUBSCRIPTION: &str = "all";
const CAPTURE_INTERVAL: Duration = Duration::from_secs(2);

/// Where items end up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Place {
    /// A hub with a group, and capture.
    Events,
    /// A hub that transactions send to.
    Audit,
    /// A queue.
    Jobs,
    /// A queue that transactions send to, and the topic forwards to.
    Invoices,
    /// A queue with sessions.
    Chats,
    /// The subscription that takes all of the topic's messages.
    News,
}

impl Place {
    pub(crate) const HUBS: [Self; 2] = [Self::Events, Self::Audit];
    pub(crate) const INBOXES: [Self; 4] = [Self::Jobs, Self::Invoices, Self::Chats, Self::News];
    /// Those that are sent to directly.
    pub(crate) const TARGETS: [Self; 4] = [Self::Events, Self::Jobs, Self::Chats, Self::News];
}

/// A partition key or a session id. Each partition has two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(pub u8);

static KEY_TEXTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let text = |key: Key| {
        let mut candidates = (0..).map(|salt| format!("key-{}-{salt}", key.0));
        candidates.find(|text| partition_for_key(text, PARTITIONS) == key.partition())
    };
    (0..Key::COUNT).map(Key).filter_map(text).collect()
});

impl Key {
    pub(crate) const COUNT: u8 = 2 * PARTITIONS as u8;

    pub(crate) fn text(self) -> &'static str {
        &KEY_TEXTS[usize::from(self.0)]
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        (0..Self::COUNT).map(Self).find(|key| key.text() == text)
    }

    pub(crate) fn partition(self) -> PartitionId {
        u32::from(self.0) % PARTITIONS
    }
}

impl Options {
    /// The name of the hub, queue or topic.
    pub(crate) fn name_of(&self, place: Place) -> String {
        format!("{}-{place:?}", self.prefix).to_lowercase()
    }

    pub(crate) fn path_of(&self, place: Place) -> Result<EntityPath> {
        EntityPath::parse(&self.name_of(place), (place == Place::News).then_some(SUBSCRIPTION))
    }

    pub(crate) async fn create_entities(&self, client: &Client) -> Result<()> {
        let capture = self.capture.as_ref().map(|folder| Capture {
            window: CaptureWindow { interval: CAPTURE_INTERVAL, ..CaptureWindow::default() },
            ..Capture::new(&folder.target)
        });
        // The default retention of a week is a timer that a clock's jump must not set off.
        let hub = HubSettings { partition_count: PARTITIONS, ..HubSettings::default() };
        let events = self.name_of(Place::Events);
        client.create_hub(&events, HubSettings { capture, ..hub.clone() }).await?;
        client.create_group(&events, GROUP).await?;
        client.create_hub(&self.name_of(Place::Audit), hub).await?;

        // Only a receiver's own decision makes a dead letter.
        let (lock_duration, max_deliveries) = (self.bounds.lock, 1000);
        let received = Settings { lock_duration, max_deliveries, ..Settings::default() };
        for place in [Place::Jobs, Place::Invoices, Place::Chats] {
            let sessions = place == Place::Chats;
            let settings = Settings { partition_count: PARTITIONS, sessions, ..received.clone() };
            client.create_queue(&self.name_of(place), settings).await?;
        }

        let topic = self.name_of(Place::News);
        let settings = Settings { partition_count: PARTITIONS, ..Settings::default() };
        client.create_topic(&topic, settings).await?;
        client.create_subscription(&topic, SUBSCRIPTION, received, Rule::default()).await?;
        let forward_to = Some(self.name_of(Place::Invoices).parse()?);
        let settings = Settings { forward_to, ..Settings::default() };
        let filter = Filter::Sql(Sql::new(format!("{FORWARDED} = TRUE")));
        let rule = Rule { filter, ..Rule::default() };
        client.create_subscription(&topic, FORWARDED, settings, rule).await.map(drop)
    }

    /// Deletes what a workload with these options has created, but for its capture files.
    pub async fn delete_entities(&self, client: &Client) -> Result<()> {
        for place in Place::HUBS {
            client.delete_hub(&self.name_of(place)).await?;
        }
        for place in Place::INBOXES.into_iter().rev() {
            client.delete_entity(self.name_of(place).as_str()).await?;
        }
        Ok(())
    }
}
