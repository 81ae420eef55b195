//! Moves replicas and leaders to where they belong, one step at a time.
//!
//! A step that mends a shard comes before one that evens out the load. Each of the latter lowers the
//! sum of the squares of the nodes' loads, so they come to an end.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use tercet_model::NodeId;

use super::{Map, Phase, Placement, ShardKind};

/// Replicas that are being copied in the whole cluster. Besides, a node takes in one at a time.
const MAX_MOVES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Up,
    /// It is up, but its disk is nearly full, so it is given no replica.
    Full,
    /// It is given nothing, and keeps what it has.
    Silent,
    /// It has been silent for so long that other nodes take its place, where there are any.
    Gone,
}

impl Presence {
    fn answers(self) -> bool {
        matches!(self, Self::Up | Self::Full)
    }
}

pub(super) type Presences<'a> = &'a dyn Fn(NodeId) -> Presence;
type Voters = BTreeSet<NodeId>;

/// How many replicas, or leaders, each node has of each kind.
struct Loads(BTreeMap<(NodeId, Option<ShardKind>), usize>);

impl Loads {
    fn of<'a, Nodes: IntoIterator<Item = &'a NodeId>>(
        map: &'a Map,
        bearers: impl Fn(&'a Placement) -> Nodes,
    ) -> Self {
        let mut loads = BTreeMap::new();
        for placement in &map.shards {
            for &node in bearers(placement) {
                for kind in [Some(placement.kind), None] {
                    *loads.entry((node, kind)).or_default() += 1;
                }
            }
        }
        Self(loads)
    }

    /// Shards of the same kind compete for the same resources, so they count twice.
    fn weight(&self, node: NodeId, kind: ShardKind) -> usize {
        [Some(kind), None].iter().filter_map(|&kind| self.0.get(&(node, kind))).sum()
    }

    /// How much more even the nodes are after one of `kind` moves, if they are.
    fn gain(&self, kind: ShardKind, from: NodeId, to: NodeId) -> Option<usize> {
        self.weight(from, kind).checked_sub(self.weight(to, kind) + 2).filter(|&gain| gain > 0)
    }
}

impl Map {
    /// Takes the next step, if there is one that may start now.
    pub fn balance(&mut self, presence: Presences<'_>) {
        if let Some((at, voters)) = self.next_move(presence) {
            let leads = Loads::of(self, |placement| [&placement.leader]);
            let placement = &mut self.shards[at];
            if !voters.contains(&placement.leader) {
                let heir = voters.iter().min_by_key(|&&node| leads.weight(node, placement.kind));
                placement.leader = *heir.expect("a shard has voters");
            }
            placement.leaving = placement.holders().filter(|node| !voters.contains(node)).collect();
            let is_new = |node: &&NodeId| {
                !placement.voters.contains(node) || placement.arriving.contains(node)
            };
            placement.arriving = voters.iter().filter(is_new).copied().collect();
            placement.voters = voters;
            if placement.phase == Phase::Settled {
                placement.phase = Phase::Moving;
            }
        } else if let Some((at, leader)) = self.next_leader(presence) {
            self.shards[at].leader = leader;
        }
    }

    /// Whether every shard is where it belongs.
    pub fn is_balanced(&self, presence: Presences<'_>) -> bool {
        self.shards.iter().all(|placement| placement.phase == Phase::Settled)
            && self.next_move(presence).is_none()
            && self.next_leader(presence).is_none()
    }

    /// `voters` with the least loaded nodes of other zones, until there are enough or no more.
    pub(super) fn filled(
        &self,
        kind: ShardKind,
        mut voters: Voters,
        presence: Presences<'_>,
    ) -> Voters {
        while voters.len() < self.copies {
            let loads = Loads::of(self, |placement| &placement.voters);
            let candidates = self.candidates(&voters, presence);
            let Some(node) = candidates.min_by_key(|&node| loads.weight(node, kind)) else { break };
            voters.insert(node);
        }
        voters
    }

