//! Competing for messages, and settling them in every way, in time or too late.

use std::collections::VecDeque;
use std::time::Duration;

use futures::TryStreamExt;
use rand::RngExt;
use rand::seq::IndexedRandom;
use tercet_client::{ReceiveOptions, ReceivedMessage, Receiver, Result};

use super::actor::Actor;
use crate::OperationId;
use crate::history::{Effect, Fact, Position, Resource, Witness};
use crate::item::Item;
use crate::layout::Place;

const PREFETCHES: [u32; 3] = [0, 2, 8];

/// A receiver whose deliveries are recorded.
pub(super) struct Deliveries {
    place: Place,
    receiver: Receiver,
    /// No later than when the credit for each of the next messages was granted, and so their locks.
    credited: VecDeque<Duration>,
}

pub(super) struct Delivered {
    pub message: ReceivedMessage,
    pub grant: OperationId,
}

impl Deliveries {
    pub(super) fn new(place: Place, receiver: Receiver, opened: Duration, prefetch: u32) -> Self {
        Self { place, receiver, credited: vec![opened; prefetch as usize].into() }
    }

    pub(super) async fn next(&mut self, actor: &Actor) -> Result<Option<Delivered>> {
        self.credited.push_back(actor.now());
        let Some(message) = self.receiver.try_next().await? else { return Ok(None) };
        let (place, item) = (self.place, Item::of(&message.message.body));
        let at = Position::of_message(message.sequence_number);
        let fence = message.token().expect("it was locked").lock.0;
        let facts = [
            Fact::Saw { place, item, at, by: Witness::Delivery },
            Fact::Acquire { resource: Resource::Message(place, item), fence },
        ];
        let grant = actor.record(self.credited.pop_front().expect("just added"), facts);
        Ok(Some(Delivered { message, grant }))
    }
}

impl Actor {
    pub(super) async fn keep_receiving(mut self, place: Place) {
        loop {
            let turn = self.receive_for_a_while(place).await;
            self.recover(turn).await;
        }
    }

    async fn receive_for_a_while(&mut self, place: Place) -> Result<()> {
        let inbox = self.client.inbox(self.stage.options.path_of(place)?).await?;
        let (opened, prefetch) = (self.now(), self.prefetch());
        let receiver = inbox.receiver(ReceiveOptions { prefetch, ..Default::default() }).await?;
        let mut deliveries = Deliveries::new(place, receiver, opened, prefetch);
        // Each with when to remember it, which may be before its lock has lapsed or after.
        let mut neglected: VecDeque<(Duration, Delivered)> = VecDeque::new();
        while !self.strays(100)
            && let Some(delivered) = deliveries.next(self).await?
        {
            if self.strays(20) {
                _ = self.settle(&delivered, Effect::Renew).await;
            }
            if self.strays(20) {
                let delay = self.stage.options.bounds.lock.mul_f64(self.rng.random_range(0.5..1.5));
                neglected.push_back((self.now() + delay, delivered));
            } else {
                _ = self.handle(place, &delivered).await;
            }
            while let Some((_, late)) = neglected.pop_front_if(|(due, _)| *due < self.now()) {
                _ = self.handle(place, &late).await;
            }
        }
        Ok(())
    }

    pub(super) fn prefetch(&mut self) -> u32 {
        *PREFETCHES.choose(&mut self.rng).expect("not empty")
    }

    async fn handle(&mut self, place: Place, delivered: &Delivered) -> Result<()> {
        if place == Place::Jobs && self.transacts(3) {
            let id = self.begin([Fact::Use { grant: delivered.grant, effect: Effect::Complete }]);
            let mut transaction = self.transaction(id)?;
            transaction.complete(&delivered.message)?;
            return self.end(id, transaction.commit().await);
        }
        let effect = self.effect();
        self.settle(delivered, effect).await
    }

    /// How to settle a message.
    pub(super) fn effect(&mut self) -> Effect {
        let mut unusual = [Effect::GiveBack, Effect::DeadLetter].into_iter();
        unusual.find(|_| self.strays(10)).unwrap_or(Effect::Complete)
    }

    pub(super) async fn settle(&self, delivered: &Delivered, effect: Effect) -> Result<()> {
        let &Delivered { ref message, grant } = delivered;
        let id = self.begin([Fact::Use { grant, effect }]);
        let outcome = match effect {
            Effect::Renew => message.renew().await.map(drop),
            Effect::GiveBack => message.abandon().await,
            Effect::Complete => message.complete().await,
            Effect::DeadLetter => message.dead_letter("Chosen", "by the workload").await,
            Effect::Keep | Effect::Close => unreachable!("{effect:?} is not for messages"),
        };
        self.end(id, outcome)
    }
}
