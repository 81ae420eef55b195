//! Makes one working cluster of replicas that stopped at different moments.
//!
//! Each shard may be ahead of the catalog and of any other shard, or behind, by any amount. Nothing
//! that a shard holds is dropped unless another knows that it was deleted, or its payload is lost.
//!
//! Afterwards:
//!
//! - The catalog and the shards have the same hubs, groups and entities, with the newest settings.
//! - No id or intent number that a shard has seen is given out again.
//! - Each inbox expects a parcel that its outbox has, or will post next.
//! - No checkpoint lies past the end of its partition.
//! - Nothing that can be read names a payload that is lost.
//!
//! The work is not bounded as a command's is, so the replicas must be stopped. The same rows give
//! the same result.

mod entities;
mod finding;
mod groups;
mod hubs;
mod payloads;

use std::collections::BTreeMap;

use tercet_model::{ErrorKind, PartitionId, Result, ShardId, Timestamp};

pub use self::finding::Finding;
use crate::catalog::{self, Counters};
use crate::table::TableMut;
use crate::{Command, Intent, Reply, Stamp, keys, outbox};

/// The rows of every shard.
pub trait Shards {
    /// Those that hold hubs, queues or topics.
    fn data_shards(&self) -> Vec<ShardId>;

    fn change<T>(
        &mut self,
        shard: ShardId,
        change: impl FnOnce(&mut dyn TableMut) -> Result<T>,
    ) -> Result<T>;
}

/// Returns what users will notice. `has_payload` says whether a shard has the one with an index, whole.
pub fn reconcile(
    shards: &mut impl Shards,
    has_payload: impl Fn(ShardId, u64) -> bool,
) -> Result<Vec<Finding>> {
    let known = shards.change(ShardId::CATALOG, |table| Counters::load(table))?;
    let mut salvage = Salvage { shards, known, fulfilled: BTreeMap::new(), findings: Vec::new() };
    salvage.fulfil_intents()?;
    salvage.skip_used_numbers()?;
    salvage.reconcile_hubs()?;
    salvage.reconcile_groups()?;
    salvage.reconcile_entities()?;
    // Not left to the leaders, or a parcel could arrive before its target and be refused.
    salvage.fulfil_intents()?;
    salvage.rewind_checkpoints()?;
    salvage.align_inboxes()?;
    for shard in salvage.shards.data_shards() {
        let is_lost = |index| !has_payload(shard, index);
        salvage.drop_events(shard, is_lost)?;
        salvage.drop_messages(shard, is_lost)?;
    }
    Ok(salvage.findings)
}

/// For a change that no entry makes.
fn stamp(now: Timestamp) -> Stamp {
    Stamp { index: 0, term: 0, now, version: crate::VERSION }
}

struct Salvage<'a, S> {
    shards: &'a mut S,
    /// As the catalog was found.
    known: Counters,
    /// The last intent that each data shard had fulfilled.
    fulfilled: BTreeMap<ShardId, u64>,
    findings: Vec<Finding>,
}

