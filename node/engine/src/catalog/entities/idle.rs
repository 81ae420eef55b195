//! Deletes entities that nobody uses, and subscriptions that have expired.
//!
//! A node that serves a request touches the entity first, unless that has been done lately. So the
//! catalog alone decides, and a request that it has not heard of cannot be overtaken by a deletion.

use std::time::Duration;

use tercet_model::{Entity, EntityId, Result, Timestamp};

use super::change::row_key;
use super::{Entities, EntityRow, Found, find_by_id};
use crate::table::TableMut;
use crate::timers::Timer;
use crate::{Task, keys};

const MAX_SLACK: Duration = Duration::from_mins(1);

impl EntityRow {
    /// Until when a use need not be recorded.
    fn fresh_until(&self) -> Option<Timestamp> {
        let idle = self.entity.settings.delete_when_idle?;
        Some(self.used + (idle / 8).min(MAX_SLACK))
    }

    fn retirement(&self) -> Option<Timestamp> {
        let settings = &self.entity.settings;
        let idle =
            self.fresh_until().zip(settings.delete_when_idle).map(|(from, time)| from + time);
        idle.into_iter().chain(settings.expires).min()
    }
}

impl Found {
    /// From when on whoever uses the entity must touch it.
    pub fn fresh_until(&self) -> Option<Timestamp> {
        self.subscription.iter().chain([&self.topic]).filter_map(EntityRow::fresh_until).min()
    }
}

impl Entities<'_> {
    pub(super) fn touch(&mut self, id: EntityId) -> Result<()> {
        self.save_as_used(find_by_id(self.cx.table, id)?);
        Ok(())
    }

    pub(super) fn retire(&mut self, id: EntityId) -> Result<Option<Entity>> {
        let found = find_by_id(self.cx.table, id)?;
        let Entity { path, settings, .. } = found.entity();
        let is_target = path.subscription.is_none()
            && keys::forwarders(&path.name).scan(self.cx.table).next().transpose()?.is_some();
        let is_forwarding = |row: &Entity| row.settings.targets().next().is_some();
        let subscriptions = super::list(self.cx.table, Some(id), "", usize::MAX)?;
        if found.row().retirement().is_none_or(|time| time > self.cx.now()) {
            Ok(None)
        } else if settings.expires.is_some_and(|time| time <= self.cx.now()) {
            self.delete(found).map(Some)
        } else if is_target
            || found.row().is_restored
            || settings.targets().next().is_some()
            || subscriptions.iter().any(is_forwarding)
        {
            self.touch(id).map(|()| None)
        } else {
            self.delete(found).map(Some)
        }
    }

    /// Must come before a change to the row's settings.
    pub(super) fn stop_idle_timer(&mut self, row: &EntityRow) {
        if let Some(due) = row.retirement() {
            let task = Task::Retire(row.entity.id);
            Timer::Begin(task).cancel(self.cx.table, due);
            task.end(&mut self.cx);
        }
    }

    pub(super) fn save_as_used(&mut self, Found { topic, subscription }: Found) {
        let subscription = subscription.map(|row| (row_key(Some(&topic), &row.entity.path), row));
        for (key, mut row) in
            subscription.into_iter().chain([(row_key(None, &topic.entity.path), topic)])
        {
            self.stop_idle_timer(&row);
            (row.used, row.is_restored) = (self.cx.now(), false);
            match (row.retirement(), Task::Retire(row.entity.id)) {
                // No timer may be set in the past.
                (Some(due), task) if due <= row.used => task.begin(&mut self.cx),
                (Some(due), task) => Timer::Begin(task).set(self.cx.table, due),
                (None, _) => {}
            }
            key.put(self.cx.table, &row);
        }
    }
}

/// Gives every entity another chance to be used before it is deleted.
pub(crate) fn mark_restored(table: &mut dyn TableMut) -> Result<()> {
    for (key, row) in keys::all_entities().scan(table).collect::<Result<Vec<_>>>()? {
        key.put(table, &EntityRow { is_restored: true, ..row });
    }
    Ok(())
}
