//! Which faults happen when. No I/O.
//!
//! Kills, pauses and bad links come in any number, since they cost no data. What does cost data
//! hits one node, the *casualty*: damage can lie unnoticed for long, so no other node's folder is
//! harmed until the casualty's has been emptied, or it has left.

use std::time::Duration;

use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use strum::VariantArray;
use tercet_tests::Condition;

/// There are as many nodes at first, and shards of each kind.
pub(crate) const ZONES: u32 = 3;
/// Between episodes. More would only starve each other on one machine.
const MAX_NODES: usize = 4;
const MAX_SHARDS: u32 = 5;

/// One harm. Numbers are ids of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumDiscriminants)]
#[strum_discriminants(name(Kind), derive(PartialOrd, Ord, VariantArray, clap::ValueEnum))]
pub enum Fault {
    Kill(u32),
    Pause(u32),
    /// Of the connections that one node opens to another.
    SpoilLink(u32, u32, Condition),
    /// Of all those between two nodes.
    Separate(u32, u32, Condition),
    /// Of all those that a node opens. The others still reach it.
    Silence(u32, Condition),
    /// Of all those that it takes.
    Deafen(u32, Condition),
    Isolate(u32, Condition),
    KillAll,
    ResetLinks,
    /// Clients' requests arrive, and their connections break before the answers do.
    LoseReplies,
    RollingRestart,
    /// Flips a bit in stored events on every node, in another batch in each zone.
    RotEverywhere,
    /// In any files of its shards.
    FlipBits(u32),
    Truncate(u32),
    Wipe(u32),
    /// A node, and its zone.
    Add(u32, u32),
    /// Drains a node first.
    Remove(u32),
    /// A node is gone for good, and a new one takes its place.
    Replace(u32, u32),
    /// Raises their number to this.
    AddShards(u32),
}

impl Kind {
    /// Those that leave the other nodes a majority, and so must not stop progress.
    const MINOR: [Self; 7] = [
        Self::Kill,
        Self::Pause,
        Self::SpoilLink,
        Self::Separate,
        Self::Silence,
        Self::Deafen,
        Self::Isolate,
    ];
    /// Those that may come on top of any other.
    const PASSING: [Self; 3] = [Self::KillAll, Self::ResetLinks, Self::LoseReplies];
}

/// Faults that last until all are healed together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Episode {
    /// Each with the time until the next, or until the healing.
    pub faults: Vec<(Fault, Duration)>,
    /// The healing waits until the whole workload has moved in spite of them.
    pub expects_progress: bool,
}

/// Endless episodes, in which every kind of fault has its turn before any has the next.
pub(crate) struct Schedule {
    rng: SmallRng,
    kinds: Vec<Kind>,
    deck: Vec<Kind>,
    /// Each with its zone.
    nodes: Vec<(u32, u32)>,
    last_node: u32,
    shards: u32,
    casualty: Option<u32>,
}

impl Schedule {
    /// Each episode is about one of `kinds`. Faults that cost no data come on top.
    pub(crate) fn new(seed: u64, kinds: &[Kind]) -> Self {
        let (kinds, deck) = (kinds.to_vec(), Vec::new());
        let (rng, nodes) = (SmallRng::seed_from_u64(seed), (1..=ZONES).zip(1..).collect());
        Self { rng, kinds, deck, nodes, last_node: ZONES, shards: ZONES, casualty: None }
    }

    pub(crate) fn next_episode(&mut self) -> Episode {
        if self.deck.is_empty() {
            self.deck.extend(&self.kinds);
            self.deck.shuffle(&mut self.rng);
        }
        let main = self.deck.pop().expect("just filled");
        let expects_progress = Kind::MINOR.contains(&main) && self.rng.random_bool(0.5);
        let extras = if expects_progress { 0 } else { self.rng.random_range(0..=2) };
        let passing = [&Kind::MINOR[..], &Kind::PASSING].concat();
        let mut kinds = match (main, self.nodes.len()) {
            (Kind::Add, MAX_NODES) => vec![Kind::Add, Kind::Remove],
            (Kind::Remove, count) if count == ZONES as usize => vec![Kind::Add, Kind::Remove],
            _ => vec![main],
        };
        for &extra in passing.sample(&mut self.rng, extras) {
            kinds.insert(self.rng.random_range(0..=kinds.len()), extra);
        }
        let faults = kinds.into_iter().map(|kind| (self.fault(kind), self.millis(0, 5000)));
        Episode { faults: faults.collect(), expects_progress }
    }

