//! Sending bursts of batches, to the hub, the queues and the topic.

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, TryFutureExt};
use rand::RngExt;
use tercet_client::{EventBatch, Producer, Receipt, Result, Sender, Sent};

use super::actor::{Actor, items};
use crate::OperationId;
use crate::history::{Fact, Lane, Position, Witness};
use crate::item::Item;
use crate::layout::{FORWARDED, Key, Place};

/// Each message is received and settled on its own, so there are fewer of them than of events.
const PACES_BETWEEN_MESSAGES: u32 = 4;

enum Outlet {
    Hub(Box<Producer>),
    Entity(Sender),
}

/// Resolves to where a batch's items are.
type Receipts = BoxFuture<'static, Result<Vec<Position>>>;

impl Actor {
    pub(super) async fn keep_sending(mut self, place: Place) {
        while !self.stage.ending.is_cancelled() {
            let turn = self.send_until_failure(place).await;
            self.recover(turn).await;
        }
    }

    /// Order is promised only up to a failure, so each turn has lanes of its own.
    async fn send_until_failure(&mut self, place: Place) -> Result<()> {
        let (name, start) = (self.name_of(place), self.now());
        let (outlet, paces) = match place {
            Place::Events => (Outlet::Hub(self.client.producer(&name).await?.into()), 1),
            _ => (Outlet::Entity(self.client.sender(&name).await?), PACES_BETWEEN_MESSAGES),
        };
        let producer = self.record(start, []);
        while !self.stage.ending.is_cancelled() {
            let copies = if place == Place::News { Place::Invoices } else { place };
            // Never quite still, which would look like a cluster that is.
            if (self.has_room_in(place) && self.has_room_in(copies)) || self.strays(8) {
                self.send_burst(&outlet, place, producer).await?;
            }
            self.pause(paces).await;
        }
        Ok(())
    }

    async fn send_burst(&mut self, to: &Outlet, place: Place, producer: OperationId) -> Result<()> {
        let (mut pending, mut outcome) = (Vec::new(), Ok(()));
        for _ in 0..self.rng.random_range(1..=3) {
            let (id, key) = (self.begin([]), self.key());
            let batch = Vec::from_iter(items(id, 0..self.rng.random_range(1..=3)));
            let lane = Some(Lane { producer, key });
            for &item in &batch {
                let copy = is_forwarded(place, item).then_some(Place::Invoices);
                let places = [place].into_iter().chain(copy);
                self.add(id, places.map(|place| Fact::Put { place, item, lane }));
            }
            match self.submit(to, place, key, &batch).await {
                Ok(receipts) => pending.push((id, batch, receipts)),
                Err(error) => {
                    outcome = self.end(id, Err(error));
                    break;
                }
            }
        }
        let actor = &*self;
        let answers = pending.into_iter().map(|(id, batch, receipts)| {
            receipts.map(move |receipts| {
                let stored = receipts.iter().flatten().zip(batch);
                let by = Witness::Receipt;
                actor.add(id, stored.map(|(&at, item)| Fact::Saw { place, item, at, by }));
                actor.end(id, receipts).map(drop)
            })
        });
        join_all(answers).await.into_iter().fold(outcome, Result::and)
    }

    async fn submit(
        &mut self,
        to: &Outlet,
        place: Place,
        key: Key,
        items: &[Item],
    ) -> Result<Receipts> {
        match to {
            Outlet::Hub(producer) => {
                let mut batch = EventBatch::new();
                for &item in items {
                    assert!(batch.try_add(&self.event(item, key))?, "the bodies are too large");
                }
                Ok(producer.send(batch).await?.map_ok(offsets).boxed())
            }
            Outlet::Entity(sender) => {
                let mut batch = sender.batch();
                for &item in items {
                    let message = self.message(item, place, key);
                    let message = message.with_property(FORWARDED, is_forwarded(place, item));
                    assert!(batch.try_add(&message)?, "the bodies are too large");
                }
                Ok(sender.send_batch(batch).await?.map_ok(numbers).boxed())
            }
        }
    }
}

fn is_forwarded(place: Place, item: Item) -> bool {
    place == Place::News && item.index % 2 == 1
}

fn offsets(Receipt { partition, first_offset, event_count, .. }: Receipt) -> Vec<Position> {
    (0..event_count).map(|index| Position(partition, first_offset + u64::from(index))).collect()
}

fn numbers(sent: Sent) -> Vec<Position> {
    sent.sequence_numbers().flatten().map(Position::of_message).collect()
}
