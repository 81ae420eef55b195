//! A history by item and by resource.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::history::{Effect, Fact, Lane, Position, Resource, Witness};
use crate::item::Item;
use crate::layout::Place;
use crate::{History, OperationId};

pub(super) struct Index<'a> {
    pub history: &'a History,
    /// In the order sent.
    pub items: BTreeMap<(Place, Item), Story>,
    /// Each resource's, by fence.
    pub grants: BTreeMap<Resource, Vec<Grant>>,
    /// By operation, when it was first known to have taken effect.
    proven: Vec<Option<Duration>>,
}

/// What became of an item in one place.
#[derive(Default)]
pub(super) struct Story {
    pub was_sent: bool,
    pub lane: Option<Lane>,
    pub sightings: Vec<Sighting>,
}

#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub operation: OperationId,
    pub at: Position,
    pub by: Witness,
}

pub(super) struct Grant {
    pub operation: OperationId,
    pub fence: u64,
    pub uses: Vec<(OperationId, Effect)>,
}

impl<'a> Index<'a> {
    pub(super) fn new(history: &'a History) -> Self {
        let proven = history.operations.iter().map(|it| it.is_acknowledged().then_some(it.end));
        let (items, grants) = (BTreeMap::new(), BTreeMap::new());
        let mut index = Self { history, items, grants, proven: proven.collect() };
        let mut uses: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (operation, fact) in history.facts() {
            match *fact {
                Fact::Put { place, item, lane } => {
                    let story = index.items.entry((place, item)).or_default();
                    (story.was_sent, story.lane) = (true, lane);
                }
                Fact::Saw { place, item, at, by } => {
                    let story = index.items.entry((place, item)).or_default();
                    story.sightings.push(Sighting { operation, at, by });
                    if let Some(proven) = index.proven.get_mut(item.sent_by.0 as usize) {
                        *proven = Some(proven.unwrap_or(Duration::MAX).min(history[operation].end));
                    }
                }
                Fact::Acquire { resource, fence } => {
                    let grant = Grant { operation, fence, uses: Vec::new() };
                    index.grants.entry(resource).or_default().push(grant);
                }
                Fact::Use { grant, effect } => {
                    uses.entry(grant).or_default().push((operation, effect));
                }
                _ => {}
            }
        }
        for grants in index.grants.values_mut() {
            grants.sort_by_key(|grant| grant.fence);
            for grant in grants {
                grant.uses = uses.remove(&grant.operation).unwrap_or_default();
            }
        }
        index
    }

    /// When the operation was acknowledged, or something that it sent was seen.
    pub(super) fn proven(&self, id: OperationId) -> Option<Duration> {
        self.proven[id.0 as usize]
    }

    pub(super) fn is_proven_before(&self, id: OperationId, time: Duration) -> bool {
        self.proven(id).is_some_and(|proven| proven < time)
    }

    pub(super) fn may_have_happened(&self, id: OperationId) -> bool {
        self.history[id].refusal().is_none()
    }

    /// Whether it sends items of which none was ever seen, so that the rest of it cannot be true.
    pub(super) fn left_no_trace(&self, id: OperationId) -> bool {
        let sends = self.history[id].facts.iter().any(|fact| matches!(fact, Fact::Put { .. }));
        sends && self.proven(id).is_none()
    }

    /// The attempts to complete or dead-letter a message that were not refused.
    pub(super) fn final_settlements(
        &self,
        place: Place,
        item: Item,
    ) -> impl Iterator<Item = (OperationId, Effect)> {
        let grants = self.grants.get(&Resource::Message(place, item)).into_iter().flatten();
        let uses = grants.flat_map(|grant| &grant.uses).copied();
        uses.filter(|&(id, effect)| effect.is_final() && self.may_have_happened(id))
    }
}