impl<S: Shards> Salvage<'_, S> {
    fn in_catalog<T>(&mut self, change: impl FnOnce(&mut dyn TableMut) -> Result<T>) -> Result<T> {
        self.shards.change(ShardId::CATALOG, change)
    }

    /// Applies a command without a payload, at the shard's own time.
    fn apply(&mut self, shard: ShardId, command: Command) -> Result<Reply> {
        let stamp = stamp(Timestamp(0));
        self.shards.change(shard, |table| crate::apply(table, stamp, command, &mut Vec::new()))
    }

    fn change_catalog(&mut self, command: catalog::Command) -> Result<Reply> {
        self.apply(ShardId::CATALOG, Command::Catalog(command))
    }

    fn intend(&mut self, shard: ShardId, intent: Intent) -> Result<()> {
        self.in_catalog(|table| catalog::intend(table, shard, intent))
    }

    /// What `read` finds on each data shard.
    fn survey<T>(
        &mut self,
        read: impl Fn(&mut dyn TableMut) -> Result<Vec<T>>,
    ) -> Result<Vec<(ShardId, T)>> {
        let mut found = Vec::new();
        for shard in self.shards.data_shards() {
            found.extend(self.shards.change(shard, &read)?.into_iter().map(|it| (shard, it)));
        }
        Ok(found)
    }

    /// Whether `shard` has seen changes that the catalog has not.
    fn is_ahead(&self, shard: ShardId) -> bool {
        self.fulfilled.get(&shard).is_some_and(|&last| last > self.known.intent)
    }

    /// Whether one of the shards that something `uses` has seen more changes than the catalog, and
    /// than all that `hold` any of it.
    fn is_deleted(
        &self,
        mut uses: impl Iterator<Item = ShardId>,
        hold: &[(PartitionId, ShardId)],
    ) -> bool {
        let holders = hold.iter().filter_map(|(_, shard)| self.fulfilled.get(shard).copied());
        let seen = holders.fold(self.known.intent, u64::max);
        uses.any(|shard| self.fulfilled.get(&shard).is_some_and(|&last| last > seen))
    }

    fn fulfil_intents(&mut self) -> Result<()> {
        for shard in self.shards.data_shards() {
            while let Some((sequence, intent)) =
                self.in_catalog(|table| catalog::next_intent(table, shard))?
            {
                self.apply(shard, Command::Fulfil { sequence, intent })?;
                self.change_catalog(catalog::Command::Settle(shard, sequence))?;
            }
        }
        Ok(())
    }

    /// Each hub and entity comes with an intent, which bounds the ids that the catalog has missed.
    fn skip_used_numbers(&mut self) -> Result<()> {
        let fulfilled = self.survey(|table| Ok(Vec::from_iter(keys::fulfilled().get(table)?)))?;
        self.fulfilled = fulfilled.into_iter().collect();
        let known = self.known;
        let missed = self.fulfilled.values().max().map_or(0, |it| it.saturating_sub(known.intent));
        let (hub, entity, intent) =
            (known.hub + missed, known.entity + missed, known.intent + missed);
        self.in_catalog(|table| Counters { hub, entity, intent, ..known }.store(table))
    }

    /// Has `create` make something whose name was lost, with the `id` that its rows have. Returns the
    /// name.
    fn adopt(
        &mut self,
        noun: &str,
        id: u64,
        counter: fn(&mut Counters) -> &mut u64,
        create: impl Fn(&str) -> Result<Command>,
    ) -> Result<String> {
        let set_counter = |table: &mut dyn TableMut, value| {
            let mut counters = Counters::load(table)?;
            let before = std::mem::replace(counter(&mut counters), value);
            counters.store(table).map(|()| before)
        };
        let last = self.in_catalog(|table| set_counter(table, id - 1))?;
        let mut name = format!("recovered-{noun}-{id}");
        while let Err(error) = self.apply(ShardId::CATALOG, create(&name)?) {
            if error.kind() != ErrorKind::AlreadyExists {
                return Err(error);
            }
            name.push('0');
        }
        self.in_catalog(|table| set_counter(table, last.max(id)))?;
        Ok(name)
    }

    fn align_inboxes(&mut self) -> Result<()> {
        let shards = self.shards.data_shards();
        for (&source, &target) in itertools::iproduct!(&shards, &shards) {
            let waiting = self.shards.change(source, |table| keys::outbox(target).get(table))?;
            let waiting = waiting.unwrap_or_default();
            let expected = self
                .shards
                .change(target, |table| outbox::expect_among(table, source, &waiting))?;
            if expected < waiting.start {
                let parcels = waiting.start - expected;
                self.findings.push(Finding::ParcelsLost { source, target, parcels });
            } else if expected > waiting.end {
                let parcels = expected - waiting.end;
                self.findings.push(Finding::ParcelsForgotten { source, target, parcels });
            }
        }
        Ok(())
    }
}

/// The shards with which the catalog must create `id`, for its partitions to lie where they were
/// `found`. Those that were not found go to the same shards.
fn deal(id: u64, found: &[(PartitionId, ShardId)]) -> Vec<ShardId> {
    let repeating_after = |period: usize| {
        let mut shards = vec![found[0].1; period];
        found.iter().for_each(|&(partition, shard)| shards[partition as usize % period] = shard);
        let fits = |&(partition, shard): &(PartitionId, _)| {
            tercet_model::shard_of(&shards, partition) == shard
        };
        found.iter().all(fits).then_some(shards)
    };
    let end = found.iter().map(|&(partition, _)| partition as usize + 1).max().unwrap_or(1);
    let mut shards = (1..=end).find_map(repeating_after).unwrap_or_else(|| vec![found[0].1]);
    // The catalog turns them the other way.
    let turn = (id - 1) as usize % shards.len();
    shards.rotate_right(turn);
    shards
}
