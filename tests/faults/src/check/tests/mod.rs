//! Each rule catches a broken history, and passes its nearest sound neighbour.

mod events;
mod holders;

use std::time::Duration;

use itertools::Itertools;
use tercet_client::{Error, ErrorKind};

use super::{Rule, check};
use crate::history::{
    ActorId, Effect, Fact, Lane, Operation, Outcome, Position, Resource, Witness,
};
use crate::item::Item;
use crate::layout::{Key, Place};
use crate::{History, OperationId};

const ACKNOWLEDGED: Option<ErrorKind> = None;
const REFUSED: Option<ErrorKind> = Some(ErrorKind::Unavailable);
const UNKNOWN: Option<ErrorKind> = Some(ErrorKind::OutcomeUnknown);

/// Writes a history in which each operation follows the one before.
#[derive(Clone, Default)]
struct Script {
    history: History,
    now: Duration,
}

impl Script {
    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    fn call(
        &mut self,
        failure: Option<ErrorKind>,
        facts: impl IntoIterator<Item = Fact>,
    ) -> OperationId {
        let (id, start) = (self.next_item(0).sent_by, self.now + Duration::from_millis(1));
        self.now = start + Duration::from_millis(1);
        let outcome = Outcome::from(failure.map(|kind| Error::new(kind, "scripted")).as_ref());
        let (actor, facts) = (ActorId("script", 0), facts.into_iter().collect());
        self.history.operations.push(Operation { actor, start, end: self.now, outcome, facts });
        id
    }

    fn next_item(&self, index: u8) -> Item {
        Item { sent_by: OperationId(self.history.operations.len() as u32), index }
    }

    /// Sends one item. All have the same producer and key.
    fn send(&mut self, place: Place, failure: Option<ErrorKind>) -> Item {
        let (item, lane) =
            (self.next_item(0), Some(Lane { producer: OperationId(0), key: Key(0) }));
        self.call(failure, [Fact::Put { place, item, lane }]);
        item
    }

    /// Sends an item to each of two queues, with `input`.
    fn transact(&mut self, failure: Option<ErrorKind>, input: Option<Fact>) -> [Item; 2] {
        let items = [0, 1].map(|index| self.next_item(index));
        let puts = [Place::Invoices, Place::News].into_iter().zip(items);
        let puts = puts.map(|(place, item)| Fact::Put { place, item, lane: None });
        self.call(failure, puts.chain(input));
        items
    }

    /// Sees `items` at the offsets from 0.
    fn see(&mut self, place: Place, by: Witness, items: &[Item]) -> OperationId {
        self.call(ACKNOWLEDGED, sightings(place, by, items))
    }

    fn survey(&mut self, place: Place, by: Witness, items: &[Item]) -> OperationId {
        let kind = if by == Witness::DeadLetter { Witness::Leftover } else { by };
        let survey = Fact::Survey { place, by: kind };
        self.call(ACKNOWLEDGED, [survey].into_iter().chain(sightings(place, by, items)))
    }

    fn acquire(&mut self, resource: Resource, fence: u64) -> OperationId {
        self.call(ACKNOWLEDGED, [Fact::Acquire { resource, fence }])
    }

    /// Delivers the item that has the number 0.
    fn deliver(&mut self, place: Place, item: Item, fence: u64) -> OperationId {
        let grant = Fact::Acquire { resource: Resource::Message(place, item), fence };
        self.call(ACKNOWLEDGED, sightings(place, Witness::Delivery, &[item]).chain([grant]))
    }

    fn settle(&mut self, failure: Option<ErrorKind>, grant: OperationId, effect: Effect) {
        self.call(failure, [Fact::Use { grant, effect }]);
    }

    /// The rules that are broken if the history goes on with `ending`.
    fn then<T>(&self, ending: impl FnOnce(&mut Self) -> T) -> Vec<Rule> {
        let mut script = self.clone();
        ending(&mut script);
        check(&script.history).iter().map(|violation| violation.rule).dedup().collect()
    }
}

fn sightings(place: Place, by: Witness, items: &[Item]) -> impl Iterator<Item = Fact> + use<> {
    let saw = move |(item, offset)| Fact::Saw { place, item, at: Position(0, offset), by };
    Vec::from(items).into_iter().zip(0..).map(saw)
}