    /// The nodes that could join `voters`.
    fn candidates(&self, voters: &Voters, presence: Presences<'_>) -> impl Iterator<Item = NodeId> {
        let taken: Vec<_> = voters.iter().map(|voter| &self.nodes[voter].zone).collect();
        let free = self.active().filter(move |member| !taken.contains(&&member.zone));
        free.map(|member| member.id).filter(move |&node| presence(node) == Presence::Up)
    }

    fn next_move(&self, presence: Presences<'_>) -> Option<(usize, Voters)> {
        // One that waits for its node, or for room there, must not hold up the others.
        let arriving = self.shards.iter().flat_map(|placement| &placement.arriving);
        let busy: Voters =
            arriving.copied().filter(|&node| presence(node) == Presence::Up).collect();
        let may_start = |(at, voters): &(usize, Voters)| {
            let mut new = voters.iter().filter(|node| !self.shards[*at].holders().contains(node));
            new.all(|node| busy.len() < MAX_MOVES && !busy.contains(node))
        };
        let mend = |(at, placement)| Some((at, self.mended(placement, presence)?));
        let mut mending = self.shards.iter().enumerate().filter_map(mend).peekable();
        if mending.peek().is_some() {
            return mending.find(may_start);
        }
        self.evening_moves(presence).find(may_start)
    }

    /// Other voters, if these are too few, too many, or on nodes that should not have them.
    fn mended(&self, placement: &Placement, presence: Presences<'_>) -> Option<Voters> {
        let Placement { kind, voters: old, .. } = placement;
        [true, false]
            .into_iter()
            .find_map(|replaces_the_gone| {
                let stays = |node: &NodeId| {
                    !(self.draining.contains(node)
                        || replaces_the_gone && presence(*node) == Presence::Gone)
                };
                let by_presence =
                    old.iter().copied().sorted_by_key(|&node| !presence(node).answers());
                let kept = by_presence.filter(stays).unique_by(|node| &self.nodes[node].zone);
                let voters = self.filled(*kind, kept.take(self.copies).collect(), presence);
                (voters.len() >= self.copies.min(old.len())).then_some(voters)
            })
            .filter(|voters| voters != old)
    }

    /// The best first.
    fn evening_moves(&self, presence: Presences<'_>) -> impl Iterator<Item = (usize, Voters)> {
        let (loads, mut moves) = (Loads::of(self, |placement| &placement.voters), Vec::new());
        for (at, placement) in self.at_rest(presence) {
            for &from in &placement.voters {
                let rest: Voters =
                    placement.voters.iter().copied().filter(|&it| it != from).collect();
                let gain = |to| Some((loads.gain(placement.kind, from, to)?, to));
                for (gain, to) in self.candidates(&rest, presence).filter_map(gain) {
                    moves.push((gain, at, rest.iter().copied().chain([to]).collect()));
                }
            }
        }
        moves.sort_by_key(|&(gain, ..)| std::cmp::Reverse(gain));
        moves.into_iter().map(|(_, at, voters)| (at, voters))
    }

    fn next_leader(&self, presence: Presences<'_>) -> Option<(usize, NodeId)> {
        let leads = &Loads::of(self, |placement| [&placement.leader]);
        let changes = self.at_rest(presence).flat_map(|(at, placement)| {
            let gain = move |&to| Some((leads.gain(placement.kind, placement.leader, to)?, at, to));
            placement.voters.iter().filter_map(gain)
        });
        changes.max().map(|(_, at, leader)| (at, leader))
    }

    /// The shards that are settled, with all their voters up.
    fn at_rest(&self, presence: Presences<'_>) -> impl Iterator<Item = (usize, &Placement)> {
        self.shards.iter().enumerate().filter(move |(_, placement)| {
            placement.phase == Phase::Settled
                && placement.voters.iter().all(|&node| presence(node).answers())
        })
    }
}