    fn fault(&mut self, kind: Kind) -> Fault {
        self.nodes.shuffle(&mut self.rng);
        let [(node, zone), (other, _), ..] = self.nodes[..] else { unreachable!("one per zone") };
        match kind {
            Kind::Kill => Fault::Kill(node),
            Kind::Pause => Fault::Pause(node),
            Kind::SpoilLink => Fault::SpoilLink(node, other, self.condition()),
            Kind::Separate => Fault::Separate(node, other, self.condition()),
            Kind::Silence => Fault::Silence(node, self.condition()),
            Kind::Deafen => Fault::Deafen(node, self.condition()),
            Kind::Isolate => Fault::Isolate(node, self.condition()),
            Kind::KillAll => Fault::KillAll,
            Kind::ResetLinks => Fault::ResetLinks,
            Kind::LoseReplies => Fault::LoseReplies,
            Kind::RollingRestart => Fault::RollingRestart,
            Kind::RotEverywhere => Fault::RotEverywhere,
            Kind::FlipBits => Fault::FlipBits(*self.casualty.get_or_insert(node)),
            Kind::Truncate => Fault::Truncate(*self.casualty.get_or_insert(node)),
            Kind::Wipe => Fault::Wipe(self.casualty.take().unwrap_or(node)),
            Kind::Add => Fault::Add(self.enlist(zone), zone),
            Kind::Remove => {
                let spare = self.nodes.iter().duplicates_by(|(_, zone)| zone).next();
                let &(spare, _) = spare.expect("a zone has two nodes");
                self.discharge(spare);
                Fault::Remove(spare)
            }
            Kind::Replace => {
                let lost = self.casualty.unwrap_or(node);
                let zone = self.discharge(lost);
                Fault::Replace(lost, self.enlist(zone))
            }
            Kind::AddShards => {
                self.shards = (self.shards + 1).min(MAX_SHARDS);
                Fault::AddShards(self.shards)
            }
        }
    }

    fn enlist(&mut self, zone: u32) -> u32 {
        self.last_node += 1;
        self.nodes.push((self.last_node, zone));
        self.last_node
    }

    /// Returns the node's zone.
    fn discharge(&mut self, node: u32) -> u32 {
        self.casualty.take_if(|casualty| *casualty == node);
        let position = self.nodes.iter().position(|&(id, _)| id == node);
        self.nodes.remove(position.expect("one of the nodes")).1
    }

    fn condition(&mut self) -> Condition {
        let delay = Condition::Delay(self.millis(5, 100));
        let conditions = [Condition::Cut, Condition::BlackHole, Condition::NoReplies, delay];
        *conditions.choose(&mut self.rng).expect("not empty")
    }

    fn millis(&mut self, least: u64, most: u64) -> Duration {
        Duration::from_millis(self.rng.random_range(least..=most))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::iter::repeat_with;

    use super::*;

    fn episodes(seed: u64, count: usize) -> Vec<Episode> {
        let mut schedule = Schedule::new(seed, Kind::VARIANTS);
        repeat_with(|| schedule.next_episode()).take(count).collect()
    }

    fn faults(episodes: &[Episode]) -> impl Iterator<Item = Fault> {
        episodes.iter().flat_map(|episode| &episode.faults).map(|&(fault, _)| fault)
    }

    #[test]
    fn a_seed_fixes_the_schedule_and_every_kind_comes_soon() {
        let first = episodes(1, Kind::VARIANTS.len());
        assert_eq!(first, episodes(1, first.len()));
        assert_ne!(first, episodes(2, first.len()));
        assert_eq!(BTreeSet::from_iter(faults(&first).map(Kind::from)).len(), first.len());
    }

    #[test]
    fn one_folder_at_most_is_unsound_and_every_zone_keeps_a_node() {
        for seed in 0..50 {
            let (mut schedule, mut unsound) =
                (Schedule::new(seed, Kind::VARIANTS), BTreeSet::new());
            for _ in 0..300 {
                for (fault, _) in schedule.next_episode().faults {
                    use Fault::{FlipBits, Remove, Replace, Truncate, Wipe};
                    if let FlipBits(node) | Truncate(node) | Wipe(node) | Replace(node, _) = fault {
                        unsound.insert(node);
                        assert_eq!(unsound.len(), 1, "seed {seed}");
                    }
                    if let Wipe(node) | Replace(node, _) | Remove(node) = fault {
                        unsound.remove(&node);
                    }
                }
                let zones = schedule.nodes.iter().unique_by(|(_, zone)| zone).count();
                assert!(
                    zones == ZONES as usize && schedule.nodes.len() <= MAX_NODES,
                    "seed {seed}"
                );
            }
        }
    }
}
