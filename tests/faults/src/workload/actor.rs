//! What all roles have in common.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tercet_client::{Client, Event, Field, Message, Result, Transaction};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Options;
use crate::OperationId;
use crate::history::{ActorId, Fact, Recorder};
use crate::item::Item;
use crate::layout::{Key, Place};

const USUAL_BODY_BYTES: usize = 100;
/// Senders slow down beyond this, so that a slow cluster gets no more than it can work off.
const MAX_BACKLOG: u32 = 30;

/// What the actors share.
pub(super) struct Stage {
    pub options: Options,
    pub recorder: Recorder,
    /// Nothing more is sent, and nothing that is received is given back.
    pub ending: CancellationToken,
}

/// One client in one role.
pub(super) struct Actor {
    pub id: ActorId,
    pub client: Client,
    pub stage: Arc<Stage>,
    pub rng: SmallRng,
}

impl Actor {
    /// The same actor, for another task.
    pub(super) fn fork(&mut self) -> Self {
        let rng = SmallRng::seed_from_u64(self.rng.random());
        Self { id: self.id, client: self.client.clone(), stage: self.stage.clone(), rng }
    }

    pub(super) fn name_of(&self, place: Place) -> String {
        self.stage.options.name_of(place)
    }

    pub(super) fn now(&self) -> Duration {
        self.stage.recorder.now()
    }

    pub(super) fn begin(&self, facts: impl IntoIterator<Item = Fact>) -> OperationId {
        let id = self.stage.recorder.begin(self.id, self.now());
        self.add(id, facts);
        id
    }

    pub(super) fn add(&self, id: OperationId, facts: impl IntoIterator<Item = Fact>) {
        self.stage.recorder.add(id, facts);
    }

    pub(super) fn end<T>(&self, id: OperationId, outcome: Result<T>) -> Result<T> {
        self.stage.recorder.end(id, outcome.as_ref().err());
        outcome
    }

    /// Records what a call that began no earlier than `start` has just found.
    pub(super) fn record(
        &self,
        start: Duration,
        facts: impl IntoIterator<Item = Fact>,
    ) -> OperationId {
        let id = self.stage.recorder.begin(self.id, start);
        self.add(id, facts);
        self.stage.recorder.end(id, None);
        id
    }

    /// Follows one turn of a role, which the next starts afresh. Any failure is recorded, so that
    /// the checker sees its kind.
    pub(super) async fn recover(&mut self, turn: Result<()>) {
        if turn.is_err() {
            _ = self.end(self.begin([]), turn);
            self.pause(1).await;
        }
    }

    /// Waits for so many paces, on average.
    pub(super) async fn pause(&mut self, paces: u32) {
        sleep((self.stage.options.pace * paces).mul_f64(self.rng.random_range(0.0..2.0))).await;
    }

    /// True once in `times`, until the workload ends.
    pub(super) fn strays(&mut self, times: u32) -> bool {
        self.rng.random_ratio(1, times) && !self.stage.ending.is_cancelled()
    }

    pub(super) fn has_room_in(&self, place: Place) -> bool {
        Place::HUBS.contains(&place) || self.stage.recorder.backlog(place) < MAX_BACKLOG
    }

    /// True once in `times`, while there is room for what a transaction sends.
    pub(super) fn transacts(&mut self, times: u32) -> bool {
        self.rng.random_ratio(1, times) && self.has_room_in(Place::Invoices)
    }

    pub(super) fn key(&mut self) -> Key {
        Key(self.rng.random_range(0..Key::COUNT))
    }

    pub(super) fn event(&mut self, item: Item, key: Key) -> Event {
        Event::new(self.body(item)).with_key(key.text())
    }

    pub(super) fn message(&mut self, item: Item, place: Place, key: Key) -> Message {
        let field = if place == Place::Chats { Field::SessionId } else { Field::PartitionKey };
        Message::new(self.body(item)).with(field, key.text())
    }

    fn body(&mut self, item: Item) -> Vec<u8> {
        let is_large = self.rng.random_ratio(1, 32);
        let most = if is_large { self.stage.options.largest_body } else { USUAL_BODY_BYTES };
        item.body(self.rng.random_range(0..=most))
    }

    /// A transaction for the operation `id`, which sends to a hub and to two partitions of a queue,
    /// most often on as many shards.
    pub(super) fn transaction(&mut self, id: OperationId) -> Result<Transaction> {
        let mut transaction = self.client.transaction();
        for (item, place) in items(id, 0..3).zip([Place::Audit, Place::Invoices, Place::Invoices]) {
            let (name, key) = (self.name_of(place), self.key());
            self.add(id, [Fact::Put { place, item, lane: None }]);
            match place {
                Place::Audit => transaction.produce(&name, &self.event(item, key))?,
                _ => transaction.send(&name, &self.message(item, place, key))?,
            }
        }
        Ok(transaction)
    }
}

pub(super) fn items(sent_by: OperationId, indexes: Range<u8>) -> impl Iterator<Item = Item> {
    indexes.map(move |index| Item { sent_by, index })
}
