//! Drops whatever names a payload that its replica lacks.
//!
//! It may be damaged. Or the others had released it, so that a snapshot left it out or took its room,
//! and the entry that says so never came.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use tercet_model::{EntityId, Result, ShardId};

use super::{Finding, Salvage, Shards, stamp};
use crate::bodies::Body;
use crate::budget::Budget;
use crate::catalog::{self, entities};
use crate::context::Context;
use crate::queues::{self, Run};
use crate::{hubs, keys, outbox};

impl<S: Shards> Salvage<'_, S> {
    pub(super) fn drop_events(
        &mut self,
        shard: ShardId,
        is_lost: impl Fn(u64) -> bool,
    ) -> Result<()> {
        let dropped = self.shards.change(shard, |table| hubs::drop_batches(table, is_lost))?;
        let hubs = self.in_catalog(|table| catalog::hubs(table, None, usize::MAX))?;
        let names = BTreeMap::from_iter(hubs.into_iter().map(|hub| (hub.id, hub.name)));
        self.findings.extend(joined(dropped).filter_map(|((hub, partition), offsets)| {
            Some(Finding::EventsDropped { hub: names.get(&hub)?.clone(), partition, offsets })
        }));
        Ok(())
    }

    pub(super) fn drop_messages(
        &mut self,
        shard: ShardId,
        is_lost: impl Fn(u64) -> bool,
    ) -> Result<()> {
        let (targets, findings) = (self.shards.data_shards(), &mut self.findings);
        let dropped = self.shards.change(shard, |table| {
            let lost = keys::bundles().scan(table).filter_ok(|(_, row)| is_lost(row.payload));
            let lost: BTreeSet<_> =
                lost.map_ok(|(key, _)| keys::id_of_bundle(&key)).try_collect()?;
            if lost.is_empty() {
                return Ok(Default::default());
            }
            let (stamp, is_lost) =
                (stamp(crate::clock(table)?), |it: Body| lost.contains(&it.bundle));
            let cx =
                &mut Context { table, stamp, effects: &mut Vec::new(), budget: &mut Budget::new() };
            for target in targets {
                let items = drop_from_parcels(cx, target, is_lost)?;
                findings.extend((items > 0).then_some(Finding::CargoDropped {
                    source: shard,
                    target,
                    items,
                }));
            }
            queues::drop_bodies(cx, is_lost)
        })?;
        for (id, numbers) in joined(dropped.messages) {
            self.report_on(id, |entity| Finding::MessagesDropped { entity, numbers })?;
        }
        for (id, session) in dropped.session_states {
            self.report_on(id, |entity| Finding::StateDropped { entity, session })?;
        }
        Ok(())
    }

    /// Nobody misses what a deleted entity had.
    fn report_on(&mut self, id: EntityId, finding: impl FnOnce(String) -> Finding) -> Result<()> {
        let found = self.find(|table| entities::find_by_id(table, id))?;
        self.findings.extend(found.map(|found| finding(found.entity().to_string())));
        Ok(())
    }
}

/// Returns how many items it has dropped. A parcel stays even if it is empty, since its target counts
/// on its number.
fn drop_from_parcels(
    cx: &mut Context<'_>,
    target: ShardId,
    is_lost: impl Fn(Body) -> bool,
) -> Result<u64> {
    let (parcels, mut items) = (outbox::waiting(cx.table, target)?.collect::<Result<Vec<_>>>()?, 0);
    for (number, mut parcel) in parcels {
        let lost = parcel.runs.extract_if(.., |run| is_lost(run.body)).collect_vec();
        items += lost.iter().map(Run::count).sum::<u64>();
        keys::parcel(target, number).put(cx.table, &parcel);
        outbox::let_go(cx, parcel.origin, lost, None)?;
    }
    Ok(items)
}

/// Joins an owner's ranges where one continues the last.
fn joined<T: PartialEq>(ranges: Vec<(T, Range<u64>)>) -> impl Iterator<Item = (T, Range<u64>)> {
    ranges.into_iter().coalesce(|a, b| match a.0 == b.0 && a.1.end == b.1.start {
        true => Ok((a.0, a.1.start..b.1.end)),
        false => Err((a, b)),
    })
}
