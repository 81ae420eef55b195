//! Queues and subscriptions of numbered messages, as seen through the client library.

use std::ops::Deref;
use std::time::Duration;

use futures::TryStreamExt;
use tercet_client::{
    Client, ClientOptions, Counts, Field, Filter, Inbox, Message, PeekOptions, ReceiveOptions,
    ReceivedMessage, Receiver, Rule, Settings, Sql, StoredMessage, Value,
};
use tercet_tests::{Cluster, Node, PATIENCE, in_time, wait_for};

use super::{SMALL, body, number_in};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_hours(1);

pub(crate) async fn connect(cluster: &Cluster) -> Client {
    let connection = cluster.connection_string().parse().unwrap();
    Client::connect_with(&connection, ClientOptions { retry_deadline: PATIENCE }).await.unwrap()
}

/// Settings under which no lock expires, however slow the machine.
pub(crate) fn patient() -> Settings {
    Settings { lock_duration: HOUR, ..Settings::default() }
}

pub(crate) fn with_sessions() -> Settings {
    Settings { sessions: true, ..patient() }
}

/// Its number is its body, and its property `n`.
pub(crate) fn message(number: u64) -> Message {
    Message::new(body(number, SMALL)).with_property("n", number as i64)
}

pub(crate) fn in_session(session: impl ToString, number: u64) -> Message {
    message(number).with(Field::SessionId, session.to_string())
}

pub(crate) fn number_of(stored: &StoredMessage) -> u64 {
    number_in(&stored.message.body)
}

pub(crate) fn numbers_of(messages: &[ReceivedMessage]) -> Vec<u64> {
    messages.iter().map(|message| number_of(message)).collect()
}

pub(crate) fn reason_of(stored: &StoredMessage) -> &str {
    match stored.message.properties.get(Message::DEAD_LETTER_REASON) {
        Some(Value::String(reason)) => reason,
        other => panic!("the reason is {other:?}"),
    }
}

pub(crate) fn sql(name: &str, condition: &str) -> Rule {
    Rule { name: name.parse().unwrap(), filter: Filter::Sql(Sql::new(condition)), action: None }
}

pub(crate) fn exactly(count: u64) -> ReceiveOptions {
    ReceiveOptions { prefetch: 1000, limit: Some(count), delete: false }
}

pub(crate) async fn next_of(receiver: &mut Receiver) -> ReceivedMessage {
    in_time("a message", receiver.try_next()).await.unwrap().expect("a message")
}

pub(crate) async fn all_of(receiver: Receiver) -> Vec<ReceivedMessage> {
    in_time("messages", receiver.try_collect()).await.unwrap()
}

/// Returns once they are acknowledged.
pub(crate) async fn send_all(
    client: &Client,
    to: &str,
    messages: impl IntoIterator<Item = Message>,
) {
    let sender = client.buffered_sender(to).await.unwrap();
    for message in messages {
        sender.send(&message).await.unwrap();
    }
    sender.flush().await.unwrap();
}

#[derive(Clone)]
pub(crate) struct TestQueue {
    pub client: Client,
    inbox: Inbox,
}

impl TestQueue {
    pub(crate) async fn create(client: &Client, name: &str, settings: Settings) -> Self {
        client.create_queue(name, settings).await.unwrap();
        Self { client: client.clone(), inbox: client.inbox(name).await.unwrap() }
    }

    pub(crate) async fn subscribe(
        client: &Client,
        (topic, name): (&str, &str),
        settings: Settings,
        rule: Rule,
    ) -> Self {
        client.create_subscription(topic, name, settings, rule).await.unwrap();
        Self { client: client.clone(), inbox: client.inbox((topic, name)).await.unwrap() }
    }

    pub(crate) fn dead(&self) -> Self {
        Self { inbox: self.dead_letters(), ..self.clone() }
    }

    pub(crate) fn undeliverable(&self) -> Self {
        Self { inbox: self.transfer_dead_letters(), ..self.clone() }
    }

    pub(crate) async fn leader<'a>(&self, cluster: &'a Cluster) -> &'a Node {
        cluster.leader_of(self.entity().shard_of(0).0).await
    }

    /// Sends to the queue, or to the subscription's topic.
    pub(crate) async fn send(&self, messages: impl IntoIterator<Item = Message>) {
        send_all(&self.client, self.entity().path.name.as_str(), messages).await;
    }

    pub(crate) async fn fill(&self, numbers: impl IntoIterator<Item = u64>) {
        self.send(numbers.into_iter().map(message)).await;
    }

    /// Locks this many messages and no more.
    pub(crate) async fn take(&self, count: u64) -> Vec<ReceivedMessage> {
        all_of(self.receiver(exactly(count)).await.unwrap()).await
    }

    pub(crate) async fn take_one(&self) -> ReceivedMessage {
        self.take(1).await.remove(0)
    }

    pub(crate) async fn peek_at(&self, options: PeekOptions) -> Vec<StoredMessage> {
        self.peek(options).try_collect().await.unwrap()
    }

    /// Every message, in any state.
    pub(crate) async fn contents(&self) -> Vec<StoredMessage> {
        self.peek_at(PeekOptions::default()).await
    }

    pub(crate) async fn numbers(&self) -> Vec<u64> {
        self.contents().await.iter().map(number_of).collect()
    }

    pub(crate) async fn counts(&self) -> Counts {
        self.client.counts(self.entity()).await.unwrap()
    }

    pub(crate) async fn wait_for(&self, what: &str, condition: impl Fn(&Counts) -> bool) -> Counts {
        wait_for(what, async || Some(self.counts().await).filter(&condition)).await
    }

    /// Asserts that no message is left, in any state or sub-queue.
    pub(crate) async fn assert_empty(&self) {
        let counts = self.counts().await;
        let Counts { sessions, bytes, redrive, .. } = counts;
        assert_eq!(counts, Counts { sessions, bytes, redrive, ..Counts::default() });
    }
}

impl Deref for TestQueue {
    type Target = Inbox;

    fn deref(&self) -> &Inbox {
        &self.inbox
    }
}
